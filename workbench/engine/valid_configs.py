"""Finds the valid config that is nearest to an invalid one."""

from collections.abc import Callable

from workbench.engine import client, worker
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome, State
from workbench.errors import UnavailableError
from workbench.search.nearest import nearest
from workbench.space import Config, Space
from workbench.space.region import dials

_BUILD_SECONDS = 3
_TRIES_KEEPING, _TRIES = 100, 400


def nearest_valid(
    task: TaskSpec,
    space: Space,
    index: int,
    keep: list[str],
    excess: Callable[[Config], float | None],
) -> int | None:
    """Leaves the knobs and factors in `keep` as they are, unless nothing valid is found so.

    `excess` says how far a config is over its device's limits, and None where it is valid.
    """
    kept = [dials(space)[name] for name in keep]
    verdicts: dict[int, float | None] = {}

    def held(index: int) -> list[object]:
        chosen = list(space[index].values())
        return [
            chosen[at] if level is None else space.knobs[at].factors(chosen[at])[level]
            for at, level in kept
        ]

    def judge(index: int) -> float | None:
        if index not in verdicts:
            verdicts[index] = excess(space[index])
        return verdicts[index]

    with worker.work_limit(worker.patient_seconds(task["flop"])):
        found = nearest(space, index, judge, lambda i: held(i) == held(index), _TRIES_KEEPING)
        return nearest(space, index, judge, lambda _: True, _TRIES) if found is None else found


def try_to_build(task: TaskSpec, config: Config, engine: str) -> Outcome | None:
    """How it fails, if it does. Slow to build is not invalid."""
    try:
        with worker.off_the_clock():
            built = client.engine(engine).build_kernel(task, config, None, _BUILD_SECONDS)
    except client.WorkerDiedError as death:
        return None if death.out_of_time else Outcome(State.BUILD_ERROR, str(death))
    except UnavailableError:
        return None
    return built if isinstance(built, Outcome) and built.state is not State.COMPILED else None
