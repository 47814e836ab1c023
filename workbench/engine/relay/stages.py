"""Reads from a schedule what became of each tensor, as `kernels.stages` takes it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import tvm
from tvm import te

from workbench.engine.relay import footprint
from workbench.kernels import Stage
from workbench.kernels.stages import Place

_INLINED, _ATTACHED = (2, 3), 4  # Values of a stage's attach_type.


def read(schedule: te.Schedule) -> list[Stage]:
    """The stages, each after those that it reads."""
    # Normalising keeps the stages' order, but folds the inlined ones into their readers.
    normal = schedule.normalize()
    bounds, names = te.schedule.InferBound(normal), _names(schedule)
    found = []
    for stage, settled in zip(schedule.stages, normal.stages, strict=True):
        outputs = [stage.op.output(i) for i in range(stage.op.num_outputs)]
        whole = sum(_width(one) * math.prod(map(_constant, one.shape)) for one in outputs)
        place, at, taken = _place(stage), None, whole
        around = list(_threads_around(settled))
        if place == "inlined":
            taken = 0
        elif place == "attached":
            at = names[stage.attach_stage.op], str(stage.attach_ivar.var.name)
            if isinstance(stage.op, te.ComputeOp):
                taken = min(whole, sum(map(_width, outputs)) * _tile(settled, bounds, around))
        reads = (names[tensor.op] for tensor in stage.op.input_tensors if tensor.op in names)
        sources, scope = tuple(dict.fromkeys(reads)), _scope(stage, around)
        found.append(Stage(names[stage.op], place, at, scope, taken, whole, sources))
    return found


def _names(schedule: te.Schedule) -> dict[Any, str]:
    """TE calls every unnamed tensor compute or placeholder, so repeats are numbered."""
    names: dict[Any, str] = {}
    seen: Counter[str] = Counter()
    for stage in schedule.stages:
        name = str(stage.op.name)
        seen[name] += 1
        names[stage.op] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        names[stage.origin_op] = names[stage.op]
    return names


def _place(stage: te.Stage) -> Place:
    if isinstance(stage.op, te.PlaceholderOp):
        return "input"
    if stage.attach_type in _INLINED:
        return "inlined"
    if stage.attach_type == _ATTACHED:
        return "attached"
    return "output" if stage.is_output else "stored"


def _width(tensor: te.Tensor) -> int:
    dtype = tvm.DataType(tensor.dtype)
    return int(-(-dtype.bits * dtype.lanes // 8))


def _constant(length: Any) -> int:
    return int(getattr(tvm.arith.Analyzer().simplify(length), "value", 1))


def _threads_around(stage: te.Stage) -> Iterator[tuple[tvm.tir.IterVar, tvm.tir.IterVar]]:
    """Each loop that holds the stage and is bound to blocks or threads, and what it is bound to."""
    while stage.attach_type == _ATTACHED:
        holder = stage.attach_stage
        for loop in holder.leaf_iter_vars:
            if loop in holder.iter_var_attrs:
                thread = holder.iter_var_attrs[loop].bind_thread
                if thread is not None:
                    yield loop, thread
            if loop.same_as(stage.attach_ivar):
                break
        stage = holder


def _scope(stage: te.Stage, around: list[tuple[Any, Any]]) -> str:
    named = str(stage.scope).partition(".")[0]
    if named or not around:
        return {"": "global", "wmma": "warp"}.get(named, named)
    # With no scope of its own, a tile belongs to the innermost thing that it is attached in.
    in_blocks = all(str(thread.thread_tag).startswith("blockIdx") for _, thread in around)
    return "shared" if in_blocks else "local"


def _tile(stage: te.Stage, bounds: Any, around: list[tuple[Any, Any]]) -> int:
    """Its elements. A thread holds a copy for each virtual thread whose tile is another."""
    elements, moves_with = 1, set()
    for axis in stage.op.axis:
        span = bounds[axis]
        whole = _constant(axis.dom.extent)
        most = tvm.arith.Analyzer().const_int_bound(span.extent).max_value
        elements *= min(int(most), whole)
        moves_with |= set(tvm.tir.analysis.undefined_vars(span.min))
    for loop, thread in around:
        if thread.thread_tag in ("vthread", "cthread") and moves_with & {loop.var, thread.var}:
            elements *= footprint.extent(bounds, loop)
    return elements
