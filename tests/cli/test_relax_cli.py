"""The relax engine from the command line, and in a race."""

import ast
import json
import shlex

import pytest
from support import ROOT, start_python

import workbench as wb
from workbench.cli import main

CASE_B = "conv2d --data 1x512x7x7 --weight 512x512x3x3 --padding 1"
SMALL = "dense --data 4x16 --weight 8x16"
DENSE = wb.ops.dense((4, 16), (8, 16))


@pytest.fixture
def command(capsys):
    def run(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else out, err

    return run


@pytest.mark.relax
def test_case_b_tunes_and_matches_numpy(command):
    status, run, _ = command(f"tune {CASE_B} --target cpu --engine relax --trials 6 --json")
    assert (status, run["trials"], run["best"]["verified"]) == (0, 6, True)
    assert run["valid"]
    assert run["untuned_seconds"] > 0
    assert run["best"]["seconds"] > 0
    assert wb.open(run["run"]).tuner == "metaschedule"


@pytest.mark.relax
def test_tasks_kernels_and_surveys_need_no_gpu(command):
    status, (task,), _ = command(f"tasks {SMALL} --target h100 --engine relax --json")
    assert (status, task["output_shape"]) == (0, [4, 8])
    assert task["name"].endswith(".relax")
    assert task["space_size"] > 1
    assert task["knobs"]
    assert "sample_perfect_tile" in task["sketches"][0]
    assert "Sketch 0" in command(f"tasks {SMALL} --target h100 --tuner metaschedule")[1]

    line = f"survey {SMALL} --target h100 --engine relax --samples 6 --seed 0 --json"
    status, survey, _ = command(line)
    assert (status, survey["trials"]) == (0, 6)
    index = next(trial for trial in wb.open(survey["run"]).trials if not trial.failed).config.index
    line = f"kernel {SMALL} --target h100 --task {task['name']} --config {index}"
    status, kernel, _ = command(f"{line} --json")
    assert (status, kernel["task"], kernel["config"]) == (0, task["name"], index)
    assert "__global__" in kernel["source"]
    assert kernel["launches"][0]["registers"] > 0
    assert "sch.split(" in command(f"{line} --show python")[1]


@pytest.mark.relax
def test_a_runs_folder_resumes_reads_as_a_log_and_exports(command, tmp_path):
    folder = tmp_path / "run"
    assert command(f"tune {SMALL} --target cpu --engine relax --trials 3 --out {folder}")[0] == 0
    status, _, err = command(f"tune --resume {folder} --engine relay")
    assert status == 2
    assert "the relax engine's" in err
    status, run, _ = command(f"tune --resume {folder} --trials 2 --json")
    assert (status, run["trials"], run["best"]["verified"]) == (0, 5, True)
    status, log, _ = command(f"log {folder} --json")
    assert (status, log["format"], log["valid"], log["problems"]) == (
        (0, "metaschedule", run["valid"], [])
    )
    assert log["best_seconds"] == pytest.approx(run["best"]["seconds"])
    status, kit, _ = command(f"export {folder} --out {tmp_path / 'kit'} --json")
    assert (status, kit["config"]) == (0, run["best"]["config"])
    assert all((tmp_path / "kit" / name).exists() for name in kit["files"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"bench {SMALL} --engine relax", "bench times Relay's implementations only"),
        (f"tune {SMALL} --engine relax --tuner xgb", "xgb belongs to the relay engine"),
        (f"tune {SMALL} --engine relay --tuner metaschedule", "belongs to the relax engine"),
        ("tasks net.onnx --engine relax", "relax takes one op"),
    ],
)
def test_what_relax_cannot_do_is_bad_input(command, line, cause):
    status, _, err = command(f"{line} --target cpu")
    assert status == 2
    assert cause in err


@pytest.mark.relax
def test_a_race_of_the_three_searchers_is_judged_on_the_whole_op():
    tuners = ["fast", "ansor", "metaschedule"]
    race = wb.race(DENSE, tuners, target="cpu", trials=4, seed=0).wait()
    assert [(run.tuner, len(run.trials)) for run in race.runs] == [(one, 4) for one in tuners]
    timings = [run.best.op_timing for run in race.runs]
    assert len({(one.timer, one.scope, one.device) for one in timings}) == 1
    seconds = [one.seconds for one in race.standings]
    assert (len(seconds), seconds) == (3, sorted(seconds))
    assert all(min(one.run.final_times) <= one.seconds * (1 + 1e-9) for one in race.standings)
    assert all(one.seconds <= max(one.run.final_times) * (1 + 1e-9) for one in race.standings)
    assert "whole op" in repr(race)
    assert all("whole op" in trace.name for trace in wb.charts.compare(race).data)


def test_a_sketched_task_races_the_templates_of_its_op():
    (task,) = wb.extract(DENSE, "cpu", tuner="ansor")
    race = wb.race(task, ["random", "ansor"], seconds=500)
    race.stop()
    (run,) = race.wait().runs
    assert [one.name for one in run.tasks] == [one.name for one in wb.extract(DENSE, "cpu")]
    with pytest.raises(wb.InputError, match="a task already has"):
        wb.race(task, target="cpu")


def test_a_missing_engine_is_said_before_anything_starts(runs_folder, tmp_path):
    code = f"""
        import workbench as wb
        from workbench.cli import main
        try:
            wb.race(wb.ops.{DENSE!r}, ["fast", "ansor", "metaschedule"], target="cpu")
        except wb.UnavailableError as error:
            print(error)
        raise SystemExit(main("tune {SMALL} --target cpu --engine relax".split()))
    """
    process = start_python(code, TVM_WORKBENCH_RELAX_PYTHON="", TVM_WORKBENCH_ENGINES=tmp_path)
    out, err = process.communicate()
    assert "engine install relax" in out
    assert process.returncode == 2
    assert "engine install relax" in err
    assert "Traceback" not in err
    assert not list(runs_folder.glob("*"))


def test_no_view_or_chart_asks_which_engine_it_has():
    choosers = {"panel.py", "subject.py", "install_prompt.py"}  # Of the form.
    telling = {"AnsorTask", "RelaxTask", "SketchedTask", "RELAY", "RELAX", "ANSOR", "METASCHEDULE"}
    views = [*ROOT.glob("workbench/widgets/**/*.py"), *ROOT.glob("workbench/charts/*.py")]
    views += [ROOT / "workbench/runs" / name for name in ("summary.py", "explanations.py")]
    for path in (path for path in views if path.name not in choosers):
        for node in ast.walk(ast.parse(path.read_text())):
            where = f"{path.name}:{getattr(node, 'lineno', '')}"
            if isinstance(node, ast.ImportFrom) and "logs" not in node.module:  # Formats of files.
                assert not telling & {one.name for one in node.names}, where
            assert not (isinstance(node, ast.Attribute) and node.attr == "engine"), where
            if isinstance(node, ast.Constant):
                assert node.value not in ("relay", "relax", "ansor", "metaschedule"), where
