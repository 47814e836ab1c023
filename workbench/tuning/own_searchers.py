"""A user's searcher, and a list of configs. These search on a thread of the user's own process."""

import contextlib
import queue
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from numbers import Integral
from typing import Any

from workbench import upward, wording
from workbench.engine import client, wire
from workbench.engine.messages import Drop, Event, Request, Start
from workbench.engine.outcome import Outcome
from workbench.engine.search_loop import Entry, Proposal, Searcher
from workbench.engine.search_worker import Search
from workbench.errors import CodeError, InputError
from workbench.runs import Run, Trial
from workbench.runs.header import MANUAL
from workbench.space import Config, Space
from workbench.space.region import Region
from workbench.tasks import Task
from workbench.tuning.options import OwnTuner, is_autotvm_tuner


class _Asking(Searcher):
    """Asks and tells by turns, unless the user's class says that it is `parallel`."""

    def __init__(self, tuner: OwnTuner, region: Region, seed: int) -> None:
        self._region, self._space = region, region.own_space
        self._theirs = tuner.kind(self._space, seed)
        self._pending: dict[Proposal, Config] = {}

    def ask(self) -> "Proposal | Future[None] | None":
        may_ask = getattr(self._theirs, "parallel", False) or not self._pending
        if (given := self._theirs.ask() if may_ask else None) is None:
            return Future() if self._pending else None  # The loop asks again after each result.
        if isinstance(given, bool) or not isinstance(given, Mapping | Integral):
            wanted = "a config, a dict of knobs, an index or None"
            raise InputError("ask", f"must return {wanted}, not {wording.quoted(given)}")
        config, region = self._space.config(given), self._region  # type: ignore[arg-type]
        index = self._space.in_grid(config.index or 0)
        proposal = Proposal(index, region.whole[region.index_in_whole(index)])
        self._pending[proposal] = config
        return proposal

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        self._theirs.tell(self._pending.pop(proposal), outcome.timing and outcome.timing.seconds)

    def take_up(self, index: int, outcome: Outcome) -> None:
        raise NotImplementedError  # A run holds no code, so this one is never resumed.


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise CodeError(
            "tuner", f"{name} chose something that is not a config of this space. {error}"
        ) from error
    except BaseException as error:  # Even sys.exit(), which would leave the run waiting.
        raise CodeError("tuner", f"{name} failed: {wire.cause(error)}") from error


class _Watched(Searcher):
    """Turns a searcher's mistakes into errors that name it."""

    def __init__(self, name: str, inner: Searcher) -> None:
        self._name, self._inner, self._asked = name, inner, set[int]()

    def ask(self) -> "Proposal | Future[Any] | None":
        with _blaming(self._name):
            answer = self._inner.ask()
        if isinstance(answer, Proposal):
            if answer.index in self._asked:
                raise CodeError("tuner", f"{self._name} asked again for {answer.config}")
            self._asked.add(answer.index)
        return answer

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        with _blaming(self._name):
            self._inner.tell(proposal, outcome)

    def take_up(self, index: int, outcome: Outcome) -> None:
        self._inner.take_up(index, outcome)


class Driver:
    """Stands where a session has a searching worker."""

    def __init__(self, tuner: OwnTuner, tasks: Sequence[Task], regions: Sequence[Region]) -> None:
        self._tuner, self._tasks, self._regions = tuner, tasks, regions
        self._told: queue.SimpleQueue[Drop | Start] = queue.SimpleQueue()
        self._search: Search | None = None
        self._killed = False

    def tell(self, message: Drop | Start) -> None:
        self._told.put(message)

    def kill(self) -> None:
        self._killed = True
        if self._search:
            self._search.measurer.cancel()

    def tune(self, request: Request, emit: Callable[[Event], None]) -> None:
        def inbox() -> Iterable[Drop | Start]:
            return [self._told.get() for _ in range(self._told.qsize())]

        search = self._search = Search(request, self._tasks[0].engine, emit, inbox)
        search.rule = self._regions[0].rule
        with contextlib.closing(search.measurer), search.timing_untuned():
            if self._killed:
                raise client.CancelledError("The job was cancelled.")
            with _blaming(self._tuner):
                entries = [
                    Entry(place, task, _Watched(self._tuner, self._searcher(search, place)))
                    for place, task in enumerate(request.tasks)
                ]
            search.run(entries)

    def _searcher(self, search: Search, place: int) -> Searcher:
        if not is_autotvm_tuner(self._tuner.kind):
            return _Asking(self._tuner, self._regions[place], search.request.seed)
        from workbench.engine.relay import tuners

        return tuners.of_class(self._tuner.kind, search, place, self._regions[place])


def measure_all(task: Task, configs: Iterable[Any], **options: Any) -> Run:
    """Each config once, in this order."""
    listed = list(dict.fromkeys(map(task.space.config, configs)))
    if not listed:
        raise InputError("config", "the list is empty")

    class Listed:
        parallel = True

        def __init__(self, space: Space, seed: int) -> None:
            self._left = iter(listed)

        def ask(self) -> Config | None:
            return next(self._left, None)

        def tell(self, config: Config, seconds: float | None) -> None:
            pass

    tuner = OwnTuner.of(Listed, MANUAL)
    return upward.session.start([task], tuner=tuner, trials=len(listed), **options)


def trials_of(task: Task, configs: Sequence[Any]) -> list[Trial]:
    run = measure_all(task, configs).wait()
    by_config = {trial.config: trial for trial in run.trials}
    return [by_config[one] for one in map(task.space.config, configs) if one in by_config]
