"""Turns a config into a schedule, by its template or by Ansor's steps."""

import contextlib
import itertools
import json
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import tvm
from tvm import te
from tvm.autotvm.task.space import InstantiationError

from workbench.engine import wire, worker
from workbench.engine.messages import TaskSpec
from workbench.engine.relay import footprint, gpu_launches, kernel_split, templates
from workbench.engine.relay.ansor import states
from workbench.errors import InvalidConfigError
from workbench.ops import user_code
from workbench.space import Config


@dataclass
class Scheduled:
    target: tvm.target.Target
    config: Any  # AutoTVM's. Ansor has none.
    schedule: tvm.te.Schedule
    tensors: list[tvm.te.Tensor]
    footprint: dict[str, int]
    problem: str | None
    main: int | None  # The place of the GPU kernel that the knobs belong to.
    figures: dict[str, int] = field(default_factory=dict)  # The compiler's, once it is built.
    is_analysed: bool = False  # Whether those are to include its accesses'.

    @cached_property
    def parts(self) -> kernel_split.Split | None:
        """Its GPU kernels apart, where it has several that can be parted."""
        is_several = self.footprint.get("kernels", 1) > 1
        return kernel_split.split(self.schedule, self.tensors) if is_several else None

    def lower(self) -> tvm.IRModule:
        with self.target:
            return tvm.lower(self.schedule, self.tensors, name="main")


def schedule(task: TaskSpec, config: Config | None) -> Scheduled:
    target = tvm.target.Target(task["target"])
    if "ansor" in task:
        entity, (plan, tensors) = None, states.instantiate(task, config)
    else:
        entity, plan, tensors = _instantiate(task, config) if config is not None else _untuned(task)
    allowed = gpu_launches.limits_of(target)
    try:
        kernels = footprint.kernels(plan) if allowed else []
    except tvm.TVMError as error:
        raise InvalidConfigError(f"TVM cannot work out its loops: {wire.cause(error)}") from None
    main = main_kernel(task, kernels)
    needs, problem = footprint.measure(kernels, main, allowed) if allowed else ({}, None)
    if entity is not None and entity.errors:
        problem = f"the template rejects it: {entity.errors[0]}"
    if "ansor" in task and needs:
        problem = states.too_many_virtual_threads(task, needs["virtual_threads"]) or problem
    return Scheduled(target, entity, plan, list(tensors), needs, problem, main)


def whole(task: TaskSpec, config: Config | None) -> tuple[te.Schedule, list[te.Tensor]]:
    """As it is built for use, with the packing and transforms that tuning leaves out."""
    if "ansor" in task:
        return states.instantiate(task, config)
    _, plan, tensors = _instantiate(task, config, tuning=False)
    return plan, list(tensors)


def _untuned(task: TaskSpec) -> tuple[Any, tvm.te.Schedule, Any]:
    if task["template"]:
        return _instantiate(task, None)
    # Some of TVM's templates, when untuned, inline the very packing that tuning leaves out.
    with contextlib.suppress(tvm.TVMError, LookupError, ValueError):
        entity, plan, tensors = _instantiate(task, None)
        if "arm_cpu" in task["name"]:  # There the fault shows only at this step.
            plan.normalize()
        return entity, plan, tensors
    try:
        return _instantiate(task, None, tuning=False)
    except (tvm.TVMError, LookupError, ValueError):  # The task's note has TVM's own words.
        raise InvalidConfigError(
            "TVM has no untuned form of this template; choose a config"
        ) from None


def _instantiate(
    task: TaskSpec, config: Config | None, tuning: bool = True
) -> tuple[Any, tvm.te.Schedule, Any]:
    restored, entity = templates.restore(task), templates.entity_of(task, config)
    with worker.memory_limit(), restored.target, templates.tuning_mode(tuning):
        try:
            plan, tensors = restored.instantiate(entity)
        except (InstantiationError, AssertionError) as error:
            said = wire.cause(error) if user_code.users_line(error) else error
            raise InvalidConfigError(f"the template rejects it: {said}") from None
    return entity, plan, tensors


# Which of a schedule's several GPU kernels the knobs belong to.
# No figure of a kernel tells: Winograd's transforms can have more threads, more shared memory and
# more arithmetic than its product. So a few configs are scheduled, to see whose loops change most.

_COMPARED, _MOST_TRIED = 3, 12


def main_kernel(task: TaskSpec, kernels: Sequence[footprint.KernelNeeds]) -> int | None:
    """Ansor's knobs belong to them all, so there it is the one with the longest sum."""
    if len(kernels) < 2:
        return 0 if kernels else None
    changed = {} if "ansor" in task or _is_plain(kernels) else _changed_loops(json.dumps(task))

    def weight(place: int) -> tuple[float, ...]:
        kernel, figures = kernels[place], kernels[place].figures()
        tuned = changed.get(str(kernel.root.op.name), 0)
        stages_tiles = kernel.is_written and figures["shared_bytes"] > 0
        return tuned, stages_tiles, kernel.sum_terms, figures["shared_bytes"], figures["threads"]

    return max(range(len(kernels)), key=weight)


def _is_plain(kernels: Sequence[footprint.KernelNeeds]) -> bool:
    """Whether one alone has shared memory, and does the most. That spares a second of comparing."""
    staging = [one for one in kernels if one.static_bytes or one.dynamic_bytes]
    most = max(one.sum_terms for one in kernels)
    return len(staging) == 1 and (staging[0].is_written or staging[0].sum_terms == most)


@lru_cache(maxsize=16)
def _changed_loops(task_json: str) -> dict[str, int]:
    """For each kernel's name, how many of its loops differ between the configs compared."""
    task, dice = templates.restore_with_space(json.loads(task_json)), random.Random(0)
    outlines: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    compared = 0
    for _ in range(_MOST_TRIED):
        # A template may refuse any config.
        with contextlib.suppress(Exception), task.target, templates.tuning_mode():
            config = task.config_space.get(dice.randrange(task.config_space.range_length))
            for kernel in footprint.kernels(task.instantiate(config)[0]):
                outlines[str(kernel.root.op.name)].append(kernel.outline)
            compared += 1
        if compared == _COMPARED:
            break
    return {
        name: sum(len(set(lengths)) > 1 for lengths in itertools.zip_longest(*seen))
        for name, seen in outlines.items()
    }
