"""Schedules with no knobs, for computes that TVM has none for. Each is for the current target."""

from collections.abc import Sequence

import tvm
from tvm import te, tir

_THREADS = 64


def kernel_for_each_sum(outputs: Sequence[te.Tensor]) -> te.Schedule:
    """For a GPU. A later stage may read a sum many times, so each is stored."""
    schedule = te.create_schedule([one.op for one in outputs])
    for stage in schedule.stages:
        if not isinstance(stage.op, te.ComputeOp):
            continue
        if stage.is_output or stage.op.reduce_axis:
            _one_thread_a_value(stage)
        else:
            stage.compute_inline()
    return schedule


def single_kernel(outputs: Sequence[te.Tensor]) -> te.Schedule:
    """Each output is summed where it is written, along with what Relay has fused into it."""
    schedule = te.create_schedule(outputs[0].op)
    te.schedule.AutoInlineInjective(schedule)
    last = schedule[outputs[0]]
    if "gpu" in tvm.target.Target.current().keys:
        each = _one_thread_a_value(last)
    else:
        *rows, each = last.op.axis
        last.parallel(last.fuse(*rows))
    for stage in schedule.stages:
        if stage != last and getattr(stage.op, "reduce_axis", None):
            stage.compute_at(last, each)
    return schedule


def _one_thread_a_value(stage: te.schedule.Stage) -> tir.IterVar:
    threads = min(_THREADS, tvm.target.Target.current().max_num_threads)
    block, thread = stage.split(stage.fuse(*stage.op.axis), threads)
    stage.bind(block, te.thread_axis("blockIdx.x"))
    stage.bind(thread, te.thread_axis("threadIdx.x"))
    return thread
