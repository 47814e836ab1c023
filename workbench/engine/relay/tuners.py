"""This engine's `tune`: it gives the loop the searchers that a run's tuner stands for."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.engine import rounds, worker
from workbench.engine.guided import Guided, indices_of
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import Request
from workbench.engine.relay import functions, setup, stock_tuners, templates
from workbench.engine.relay.ansor.search import Proposer
from workbench.engine.relay.fast_tuner import FastSearcher
from workbench.engine.search_loop import Entry, Searcher
from workbench.engine.search_worker import Search
from workbench.search import search as guidance
from workbench.search.evidence import Experience
from workbench.space import Space
from workbench.space.region import Region


def tune(request: Request) -> None:
    search = Search(request, RELAY)
    with search.timing_untuned():
        if "ansor" in request.tasks[0]:
            rounds.run(search, Proposer(search))
        elif request.tuner == "fast":
            searchers = fast_searchers(request, restored(request))
            for one in searchers if search.rule else ():
                one.search.narrow(search.allows)
            search.run([one.entry for one in searchers])
        else:
            stock_tuners.run_in_turn(search, restored(request), [1] * len(request.tasks))


def tune_knobs(request: Request, engine: str, suggested: Sequence[Mapping[str, Any]] = ()) -> None:
    """For another engine, whose task is only its knobs."""
    search, (task,) = Search(request, engine), request.tasks
    region = search.region_of(Space(request.knobs))
    space = region.space
    with search.timing_untuned():
        if request.tuner == "fast":
            first = [at for at in indices_of(suggested, space) if at in (request.held or [at])]
            on_gpu, seed = task["target"].startswith("cuda"), request.seed
            fast = guidance.Search(
                space, on_gpu=on_gpu, seed=seed, suggested=first, held=request.held
            )
            if search.rule:
                fast.narrow(search.allows)
            search.run([Entry(0, task, Guided(fast))])
        else:
            stock_tuners.run_in_turn(search, [templates.stand_in(task, region, request.held)], [1])


def restored(request: Request) -> list[Any]:
    """As AutoTVM's tasks, whose spaces hold only the choices that are left."""
    tasks = [templates.restore_with_space(task) for task in request.tasks]
    for task, places in zip(tasks, request.places, strict=False):
        templates.narrow(task, places)
    return tasks


def fast_searchers(request: Request, tasks: Sequence[Any]) -> list[FastSearcher]:
    searchers = []
    for place, task in enumerate(tasks):
        with worker.work_limit(functions.SECONDS), worker.memory_limit():  # It calls the template.
            searchers.append(FastSearcher(task, request.tasks[place], request.seed + place, place))
    for earlier in request.experience:
        experience = Experience(Space(earlier.knobs), earlier.indices, earlier.seconds)
        searchers[earlier.task].search.recall(experience)
    return searchers


def of_class(kind: Any, search: Search, place: int, region: Region) -> Searcher:
    """A user's subclass of AutoTVM's Tuner, in their own process."""
    setup.apply()
    described, request = search.request.tasks[place], search.request
    if "kinds" in described:
        task = restored(request)[place]
    else:
        task = templates.stand_in(described, region, region.held)
    return stock_tuners.Stock(kind(task), request.builders, search.emit)
