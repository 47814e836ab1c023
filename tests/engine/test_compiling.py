"""Kernels as files, for this machine and for others."""

import dataclasses
import re
import shutil
import struct
import subprocess
import tarfile

import numpy as np
import pytest

import workbench as wb
from workbench.engine import worker
from workbench.ops import comparison
from workbench.targets import linkers
from workbench.tasks import build_files, target_resolver

CONV = wb.ops.conv2d("1x16x14x14", "32x16x3x3", padding=1)
X86_64, ARM, AARCH64 = 62, 40, 183  # ELF's numbers for machines.


def machine_of(code):
    assert code[:4] == b"\x7fELF"
    return struct.unpack_from("<H", code, 18)[0]


def vectorised(task):
    """Untuned, Arm's templates have tiles of one element."""
    knobs = {"tile_co": [-1, 4], "ann_spatial": ["none", "none", "vec"]}
    return {**task.space[0], **knobs}


def run(path, inputs):
    """As docs/reference/targets.md tells users to."""
    import tvm
    from tvm.contrib import graph_executor

    module = graph_executor.GraphModule(tvm.runtime.load_module(str(path))["default"](tvm.cpu()))
    module.run(**inputs)
    return module.get_output(0).numpy()


@pytest.mark.parametrize(("suffix", "tuned"), [(".so", True), (".tar", False), (".o", True)])
def test_a_file_for_this_processor_computes_the_op_with_any_weights(tmp_path, suffix, tuned):
    task = wb.extract(CONV, "cpu")[0]
    config = task.space.sample(1, seed=2)[0] if tuned else None
    path = build_files.build(task, config, out=tmp_path / "new" / f"conv{suffix}")
    assert list(path.parent.iterdir()) == [path]
    draw = np.random.default_rng(0)
    inputs = {n: draw.normal(size=dims).astype(dtype) for n, (dims, dtype) in CONV.inputs.items()}
    np.testing.assert_allclose(run(path, inputs), CONV.reference(*inputs.values()), atol=1e-3)


def test_each_task_and_config_is_the_one_built_with_its_weight_transform(tmp_path):
    tasks = wb.extract(
        CONV, target_resolver.resolve("cpu").tvm.replace("-keys=cpu", "-keys=arm_cpu,cpu")
    )
    winograd, inputs = tasks["conv2d_nchw_winograd.arm_cpu"], comparison.sample_inputs(CONV)
    chosen = [(winograd, None), (winograd, 7), (tasks[0], None), (tasks[0], vectorised(tasks[0]))]
    paths = [build_files.build(*one, out=tmp_path / f"{i}.o") for i, one in enumerate(chosen)]
    assert len({path.read_bytes() for path in paths}) == len(paths)
    for path in paths[:2]:
        got = run(path, dict(zip(CONV.inputs, inputs, strict=True)))
        np.testing.assert_allclose(got, CONV.reference(*inputs), atol=1e-2)


def test_a_template_of_ones_own_becomes_a_function(tmp_path):
    import tvm

    bare = dataclasses.replace(wb.extract(wb.ops.dense("4x8", "16x8"), "cpu")[0], op=None)
    kernel = tvm.runtime.load_module(str(build_files.build(bare, 0, out=tmp_path / "a.so")))[
        "kernel"
    ]
    shapes = ((4, 16), (4, 8), (16, 8))  # A TOPI template has its output first.
    out, *inputs = (tvm.nd.array(np.full(shape, 2, "float32")) for shape in shapes)
    kernel(out, *inputs)
    assert (out.numpy() == 32).all()


def test_a_large_conv_cross_compiles_for_armv7l(tmp_path):
    op = wb.ops.conv2d("1x3x768x768", "64x3x3x3")
    task = wb.extract(op, "llvm -device=arm_cpu -target=armv7l-linux-gnueabihf -mattr=+neon")[0]
    assembly = task.kernel(vectorised(task)).source
    assert re.search(r"vm(la|ul)\.f32\s+q\d", assembly)
    assert ".eabi_attribute\t28, 1" in assembly  # Floats are passed in registers: hard-float.
    code = build_files.build(task, vectorised(task), out=tmp_path / "conv.o").read_bytes()
    assert machine_of(code) == ARM
    assert struct.unpack_from("<I", code, 36)[0] >> 24 == 5  # EABI version 5.
    small = wb.extract(CONV, task.target)[0]
    assert worker.patient_seconds(task.flop) > worker.patient_seconds(small.flop) + 10


@pytest.mark.parametrize(
    ("target", "machine", "inside"),
    [
        ("raspberry-pi-4", AARCH64, b"fused_nn_conv2d"),
        ("avx512", X86_64, b"fused_nn_contrib_conv2d_NCHWc"),
        ("mali", AARCH64, b"__kernel void"),
        ("nvidia/jetson-orin-nano", AARCH64, b"cubin"),
    ],
)
def test_an_archive_holds_code_for_the_targets_processor(tmp_path, target, machine, inside):
    path = build_files.build(wb.extract(CONV, target)[0], out=tmp_path / "conv.tar")
    with tarfile.open(path) as archive:
        code = archive.extractfile("kernel.o").read()
    assert machine_of(code) == machine
    assert inside in code


def test_aarch64_kernels_use_neon():
    task = wb.extract(CONV, "graviton2")[0]
    assert re.search(r"fmla\s+v\d+\.4s", task.kernel(vectorised(task)).source)


@pytest.mark.parametrize(
    ("target", "prefix", "machine"),
    [("rpi4", "aarch64-linux-gnu", AARCH64), ("rpi3", "arm-linux-gnueabihf", ARM)],
)
def test_a_library_is_linked_by_the_cross_compiler(tmp_path, target, prefix, machine):
    if not shutil.which(f"{prefix}-gcc"):
        pytest.skip("needs a cross-compiler")
    path = build_files.build(wb.extract(CONV, target)[0], out=tmp_path / "conv.so")
    assert machine_of(path.read_bytes()) == machine
    symbols = subprocess.check_output([f"{prefix}-nm", "-D", path], text=True)
    assert "__tvm_dev_mblob" in symbols


def test_with_no_linker_it_says_what_to_install(tmp_path, monkeypatch):
    task = wb.extract(CONV, "raspberry-pi-3")[0]
    monkeypatch.setattr(linkers.shutil, "which", lambda name: None)
    with pytest.raises(wb.UnavailableError, match=r"g\+\+-arm-linux-gnueabihf.*\.tar"):
        build_files.build(task, out=tmp_path / "conv.so")


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path):
    task, path = wb.extract(CONV, "opencl -max_num_threads=2")[0], tmp_path / "out" / "conv.o"
    path.parent.mkdir()
    path.write_text("mine")
    with pytest.raises(wb.InputError, match="exists"):
        build_files.build(task, 0, out=path)
    with pytest.raises(wb.InvalidConfigError, match="work-items"):
        build_files.build(
            task, {**task.space[0], "tile_f": [-1, 1, 8, 1]}, out=path, overwrite=True
        )
    assert [file.read_text() for file in path.parent.iterdir()] == ["mine"]
    assert b"__kernel" in build_files.build(task, 0, out=path, overwrite=True).read_bytes()


def test_a_bad_destination_or_kind_is_named(tmp_path):
    task = wb.extract(CONV, "cpu")[0]
    (tmp_path / "folder.so").mkdir()
    (tmp_path / "file").touch()
    for out, words in ((tmp_path / "a.exe", ".o, .tar or .so"), (tmp_path / "folder.so", "folder")):
        with pytest.raises(wb.InputError, match=words):
            build_files.build(task, out=out, overwrite=True)
    with pytest.raises(wb.WorkbenchError, match="Cannot write"):
        build_files.build(task, out=tmp_path / "file" / "conv.o")
    with pytest.raises(wb.InputError, match="not metal"):
        build_files.build(wb.extract(CONV, "metal")[0], out=tmp_path / "conv.o")
