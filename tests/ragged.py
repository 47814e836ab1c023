"""Seeded random ops of awkward sizes, and random configs of the workbench's own templates."""

import dataclasses

import workbench as wb
from workbench import templates
from workbench.ops.windowed import rearranged

SIZES = (1, 3, 17, 64, 100, 257, 520)
CHANNELS = (1, 3, 6, 16, 20, 64, 128)


def op(rng, dtypes=("float32", "float32", "float16", "bfloat16", "int8"), products_only=False):
    dtype = rng.choice(dtypes)
    fields = {"dtype": dtype, "bias": rng.random() < 0.5}
    if activation := rng.choice([None, "relu", *["gelu", "silu"] * (dtype != "int8")]):
        fields[activation] = True
    if dtype == "float32" and rng.random() < 0.3:
        fields["precision"] = "tf32"
    windowed = [] if products_only else [_convolution, _convolution, _transposed]
    return rng.choice([_dense, _stack, *windowed])(rng, fields)


def _dense(rng, fields):
    rows, columns, depth = rng.choices(SIZES, k=3)
    rows, depth = rows * rng.choice([1, 1, 31]), rng.choice([depth, 1024, 2000])
    return wb.ops.dense((rows, depth), (columns, depth), **fields)


def _stack(rng, fields):
    rows, columns, depth = rng.choices(SIZES, k=3)
    a, b = rng.random() < 0.3, rng.random() < 0.6
    first, second = rng.choice([(1, 1), (3, 3), (1, 2), (2, 1)])
    data = (first, depth, rows) if a else (first, rows, depth)
    weight = (second, columns, depth) if b else (second, depth, columns)
    return wb.ops.batch_matmul(data, weight, a, b, **fields)


def _windows(rng):
    data = rng.choice([1, 3]), rng.choice(CHANNELS), rng.randint(9, 20), rng.randint(9, 20)
    window, strides = rng.choices(range(1, 5), k=2), rng.choices(range(1, 4), k=2)
    return data, window, strides, [rng.randrange(size) for size in window * 2]


def _convolution(rng, fields):
    data, window, strides, padding = _windows(rng)
    weight, dilation = (rng.choice(SIZES[:5]), data[1], *window), rng.choices([1, 2], k=2)
    plain = wb.ops.conv2d(data, weight, strides, padding, dilation, **fields)
    if rng.random() < 0.5:
        return plain
    data, weight = rearranged(data, "NCHW", "NHWC"), rearranged(weight, "OIHW", "HWIO")
    return dataclasses.replace(plain, data=data, weight=weight, layout="NHWC")


def _transposed(rng, fields):
    data, window, strides, padding = _windows(rng)
    weight, extra = (data[1], rng.choice(CHANNELS), *window), [*map(rng.randrange, strides)]
    return wb.ops.conv2d_transpose(data, weight, strides, padding, extra, **fields)


def ours(op, target):
    return [task for task in wb.extract(op, target) if task.name in templates.OFFERS]


def template(task):
    return templates.of(task.name, task.args, task.target)


def config(rng, task, **pinned):
    """A valid one. Where the op allows none with the pinned values, any other."""
    for attempt in range(10_000):
        drawn = {knob.name: rng.choice(knob.choices) for knob in task.space.knobs}
        drawn |= {name: pinned[name] for name in pinned.keys() & drawn if attempt < 5_000}
        is_known = all(drawn[knob.name] in knob.choices for knob in task.space.knobs)
        if is_known and template(task).objection(drawn) is None:
            return task.space.config(drawn)
    return task.space.config(template(task).suggestions[0])


def pinned(task, **values):
    """The first suggestion that is valid with these values."""
    ours = template(task)
    changed = (one | values for one in ours.suggestions)
    return task.space.config(next(one for one in changed if not ours.objection(one)))


def fused_op(rng, kind, dtypes=("float32", "float16", "bfloat16")):
    dtype = rng.choice(dtypes)
    if kind != "attention":
        shape = *rng.choice([(), (1,), (5,), (3, 7)]), rng.choice((*SIZES, 1024, 2056))
        return wb.ops.OPS[kind](shape, dtype)
    batch, heads, group = rng.choice([(1, 1, 1), (2, 1, 1), (1, 2, 3), (2, 1, 4)])
    queries, keys = rng.choice([1, 1, 5, 40, 70]), rng.choice([1, 7, 64, 100, 290])
    depth = rng.choice([32, 40, 64, 128, 20])
    key, mask = (batch, heads, keys, depth), rng.choice(["none", "none", "keys", "pairs", "heads"])
    query = batch, heads * group, queries, depth
    return wb.ops.attention(query, key, key, dtype, rng.random() < 0.4, mask)
