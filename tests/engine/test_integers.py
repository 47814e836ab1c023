"""8-bit kernels are exact over the whole range of their types."""

import os
import sys

import numpy as np
import pytest
from support import ROOT, python

import workbench as wb
from workbench.engine import agreement
from workbench.ops import comparison
from workbench.targets import named
from workbench.tasks import target_resolver

CONV = wb.ops.conv2d("1x8x3x3", "16x8x3x3", padding=1, dtype="int8")
POINTWISE = wb.ops.conv2d("1x64x2x2", "16x64x1x1", dtype="int8")
NHWC = wb.ops.conv2d("1x3x3x8", "2x2x8x8", padding=1, layout="NHWC", dtype="int8")
DILATED = wb.ops.conv2d("1x4x4x8", "2x2x8x8", dilation=2, layout="NHWC", dtype="int8")
GROUPED_TRANSPOSE = wb.ops.conv2d_transpose("1x4x3x2", "4x3x3x2", 2, 1, 1, groups=2, dtype="int8")
DENSE = wb.ops.dense("2x16", "16x16", "int8")
BATCHED = wb.ops.batch_matmul("2x2x16", "2x16x16", dtype="int8")
SIGNED, MIXED, UNSIGNED = ("int8", "int8"), ("uint8", "int8"), ("uint8", "uint8")


def wrong_outputs(target, cases, before="", where=""):
    """For each op and pair of types, in a user's own build."""
    out, _ = python(
        f"""
        import contextlib, numpy as np, tvm, own_builds, workbench as wb
        from workbench.ops.number_types import whole_range
        rng, stack = np.random.default_rng(0), contextlib.ExitStack()
        {before}
        with stack:
            for op, types in {[(op.to_dict(), types) for op, types in cases]!r}:
                op = wb.ops.from_dict(op)
                values = [whole_range(rng, *one) for one in zip((op.data, op.weight), types)]
                inputs = dict(zip(op.inputs, values))
                built = own_builds.build(op, {target!r}, inputs)
                print((own_builds.output(built, inputs, {where}) != op.reference(*values)).sum())
        """,
        PYTHONPATH=os.pathsep.join([str(ROOT / "tests"), *sys.path]),
    )
    return [int(line) for line in out.splitlines()]


@pytest.mark.parametrize(
    ("options", "feature"),
    [
        ("-mcpu=nehalem", "sse4.2"),
        ("-mcpu=core-avx2", "avx2"),
        ("-mcpu=skylake-avx512", "avx512bw"),
        ("-mcpu=cascadelake", "avx512vnni"),
        ("-mcpu=core-avx2 -mattr=+avxvnni", "avxvnni"),
    ],
)
def test_an_own_build_is_exact_on_x86(options, feature):
    if feature not in target_resolver.resolve("cpu").features:
        pytest.skip(f"this processor has no {feature}")
    cases = [(CONV, SIGNED), (POINTWISE, MIXED), (POINTWISE, ("int8", "uint8"))]
    cases += [(DENSE, SIGNED), (DENSE, UNSIGNED), (BATCHED, MIXED)]
    assert wrong_outputs(f"llvm {options}", cases) == [0] * len(cases)


@pytest.mark.aarch64
@pytest.mark.parametrize("name", ["raspberry-pi-4", "raspberry-pi-5", "graviton3"])
def test_an_own_build_is_exact_on_arm(name):
    cases = [(POINTWISE, MIXED), (POINTWISE, UNSIGNED), (NHWC, SIGNED), (DILATED, MIXED)]
    cases += [(GROUPED_TRANSPOSE, SIGNED)]
    start = "board = stack.enter_context(own_builds.board())"
    assert wrong_outputs(named.NAMED[name].tvm, cases, start, "board=board") == [0] * len(cases)


@pytest.mark.opencl
def test_an_own_build_is_exact_in_opencl():
    cases = [(CONV, SIGNED), (DENSE, MIXED), (BATCHED, SIGNED)]
    assert wrong_outputs("opencl", cases, "wb.enable_opencl()", "tvm.opencl()") == [0] * len(cases)


@pytest.mark.gpu
def test_an_own_build_is_exact_in_cuda():
    cases = [(op, types) for op in (CONV, NHWC, DENSE, BATCHED) for types in (SIGNED, MIXED)]
    target = target_resolver.resolve("gpu").tvm
    assert wrong_outputs(target, cases, "wb.enable_cuda()", "tvm.cuda()") == [0] * len(cases)


def test_a_tuned_kernel_is_exact_for_the_largest_weights(tmp_path):
    import tvm
    from tvm.contrib import graph_executor

    op = wb.ops.conv2d("1x32x8x8", "32x32x3x3", padding=1, dtype="int8")
    path = wb.extract(op, "cpu")[0].build(0, out=tmp_path / "conv.so")
    rng = np.random.default_rng(0)
    data, weight = (rng.choice([-127, 127], shape).astype("int8") for shape in (op.data, op.weight))
    module = graph_executor.GraphModule(tvm.runtime.load_module(str(path))["default"](tvm.cpu()))
    module.run(data=data, weight=weight)
    np.testing.assert_array_equal(module.get_output(0).numpy(), op.reference(data, weight))


def test_the_checks_feed_neighbours_at_both_ends_of_the_range():
    inputs = [{"name": t, "dims": [512], "dtype": t, "rows": None} for t in ("uint8", "int8")]
    for values in *comparison.sample_inputs(POINTWISE), *agreement.sample_inputs(inputs).values():
        limits, pairs = np.iinfo(values.dtype), values.reshape(-1, 2).tolist()
        assert [limits.min] * 2 in pairs
        assert [limits.max] * 2 in pairs
        assert len(np.unique(values)) > 64


@pytest.mark.parametrize("target", ["h100", "mali", "opencl"])
def test_winograd_is_not_offered_for_integers(target):
    found = [one for one in wb.implementations(CONV, target) if "nchw_winograd" in one.name]
    assert [(one.applies, "fractions" in one.reason) for one in found] == [(False, True)]
