"""Inputs that went wrong for TVM's users. Those that need a GPU are in test_gpu_ops.py."""

import pytest

import workbench as wb
from workbench.engine import measurer, worker


def _all_match(op):
    timed = [row for row in wb.bench(op, "cpu", pytorch=False) if row.applies]
    return bool(timed) and all(row.verified for row in timed)


def test_an_int8_nhwc_weight_in_hwoi_gives_the_right_result_or_names_the_field():
    shapes = {"data": "1x32x32x1", "weight": "3x3x12x1", "layout": "NHWC", "dtype": "int8"}
    with pytest.raises(wb.InputError, match="look like NHWC and HWOI") as unsaid:
        wb.ops.conv2d(**shapes)
    with pytest.raises(wb.InputError) as grouped:
        wb.ops.conv2d(**shapes, groups=12)
    assert (unsaid.value.field, grouped.value.field) == ("weight", "groups")
    assert unsaid.value.fix.output_shape == (1, 30, 30, 12)
    assert _all_match(unsaid.value.fix)


def test_int8_nhwc_depthwise_is_right_on_a_cpu_and_applies_on_a_gpu():
    op = wb.ops.conv2d("1x32x32x12", "3x3x12x1", groups=12, layout="NHWC", dtype="int8")
    assert _all_match(op)
    applying = [one.name for one in wb.implementations(op, "h100") if one.applies]
    assert applying == ["depthwise_conv2d_nhwc.cuda"]


def test_the_lack_of_dp4a_is_said_before_tuning(capsys):
    op = wb.ops.conv2d("1x8x6x6", "8x8x1x1", dtype="int8")
    (newer,) = wb.extract(op, "cuda -arch=sm_61")
    assert (capsys.readouterr().err, newer.note) == ("", None)
    (older,) = wb.extract(op, "cuda -arch=sm_53")
    assert "sm_53 has no dp4a" in capsys.readouterr().err
    assert "no dp4a" in older.note
    assert ["dp4a" in task.kernel().tir for task in (newer, older)] == [True, False]


def test_the_task_list_says_how_tensor_cores_apply_to_each_number_of_rows():
    def listed(rows):
        return wb.extract(wb.ops.dense((rows, 512), (128, 512), "float16"), "h100")

    assert listed(16)["dense_tensorcore.cuda"].note is None
    four = listed(4)["dense_tensorcore.cuda"].note
    assert "does not apply" in four
    assert "not 4×512×128. Relay pads the data to 8×512" in four
    (missing,) = (one for one in listed(2).others if one.name == "dense_tensorcore.cuda")
    assert "multiples of 16×16×16, 8×16×32 or 32×16×8" in missing.reason


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_correct_dense_kernel_passes(dtype):
    assert _all_match(wb.ops.dense("8x512", "128x512", dtype))


def test_a_large_transposed_convolution():
    op = wb.ops.conv2d_transpose("1x128x128x128", "128x64x3x3")
    assert op.output_shape == (1, 64, 130, 130)
    assert {"__global__" in task.kernel().source for task in wb.extract(op, "h100")} == {True}
    assert _all_match(op)


def test_a_large_armv7l_convolution_cross_compiles_with_limits_that_follow_its_size(tmp_path):
    target = "llvm -device=arm_cpu -target=armv7l-linux-gnueabihf -mattr=+neon"
    large, small = (
        wb.extract(wb.ops.conv2d((1, 3, side, side), "64x3x3x3"), target)[0] for side in (768, 32)
    )
    header = large.build(out=tmp_path / "conv.o").read_bytes()[:20]
    assert (header[:4], header[18]) == (b"\x7fELF", 40)  # 40 is 32-bit Arm.
    assert worker.patient_seconds(large.flop) > worker.patient_seconds(small.flop) + 10
    assert measurer.run_seconds(large.flop, "cpu") > measurer.run_seconds(small.flop, "cpu") + 10
