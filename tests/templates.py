"""Users' own templates, some of which misbehave."""

import os
import time

import tvm
from tvm import autotvm, te


@autotvm.template("tests/scale")
def scale(n):
    data = te.placeholder((n,), name="data")
    out = te.compute((n,), lambda i: data[i] * 2, name="out")
    schedule = te.create_schedule(out.op)
    config = autotvm.get_config()
    config.define_split("tile", out.op.axis[0], num_outputs=2)
    config.define_knob("vectorize", [False, True])
    _, inner = config["tile"].apply(schedule, out, out.op.axis[0])
    if config["vectorize"].val:
        schedule[out].vectorize(inner)
    return schedule, [data, out]


@autotvm.template("tests/unruly")
def unruly(*behaviours):
    config = autotvm.get_config()
    config.define_knob("behaviour", behaviours)
    config.add_flop(64)
    behaviour = config["behaviour"].val
    if behaviour == "rejected":
        config.raise_error("this tile is too wide")
    if behaviour == "raises":
        raise KeyError("<b>no such stage</b>")
    if behaviour == "build aborts":
        os.abort()
    while behaviour == "build hangs":
        time.process_time()
    extra = {
        "aborts": lambda: tvm.tir.call_extern("int32", "raise", 6),
        "segfaults": lambda: tvm.tir.call_extern("int32", "raise", 11),
        "hangs": lambda: tvm.tir.call_extern("int32", "sleep", 1000),
    }.get(behaviour, lambda: tvm.tir.const(1))
    data = te.placeholder((64,), name="data")
    out = te.compute((64,), lambda i: data[i] + extra().astype("float32"), name="out")
    return te.create_schedule(out.op), [data, out]


@autotvm.template("tests/unruly_gpu")
def unruly_gpu(*behaviours):
    config = autotvm.get_config()
    config.define_knob("behaviour", behaviours)
    config.add_flop(64)
    behaviour = config["behaviour"].val
    data = te.placeholder((64,), name="data")
    k = te.reduce_axis((0, 2**31 - 1 if behaviour == "hangs" else 2), name="k")
    stride = 2**24 if behaviour == "faults" else 1
    out = te.compute((64,), lambda i: te.sum(te.sin(data[i * stride] + k), axis=k), name="out")
    schedule = te.create_schedule(out.op)
    schedule[out].bind(out.op.axis[0], te.thread_axis("threadIdx.x"))
    return schedule, [data, out]


def spoil_real_builds(template, wrong_unless_divisible_by):
    """Runs in a worker, as a task is unpickled: real builds of most configs then add 1."""
    from tvm import relay

    build = relay.build

    def spoiled(module, *arguments, **options):
        (trial, _), *_ = autotvm.DispatchContext.current.best_by_targetkey.values()
        if (trial.config.index + 1) % wrong_unless_divisible_by:
            main = module["main"]
            module = tvm.IRModule.from_expr(
                relay.Function(main.params, main.body + relay.const(1.0))
            )
        return build(module, *arguments, **options)

    relay.build = spoiled
    return template


class Spoiler:
    def __init__(self, *arguments):
        self.arguments = arguments

    def __reduce__(self):
        return spoil_real_builds, self.arguments


@autotvm.template("tests/staged_rows")
def staged_rows(*paddings):
    """A padding that is no multiple of 4 puts the float4 stores of odd rows out of line."""
    data = te.placeholder((8, 32), name="data")
    out = te.compute((8, 32), lambda y, x: data[y, x] * 2, name="out")
    schedule, config = te.create_schedule(out.op), autotvm.get_config()
    config.define_knob("padding", paddings)
    staged = schedule.cache_read(data, "shared", [out])
    block, rows = schedule[out].split(out.op.axis[0], nparts=1)
    schedule[out].bind(block, te.thread_axis("blockIdx.x"))
    schedule[out].bind(rows, thread := te.thread_axis("threadIdx.x"))
    schedule[staged].compute_at(schedule[out], block)
    schedule[staged].storage_align(staged.op.axis[0], 32, config["padding"].val)
    schedule[staged].bind(staged.op.axis[0], thread)
    schedule[staged].vectorize(schedule[staged].split(staged.op.axis[1], 4)[1])
    schedule[out].reorder(block, out.op.axis[1], rows)
    return schedule, [data, out]


@autotvm.template("tests/gather")
def gather(*strides):
    """No check can tell where it reads, as that depends on its data."""
    data, places = te.placeholder((64,), name="data"), te.placeholder((64,), "int32", "places")
    config = autotvm.get_config()
    config.define_knob("stride", strides)
    stride = config["stride"].val
    out = te.compute((64,), lambda i: data[places[i] * stride] * 2, name="out")
    schedule = te.create_schedule(out.op)
    if tvm.target.Target.current().kind.name == "cuda":
        schedule[out].bind(out.op.axis[0], te.thread_axis("threadIdx.x"))
    return schedule, [data, places, out]
