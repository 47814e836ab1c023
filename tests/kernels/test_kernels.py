import re
import shutil
from pathlib import Path

import pytest
from support import CASE_B, python, start_python

import workbench as wb
from workbench.cuda import toolkit
from workbench.kernels import highlight


@pytest.fixture(scope="module")
def direct():
    return wb.extract(CASE_B, "cuda -arch=sm_90")[0]


def test_a_cuda_kernel_has_the_launch_that_its_knobs_ask_for(direct):
    tiles = {"tile_f": [-1, 2, 16, 1], "tile_y": [-1, 1, 7, 1], "tile_rc": [-1, 8]}
    kernel = direct.kernel({**direct.space[0], **tiles})
    (launch,) = kernel.launches
    assert (launch.grid, launch.block) == ((7, 1, 16), (1, 7, 16))
    assert launch.shared_bytes == 4 * (8 * 7 + 8 * 32)
    assert 0 < launch.registers <= 255
    assert f"__global__ void __launch_bounds__(112) {launch.name}(" in kernel.source
    assert "threadIdx.z" in kernel.tir
    assert ".target sm_90" in kernel.text("ptx")
    assert "FFMA" in kernel.text("sass")


def test_winograd_lists_its_three_launches_in_order():
    task = wb.extract(CASE_B, "h100")[1]
    kernel = task.kernel({**task.space[0], "tile_y": [-1, 1, 32, 1]})
    defined = re.findall(r"__launch_bounds__\((\d+)\) (\w+)\(.*\{", kernel.source)
    assert len(defined) == 3
    assert [(str(launch.threads), launch.name) for launch in kernel.launches] == defined


def test_an_invalid_config_says_why_and_can_still_be_read(direct):
    config = {**direct.space[0], "tile_f": [-1, 1, 256, 1], "tile_y": [-1, 1, 7, 1]}
    with pytest.raises(
        wb.InvalidConfigError, match="1,792 threads per block; this GPU allows 1,024"
    ):
        direct.kernel(config)
    kernel = direct.kernel(config, check=False)
    assert "1,792 threads" in kernel.problem
    assert "__global__" in kernel.source


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_tensor_core_kernels_compile(dtype):
    task = wb.extract(wb.ops.dense("64x64", "64x64", dtype), "a100")["dense_tensorcore.cuda"]
    kernel = task.kernel(0)
    assert "wmma" in kernel.source
    assert kernel.launches[0].registers > 0


def test_a_cpu_kernel_has_tir_and_assembly(conv_task):
    kernel = conv_task.kernel(5)
    assert kernel.languages == ["tir", "asm", "llvm"]
    assert "T.parallel" in kernel.tir
    assert ".globl" in kernel.source
    assert kernel.launches == ()
    with pytest.raises(wb.UnavailableError, match="no ptx"):
        kernel.text("ptx")


def test_int8_dense_with_avx512_has_the_task_that_a_build_uses(tmp_path):
    op = wb.ops.dense("4x64", "16x64", "int8")
    task, ours = wb.extract(op, "llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512")
    assert (task.name, ours.name) == ("dense_int8.x86", "dense_packed.workbench")
    assert "vpmaddwd" in task.kernel(0).source
    assert task.build(0, out=tmp_path / "op.o").stat().st_size > 0


def test_a_vector_that_tvm_names_does_not_fail_the_build(tmp_path):
    shapes = (2, 6, 3, 3, 2), (2, 2, 2, 2, 9), (1, 1, 3), (2, 1, 1, 1, 0, 2), (2, 2, 1)
    op = wb.ops.conv3d(*shapes, groups=3, dtype="int8", weight_layout="DHWIO")
    task = wb.extract(op, "llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512")[0]
    assert task.build(out=tmp_path / "op.o").stat().st_size > 0


def test_a_listing_is_highlighted_escaped_and_cut():
    head = 'extern "C" __global__ void f(int a);\nextern "C" __global__ // <img>\n'
    html = highlight.listing(head + "int a;\n" * 2000, "cuda")
    assert "&lt;img&gt;" in html
    assert '<span class="kt">int</span>' in html
    assert "preamble, 1 line" in html
    assert "501 more lines" in html


CUDA_KERNEL = """
    import workbench as wb
    kernel = wb.extract(wb.ops.dense("8x64", "32x64"), "h100")[0].kernel()
    print(kernel.languages, [launch.registers for launch in kernel.launches], kernel.note)
"""


def test_two_processes_can_build_the_bridge_together_and_a_third_finds_it(tmp_path):
    processes = [start_python(CUDA_KERNEL, TVM_WORKBENCH_CACHE=tmp_path) for _ in range(2)]
    results = [process.communicate() for process in processes]
    assert all("'cuda'" in out for out, _ in results), results
    assert any("Building the CUDA bridge" in err for _, err in results)
    assert len(list(tmp_path.glob("*.so"))) == 1
    assert python(CUDA_KERNEL, TVM_WORKBENCH_CACHE=tmp_path)[1] == ""


def test_without_nvrtc_there_is_still_source(tmp_path):
    whole = next(found for found in toolkit.discover() if found.builds_bridge)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / whole.cudart.name).symlink_to(whole.cudart)
    for folder in whole.includes:
        shutil.copytree(folder, tmp_path / "include", dirs_exist_ok=True)
    out, _ = python(CUDA_KERNEL, TVM_WORKBENCH_CUDA=tmp_path)
    assert out.startswith("['cuda', 'tir'] [None] No NVRTC")
    assert "pip install" in out


def test_without_a_compiler_there_is_still_cpu_tuning_and_the_recording(tmp_path):
    code = (
        CUDA_KERNEL
        + """
    print(wb.tune(wb.ops.dense("8x64", "32x64"), "cpu", trials=3).wait().best.verified)
    print(wb.replay(speed=1000).wait().best.verified)
    """
    )
    out, _ = python(code, PATH=Path(tmp_path), CXX="", TVM_WORKBENCH_CACHE=tmp_path)
    kernel, *verified = out.splitlines()
    assert kernel.startswith("['tir'] []")
    assert "Install g++" in kernel
    assert verified == ["True", "True"]


def test_a_tvm_that_builds_cuda_by_itself_gives_the_same_figures(direct):
    """The bridge stands in for such a build: it is registered before the workbench looks."""
    out, _ = python(f"""
        import tvm
        from workbench.engine.relay import cuda_backend, kernel_texts
        cuda_backend.load_bridge()
        source, module = (
            tvm.get_global_func(f"workbench.{{name}}")
            for name in ("write_cuda_source", "make_cuda_module")
        )

        @tvm.register_func("target.build.cuda")
        def build(kernels, target):
            text = "// their own\\n" + source(kernels.functions.items())
            return module(kernels, text, "cu", text)

        kernel = kernel_texts.read_kernel({direct.for_engine()!r}, None, True, None)
        print(kernel.source.splitlines()[0], kernel.launches[0].registers)
    """)
    assert out == f"// their own {direct.kernel().launches[0].registers}\n"


def test_winograd_with_reused_transforms_has_the_source_of_a_whole_build():
    op = wb.ops.conv2d("1x8x6x6", "8x8x3x3", padding=1)
    task = wb.extract(op, "h100")["conv2d_nchw_winograd.cuda"]
    task.kernel(task.nearest_valid(0))
    config = task.nearest_valid(task.space.sample(1, seed=0)[0])
    out, _ = python(f"""
        import tvm, workbench as wb
        from tvm import autotvm
        wb.enable_cuda()
        task = autotvm.task.create({task.name!r}, {task.args!r}, {task.target.tvm!r})
        autotvm.GLOBAL_SCOPE.in_tuning = True
        with task.target:
            built = tvm.build(*task.instantiate(task.config_space.get({config.index})), name="main")
        print(built.imported_modules[0].get_source(), end="")
    """)
    assert task.kernel(config).source == out
