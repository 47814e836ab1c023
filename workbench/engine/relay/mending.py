"""Finds the valid config that is nearest to an invalid one."""

import math

from workbench.engine import client, wire, worker
from workbench.engine.outcome import State
from workbench.engine.relay import building, launching
from workbench.errors import InvalidConfigError, UnavailableError
from workbench.search.nearest import nearest
from workbench.space import Knob, Space
from workbench.space.region import dials
from workbench.space.sketch_space import SketchSpace
from workbench.targets import limits

_BUILD_SECONDS = 3
_TRIES_KEEPING, _TRIES = 100, 400


def nearest_valid(
    task: wire.Message, knobs: list[wire.Message], index: int, keep: list[str]
) -> int | None:
    """Leaves the knobs and factors in `keep` as they are, unless nothing valid is found so."""
    space = Space(tuple(Knob(**knob) for knob in knobs))
    if "ansor" in task:
        space = SketchSpace.from_dict(knobs, task["ansor"])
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
            verdicts[index] = _excess(task, space[index].to_dict())
        return verdicts[index]

    with worker.work_limit(building.seconds_for(task)):
        found = nearest(space, index, judge, lambda i: held(i) == held(index), _TRIES_KEEPING)
        return nearest(space, index, judge, lambda _: True, _TRIES) if found is None else found


def _excess(task: wire.Message, config: wire.Message) -> float | None:
    try:
        plan = building.schedule(task, config)
    except InvalidConfigError:
        return 0.0
    if plan.problem:
        needs, allowed = plan.footprint, launching.limits_of(plan.target) or limits.CUDA
        shares = (
            needs.get("threads", 0) / allowed.threads,
            needs.get("shared_bytes", 0) / (allowed.shared_bytes or math.inf),
        )
        return sum(math.log2(share) for share in shares if share > 1)
    try:
        built = client.call(
            "build_kernel", task=task, config=config, folder=None, seconds=_BUILD_SECONDS
        )
    except client.WorkerDiedError as death:
        return None if death.out_of_time else 0.0  # Slow to build is not invalid.
    except UnavailableError:
        return None
    return None if built["state"] == State.COMPILED else 0.0
