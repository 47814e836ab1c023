import json
import statistics
import subprocess
import sys

import pytest

import workbench as wb
from workbench.tuning import recorded_spaces


@pytest.fixture(scope="module")
def task():
    return wb.recorded_space("cuda-blur")


def test_six_whole_spaces_ship_and_are_small():
    tasks = [wb.recorded_space(name) for name in wb.recorded_spaces()]
    assert len(tasks) >= 6
    assert all(1000 <= task.space.size <= 10_000 for task in tasks)
    assert sum(file.stat().st_size for file in recorded_spaces.SHIPPED.iterdir()) < 3e6
    for task in tasks:
        best = task.measure(task.recorded_times.index(task.optimum))
        assert (best.seconds, best.verified) == (task.optimum, None)
        assert best.timing.device.endswith("(recorded)")
        assert best.kernel.main_launch.threads == best.figures["threads"]


@pytest.mark.parametrize("tuner", ["fast", "xgb", "ga", "random", "grid", "droplet"])
def test_every_tuner_gets_the_recorded_times_and_repeats_itself_by_seed(task, tuner):
    trials = 400 if tuner == "ga" else 70  # Its later generations hold configs of earlier ones.
    runs = [task.tune(tuner=tuner, trials=trials, seed=1).wait() for _ in range(2)]
    indices = [[trial.config.index for trial in run.trials] for run in runs]
    assert indices[0] == indices[1]
    assert len({*indices[0]}) == len(indices[0]) > 3
    assert [t.seconds for t in runs[0].trials] == [task.recorded_times[at] for at in indices[0]]


@pytest.mark.parametrize("name", ["dense-wgmma", "conv2d-winograd"])
def test_every_tuner_takes_a_templates_space(name):
    for tuner in (task := wb.recorded_space(name)).tuners:
        assert len(task.tune(tuner=tuner, trials=3, seed=0).wait().trials) == 3, tuner


def test_charts_show_the_optimum_the_landscape_and_bands(task):
    race = wb.race(task, ["random", "ga"], seeds=4, trials=20).wait()
    assert sorted(one.run.tuner for one in race.standings) == ["ga", "random"]
    band, median, *_, optimum = wb.charts.compare(race, "trial").data
    bests = [run.best.seconds * 1e6 for run in race.runs if run.tuner == "random"]
    low, high = band.y[len(band.y) // 2 - 1 :][:2]
    quartiles = statistics.quantiles(bests, method="inclusive")
    assert [low, median.y[-1], high] == pytest.approx(quartiles)
    assert optimum.y[0] == pytest.approx(task.optimum * 1e6)
    assert any("optimum" in one.name for one in wb.charts.progress(race.runs[0]).data)
    cells, tried, *_ = wb.charts.landscape(race.runs[0]).data
    assert sum(one is not None for row in cells.customdata for one in row) == task.space.size
    under = [~cells.customdata[y][x] for x, y in zip(tried.x, tried.y, strict=True)]
    assert under == [trial.config.index for trial in race.runs[0].trials]


def test_a_space_is_recorded_by_one_command_and_tuned_from_its_file(tmp_path):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "workbench", *words], capture_output=True)

    file, within = tmp_path / "class.space.json", "tile_k.inner == 8 and tile_x.inner == 2"
    what = ["dense", "--data", "4x64", "--weight", "8x64", "--task", "dense_nopack.x86"]
    done = command("record", *what, "--target", "cpu", "--within", within, "--out", str(file))
    assert done.returncode == 0, done.stderr
    task = wb.recorded_space(file)
    assert [config["tile_y"][-1] for config in task.space] == [1, 2, 4]
    assert task.tune().wait().best.seconds == task.optimum
    assert b"times recorded on" in command("tune", str(file), "--trials", "2").stderr


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda one: one.update(version=2), "reads up to format 1"),
        (lambda one: one.update(format="other"), "space"),
        (lambda one: one["rows"].reverse(), "out of order"),
        (lambda one: one["rows"][0].__setitem__(2, -1), "rows"),
        (lambda one: one["rows"][0].__setitem__(4, 10**6), "damaged"),
        (lambda one: one["places"][0].append(99), "damaged"),
        (lambda one: one["task"].update(kind="recorded"), "kind"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(change, said, tmp_path):
    stored = json.loads((recorded_spaces.SHIPPED / "cuda-blur.space.json").read_text())
    change(stored)
    (file := tmp_path / "changed.space.json").write_text(json.dumps(stored))
    with pytest.raises(wb.WorkbenchError, match=said):
        wb.recorded_space(file)


def test_an_export_is_of_the_task_that_was_recorded(task, tmp_path):
    run = task.tune(trials=5, seed=0).wait()
    text = (run.export(tmp_path / "out") / "blur.cu").read_text()
    assert f"#define ROWS {run.best.config['ROWS']}\n" in text


@pytest.mark.parametrize("tuner", ["fast", "random", "ga"])
def test_a_predicate_sees_the_tasks_own_index(task, tuner):
    run = task.tune(tuner=tuner, trials=4, within=lambda config: config.index % 7 == 0).wait()
    assert [trial.config.index % 7 for trial in run.trials] == [0] * 4


def test_a_runs_log_is_named_as_the_recorded_tasks_would_be(task):
    run = task.tune(trials=2).wait()
    assert (run.log.name, len(run.log.read_text().splitlines())) == ("configs.jsonl", 2)
    assert wb.recorded_space("conv2d-direct").log_name == "autotvm.log"
    with pytest.raises(wb.InputError, match="cuda-blur"):
        wb.recorded_space(None)
