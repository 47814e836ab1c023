"""Between configs, traces and schedules."""

import json
from functools import lru_cache
from typing import Any

import tvm
from tvm.s_tir import Schedule, Trace, dlight
from tvm.s_tir import meta_schedule as ms

from workbench.engine import wire
from workbench.engine.messages import TaskSpec
from workbench.engine.relax import rules, tvm_targets
from workbench.errors import InvalidConfigError
from workbench.space import Config

_SEED = 1  # Postprocessing samples too. With a seed, a config is always the same kernel.


@lru_cache(maxsize=4)
def _context(function: str, target: str, chosen: str) -> ms.TuneContext:
    return rules.context(tvm.ir.load_json(function), tvm_targets.target_of(target), chosen)


def context_of(task: TaskSpec) -> ms.TuneContext:
    return _context(task["relax"]["function"], task["target"], task["relax"]["rules"])


def plain(trace: Trace) -> list[Any]:
    """Its instructions and its decisions, as a database has them."""
    return list(_plain(trace.as_json()))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, str) and value.startswith("{"):  # An index map, widely indented.
        return json.dumps(json.loads(value), separators=(",", ":"))
    return getattr(value, "value", value)


def decided(task: TaskSpec, config: Config) -> Schedule:
    """With the config's decisions made, and nothing postprocessed."""
    number, decisions = config.payload
    schedule = Schedule(context_of(task).mod, seed=_SEED, error_render_level="fast")
    try:
        instructions = task["relax"]["designs"][number]["instructions"]
        Trace.apply_json_to_schedule([instructions, decisions], schedule)
    except Exception as error:
        raise InvalidConfigError(f"its trace does not apply: {wire.cause(error)}") from None
    return schedule


def postprocess(task: TaskSpec, schedule: Schedule) -> str | None:
    """Returns why MetaSchedule would drop it. A GPU's limits are held against the built kernel."""
    schedule.enter_postproc()
    for step in context_of(task).space_generator.postprocs:
        name = type(step).__name__
        try:
            if name != "VerifyGPUCode" and not step.apply(schedule):
                return f"MetaSchedule's {name} rejects it"
        except Exception as error:
            return f"MetaSchedule's {name} fails on it: {wire.cause(error)}"
    return None


def completed(task: TaskSpec, config: Config) -> Schedule:
    schedule = decided(task, config)
    if problem := postprocess(task, schedule):
        raise InvalidConfigError(problem)
    return schedule


def untuned(task: TaskSpec) -> tvm.IRModule:
    """As `compile_relax` leaves a function that its database lacks."""
    context = context_of(task)
    function = context.mod.clone()  # Passes written in Python change what they are given.
    if context.target.kind.name == "llvm":
        return function
    gpu = dlight.gpu
    defaults = gpu.Matmul(), gpu.GEMV(), gpu.Reduction(), gpu.GeneralReduction(), gpu.Fallback()
    with context.target:
        return dlight.ApplyDefaultSchedule(*defaults)(function)
