"""A log as a run: its views, its kernels, following it, and writing it out again."""

import csv
import json
import signal
import subprocess
import sys

import pytest
from made_up_logs import PUBLIC, ansor, autotvm, metaschedule, old, text, write
from support import PATIENCE, until

import workbench as wb
from workbench import cli
from workbench.charts import report
from workbench.runs import columns, metrics, summary
from workbench.widgets import parts
from workbench.widgets.run_view import RunView


@pytest.fixture
def two_tasks(tmp_path):
    rows = [autotvm(3e-3, 8), autotvm(2e-3, 2, when=4), autotvm(0, 4, error=6, when=9)]
    return write(tmp_path / "two.log", *rows, autotvm(9e-3, 1, size=128, when=5))


def test_a_log_is_an_unchecked_run(two_tasks):
    run = wb.open(two_tasks)
    assert [task.label for task in run.tasks] == ["mine@0", "mine@1"]
    assert (run.device, run.untuned_seconds, run.best.verified) == (None, None, None)
    assert run.best.config.payload == {"line": 2, "index": 1002}
    assert run.trials[2].result == "too slow to build: building it took too long"
    assert [trial.elapsed for trial in run.trials] == [1.5, 5.5, 10.5, 10.5]
    assert "times from two.log" in summary.caption(run)
    assert "not checked" in summary.headline(run)[-1]
    assert run.select({"tile.inner": wb.between(4, 8)}, task="mine@0") == run.trials[0:3:2]
    assert wb.open(two_tasks, task="mine@1").best.seconds == 9e-3
    with pytest.raises(wb.InputError, match="tasks 0 to 1"):
        wb.open(two_tasks, task=2)


def test_its_events_add_up_to_it(two_tasks):
    run = wb.open(two_tasks)
    again = run.blank(recording=True)
    for event in run.events():
        again.apply(event)
    assert (again.trials, again.best, again.state) == (run.trials, run.best, "finished")


def test_a_knob_that_some_records_lack(tmp_path):
    run = wb.open(write(tmp_path / "log", ansor(1e-3), ansor(2e-3, 8), ansor(3e-3, stage=3)))
    assert [trial.config["s2_i0"] for trial in run.trials] == [(-1, 2, 4), (-1, 2, 8), None]
    assert run.select({"s2_i0": None}) == run.trials[2:]


@pytest.mark.parametrize("make", [autotvm, ansor, metaschedule])
def test_every_chart_draws(make, tmp_path):
    run = wb.open(write(tmp_path / "log", *(make(1e-3 * n, 2 ** (n % 4)) for n in range(1, 30))))
    assert len(wb.charts.progress(run).data[0].y) == 29
    page = report.html(run)
    assert "The fastest kernel, not checked" in page
    assert ("no template called mine" if make is autotvm else "no source to show") in page


def test_tables_have_no_elapsed_time_where_the_log_has_no_clock(tmp_path):
    run = wb.open(write(tmp_path / "log", metaschedule(1e-3), metaschedule(2e-3, 8)))
    assert run.to_dataframe()["elapsed"].tolist() == [None, None]
    with run.to_csv(tmp_path / "trials.csv").open() as rows:
        assert [row["elapsed"] for row in csv.DictReader(rows)] == ["", ""]


def test_the_kernel_is_that_of_the_record_under_an_old_name(tmp_path):
    run = wb.open(write(tmp_path / "log", old(2e-3, 8), old(1e-3, 2)))
    assert run.tasks[0].op == wb.ops.conv2d((1, 8, 14, 14), (16, 8, 3, 3), padding=1)
    assert [trial.kernel.launches[0].block for trial in run.trials] == [(14, 2, 8), (14, 2, 2)]
    assert run.select({"tile_f.thread": 8}) == run.trials[:1]
    kernel = run.best.kernel
    assert "topi_nn_conv2d is now conv2d_nchw.cuda" in kernel.note
    assert run.tasks[0].rebuilt().kernel(kernel.config.index).source == kernel.source


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs the public logs")
@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("autotvm01_tx2_gpu_mobilenet.log", "topi_nn_depthwise_conv2d_nchw"),
        ("autotvm02_rtx2070.json", "dense_small_batch.cuda"),
        ("autotvm02_rtx2070.json", "conv3d_ncdhw.cuda"),
        ("autotvm02_xeon.json", "conv3d_ncdhw.x86"),
    ],
)
def test_kernels_of_public_logs(name, template):
    trial = next(t for t in wb.open(PUBLIC / name).trials if t.task.name == template)
    assert trial.kernel.problem is None
    assert trial.kernel.config.index == trial.config.payload["index"]


def test_following(tmp_path):
    path, line = write(tmp_path / "log", autotvm(3e-3, 8)), text(autotvm(1e-3, 2))
    run = wb.open(path, follow=True)
    with path.open("a") as file:
        file.write(text(autotvm(2e-3, size=128)) + line[:40])
        file.flush()
        until(lambda: len(run.trials) == 2)
        assert (run.state, len(run.tasks)) == ("running", 2)
        file.write(line[40:-1])
    run.stop()
    assert run.wait(PATIENCE).state == "finished"
    assert run.best.config["tile"] == (-1, 2)
    assert run.select({"tile.inner": 8}, task="mine@0") == run.trials[:1]
    assert not run.source.journal.problems


def test_the_selection_outlives_a_wider_space(tmp_path):
    path = write(tmp_path / "log", autotvm(3e-3, 8), autotvm(1e-3, 16))
    run, view = wb.open(path, follow=True), RunView(lambda: None, lambda *_: None)
    view.show_run(run)
    parts.locked(view.state.pick_trial, 0)
    with path.open("a") as file:
        file.write(text(autotvm(2e-3, 1)))
    until(lambda: view.state.task.space.size == 6 and view.state.selection.task is run.tasks[0])
    assert view.state.config["tile"] == (-1, 8)
    parts.locked(view.close_log)
    assert run.wait(PATIENCE).state == "finished"


def test_the_command_follows_until_it_is_interrupted(two_tasks):
    command = [sys.executable, "-m", "workbench", "log", two_tasks, "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"4 trials")
            with two_tasks.open("a") as file:
                file.write(text(autotvm(1e-3)))
            assert process.stderr.readline().startswith(b"5 trials")
            process.send_signal(signal.SIGINT)
            assert json.loads(process.communicate(timeout=PATIENCE)[0])["best_seconds"] == 1e-3
        finally:
            process.kill()


def test_a_followed_log_that_is_replaced(two_tasks):
    run = wb.open(two_tasks, follow=True)
    write(two_tasks, ansor(1e-3))
    assert "was replaced" in run.wait(PATIENCE).problem
    assert len(run.trials) == 4


def test_merging_and_picking(two_tasks, tmp_path):
    other = write(tmp_path / "other.log", autotvm(3e-3, 8), autotvm(1e-3, size=128), ansor(1e-3))
    with pytest.raises(wb.InputError, match="cannot read ansor and autotvm"):
        wb.write_log([two_tasks, other], tmp_path / "out")
    out = wb.write_log([two_tasks, other], tmp_path / "out", only="autotvm")
    assert out.read_text() == two_tasks.read_text() + text(autotvm(1e-3, size=128))
    command = ["log", str(out), "--best", "--out", str(out)]
    assert cli.main(command) == 2
    assert len(wb.open(out).trials) == 5
    assert cli.main([*command, "--overwrite"]) == 0
    assert [trial.seconds for trial in wb.open(out).trials] == [2e-3, 1e-3]


def test_merging_databases_renumbers_their_workloads(tmp_path):
    for name, hashes in {"a": "x", "b": "yx"}.items():
        write(tmp_path / name / "database_workload.json", *([one, "AA=="] for one in hashes))
        rows = (metaschedule(len(hashes) + n, workload=n) for n in range(len(hashes)))
        write(tmp_path / name / "database_tuning_record.json", *rows)
    out = wb.write_log([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
    assert (out / "database_workload.json").read_text() == text(["x", "AA=="], ["y", "AA=="])
    assert [trial.task.name[-1] for trial in wb.open(out).trials] == ["0", "1", "0"]


def test_stock_tvm_uses_a_converted_log(tmp_path, capsys):
    rows = old(2e-3, 8), old(1e-3, 2), old(1e-3, name="topi_nn_bitserial_conv2d")
    out = wb.write_log(write(tmp_path / "log", *rows), tmp_path / "new.log", convert=True)
    assert "Left out 1 record" in capsys.readouterr().err
    task = wb.extract(wb.open(out).tasks[0].op, "cuda -arch=sm_90")["conv2d_nchw.cuda"]

    import tvm.autotvm

    context = tvm.autotvm.apply_history_best(str(out))
    found = context.query(tvm.target.Target(task.target.tvm), (task.name, *task.args))
    assert found["tile_f"].size == [-1, 1, 2, 1]
    assert task.space[found.index]["tile_f"] == (-1, 1, 2, 1)


def test_no_text_in_a_csv_becomes_a_formula(tmp_path):
    row = autotvm(1e-3, name="=1+1", target=" @SUM(1);-2+3", knob="+knob")
    run = wb.open(write(tmp_path / "log", row))
    with run.to_csv(tmp_path / "a.csv").open(newline="") as file:
        (found,) = csv.DictReader(file)
    assert (found["task"], found["target"]) == ("'=1+1", "'@SUM(1);'-2+3")
    assert (json.loads(found["'+knob"]), found["seconds"], found["index"]) == (
        [-1, 4],
        "0.001",
        "1004",
    )
    with pytest.raises(wb.InputError, match="exists"):
        run.to_csv(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "given", "workload"),
    [
        ("topi_x86_conv2d_NCHWc", [[2, 2], [1, 1], "NCHW"], [[2, 2], [1, 1], "NCHW"]),
        (
            "topi_x86_conv2d_NCHWc",
            [[1, 1], [2, 2], [1, 1], "NCHW"],
            [[2, 2], [1, 1], [1, 1], "NCHW"],
        ),
        ("topi_x86_conv2d", [[1, 1], [2, 2], [1, 1]], [[2, 2], [1, 1], [1, 1]]),
    ],
)
def test_old_x86_records_with_channels_and_a_window_have_kernels(name, given, workload, tmp_path):
    row = old(1e-3, name=name, key="", target="llvm -mcpu=core-avx2")
    row["i"][2][2:4], row["i"][4][3:5] = [8, [3, 3], *given], workload
    splits = [["tile_ic", "sp", [2, 4]], ["tile_oc", "sp", [2, 8]], ["tile_ow", "sp", [1, 7]]]
    row["i"][5]["e"] = [*splits, ["unroll_kw", "ot", False]]
    run = wb.open(log := write(tmp_path / "log", row))
    assert run.tasks[0].op == wb.ops.conv2d("1x8x14x14", "16x8x3x3", strides=2, padding=1)
    assert "is now conv2d_NCHWc.x86" in run.best.kernel.note
    converted = wb.open(wb.write_log(log, tmp_path / "new.log", convert=True))
    assert (converted.tasks[0].op, converted.best.config["tile_oc"]) == (run.tasks[0].op, (-1, 8))


def test_a_dataframe_has_the_columns_that_conditions_name(recorded):
    table, best = recorded.to_dataframe(), recorded.best
    for name, column in columns.frame(recorded, best.task).columns.items():
        value = column.values[list(recorded.select(task=best.task)).index(best)]
        wanted = column.levels[int(value)] if column.levels else value
        if column.metric in metrics.ESTIMATED:  # No trial here has those, so they are left out.
            assert name not in table
        else:
            assert table[name][best.number] == wanted
