"""The workbench's own CUDA templates, as far as that needs no GPU."""

import ctypes
import dataclasses
import itertools
import random
import subprocess

import numpy as np
import pytest
import ragged
from support import ROOT, python

import workbench as wb
from workbench import templates
from workbench.cuda import compiler
from workbench.ops import comparison
from workbench.ops.workloads import op_of
from workbench.search.search import ExhaustedError, Search
from workbench.space import Knob, Space
from workbench.targets import Target
from workbench.templates import source

HERE = ROOT / "tests"
HALF_DENSE = wb.ops.dense("300x1000", "520x1000", dtype="float16", bias=True, gelu=True)


@pytest.fixture(scope="module")
def ragged_tasks():
    rng = random.Random(0)
    ops = [ragged.op(rng, ["float32"]) for _ in range(24)]
    plain = dict.fromkeys(("bias", "relu", "gelu", "silu"), False)
    return [ragged.ours(dataclasses.replace(op, **plain), "t4")[0] for op in ops]


def _naive(product, name):
    """The product by plain loops, with the addresses that a kernel would use."""

    def spot(access, *tests):
        inside = access.also(*tests).inside
        return f"[&] {{ {' '.join(access.lines)} return {inside} ? int({access.offset}) : -1; }}()"

    return f"""
    extern "C" void {name}(const double* data, const double* weight, double* output) {{
      const unsigned K = {product.depth}, BLOCK_M = 64;
      for (unsigned batch = 0; batch < {product.batches}; batch++)
      for (unsigned row = 0; row < {product.rows}; row++)
      for (unsigned column = 0; column < {product.columns}; column++) {{
        int at = {spot(product.output)};
        if (at < 0) continue;
        output[at] = 0;
        for (unsigned k = 0; k < {product.depth_of_batch}; k++) {{
          int a = {spot(product.data)}, b = {spot(product.weight)};
          if (a >= 0 && b >= 0) output[at] += data[a] * weight[b];
        }}
      }}
    }}"""


def test_each_op_is_the_matrix_product_that_its_addresses_describe(ragged_tasks, tmp_path):
    given = [(task.op, ragged.template(task).product) for task in ragged_tasks]
    cases = [(op, one) for op, product in given for one in {product, product.in_boxes(64)}]
    cases = [(op, product) for op, product in cases if product.flop < 3e8]
    assert {op.name for op, _ in cases} == set(templates.Mma.kinds)
    code = "".join(_naive(product, f"case{i}") for i, (_, product) in enumerate(cases))
    command = ["g++", "-O1", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "naive.so"]
    subprocess.run(command, input=code, text=True, check=True)
    library = ctypes.CDLL(str(tmp_path / "naive.so"))
    for i, (op, product) in enumerate(cases):
        (data, weight), expected = comparison.example(op)
        if op.name.startswith("conv"):
            order = {"conv2d_transpose": "IOHW"}.get(op.name, "OIHW")
            order = "HWIO" if product.layout == "NHWC" else order
            weight = weight.transpose([order.index(axis) for axis in "OHWI"])
        arrays = [np.ascontiguousarray(one, "float64") for one in (data, weight, expected + np.nan)]
        library[f"case{i}"](*(ctypes.c_void_p(one.ctypes.data) for one in arrays))
        np.testing.assert_allclose(arrays[2], expected, atol=1e-4, err_msg=str(op))


def test_a_workload_names_its_op_again(ragged_tasks):
    for task in ragged_tasks[:12]:
        again = op_of(task.name, task.args)
        assert (again.name, again.flop) == (task.op.name, task.op.flop)
        assert ragged.ours(again, "t4")[0].args == task.args


def _bound(task, template, arch, dtype):
    product = dataclasses.replace(ragged.template(task).product, dtype=dtype)
    return template(product, Target(f"cuda -arch={arch}", "cuda", ""))


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_120"])
def test_random_configs_compile_for_every_card_that_they_apply_to(ragged_tasks, arch):
    rng, compiled = random.Random(arch), set()
    for template in templates.Fma, templates.Mma, templates.Wgmma:
        for dtype in "float32", "float16", "bfloat16", "int8":
            ours = _bound(rng.choice(ragged_tasks), template, arch, dtype)
            if ours.unmet(dtype, ours.target):
                continue
            plan = ours.plan(rng.choice(ours.suggestions))
            for launch in source.launches(plan, source.Epilogue(plan.product.sum_dtype)):
                text = source.declared(launch.source, "main_kernel", [[t] for t in launch.tensors])
                assert compiler.compile_source(text, arch).cubin
            compiled.add(template.name)
    assert compiled == {"sm_75": {"fma"}, "sm_90a": {"fma", "mma", "wgmma"}}.get(
        arch, {"fma", "mma"}
    )


@pytest.mark.parametrize("sizes", [(1, 1, 1), (1, 50257, 768), (10**6, 3, 2), (5, 7, 10**6)])
def test_the_oddest_shapes_have_a_config_to_start_from(sizes):
    rows, columns, depth = sizes
    for task in ragged.ours(wb.ops.dense((rows, depth), (columns, depth)), "h100"):
        assert ragged.template(task).suggestions


def test_every_type_and_layout_has_a_config_to_start_from(ragged_tasks):
    for task, dtype in itertools.product(ragged_tasks, ("float32", "int8")):
        for template in templates.Mma, templates.Wgmma:
            ours = _bound(task, template, "sm_90a", dtype)
            usual = {knob.name: knob.choices[0] for knob in ours.knobs}
            assert any(not ours.objection(usual | one) for one in ours.candidates()), task.op


@pytest.mark.parametrize(
    ("target", "fields", "names"),
    [
        ("t4", {}, ["fma"]),
        ("t4", {"dtype": "float16"}, []),
        ("a100", {"dtype": "int8"}, ["mma"]),
        ("h100", {}, ["fma", "mma", "wgmma"]),
        ("h100", {"precision": "tf32"}, ["fma", "mma_tf32", "wgmma_tf32"]),
        ("cuda -arch=sm_120", {"dtype": "bfloat16"}, ["mma"]),
    ],
)
def test_ours_follow_tvm_s_and_take_the_op_unpadded(target, fields, names):
    tasks = wb.extract(wb.ops.dense("5x100", "30x100", **fields), target)
    stock = [task for task in tasks if task.name not in templates.OFFERS]
    ours = list(tasks)[len(stock) :]
    assert [task.name for task in ours] == [f"dense_{name}.workbench" for name in names]
    assert {(task.args[0][1], task.default) for task in ours} <= {((5, 100), False)}
    assert all(knob.help for task in ours for knob in task.space.knobs)


def test_one_readable_kernel_holds_the_bias_and_the_activation():
    task = wb.extract(HALF_DENSE, "h100")["dense_wgmma.workbench"]
    kernel = task.kernel()
    (launch,) = kernel.launches
    assert "t.bias[column]" in kernel.source
    assert "erff(" in kernel.source
    assert "HGMMA" in kernel.text("sass")
    ours = ragged.template(task)
    assert launch.shared_bytes == ours.plan(ours.suggestions[0]).shared_bytes


def test_a_config_that_cannot_be_built_is_refused_in_words():
    task = wb.extract(HALF_DENSE, "a100")["dense_mma.workbench"]
    large = {"block_m": 256, "block_n": 256, "warp_m": 64, "warp_n": 64, "depth": 256, "stages": 6}
    with pytest.raises(wb.InvalidConfigError, match="786,432 bytes of shared memory"):
        task.kernel(ragged.template(task).suggestions[0] | large)


def test_the_search_opens_with_suggestions_and_never_asks_for_what_is_not_allowed():
    space = Space(tuple(Knob(name, "option", tuple(range(6))) for name in "ab"))
    search = Search(space, on_gpu=True, seed=0, suggested=[9, 4, 30], allowed=lambda i: i % 3 == 0)
    asked = [search.ask() for _ in range(12)]
    assert asked[:2] == [9, 30]
    assert sorted(asked) == list(range(0, 36, 3))
    with pytest.raises(ExhaustedError):
        search.ask()


def test_a_user_s_own_build_takes_them_from_its_log_whatever_is_fused():
    code = """
        from template_builds import *
        for name in GRAPHS:
            graph_case(name, "cuda -arch=sm_80", "mma")
        untuned = build(tvm.IRModule.from_expr(GRAPHS["a network"][0]()), "cuda -arch=sm_80")
        print("matrix product" in untuned.get_lib().imported_modules[0].get_source("cu"))
    """
    out, _ = python(f"import sys; sys.path.insert(0, {str(HERE)!r})\nif True:{code}")
    assert out.split() == ["False"]


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.batch_matmul("1x257x520", "2x257x520", dtype="int8", relu=True),
        wb.ops.conv2d("3x6x17x15", "100x6x3x2", dtype="int8", bias=True),
    ],
    ids=str,
)
def test_a_shape_that_tvm_s_own_templates_refuse_still_builds(op, tmp_path):
    (task,) = ragged.ours(op, "a100")
    assert task.build(ragged.pinned(task), out=tmp_path / "op.so").exists()


def test_a_cold_cache_is_for_cuda_alone():
    op = wb.ops.dense("4x8", "4x8")
    for call in wb.tune, wb.bench:
        with pytest.raises(wb.InputError, match="applies to CUDA targets, and this one is llvm"):
            call(op, "cpu", cold_cache=True)
