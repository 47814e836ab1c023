"""Tuning for an aarch64 board, emulated by qemu, that has TVM's runtime and nothing else."""

import os
import shutil
from pathlib import Path

import fleet
import numpy as np
import pytest
import tvm
from support import PATIENCE, python
from tvm import rpc

import workbench as wb
from workbench import cli
from workbench.ops import comparison

pytestmark = pytest.mark.aarch64

OP = wb.ops.conv2d((1, 2, 4, 4), (4, 2, 3, 3), padding=1)
AARCH64 = 183  # As an ELF header names it.


@pytest.fixture(scope="module")
def board():
    with fleet.board() as running:
        yield running


@pytest.fixture(scope="module")
def target(board):
    return wb.remote(server=board.address)


@pytest.fixture(scope="module")
def run(target, tmp_path_factory):
    task = wb.extract(OP, target)["conv2d_nchw_spatial_pack.arm_cpu"]
    out = tmp_path_factory.mktemp("run")
    return task.tune(trials=4, seed=0, warm_start=False, out=out).wait()


def output_on(board, library, inputs):
    assert int.from_bytes(library.read_bytes()[18:20], "little") == AARCH64
    session = rpc.connect(fleet.HOST, board.port, session_timeout=PATIENCE)
    try:
        session.upload(str(library))
        executor = session.load_module(library.name)["default"](session.cpu())
        for name, values in zip(OP.inputs, inputs, strict=True):
            executor["set_input"](name, tvm.nd.array(values, session.cpu()))
        executor["run"]()
        return executor["get_output"](0).numpy()
    finally:
        session.get_function("CloseRPCConnection")()


def test_our_int8_template_is_exact_with_arms_dot_product(board):
    target = wb.remote(server=board.address, target="graviton2")
    task = wb.extract(wb.ops.dense("7x37", "21x37", "int8"), target)["dense_packed.workbench"]
    assert task.measure(task.kernel().config).verified


def test_the_proposed_target_is_the_boards_and_not_this_machines(target):
    assert (target.machine, target.family) == ("aarch64", "arm")
    assert "neon" in target.features


def test_trials_run_on_the_board_and_the_best_matches_numpy(run, board):
    assert run.problem is None
    assert [(trial.ok, trial.server) for trial in run.trials] == [(True, board.address)] * 4
    assert run.best.verified


def test_a_build_of_the_best_runs_on_the_board(run, board, tmp_path):
    library = run.best.task.build(run.best.config, out=tmp_path / "best.so")
    inputs, expected = comparison.example(OP)
    np.testing.assert_allclose(output_on(board, library, inputs), expected, rtol=1e-4, atol=1e-4)


def test_an_export_of_the_best_runs_on_the_board(run, board, tmp_path):
    kit = wb.export(run, tmp_path / "kit")
    inputs = [np.load(kit / f"{name}.npy") for name in OP.inputs]
    output = output_on(board, kit / "library.so", inputs)
    np.testing.assert_allclose(output, np.load(kit / "expected_output.npy"), rtol=1e-4, atol=1e-4)


def test_an_export_says_that_it_belongs_on_the_board(run, finished, tmp_path, capsys):
    assert cli.main(["export", str(run.folder), "--out", str(tmp_path / "kit")]) == 0
    said = "".join(capsys.readouterr())
    assert "The library is for aarch64" in said
    assert "make -C" not in said
    assert "copy this folder there first" in (tmp_path / "kit/README.md").read_text()
    assert "another machine" not in (finished.export(tmp_path / "own") / "README.md").read_text()


def test_a_board_is_found_through_a_tracker(target):
    with fleet.tracker() as tracker, fleet.board(tracker, "rasp4"):
        fleet.wait_for_devices(tracker, 1, "rasp4")
        assert wb.remote(tracker.address, "rasp4").tvm == target.tvm


def test_with_no_cross_compiler_the_package_is_named(board, tmp_path):
    if os.uname().machine == "aarch64":
        pytest.skip("this machine's own compiler links for the board")
    for name in ("g++", "ld", "as"):
        Path(tmp_path, name).symlink_to(shutil.which(name))
    code = f"""
        import workbench as wb
        try:
            wb.remote(server="{board.address}")
        except wb.UnavailableError as error:
            print(error)
    """
    said, _ = python(code, PATH=tmp_path)
    assert "g++-aarch64-linux-gnu" in said
