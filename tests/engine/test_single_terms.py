"""The check of an op, held against kernels that are emulated in numpy: right ones and broken."""

import dataclasses

import numpy as np
import pytest

import workbench as wb
from workbench.ops import comparison, layer, probes

TYPES = {
    "float32": {},
    "tf32": {"precision": "tf32"},
    "float16": {"dtype": "float16"},
    "float16 sums": {"dtype": "float16", "accumulator": "float16"},
    "float32 output": {"dtype": "float16", "accumulator": "float32"},
    "bfloat16": {"dtype": "bfloat16"},
    "int8": {"dtype": "int8"},
}
ENDINGS = [{}, {"relu": True}, {"bias": True, "relu": True}, {"gelu": True}]


def cut(values, bits):
    """As tensor cores read float32."""
    mask = np.uint32(0xFFFFFFFF << 23 - bits & 0xFFFFFFFF)
    return (values.astype("float32").view("uint32") & mask).view("float32")


def dense_kernel(check, fault=None):
    """Adds one term after another in the op's own types. `fault` changes the terms in place."""
    op, (_, weight, *bias) = check.op, check.inputs

    def run(data):
        factors = [cut(one, 10) if op.allows_tf32 else one for one in (data, weight)]
        left, right = (one.astype(op.sum_dtype) for one in factors)
        terms = left[:, None] * right[None]
        if fault:
            fault(terms, left, right)
        sums = np.cumsum(terms, axis=2, dtype=op.sum_dtype)[..., -1]
        sums = sums + bias[0].astype(op.sum_dtype) if bias else sums
        wide = sums if op.dtype == "int8" else sums.astype("float32")
        return layer.activated(getattr(op, "activation", None), wide).astype(op.output_dtype)

    return run


def one_missing(terms, left, right):
    terms[1, 2, terms.shape[2] // 3] = 0


def one_doubled(terms, left, right):
    terms[0, 1, -1] *= 2


def weight_misplaced(terms, left, right):
    terms[:, :, 0] = left[:, None, 0] * right[None, :, 1]


def term_in_the_wrong_output(terms, left, right):
    terms[1, 0, 0] += terms[0, 0, 2]
    terms[0, 0, 2] = 0


def last_sixteen_missing(terms, left, right):
    terms[..., -16:] = 0


def scaled(terms, left, right):
    terms[...] = terms * 0.95


FAULTS = [
    one_missing,
    one_doubled,
    weight_misplaced,
    term_in_the_wrong_output,
    last_sixteen_missing,
    scaled,
]


@pytest.mark.parametrize("length", [3, 100, 4096, 20000])
@pytest.mark.parametrize("kind", TYPES)
def test_every_fault_is_caught_and_the_right_kernel_passes(kind, length):
    for ending in ENDINGS[: {4096: None, 100: None}.get(length, 1)]:
        if kind == "int8" and "gelu" in ending:
            continue
        check = probes.Check(wb.ops.dense((2, length), (4, length), **TYPES[kind], **ending))
        assert check.problem(dense_kernel(check)) is None, ending
        missed = [one.__name__ for one in FAULTS if not check.problem(dense_kernel(check, one))]
        assert not missed, ending


def by_numpy(op, inputs, change=lambda weight: weight):
    _, weight, *bias = inputs
    return lambda data: op.reference(data, change(weight), *bias).astype(op.output_dtype)


def less_one_weight(weight):
    weight = weight.copy()
    weight.flat[weight.size // 2] = 0
    return weight


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "op",
    [
        wb.ops.conv2d("2x5x5x512", "3x3x512x2", layout="NHWC", padding=1, bias=True, silu=True),
        wb.ops.conv2d("1x512x4x4", "4x256x3x3", groups=2, relu=True),
        wb.ops.conv1d("1x2x3000", "2x1x2990", groups=2),
        wb.ops.conv2d_transpose("1x700x2x2", "700x2x3x3", 2),
        wb.ops.batch_matmul("1x5000x2", "3x5000x2", transpose_a=True, transpose_b=False),
    ],
    ids=lambda op: op.name,
)
def test_one_weight_that_is_left_out_is_caught_in_any_op(op, dtype):
    op = dataclasses.replace(op, dtype=dtype)
    check = probes.Check(op)
    assert check.problem(by_numpy(op, check.inputs)) is None
    assert "differ from numpy" in check.problem(by_numpy(op, check.inputs, less_one_weight))


# F(4×4, 3×3), at the points 0, ±1, 1/2, -2 and infinity.
_POINTS = np.array([0, -1, 1, 0.5, -2])


def _powers(count):
    return np.vstack([_POINTS[:, None] ** np.arange(count), np.eye(count)[-1]])


def winograd_kernel(check, change=lambda weight: weight):
    """Both transforms are rounded to the data's type, as for tensor cores."""
    op = check.op
    scales = np.append([np.prod([p - q for q in _POINTS if q != p]) for p in _POINTS], 1)
    outputs, weights = _powers(4), _powers(3) / scales[:, None]
    inputs = np.linalg.inv(_powers(6)).T * scales[:, None]

    def transformed(matrix, values):
        return (matrix @ values.astype("float64") @ matrix.T).astype(op.dtype).astype(op.sum_dtype)

    packed = transformed(weights, change(check.inputs[1]))

    def run(data):
        terms = transformed(inputs, data)[:, None] * packed
        sums = np.cumsum(terms, axis=2, dtype=op.sum_dtype)[:, :, -1]
        return (outputs.T @ sums @ outputs).astype(op.output_dtype)

    return run


@pytest.mark.parametrize("kind", ["float32", "float16", "float16 sums"])
def test_winograd_passes_and_does_not_hide_a_term(kind):
    check = probes.Check(wb.ops.conv2d("4x128x6x6", "4x128x3x3", **TYPES[kind]))
    assert check.problem(winograd_kernel(check)) is None
    assert check.problem(winograd_kernel(check, less_one_weight))


def test_a_kernel_with_less_precision_than_the_op_asks_for_is_wrong():
    for asked, used in (("float32", "tf32"), ("float16", "float16 sums")):
        check = probes.Check(wb.ops.dense("4x4096", "16x4096", **TYPES[asked]))
        cheaper = probes.Check(wb.ops.dense("4x4096", "16x4096", **TYPES[used]))
        assert check.problem(dense_kernel(cheaper))


@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16"])
def test_another_activation_is_wrong_however_long_the_sums(kind):
    check = probes.Check(wb.ops.dense("2x16384", "8x16384", **TYPES[kind], gelu=True))
    for other in ({"relu": True}, {"silu": True}, {}):
        wrong = dataclasses.replace(check.op, gelu=False, **other)
        assert check.problem(by_numpy(wrong, check.inputs))


@dataclasses.dataclass(frozen=True, repr=False)
class Scaled(wb.ops.Op):
    name = "scaled"
    data: tuple = wb.ops.tensor("2x4096")
    weight: tuple = wb.ops.tensor("4x4096")
    dtype: str = wb.ops.choice(["float32", "float16"])
    divisor: int = wb.ops.number(1)
    output_shape, sum_length = (2, 4), 4096

    def in_relay(self, relay, data, weight):
        return relay.nn.dense(data, weight) / relay.const(self.divisor, self.dtype)

    def reference(self, data, weight):
        return data @ weight.T / self.divisor


@pytest.mark.parametrize("divisor", [1, 64])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_users_op_is_held_to_single_terms_at_any_scale(dtype, divisor):
    check = probes.Check(Scaled("2x4096", "4x4096", dtype, divisor))

    def problem(fault=None):
        return check.problem(lambda data: dense_kernel(check, fault)(data) / divisor)

    assert problem() is None
    assert [one.__name__ for one in FAULTS if not problem(one)] == []


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.dense("4096x4096", "4096x4096", "float16"),
        wb.ops.dense("2048x4096", "14336x4096", "bfloat16", bias=True, silu=True),
        wb.ops.dense("4096x4096", "4096x4096", precision="tf32"),
    ],
    ids=str,
)
def test_a_large_product_needs_few_rounds(op):
    assert probes.most_runs(op) <= 11


def test_each_round_is_worked_out_once_for_all_kernels(monkeypatch):
    check = probes.Check(wb.ops.dense("2x64", "4x64", "float16"))
    assert check.problem(dense_kernel(check)) is None
    monkeypatch.delattr(wb.ops.dense, "_sums")
    assert check.problem(dense_kernel(check, one_missing))


def test_the_sample_weights_use_every_bit_and_both_signs():
    weight = comparison.sample_inputs(wb.ops.dense("1x4096", "4x4096", "bfloat16"))[1]
    assert len(np.unique(weight.astype("float32"))) == 2 * 2**7
