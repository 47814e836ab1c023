"""Finds the valid config that is nearest to an invalid one."""

import math
from functools import partial

import tvm
from tvm.s_tir import analysis, transform

from workbench.engine import valid_configs
from workbench.engine.interpreters import RELAX
from workbench.engine.messages import TaskSpec
from workbench.engine.relax import blocks, traces
from workbench.space import Config, Knob
from workbench.space.trace_space import TraceSpace
from workbench.targets import limits

# As from a sketch that TVM cannot lower at all. Its neighbours are tried last.
_UNKNOWN = 64.0


def nearest_valid(task: TaskSpec, knobs: list[Knob], index: int, keep: list[str]) -> int | None:
    space = TraceSpace.of(knobs, task["relax"])
    return valid_configs.nearest_valid(task, space, index, keep, partial(_excess, task, space))


def _excess(task: TaskSpec, space: TraceSpace, config: Config) -> float | None:
    """Only what seems to fit is built."""
    try:
        shared = _shared_bytes(traces.decided(task, config).mod)
    except Exception:
        return _UNKNOWN
    threads = max((threads for *_, threads in space.shapes(config)), default=1)
    shares = threads / limits.MAX_THREADS, shared / limits.MAX_STATIC_SHARED_BYTES
    if excess := sum(math.log2(share) for share in shares if share > 1):
        return excess
    if (outcome := valid_configs.try_to_build(task, config, RELAX)) is None:
        return None
    share = outcome.footprint.get("shared_bytes", 0) / limits.MAX_STATIC_SHARED_BYTES
    return math.log2(share) if share > 1 else _UNKNOWN


def _shared_bytes(function: tvm.IRModule) -> int:
    sizing = [*blocks.sizing_passes(), transform.LowerOpaqueBlock()]
    sized = tvm.transform.Sequential(sizing)(function)
    return int(analysis.calculate_allocated_bytes(sized)["main"].get("shared", 0))
