import dataclasses
import itertools
import json
import math

import drawing
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASE_A, CASE_B

import workbench as wb
from workbench.cli import arguments, op_flags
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
        (1, 3.0, 448 / 2, 224),
        np.array([1, 3, 224, 224], np.float32),
        "1.0, 3., 224.00, 224",
    ],
)
def test_every_spelling_of_a_shape_gives_the_same_op(typed):
    assert wb.ops.conv2d(typed, "64x3x7x7") == wb.ops.conv2d((1, 3, 224, 224), (64, 3, 7, 7))


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"weight": "8x5x3x3"}, "weight", "5 input channels"),
        ({"weight": "8x4x9x9"}, "weight", "9×9 kernel is larger than the 8×8"),
        ({"dilation": 4}, "dilation", "3×3 kernel over 9×9, beyond the 8×8"),
        ({"groups": 2}, "groups", "2 of the data's 4 channels, but the weight takes 4"),
        ({"data": "1x4x0x8"}, "data", "one is 0"),
        ({"data": "1x-4x8x8"}, "data", "one is -4"),
        ({"data": "1x4x8"}, "data", "needs 4 sizes"),
        ({"data": "1x4xx8"}, "data", "missing"),
        ({"data": ""}, "data", "needs 4 sizes"),
        ({"data": None}, "data", "no whole number"),
        ({"data": (1, 4, 8.5, 8)}, "data", "8.5 is no whole number"),
        ({"strides": "1.05"}, "strides", "is no whole number"),
        ({"groups": float("inf")}, "groups", "inf is no whole number"),
        ({"data": "1x" * 500}, "data", "longer than"),
        ({"strides": 0}, "strides", "1 or more"),
        ({"padding": -1}, "padding", "0 or more"),
        ({"padding": "1,2,3"}, "padding", "or four"),
        ({"padding": "full"}, "padding", "needs same, valid"),
        ({"relu": "perhaps"}, "relu", "true or false"),
        ({"layout": "HWCN"}, "layout", "NCHW, NHWC"),
        ({"groups": 3}, "groups", "must divide"),
        ({"dtype": "float23"}, "dtype", "Did you mean float32"),
    ],
)
def test_bad_input_names_its_field(changes, field, words):
    with pytest.raises(wb.InputError, match=words) as caught:
        wb.ops.conv2d(**{"data": "1x4x8x8", "weight": "8x4x3x3"} | changes)
    assert caught.value.field == field


@pytest.mark.parametrize(("field", "value"), [("groups", 3), ("dilation", 30)])
def test_a_change_to_case_a_is_blamed_on_its_field(field, value):
    with pytest.raises(wb.InputError, match=f"^{field}: ") as caught:
        dataclasses.replace(CASE_A, **{field: value})
    assert caught.value.field == field


@pytest.mark.parametrize(
    "asked", [{"elu": True}, {"relu6": True}, {"dtype": "float64"}, {"dtype": "uint8"}], ids=str
)
def test_a_missing_feature_is_not_taken_for_a_typo(asked):
    with pytest.raises((TypeError, wb.InputError), match=r"'\. Choose from"):
        wb.ops.dense("2x4", "3x4", **asked)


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


def _by_letter(array, layout, **at):
    return float(array[tuple(at[letter] for letter in layout)])


def _finished(op, sums, inputs):
    if op.bias:
        sums = np.moveaxis(np.moveaxis(sums, op.channel_axis, -1) + inputs[2], -1, op.channel_axis)
    if op.gelu:
        return sums * (1 + np.vectorize(math.erf)(sums / math.sqrt(2))) / 2
    if op.silu:
        return sums / (1 + np.exp(-sums))
    return np.maximum(sums, 0) if op.relu else sums


@given(drawing.convolutions(widest=2))
def test_the_reference_is_the_definition_of_a_convolution(op):
    inputs, depth = comparison.sample_inputs(op), op.channels // op.groups
    sums = np.zeros(op.output_shape)
    for place, c, taps in itertools.product(
        np.ndindex(op.output_shape), range(depth), np.ndindex(op.window)
    ):
        out = dict(zip(op.layout, place, strict=True))
        seen = [
            out[axis] * op.strides[i] + taps[i] * op.dilation[i] - op.pads[i]
            for i, axis in enumerate(op.axes)
        ]
        if all(0 <= at < size for at, size in zip(seen, op.image, strict=True)):
            channel = out["C"] // (op.filters // op.groups) * depth + c
            point, tap = (dict(zip(op.axes, one, strict=True)) for one in (seen, taps))
            sums[place] += _by_letter(
                inputs[0], op.layout, N=out["N"], C=channel, **point
            ) * _by_letter(inputs[1], op.weight_order, O=out["C"], I=c, **tap)
    np.testing.assert_allclose(op.reference(*inputs), _finished(op, sums, inputs), atol=1e-12)


@given(drawing.transposed())
def test_a_transposed_convolution_is_the_adjoint_of_a_convolution(op):
    op = dataclasses.replace(op.in_layout("NCHW"), bias=False, relu=False, gelu=False, silu=False)
    forward = wb.ops.conv2d(op.output_shape, op.weight, op.strides, op.pads, groups=op.groups)
    (small, weight), large = comparison.sample_inputs(op), comparison.sample_inputs(forward)[0]
    assert forward.output_shape == op.data
    assert forward.flop == op.flop
    there, back = op.reference(small, weight) * large, forward.reference(large, weight) * small
    assert there.sum() == pytest.approx(back.sum(), abs=1e-9)


@given(drawing.products())
def test_the_reference_is_the_definition_of_a_product(op):
    inputs = comparison.sample_inputs(op)
    spec = "mk,nk->mn"
    if op.name == "batch_matmul":
        spec = f"...{'km' if op.transpose_a else 'mk'},...{'nk' if op.transpose_b else 'kn'}->...mn"
    sums = np.einsum(spec, *(one.astype(float) for one in inputs[:2]))
    np.testing.assert_allclose(op.reference(*inputs), _finished(op, sums, inputs), atol=1e-12)


@given(drawing.any_op())
def test_an_op_survives_its_repr_its_dict_and_its_flags(op):
    assert eval(repr(op), vars(wb.ops)) == op
    assert wb.ops.from_dict(json.loads(json.dumps(op.to_dict()))) == op
    assert op_flags.read(arguments.parse(["tasks", *op_flags.spelled(op).split()])) == op


@given(drawing.any_op(), st.data())
def test_resizing_changes_the_one_size(op, data):
    size = data.draw(st.sampled_from(sorted(op.sizes.keys() & {"batch", "channels", "filters"})))
    larger = op.resized(size, 2 * op.sizes[size])
    assert larger.sizes[size] == 2 * op.sizes[size]
    assert larger.flop == 2 * op.flop


@pytest.mark.parametrize("word", ["same", "SAME", " Same ", "'SAME'"])
def test_same_padding_is_tensorflows(word):
    op = wb.ops.conv2d("1x3x224x225", "8x3x7x7", strides=2, padding=word)
    assert (op.pads, op.output_shape) == ((2, 3, 3, 3), (1, 8, 112, 113))
    assert wb.ops.conv2d_transpose("1x4x5x5", "4x2x3x1", 2, word).output_shape == (1, 2, 10, 10)


def test_two_ways_to_say_one_thing_are_one_op():
    plain = wb.ops.conv2d("1x4x8x8", "8x4x3x3", dtype="int8")
    said = {"padding": "VALID", "accumulator": "int32", "weight_layout": "oihw", "bias": "no"}
    assert dataclasses.replace(plain, **said) == plain


def test_a_depthwise_weight_may_end_in_channels_and_a_multiplier():
    tensorflow = wb.ops.conv2d("1x5x5x4", "3x3x4x2", groups=4, layout="NHWC")
    flat = wb.ops.conv2d("1x5x5x4", "3x3x1x8", groups=4, layout="NHWC")
    data, weight = comparison.sample_inputs(tensorflow)
    assert tensorflow.output_shape == (1, 3, 3, 8)
    np.testing.assert_array_equal(
        tensorflow.reference(data, weight), flat.reference(data, weight.reshape(flat.weight))
    )


@pytest.mark.parametrize(
    ("name", "data", "weight", "given", "words", "fix"),
    [
        ("conv2d", "1x1024x1024x3", "3x3x3x4", {}, "like NHWC and HWIO", {"layout": "NHWC"}),
        ("conv2d", "1x3x64x64", "8x3x7x7", {"layout": "NHWC"}, "NCHW and OIHW", {"layout": "NCHW"}),
        ("conv2d", "1x3x64x64", "7x7x3x8", {}, "NCHW and HWIO", {"weight_layout": "HWIO"}),
        ("conv2d", "1x9x9x32", "3x3x32x1", {"groups": 32}, "NHWC and HWOI", {"layout": "NHWC"}),
        ("conv2d", "1x32x9x9", "32x1x3x3", {}, "depthwise", {"groups": 32}),
        ("conv1d", "1x100x8", "5x8x16", {}, "NWC and WIO", {"layout": "NWC"}),
        ("conv3d", "1x9x9x9x4", "3x3x3x4x8", {}, "NDHWC and DHWIO", {"layout": "NDHWC"}),
        ("conv2d_transpose", "1x8x9x9", "4x8x3x3", {}, "and OIHW", {"weight_layout": "OIHW"}),
        ("batch_matmul", "2x4x8", "2x8x6", {}, "transpose_b off", {"transpose_b": False}),
        ("dense", "2x4", "3x4", {"accumulator": "int32"}, "into float32", {"accumulator": "auto"}),
    ],
)
def test_shapes_that_fit_another_reading_come_with_a_fix(name, data, weight, given, words, fix):
    with pytest.raises(wb.InputError, match=words) as caught:
        wb.ops.OPS[name](data, weight, **given)
    assert caught.value.fix == wb.ops.OPS[name](data, weight, **given | fix)


def test_a_valid_op_with_an_unlikely_window_gets_a_notice(capsys):
    wb.extract(wb.ops.conv2d("1x3x224x224", "3x3x3x64"), "t4")
    assert "really 3×64? These look like NCHW and HWIO" in capsys.readouterr().err
    wb.extract(wb.ops.conv2d("1x3x224x224", "3x3x1x7"), "t4")
    assert capsys.readouterr().err == ""


def test_slips_in_a_call_are_named():
    with pytest.raises(TypeError, match="Did you mean strides"):
        wb.ops.conv2d("1x4x8x8", "8x4x3x3", stride=2)
    with pytest.raises(wb.InputError, match=r"not an array; pass its \.shape"):
        wb.ops.dense(np.ones((2, 4)), np.ones((3, 4)))


def test_a_plain_mismatch_gets_no_far_fetched_fix():
    with pytest.raises(wb.InputError) as caught:
        wb.ops.conv2d("1x64x56x56", "64x32x3x3")
    assert caught.value.fix is None


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_missing_bias_or_relu_fails_the_check(dtype):
    op = wb.ops.dense("8x4608", "64x4608", dtype, bias=True, relu=True)
    data, weight, bias = comparison.sample_inputs(op)
    expected = op.reference(data, weight, bias)
    assert comparison.mismatch(op, op.reference(data, weight, 0 * bias), expected)
    linear = dataclasses.replace(op, relu=False).reference(data, weight, bias)
    assert comparison.mismatch(op, linear, expected)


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
