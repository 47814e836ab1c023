"""The check of a user's function, held against real kernels: right ones and broken."""

import numpy as np
import pytest
import tvm
from tvm import autotvm, te, tir, topi

import workbench as wb
from workbench.engine import opened
from workbench.engine.relay import formula, functions, own_probes

# Of the inputs, the sums and the output.
TYPES = {
    "float32": ("float32", "float32", "float32"),
    "float16": ("float16", "float32", "float16"),
    "float16 sums": ("float16", "float16", "float16"),
    "bfloat16": ("bfloat16", "float32", "bfloat16"),
    "bfloat16 sums": ("bfloat16", "bfloat16", "bfloat16"),
    "int8": ("int8", "int32", "int32"),
    "int32": ("int32", "int32", "int32"),
}
FAULTS = ["missing", "doubled", "misplaced", "last 16", "scaled"]


def summed(term, n, row, fault, dtype):
    """The sum of term(k). `fault` is a place in FAULTS, or -1, and is given in the call."""
    k = te.reduce_axis((0, n), "k")

    def has(name, *conditions):
        return te.all(tir.EQ(fault, FAULTS.index(name)), *conditions)

    here = tir.EQ(row, 1), tir.EQ(k, n // 3)
    value = term(tir.Select(has("misplaced", tir.EQ(k, 0)), 1, k), k).astype(dtype)
    value = tir.Select(has("doubled", *here), value + value, value)
    less = (value.astype("float32") * 0.95).astype(dtype)
    value = tir.Select(has("scaled"), less, value)
    absent = te.any(has("missing", *here), has("last 16", k >= n - 16))
    return te.sum(tir.Select(absent, tir.const(0, dtype), value), k)


def plainly(term, n, row, dtype):
    k = te.reduce_axis((0, n), "k")
    return te.sum(term(k, k).astype(dtype), k)


def dense(n, types, total):
    a, b = te.placeholder((2, n), types[0]), te.placeholder((4, n), types[0])

    def term(i, j):
        return lambda p, k: a[i, k].astype(types[1]) * b[j, p].astype(types[1])

    return [a, b], te.compute((2, 4), lambda i, j: total(term(i, j), n, i, dtype=types[1]))


def with_relu(n, types, total):
    inputs, sums = dense(n, types, total)
    bias = te.placeholder((4,), types[2])
    biased = te.compute(sums.shape, lambda i, j: sums[i, j] + bias[j].astype(types[1]))
    return [*inputs, bias], topi.nn.relu(biased)


def mean_square(n, types, total):
    a = te.placeholder((2, n), types[0])

    def term(i):
        return lambda p, k: a[i, p].astype(types[1]) * a[i, p].astype(types[1])

    return [a], te.compute((2,), lambda i: total(term(i), n, i, dtype=types[1])) / n


def row_sums(n, types, total):
    a = te.placeholder((2, n), types[0])
    return [a], te.compute((2,), lambda i: total(lambda p, k: a[i, p], n, i, dtype=types[1]))


def softmax(n, types, total):
    a = te.placeholder((2, n), types[0])
    powers = topi.exp(a.astype(types[1]))
    sums = te.compute((2,), lambda i: total(lambda p, k: powers[i, p], n, i, dtype=types[1]))
    return [a], te.compute((2, n), lambda i, j: powers[i, j] / sums[i])


def rms_norm(n, types, total):
    (a,), squares = mean_square(n, types, total)
    scale = topi.rsqrt(squares + 1e-6)
    return [a], te.compute((2, n), lambda i, j: a[i, j].astype(types[1]) * scale[i])


def _rms_norm(a):
    return a / np.sqrt((a * a).mean(1, keepdims=True) + 1e-6)


REFERENCES = {
    dense: lambda a, b: a @ b.T,
    with_relu: lambda a, b, bias: np.maximum(a @ b.T + bias, 0),
    row_sums: lambda a: a.sum(1),
    mean_square: lambda a: (a * a).mean(1),
    softmax: lambda a: np.exp(a) / np.exp(a).sum(1, keepdims=True),
    rms_norm: _rms_norm,
}
CASES = [(dense, kind, n) for kind in TYPES for n in (20, 4096, 20000)]
CASES += [(form, kind, 4096) for form in (with_relu, row_sums) for kind in TYPES]
CASES += [
    (form, kind, 4096)
    for form in (mean_square, softmax, rms_norm)
    for kind in ("float32", "float16", "bfloat16")
]


def judge(tensors, reference, path):
    """What the check says of a compute that stands in for `tensors`."""

    def expect(inputs):
        with np.errstate(all="ignore"):
            return [reference(*(one.astype("float64") for one in inputs))]

    example = formula.example(tensors, expect)
    own_probes.write(path, own_probes.plan(tensors), example.inputs, expect)

    def problem(run):
        found = example.mismatch(run(example.inputs), "numpy's")
        return found or own_probes.problem(path, example.inputs, run, "numpy's")

    return problem


@pytest.mark.parametrize(("form", "kind", "n"), CASES)
def test_every_fault_is_caught_and_the_right_kernel_passes(form, kind, n, tmp_path):
    types, fault = TYPES[kind], te.var("fault")
    inputs, output = form(n, types, plainly)
    problem = judge([*inputs, output.astype(types[2])], REFERENCES[form], str(tmp_path / "example"))
    inputs, output = form(n, types, lambda *given, dtype: summed(*given, fault, dtype))
    output = output.astype(types[2])
    built = tvm.build(te.create_schedule(output.op), [*inputs, output, fault], "llvm")

    def with_fault(place):
        def run(values):
            result = tvm.nd.empty(functions.shape_of(output), types[2])
            built(*map(tvm.nd.array, values), result, place)
            return [opened.to_numpy(result)]

        return problem(run)

    assert with_fault(-1) is None
    assert [name for place, name in enumerate(FAULTS) if not with_fault(place)] == []


def _convolved(data, weight):
    windows = np.lib.stride_tricks.sliding_window_view(data, (3, 3), (1, 2))
    return np.einsum("nhwcyx,yxcf->nhwf", windows, weight)


def _softmax(a):
    return REFERENCES[softmax](a - a.max(1, keepdims=True))


def _attention(q, k, v):
    scores = topi.nn.dense(q.astype("float32"), k.astype("float32")) / 8
    return topi.nn.matmul(topi.nn.softmax(scores).astype(q.dtype), v, out_dtype="float32")


# The inputs' shapes, the compute and its reference.
RIGHT = {
    "winograd": (
        [(1, 10, 10, 32), (3, 3, 32, 4)],
        lambda d, w: topi.nn.conv2d_winograd_nhwc(d, w, 1, 0, 1, d.dtype),
        _convolved,
    ),
    "two layers": (
        [(2, 256), (64, 256), (4, 64)],
        lambda x, a, b: topi.nn.dense(
            topi.tanh(topi.nn.dense(x, a, out_dtype="float32") / 16), b.astype("float32")
        ),
        lambda x, a, b: np.tanh(x @ a.T / 16) @ b.T,
    ),
    "attention": (
        [(4, 64), (96, 64), (96, 8)],
        _attention,
        lambda q, k, v: _softmax(q @ k.T / 8) @ v,
    ),
    "gram": ([(4, 512)], lambda a: topi.nn.dense(a, a), lambda a: a @ a.T),
    "softmax": ([(4, 300)], topi.nn.softmax, _softmax),
    "logarithm": ([(4, 300)], lambda a: topi.sum(topi.log(a), 1), lambda a: np.log(a).sum(1)),
    "layer norm": (
        [(4, 512), (512,), (512,)],
        lambda a, g, b: topi.nn.layer_norm(a, g, b, [1]),
        lambda a, g, b: (a - a.mean(1)[:, None]) / np.sqrt(a.var(1)[:, None] + 1e-5) * g + b,
    ),
    "running sums": ([(4, 300)], lambda a: topi.cumsum(a, 1), lambda a: a.cumsum(1)),
    "largest": ([(4, 300)], lambda a: topi.max(a, 1), lambda a: a.max(1)),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_compute_that_rounds_is_not_refused(name, dtype, tmp_path):
    shapes, compute, reference = RIGHT[name]
    inputs = [te.placeholder(shape, dtype) for shape in shapes]
    with tvm.target.Target("llvm"):
        tensors = [*inputs, compute(*inputs)]
    assert (
        judge(tensors, reference, str(tmp_path / "example"))(formula.unscheduled(tensors)) is None
    )


def shortened(dtype, *lacking):
    """Its knob leaves terms out."""
    a, b = te.placeholder((2, 4096), dtype, "a"), te.placeholder((4, 4096), dtype, "b")
    autotvm.get_config().define_knob("lacking", lacking)
    k = te.reduce_axis((0, 4096 - autotvm.get_config()["lacking"].val), "k")
    sums = te.compute(
        (2, 4), lambda i, j: te.sum(a[i, k].astype("float32") * b[j, k].astype("float32"), k)
    )
    output = sums.astype(dtype)
    return te.create_schedule(output.op), [a, b, output]


@pytest.mark.parametrize(
    ("dtype", "reference"), [("float16", None), ("bfloat16", REFERENCES[dense])]
)
def test_a_trial_that_lacks_one_term_is_marked(dtype, reference):
    (task,) = wb.extract(shortened, "cpu", args=(dtype, 0, 1), reference=reference)
    right, wrong = task.measure(0), task.measure(1)
    assert (right.verified, wrong.verified) == (True, False)
    assert "show single terms" in wrong.reason
