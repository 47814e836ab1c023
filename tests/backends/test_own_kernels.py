"""Templates of a user's own, as tasks."""

import importlib
import json
import subprocess
import sys

import numpy as np
import pytest
import templates
from tvm import autotvm, te

import workbench as wb
from workbench.cuda import faults
from workbench.ops import functions
from workbench.runs import summary

SOURCE = """
from tvm import autotvm, te
import workbench as wb

FACTOR = {factor}

def scaled(value):
    return value * FACTOR

@wb.template("tests/edited")
def edited(n):
    data = te.placeholder((n,), name="data")
    out = te.compute((n,), lambda i: scaled(data[{index}]), name="out")
    schedule, config = te.create_schedule(out.op), autotvm.get_config()
    config.define_knob("tile", {tiles})
    schedule[out].split(out.op.axis[{axis}], config["tile"].val)
    return schedule, [data, out]
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves the template to its file and loads it again, as a user who edits it does."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(factor=2, tiles=(2, 4, 8), index="i", axis=0, above=""):
        (tmp_path / "mine.py").write_text(above + SOURCE.format(**locals()))
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()
        return importlib.import_module("mine").edited

    yield write
    sys.modules.pop("mine", None)


def task_of(function, **options):
    return wb.extract(function, "cpu", args=(64,), **options)[0]


def off_by_a_knob(n):
    data, config = te.placeholder((n,), name="data"), autotvm.get_config()
    config.define_knob("terms", [n, 1, 2])
    k = te.reduce_axis((0, config["terms"].val), "k")
    out = te.compute((n,), lambda i: te.sum(data[k] * data[i], axis=k), name="out")
    return te.create_schedule(out.op), [data, out]


@pytest.mark.parametrize("tuner", ["fast", "xgb", "ga", "random", "grid", "droplet", "ansor"])
def test_every_tuner_tunes_a_template_and_its_best_is_checked(tuner):
    run = wb.tune(templates.scale, "cpu", args=(256,), tuner=tuner, trials=3, seed=0).wait()
    assert (run.tuner, run.state, run.best.verified) == (tuner, "finished", True)
    assert summary.headline(run)[-1] == "✓ matches the unscheduled compute"
    assert "def scale(n):" in wb.open(run.folder).tasks[0].code.source


def test_stock_autotvm_takes_the_best_from_the_log():
    run = task_of(templates.scale).tune(trials=4).wait()
    stock = autotvm.task.create("tests/scale", (64,), run.tasks[0].target.tvm)
    chosen = autotvm.apply_history_best(str(run.log)).query(stock.target, stock.workload)
    assert chosen.index == run.best.config.index
    assert wb.extract(stock)[0].space == run.tasks[0].space


def test_a_module_that_is_imported_inside_is_part_of_the_digest(tmp_path, monkeypatch):
    def template():
        import my_sizes

        return my_sizes.TILE

    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for tile in (2, 4, 2):
        (tmp_path / "my_sizes.py").write_text(f"TILE = {tile}")
        importlib.invalidate_caches()
        digests.append(functions.code_of(template).digest)
    assert digests[0] == digests[2] != digests[1]


def test_an_edited_template_replaces_the_old_one_and_takes_none_of_its_trials(write):
    run = task_of(write()).tune(trials=2).wait()
    assert task_of(write(above="# A comment moves every line.\n")).same_as(run.tasks[0])
    edited = write(factor=3)
    assert "3.0" in task_of(edited).kernel(0).tir
    assert "2.0" in run.best.kernel.tir
    with pytest.raises(wb.InputError, match="did not tune"):
        run.measure(0, task=task_of(edited))
    with pytest.raises(wb.InputError, match="has changed since this run"):
        wb.open(run.folder, compute=edited)
    write(tiles=(2, 4))
    assert len(autotvm.task.create("tests/edited", (64,), "llvm").config_space) == 2


def test_a_helper_module_is_taken_as_it_is_in_this_process(write, tmp_path):
    (tmp_path / "my_helpers.py").write_text("SCALE = 2.0\ndef shifted(x): return x + SCALE\n")
    helpers = importlib.import_module("my_helpers")

    def uses_helpers(n):
        autotvm.get_config().define_knob("unused", [0, 1])
        data = te.placeholder((n,))
        out = te.compute((n,), lambda i: helpers.shifted(data[i]) * helpers.SCALE)
        return te.create_schedule(out.op), [data, out]

    before = task_of(uses_helpers)
    helpers.SCALE = 5.0
    after = task_of(uses_helpers)
    del sys.modules["my_helpers"]
    assert not after.same_as(before)
    assert after.kernel(0).tir.count("(5.0)") == before.kernel(0).tir.count("(2.0)") == 2


def test_a_reference_that_overflows_is_blamed_and_not_the_kernel():
    def row_sums():
        data, k = te.placeholder((4, 64), "int8"), te.reduce_axis((0, 64))
        return te.compute((4,), lambda i: te.sum(data[i, k].astype("int32"), axis=k))

    with pytest.raises(wb.CodeError, match="sums in int8, which overflows"):
        wb.extract(row_sums, "cpu", reference=lambda data: data @ np.ones(64, "int8"))


def test_tvms_own_templates_cannot_be_replaced():
    import tvm.topi  # noqa: F401 - it registers them.

    with pytest.raises(wb.InputError, match="one of TVM's own"):
        wb.template("dense_pack.x86")(off_by_a_knob)


def test_a_mistake_shows_the_users_line_and_none_of_tvms(write):
    with pytest.raises(wb.CodeError) as caught:
        task_of(write(axis=1))
    assert caught.value.problem.startswith("in edited, mine.py, line 16: `schedule[out].split(")
    assert "Traceback" not in caught.value.problem
    assert "\n" not in caught.value.problem


def test_a_mistake_that_only_some_configs_meet_is_their_trials_reason(write):
    run = task_of(write(tiles=(2, None))).tune(tuner="grid", trials=2).wait()
    (failed,) = [trial for trial in run.trials if trial.failed]
    assert failed.reason.startswith("in edited, mine.py, line 16")
    assert run.best.config["tile"] == 2


def test_a_read_out_of_bounds_is_refused_before_any_tuning(write, runs_folder):
    with pytest.raises(wb.CodeError, match=r"reads outside data: index 64"):
        wb.tune(write(index="i + 1"), "cpu", args=(64,))
    assert not runs_folder.exists()


def test_a_knob_that_changes_the_result_cannot_win():
    run = wb.tune(off_by_a_knob, "cpu", args=(2048,), tuner="grid", trials=3).wait()
    assert run.best.config["terms"] == 2048
    assert [trial.state for trial in run.trials if trial is not run.best] == ["wrong"] * 2


def test_a_reference_that_the_untuned_compute_matches_is_not_doubted():
    options = {
        "args": (2048,),
        "reference": lambda data: data * data.sum(),
        "tuner": "grid",
        "trials": 3,
    }
    run = wb.tune(off_by_a_knob, "cpu", **options).wait()
    reasons = [trial.reason for trial in run.trials if trial.state == "wrong"]
    assert [reason.endswith("is allowed") for reason in reasons] == [True, True]


def test_results_are_held_to_the_reference(write):
    right = task_of(write(), reference=lambda data: data * 2).tune(trials=1).wait()
    assert summary.headline(right)[-1] == "✓ matches your reference"
    wrong = task_of(write(), reference=lambda data: data * 2.001).tune(trials=2).wait()
    assert wrong.best is None
    assert "differ from the reference's" in wrong.problem
    assert "look for the fault in your reference or your compute" in wrong.problem
    with pytest.raises(wb.InputError, match="reference= as well"):
        wb.open(right.folder, compute=write()).resume(trials=1)
    again = wb.open(right.folder, compute=write(), reference=lambda data: data * 2)
    assert len(again.resume(trials=1).wait().trials) == 2


@pytest.mark.parametrize(
    ("function", "options", "said"),
    [
        (templates.scale, {}, "missing a required argument: 'n'"),
        (templates.scale, {"args": (object(),)}, "which a log can hold"),
        (templates.scale, {"args": 8, "reference": 3}, "needs a function"),
        (templates.scale, {"args": 8, "reference": np.sum}, "returns a scalar, where"),
        (templates.scale, {"args": 8, "reference": lambda a, b: a}, r"called with \(data\)"),
        (lambda: None, {}, "must return its tensors"),
        (lambda: te.compute((te.var("n"),), lambda i: i), {}, "needs fixed sizes"),
        (wb.ops.dense((4, 8), (4, 8)), {"args": (1,)}, "for a function of your own"),
    ],
)
def test_bad_input_names_its_cause(function, options, said):
    with pytest.raises(wb.InputError, match=said):
        wb.extract(function, "cpu", **options)


def test_a_saved_run_holds_no_code_and_exports_once_it_has_its_function(tmp_path):
    folder = task_of(templates.scale).tune(trials=2).wait().folder
    (stored,) = json.loads((folder / "run.json").read_text())["tasks"]
    assert stored["code"].keys() == {"source", "digest", "reference"}
    with pytest.raises(wb.InputError, match="compute="):
        wb.export(folder, tmp_path / "out")
    out = wb.open(folder, compute=templates.scale).export(tmp_path / "out")
    assert subprocess.run([sys.executable, "run.py"], cwd=out, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("code", "meaning"),
    [
        ("CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"),
        ("CUDA_ERROR_ILLEGAL_ADDRESS", "illegal address"),
        ("CUDA_ERROR_INVALID_ADDRESS_SPACE", "illegal address"),
    ],
)
def test_a_gpu_fault_is_explained_beside_the_drivers_name(code, meaning):
    said = faults.explained(f"DriverError: cuStreamSynchronize: {code}")
    assert said.startswith(f"GPU fault, {meaning}")
    assert f"({code})" in said
    assert faults.explained("CUDA_ERROR_OUT_OF_MEMORY") == "CUDA_ERROR_OUT_OF_MEMORY"
