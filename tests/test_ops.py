import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import CASE_A, CASE_B

import workbench as wb
from workbench.ops import comparison


@pytest.mark.parametrize(
    "typed",
    [
        "1x3x224x224",
        "1, 3, 224, 224",
        "(1,3,224,224)",
        "[1 3 224 224]",
        "1×3×224×224",
        " 1 X 3 X 224 X 224\n",
        "(1, 3, 224, 224,)",
        "torch.Size([1, 3, 224, 224])",
        "1\u00a0×\u00a03\u00a0×\u00a0224\u00a0×\u00a0224",
        [1, 3, 224, 224],
        np.array([1, 3, 224, 224]),
    ],
)
def test_every_spelling_of_a_shape_gives_the_same_op(typed):
    assert wb.ops.conv2d(typed, "64x3x7x7") == wb.ops.conv2d((1, 3, 224, 224), (64, 3, 7, 7))


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"weight": "8x5x3x3"}, "weight", "5 input channels"),
        ({"weight": "8x4x9x9"}, "weight", "9×9 kernel is larger than the 8×8"),
        ({"dilation": 4}, "weight", "9×9 kernel is larger"),
        ({"data": "1x4x0x8"}, "data", "one is 0"),
        ({"data": "1x-4x8x8"}, "data", "one is -4"),
        ({"data": "1x4x8"}, "data", "needs 4 sizes"),
        ({"data": "1x4xx8"}, "data", "missing"),
        ({"data": ""}, "data", "needs 4 sizes"),
        ({"data": None}, "data", "no whole number"),
        ({"data": (1, 4, 8.5, 8)}, "data", "8.5 is no whole number"),
        ({"data": "1x" * 500}, "data", "longer than"),
        ({"strides": 0}, "strides", "1 or more"),
        ({"padding": -1}, "padding", "0 or more"),
        ({"padding": "1,2,3"}, "padding", "or four"),
        ({"groups": 3}, "groups", "must divide"),
        ({"dtype": "float23"}, "dtype", "Did you mean float32"),
    ],
)
def test_bad_input_names_its_field(changes, field, words):
    with pytest.raises(wb.InputError, match=words) as caught:
        wb.ops.conv2d(**{"data": "1x4x8x8", "weight": "8x4x3x3"} | changes)
    assert caught.value.field == field


def test_a_transposed_dense_weight_gets_a_hint():
    with pytest.raises(wb.InputError, match="Did you mean 128×512"):
        wb.ops.dense("8x512", "512x128")


def test_known_shapes_and_flops():
    assert CASE_A.output_shape == (1, 96, 55, 55)
    assert (CASE_B.output_shape, CASE_B.flop) == ((1, 512, 7, 7), 231_211_008)
    assert wb.ops.PRESETS["ResNet-18 C12"] == CASE_B
    assert wb.ops.PRESETS["AlexNet conv1"] == CASE_A
    assert wb.ops.dense("8x512", "128x512", np.float16).flop == 2 * 8 * 128 * 512


@given(st.text(max_size=30) | st.text("0123456789x,()[] -×", max_size=20))
def test_any_text_gives_an_op_or_an_input_error(text):
    try:
        rows = wb.ops.dense(text, text).output_shape[0]
    except wb.InputError as error:
        rows = {"data": 1}[error.field]
    assert rows >= 1


@st.composite
def convolutions(draw):
    def sizes(n, low, high):
        return draw(st.tuples(*[st.integers(low, high)] * n))

    batch, groups, depth, filters = sizes(4, 1, 2)
    try:
        return wb.ops.conv2d(
            (batch, groups * depth, *sizes(2, 2, 6)),
            (groups * filters, depth, *sizes(2, 1, 3)),
            sizes(2, 1, 3),
            sizes(4, 0, 2),
            sizes(2, 1, 2),
            groups,
        )
    except wb.InputError:
        return assume(False)


@given(convolutions())
def test_the_reference_is_the_definition_of_a_convolution(op):
    data, weight = comparison.sample_inputs(op)
    expected = np.zeros(op.output_shape)
    for (n, f, y, x), (c, i, j) in itertools.product(
        np.ndindex(op.output_shape), np.ndindex(op.weight[1:])
    ):
        row = y * op.strides[0] + i * op.dilation[0] - op.padding[0]
        column = x * op.strides[1] + j * op.dilation[1] - op.padding[1]
        channel = f // (op.weight[0] // op.groups) * op.weight[1] + c
        if 0 <= row < op.data[2] and 0 <= column < op.data[3]:
            expected[n, f, y, x] += float(data[n, channel, row, column]) * float(weight[f, c, i, j])
    np.testing.assert_allclose(op.reference(data, weight), expected, atol=1e-12)


@given(convolutions())
def test_an_op_survives_its_repr_and_its_dict(op):
    assert eval(repr(op), vars(wb.ops)) == op
    assert wb.ops.from_dict(op.to_dict()) == op


@pytest.mark.parametrize("length", [4, 512, 25088])
def test_rounding_passes_and_one_missing_term_does_not(length):
    op = wb.ops.dense((8, length), (128, length))
    data, weight = comparison.sample_inputs(op)
    expected = op.reference(data, weight)
    in_order = np.cumsum(data[:, None] * weight[None], axis=2, dtype=np.float32)
    assert comparison.mismatch(op, in_order[..., -1], expected) is None
    assert "differ from numpy" in comparison.mismatch(op, in_order[..., -2], expected)


def test_nan_and_an_integer_that_is_off_by_one_are_wrong():
    for dtype, fault in (("float32", np.nan), ("int8", 1)):
        op = wb.ops.dense((4, 64), (4, 64), dtype)
        expected = op.reference(*comparison.sample_inputs(op))
        actual = expected.copy()
        actual[1, 1] += fault
        assert comparison.mismatch(op, actual, expected).startswith("1 of 16 outputs")
