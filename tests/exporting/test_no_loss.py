"""Neither an op's log nor its export may be slower than the untuned op, or wrong."""

import json
import shutil

import made_up_logs
import pytest
from conftest import REAL_CLEAR_RATIO
from support import ROOT
from test_export import passes, script

import workbench as wb
from workbench.cli import main
from workbench.engine.outcome import Outcome, State, Timing
from workbench.runs import events, history, summary, writer
from workbench.tuning import referee


@pytest.fixture(autouse=True)
def the_real_rule(monkeypatch):
    monkeypatch.setattr(history, "LEAST_GAIN", history.CLEAR_WIN)
    monkeypatch.setattr(referee, "CLEAR_RATIO", REAL_CLEAR_RATIO)


def took(seconds):
    return Outcome(State.OK, timing=Timing((seconds,), "wall-clock", "op", "a processor"))


@pytest.fixture
def stored(tmp_path):
    return wb.open(shutil.copytree(ROOT / "tests/formats/1", tmp_path / "run"))


def record(run, *new):
    writing = writer.reopen(run)
    writing.record(*new)
    writing.close()


@pytest.mark.parametrize(("ratio", "kept"), [(0.5, False), (1.02, False), (1.04, True)])
def test_the_log_keeps_its_records_only_for_a_clear_gain(stored, ratio, kept):
    record(stored, events.built("untuned", took(ratio * stored.best.op_timing.seconds), "numpy"))
    again = wb.open(stored.folder)
    assert len(again.log.read_text().splitlines()) == len(again.trials) * kept
    assert any("no gain" in part for part in summary.headline(again)) is not kept
    assert any("untuned (" in part for part in summary.headline(again)) is kept


def test_the_log_fills_again_once_a_trial_gains(stored):
    record(stored, events.built("untuned", took(1e-7), "numpy"))
    record(stored, events.checked(stored.best.number, took(5e-8)))
    assert len(stored.log.read_text().splitlines()) == len(stored.trials)


def test_a_faster_kernel_in_a_slower_op_is_a_loss_and_a_failed_untuned_op_is_none(stored):
    whole = stored.best.op_timing.seconds
    record(
        stored, events.untuned(0, took(1.2 * whole)), events.built("untuned", took(whole / 2), "")
    )
    assert stored.log.read_text() == ""
    record(stored, events.built("untuned", Outcome(State.BUILD_ERROR, "no schedule"), ""))
    assert stored.log.read_text() != ""


def test_a_run_that_loses_exports_the_untuned_op(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(history, "LEAST_GAIN", 1e6)  # So that no timing decides it.
    monkeypatch.setattr(referee, "CLEAR_RATIO", 1e9)
    op = wb.ops.dense("4x32", "16x32")
    task = next(one for one in wb.extract(op, "cpu") if not one.default)
    run = task.tune(trials=1, seed=0, warm_start=False).wait()
    assert run.history.untuned_op.timing.scope == "op"
    assert (run.best.verified, run.log.read_text()) == (True, "")
    out = tmp_path / "out"
    assert main(["export", str(run.folder), "--out", str(out), "--json"]) == 0
    said = capsys.readouterr()
    found = json.loads(said.out)
    assert (found["config"], found["tuned"], found["checked"]) == (None, False, True)
    assert "dense_pack" in found["functions"][-1]  # Relay's own choice, and not this task.
    assert "The export is of the untuned op" in said.err
    assert "It is untuned, since the whole op" in (out / "README.md").read_text()
    assert (out / "best.log").read_text() == ""
    passes(script(out))


def large_batch(seconds, down, across, error=0):
    tensors = [["TENSOR", [64, 64], "float32"]] * 2
    splits = {"x": [-1, 2, down, 32 // down], "y": [-1, 2, across, 32 // across], "k": [-1, 4, 1]}
    entity = [[f"tile_{axis}", "sp", factors] for axis, factors in splits.items()]
    return {
        "input": ["cuda -arch=sm_75", "dense_large_batch.gpu", [*tensors, None, "float32"], {}],
        "config": {"index": 0, "code_hash": None, "entity": entity},
        "result": made_up_logs.result(seconds, error),
        "version": 0.2,
    }


def test_a_log_passes_over_what_is_known_to_be_wrong_and_says_it_is_not_checked(
    no_gpu, tmp_path, capsys
):
    rows = [large_batch(1e-6, 8, 16), large_batch(2e-6, 8, 8), large_batch(3e-6, 16, 16)]
    log = made_up_logs.write(tmp_path / "log", *rows, large_batch(1, 8, 8, error=5))
    out = tmp_path / "out"
    assert main(["export", str(log), "--out", str(out)]) == 0
    said = capsys.readouterr()
    assert "2 configs passed over (dense_large_batch.gpu is wrong" in said.err
    assert "not checked" in said.out
    assert "the best config" not in said.out
    assert "not checked" in (out / "README.md").read_text()
    assert (
        json.loads((out / "best.log").read_text())["config"]["entity"]
        == rows[2]["config"]["entity"]
    )


def test_a_config_that_is_known_to_be_wrong_leaves_by_no_door(tmp_path):
    run = wb.open(made_up_logs.write(tmp_path / "log", large_batch(1e-6, 8, 16)))
    with pytest.raises(wb.InputError, match=r"no right config.*8×16 threads"):
        run.export(tmp_path / "out")
    with pytest.raises(wb.InvalidConfigError, match="not square"):
        run.best.task.build(run.best.config, out=tmp_path / "kernel.o")
    assert [file.name for file in tmp_path.iterdir()] == ["log"]


def test_the_best_of_a_log_is_not_a_config_that_is_known_to_be_wrong(tmp_path, capsys):
    rows = [large_batch(1e-6, 8, 16), large_batch(2e-6, 8, 8), large_batch(3e-6, 16, 16)]
    log = made_up_logs.write(tmp_path / "log", *rows, large_batch(1, 8, 8, error=5))
    assert json.loads(wb.write_log(log, tmp_path / "best", best=True).read_text()) == rows[2]
    assert capsys.readouterr().err.count("Passed over") == 2


def test_a_log_is_checked_where_its_device_is_here(tmp_path, capsys):
    """This template takes the factors of its sum on trust, and these leave a part of it out."""
    task = wb.extract(wb.ops.dense("4x32", "16x32"), "cpu")["dense_nopack.x86"]

    def row(seconds, inner):
        splits = {"tile_y": [-1, 1], "tile_x": [-1, 1], "tile_k": [-1, inner]}
        entity = [[name, "sp", factors] for name, factors in splits.items()]
        return {
            "input": [task.target.tvm, task.name, task.args, {}],
            "config": {"index": 0, "code_hash": None, "entity": entity},
            "result": made_up_logs.result(seconds),
            "version": 0.2,
        }

    out = wb.export(
        made_up_logs.write(tmp_path / "log", row(1e-6, 24), row(2e-6, 8)), tmp_path / "out"
    )
    assert "1 config passed over (wrong result" in capsys.readouterr().err
    assert '["tile_k", "sp", [-1, 8]]' in (out / "best.log").read_text()
    assert "It matched numpy on" in (out / "README.md").read_text()
