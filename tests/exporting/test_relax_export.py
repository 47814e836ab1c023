"""Exports of the relax engine's runs, built and run as their users would."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from workbench.cli import main
from workbench.engine import interpreters
from workbench.exporting import library, programs, readme
from workbench.ops import comparison

pytestmark = pytest.mark.relax

DENSE = wb.ops.dense("8x32", "16x32", bias=True, relu=True)
CONV = wb.ops.conv2d("1x8x8x8", "16x8x3x3", padding=1, bias=True, relu=True)
TRANSPOSED = wb.ops.conv2d_transpose("1x4x4x8", "3x3x4x8", 2, layout="NHWC", bias=True)
HALF = wb.ops.dense("64x64", "64x64", "float16", "float32")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

STOCK = """
import sys, types, tvm
tvm.s_tir.tensor_intrin = sys.modules["tvm.s_tir.tensor_intrin"] = types.ModuleType("slow")
from tvm.s_tir import meta_schedule as ms
(record,) = ms.database.JSONDatabase(work_dir=".", allow_missing=False).get_all_tuning_records()
schedule = tvm.s_tir.Schedule(record.workload.mod)
record.trace.apply_to_schedule(schedule, remove_postproc=False)
assert schedule.mod.script() == open("kernel.tir").read()
"""
CALL = """
import sys, numpy as np, tvm
from tvm.runtime.vm import VirtualMachine
for file in sys.argv[1:]:
    machine = VirtualMachine(tvm.runtime.load_module(file), tvm.cpu())
    inputs = map(tvm.runtime.tensor, np.load("inputs.npz").values())
    np.save(file + ".npy", machine["main"](*inputs).numpy())
"""


def ran(*command, cwd):
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=bare)
    return done.returncode, done.stdout + done.stderr


def todays_python(*arguments, cwd):
    return ran(interpreters.python_for("relax"), *arguments, cwd=cwd)


def passes(result):
    assert result[0] == 0, result[1]
    assert "matches numpy" in result[1]


def valid_config(task):
    return task.nearest_valid(task.space.sample(1, seed=0)[0])


def written(task, folder):
    """An export's files for some config, with no run, which a CUDA target cannot have here."""
    built = library.build(task, valid_config(task), folder, folder)
    for name, text in programs.texts(built, task.target).items():
        (folder / name).write_text(text)
    return built


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    root = tmp_path_factory.mktemp("dense")
    run = wb.tune(DENSE, "cpu", engine="relax", trials=3, seed=0, out=root / "run").wait()
    return run, run.export(root / "first").rename(root / "my kernels, $(false) #1 'é'")


def test_both_programs_pass_with_the_users_weights_and_fail_with_others(exported):
    folder = exported[1]
    passes(ran("make", "-s", cwd=folder))
    np.save(folder / "weight.npy", np.load(folder / "weight.npy")[::-1].copy())
    for status, out in (ran("build/main", cwd=folder), todays_python("run.py", cwd=folder)):
        assert (status, out[:6]) == (1, "WRONG:")
    inputs = (np.load(folder / f"{name}.npy") for name in DENSE.inputs)
    np.save(folder / "expected_output.npy", DENSE.reference(*inputs))
    passes(ran("build/main", cwd=folder))
    passes(todays_python("run.py", cwd=folder))


def test_a_python_with_the_other_tvm_cannot_run_it_and_says_so(exported):
    status, out = ran(sys.executable, "run.py", cwd=exported[1])
    assert (status, "it needs TVM 0.27" in out, "Traceback" in out) == (2, True, False)


def test_stock_metaschedule_reads_the_best_schedule(exported):
    run, folder = exported
    assert (folder / "kernel.tir").read_text() == run.best.kernel.tir
    status, out = todays_python("-c", STOCK, cwd=folder)
    assert status == 0, out


def test_the_command_exports_a_saved_run_and_names_its_functions(exported, tmp_path, capsys):
    assert main(["export", str(exported[0].folder), "--out", str(tmp_path / "new"), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["entry"] == "vm_load_executable"
    assert found["functions"] == [
        "transpose(weight: 16×32 float32, inner: 32×16 float32)",
        "fused_matmul_add_relu(data: 8×32 float32, inner: 32×16 float32, bias: 16 float32, "
        "output: 8×16 float32)",
    ]
    text = (tmp_path / "new" / "README.md").read_text()
    assert "main(data: 8×32 float32, weight: 16×32 float32, bias: 16 float32) -> output: 8" in text
    assert all(f"`{name}`" in text for name in found["files"] if name.startswith("database"))


def test_build_writes_files_that_todays_tvm_loads(tmp_path):
    (task,) = wb.extract(CONV, "cpu", engine="relax")
    task.build(valid_config(task), out=tmp_path / "tuned.so")
    task.build(out=tmp_path / "untuned.tar")
    inputs, expected = comparison.example(CONV)
    np.savez(tmp_path / "inputs.npz", *inputs)
    status, out = todays_python("-c", CALL, "./tuned.so", "./untuned.tar", cwd=tmp_path)
    assert status == 0, out
    for name in ("tuned.so", "untuned.tar"):
        assert comparison.mismatch(CONV, np.load(tmp_path / f"{name}.npy"), expected) is None
    with pytest.raises(wb.InputError, match=r"write a \.tar or a \.so"):
        task.build(out=tmp_path / "one.o")


def test_a_cuda_export_made_with_no_gpu_holds_the_tuned_machine_code(tmp_path, no_gpu):
    (task,) = wb.extract(TRANSPOSED, "h100", engine="relax")
    built = written(task, tmp_path)
    names = [line.split("(")[0] for line in readme.signatures(built.calls)]
    assert names == ["transpose", "transpose1", "fused_conv2d_transpose_add", "transpose2"]
    launched = {one.name: one for one in built.cuda["launches"]}[f"{names[2]}_kernel"]
    tuned = task.kernel(valid_config(task)).launches[0]
    assert (*launched.grid, *launched.block) == (*tuned.grid, *tuned.block)
    binary = (tmp_path / "library.so").read_bytes()
    assert b"cubin" in binary
    assert b"__global__" not in binary
    assert (tmp_path / "standalone.cu").read_text().count("<<<") >= len(names)
    status, out = ran("make", "-s", cwd=tmp_path)
    assert status != 0
    assert "no usable NVIDIA GPU" in out


@needs_nvcc
def test_the_standalone_program_compiles(tmp_path):
    written(wb.extract(HALF, "h100", engine="relax")[0], tmp_path)
    status, out = ran("make", "-s", "build/standalone-sm_90", cwd=tmp_path)
    assert status == 0, out


@pytest.mark.gpu
@pytest.mark.parametrize("op", [CONV, TRANSPOSED, HALF], ids=lambda op: op.name)
def test_every_program_matches_numpy_on_a_gpu(op, tmp_path):
    run = wb.tune(op, "gpu", engine="relax", trials=6, seed=0).wait()
    folder = run.export(tmp_path / "export")
    passes(todays_python(folder / "run.py", cwd=None))
    passes(ran("make", "-s", cwd=folder))
    if shutil.which("nvcc"):
        passes(ran("make", "-s", "standalone", cwd=folder))
