"""What a GPU schedule needs, read from its loop bounds: far cheaper than lowering it.

Every figure that can reject a config is a lower bound, so no config that would run is rejected.
"""

import math
from typing import Any

import tvm
from tvm import te

from workbench.targets import limits

_AT_ROOT, _INLINED = 1, (2, 3)  # Values of a stage's attach_type.


def extent(bounds: Any, axis: tvm.tir.IterVar) -> int:
    length = bounds[axis].extent if axis in bounds else None
    return int(length.value) if isinstance(length, tvm.tir.IntImm) else 1


def _bytes(bounds: Any, stage: te.Stage) -> int:
    if not isinstance(stage.op, te.ComputeOp):
        return 0
    dtype = tvm.DataType(stage.op.output(0).dtype)
    return int(math.prod(extent(bounds, axis) for axis in stage.op.axis) * dtype.bits // 8)


def _bound_axes(bounds: Any, stage: te.Stage) -> list[tuple[str, int]]:
    return [
        (str(attributes.bind_thread.thread_tag), extent(bounds, axis))
        for axis, attributes in stage.iter_var_attrs.items()
        if attributes.bind_thread is not None
    ]


def _skipped(stage: te.Stage) -> bool:
    """Whether a template has marked this stage, or the loop it sits in, as not to be generated."""
    pragmas = (key for axis in stage.iter_var_attrs.values() for key in axis.pragma_keys or ())
    if any(key.value == "debug_skip_region" for key in pragmas):
        return True
    return stage.attach_stage is not None and _skipped(stage.attach_stage)


def generated(schedule: te.Schedule) -> list[te.Stage]:
    """The stages that become loops of their own."""
    return [s for s in schedule.stages if s.attach_type not in _INLINED and not _skipped(s)]


def measure(
    schedule: te.Schedule, allowed: limits.Limits = limits.CUDA
) -> tuple[dict[str, int], str | None]:
    """The largest needs among the schedule's stages, and the first limit that they break."""
    schedule = schedule.normalize()
    bounds = te.schedule.InferBound(schedule)
    stages = generated(schedule)
    shared = {stage.op: _bytes(bounds, stage) for stage in stages if stage.scope == "shared"}
    needs = {"threads": 1, "virtual_threads": 1, "shared_bytes": 0}
    problem, kernels = None, 0
    for stage in stages:
        bound = _bound_axes(bounds, stage)
        kernels += bool(bound) and stage.attach_type == _AT_ROOT
        grid, block = limits.grid_and_block(dict(bound))
        # TVM may reuse shared memory between buffers, but not between those that one stage reads.
        reads = sum(shared.get(op, 0) for op in {tensor.op for tensor in stage.op.input_tensors})
        found = {
            "threads": math.prod(block),
            "virtual_threads": math.prod(length for tag, length in bound if tag == "vthread"),
            "shared_bytes": max(reads, shared.get(stage.op, 0)),
        }
        needs = {name: max(amount, found[name]) for name, amount in needs.items()}
        problem = problem or limits.exceeded(grid, block, found["shared_bytes"], allowed)
    return needs | {"kernels": kernels}, problem
