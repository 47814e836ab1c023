"""Every op, type and family of target gives tasks and kernels, or says why not."""

import dataclasses

import drawing
import matrix
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import python

import workbench as wb
from workbench.backends.autotvm import conditions
from workbench.engine import wire
from workbench.ops.base import DTYPES

_SIGNS = {"avx2": "retq", "graviton2": "ret", "h100": "__global__"}


@pytest.mark.parametrize(("form", "dtype"), [(f, t) for t in DTYPES for f in matrix.forms_in(t)])
def test_each_cell_is_as_the_manual_says(form, dtype):
    cells = matrix.row(form, dtype)
    for target, cell in zip(matrix.FAMILIES.values(), cells, strict=True):
        if cell.refusal:
            assert "It has a template " in cell.refusal.problem
            assert cell.refusal.fix is None or wb.extract(cell.refusal.fix, target)
        for kernel, _ in cell.kernels.values():
            assert _SIGNS.get(target, "__kernel") in kernel.source
        assert cell.kernels or cell.refusal
    assert matrix.line(form, cells) in matrix.section(dtype), "run python tests/matrix.py"


def test_the_walk_covers_every_op():
    assert {op.name for op in matrix.FORMS.values()} == set(wb.ops.registry.BUILT_IN)


@st.composite
def _sized_for_tensor_cores(draw):
    op = draw(st.sampled_from(list(matrix.FORMS.values())))
    for size in ("batch", "channels", "filters"):
        if getattr(op, "groups", 1) == 1:
            op = op.resized(size, draw(st.sampled_from([1, 3, 8, 16, 32, 64])))
    return dataclasses.replace(op, dtype=draw(st.sampled_from(DTYPES)))


@settings(max_examples=50)
@given(_sized_for_tensor_cores() | drawing.any_op(), st.sampled_from([*matrix.FAMILIES.values()]))
def test_an_implementation_that_tvm_leaves_out_misses_a_stated_condition(op, target):
    try:
        found = wb.implementations(op, target)
    except wb.InputError as refusal:
        found, said = [], refusal.problem
        assert said.startswith("TVM cannot lower")
    resolved = wb.tasks.fit.target_for(op, target)
    padded = any("pads" in (one.task.note or "") for one in found if one.task)
    for one in found:
        if not padded and one.name in conditions.names(op, resolved):
            assert one.applies == (conditions.missed(one.name, op, resolved) is None), one
    assert not found or sum(one.default for one in found) == 1


def test_an_op_with_no_template_says_what_has_one():
    op = wb.ops.conv1d("1x8x32", "8x8x3", padding=1)
    with pytest.raises(wb.InputError, match=r"conv1d_ncw.x86, which has no knobs") as caught:
        wb.extract(op, "cpu")
    assert "as a conv2d of height 1, or on h100, mali" in caught.value.problem
    assert caught.value.fix == wb.ops.conv2d("1x8x1x32", "8x8x1x3", padding=(0, 1))


def test_the_sums_that_relay_adds_for_int8_are_not_taken_for_the_op():
    op = wb.ops.conv2d("1x8x8x8", "3x3x8x8", layout="NHWC", dtype="int8")
    assert [one.name for one in wb.implementations(op, "avx2") if one.applies] == [
        "conv2d_nhwc.x86"
    ]


def test_a_template_that_fails_only_untuned_is_still_a_task():
    (task,) = wb.extract(wb.ops.conv2d("1x32x32x3", "3x3x3x4", 1, "SAME", layout="NHWC"), "mali")
    assert "cannot build it untuned" in task.note
    assert "__kernel" in task.kernel(0).source


@pytest.mark.parametrize(
    ("op", "target", "name", "words"),
    [
        (wb.ops.dense("32x64", "32x64", "int8"), "cuda -arch=sm_70", "dense_tensorcore", "sm_72"),
        (
            wb.ops.dense("32x64", "32x64", "float16"),
            "cuda -arch=sm_61",
            "dense_tensorcore",
            "sm_70",
        ),
        (wb.ops.conv2d("1x8x9x9", "8x8x3x3", 2), "h100", "conv2d_nchw_winograd", "strides of 1"),
    ],
    ids=["int8 on Volta", "Pascal", "strided"],
)
def test_what_cannot_work_is_no_task_and_the_list_says_why(op, target, name, words):
    tasks = wb.extract(op, target)
    assert f"{name}.cuda" not in [task.name for task in tasks]
    assert words in next(one.reason for one in tasks.others if one.name == f"{name}.cuda")
    assert words in tasks._repr_html_()


@pytest.mark.parametrize(
    ("op", "name", "instruction"),
    [
        (wb.ops.dense("32x64", "32x64", "float16", "float32"), "dense_tensorcore.cuda", "HMMA"),
        (wb.ops.dense("32x64", "32x64", "int8"), "dense_tensorcore.cuda", "IMMA"),
        (wb.ops.dense("32x64", "32x64", "int8"), "dense_int8.cuda", "IDP.4A"),
        (wb.ops.conv2d("1x8x6x6", "8x8x3x3", dtype="int8"), "conv2d_NCHWc_int8.cuda", "IDP.4A"),
    ],
    ids=str,
)
def test_narrow_types_reach_their_instructions(op, name, instruction):
    assert instruction in wb.extract(op, "a100")[name].kernel().text("sass")


def test_a_bias_and_a_relu_are_in_the_kernel_and_leave_the_workload_alone():
    plain = wb.ops.conv2d("1x8x6x6", "8x8x3x3")
    before, fused = (
        wb.extract(op, "h100")[0] for op in (plain, dataclasses.replace(plain, bias=1, relu=1))
    )
    assert (fused.args, fused.space.size) == (before.args, before.space.size)
    assert len(fused.kernel().launches) == 1
    assert [word in fused.kernel().source for word in ("bias[", "max_nan(")] == [True, True]
    assert "bias[" not in before.kernel().source


def test_a_real_build_of_3d_winograd_keeps_its_config_and_one_that_loses_it_fails(tmp_path):
    op = matrix.FORMS["conv3d NCDHW"]
    task = wb.extract(op, "h100")["conv3d_ncdhw_winograd.cuda"]
    call = task.for_engine(), task.nearest_valid(0), op.to_dict(), str(tmp_path), 100
    out, _ = python(f"""
        from workbench.engine import wire
        from workbench.engine.relay import llvm_builds, op_builds, repairs
        call = wire.loads({wire.dumps(call)!r})
        for repair in llvm_builds.mend, repairs._keep_the_config_of_3d_winograd:
            print(op_builds.build_op(*call).reason[:50])
            repair()
        print("without_weight_transform" in op_builds.build_op(*call).graph)
    """)
    unbuilt, untuned, whole = out.splitlines()
    assert "LLVM module verification failed" in unbuilt
    assert "did not use this" in untuned
    assert whole == "True"
