"""The Python view's script is run, and must end up where the panel is."""

import contextlib
import io
import random
import sys

import made_up_logs as logs
import plotly.graph_objects as go
import pytest
from driving import TABS, Driver
from networks import convnet

import workbench as wb
from workbench.engine import pytorch
from workbench.widgets import parts
from workbench.widgets.model_form import Given, ModelForm
from workbench.widgets.selection import Selection

OPS = wb.ops.dense("2x8", "4x8"), wb.ops.dense("4x16", "8x16")
TUNING = "# What Tune does"


@pytest.fixture
def run_script(monkeypatch):
    """Gives the script's variables, with `charts` for those shown and `printed` for its lines."""

    def run(script):
        made, printed = {"charts": []}, io.StringIO()
        monkeypatch.setattr(go.Figure, "show", lambda figure: made["charts"].append(figure))
        with contextlib.redirect_stdout(printed):
            exec(script, made)
        return made | {"printed": printed.getvalue().splitlines()}

    return run


@pytest.fixture
def user():
    made = Driver(OPS[0], "cpu")
    made.fill(tuner="random", seconds="", trials=2)
    yield made
    made.state.stop()


def assert_is_the_panel(made, user):
    panel, state = user.panel, user.state
    assert made.get("op") == panel.op
    assert len(made["printed"]) < 60
    assert ("shown" in made) == (panel.run is not None)
    if panel.run:
        shown = made["shown"]
        assert [t.seconds for t in shown.trials] == [t.seconds for t in panel.run.trials]
        selected = shown.trials if made["selected"] is None else made["selected"]
        assert [t.number for t in selected] == [t.number for t in panel.selected]
        assert made["progress"] in made["charts"]
        shown.stop()
    assert (made["trial"].number if "trial" in made else None) == (
        panel.trial.number if panel.trial else None
    )
    if "kernel" in made:
        assert made["kernel"].tir == panel.kernel.tir
    else:
        with pytest.raises(wb.WorkbenchError):
            state.selection.task.kernel(state.selection.index, check=False)
    if "timed" in made:
        assert str(panel.op) in made["timed"].caption


def actions(user, draw, saved, log):
    def on(title, key, value=None):
        return lambda: (user.tab(title), user.act(key, value), user.settle())

    def brush():
        page, view = user.tab("Explore"), user.state.view
        if view and len(view.frame):
            name = draw.choice([*page._axis_names(view), "trial"])
            ends = sorted(draw.uniform(0, 8) for _ in range(2))
            parts.locked(page._brush, {"name": name, "ends": ends})

    def some_trial():
        return str(draw.randrange(len(user.panel.run.trials) + 1 if user.panel.run else 1))

    def slide():
        if (run := user.panel.run) and run.playback:
            user.seek(draw.uniform(0, run.playback.duration))

    def pick_task():
        picker = user.panel._subject._picker
        picker.index = draw.randrange(len(picker.options))

    return {
        "another op": lambda: user.form(draw.choice(OPS)),
        "this CPU": lambda: user.form(draw.choice(OPS), "cpu"),
        "Show CUDA": lambda: user.press("Show CUDA"),
        "a task": pick_task,
        "Tune": lambda: (
            user.form(draw.choice(OPS), "cpu"),
            user.fill(seconds="", trials=2),
            user.press("Tune"),
        ),
        "Survey": lambda: (user.fill(seconds="", trials=2), user.press("Survey")),
        "Bench": lambda: user.panel.op in OPS and user.press("Bench"),
        "a saved run": lambda: user.open(wb.open(saved)),
        "a recording": lambda: user.open(wb.replay(at=draw.uniform(0, 9), paused=True)),
        "a log": lambda: user.open(wb.open(log)),
        "close the log": lambda: parts.locked(user.view.close_log),
        "the slider": slide,
        "a tab": lambda: user.tab(draw.choice(TABS)),
        "a brush": brush,
        "the fastest": on("Trials", "top", "5"),
        "a trial": lambda: on("Trials", "trial", some_trial())(),
        "a pin": lambda: on("Space", "pin", user.state.selection.task.space.knobs[0].name)(),
        "untuned": on("Kernel", "untuned"),
        "keep": on("Diff", "keep"),
        "swap": on("Diff", "swap"),
        "by time": on("Progress", "x", "elapsed"),
        "Why": lambda: user.tab("Why"),
        "Race": lambda: user.tab("Race"),
        "Best": lambda: user.act("follow"),
    }


@pytest.mark.parametrize("seed", range(4))
def test_after_random_actions_the_script_ends_up_where_the_panel_is(
    seed, user, run_script, finished, tmp_path, monkeypatch
):
    if seed:  # Each bench would import PyTorch anew.
        monkeypatch.setattr(pytorch, "installed", lambda: False)
    rows = [logs.autotvm(1e-3 / n, n, size) for n in (1, 2, 4) for size in (64, 128)]
    log = logs.write(tmp_path / "theirs.log", *rows, logs.old(1e-4), logs.old(2e-4, 8))
    draw = random.Random(seed)
    possible = actions(user, draw, finished.folder, log)
    for step, name in enumerate(draw.sample(list(possible), len(possible)), 1):
        print(name)  # For whoever reads a failure.
        possible[name]()
        if step % 4 == 0:
            script = user.panel.code
            print(script)
            assert_is_the_panel(run_script(script.partition(TUNING)[0]), user)


def test_a_refused_bench_leaves_nothing_in_the_script(user, run_script, no_gpu):
    user.press("Show CUDA")
    user.press("Bench")
    assert "wb.bench" not in user.panel.code
    user.tab("Kernel")
    user.form(target="cpu")
    user.press("Tune")
    made = run_script(user.panel.code)
    assert_is_the_panel(made, user)
    assert (made["run"].tuner, len(made["run"].trials)) == ("random", 2)


def test_a_sweep_is_only_of_the_op_that_it_swept(user):
    user.tab("Bench")
    for key, value in (("only", "dense_pack.x86"), ("values", "1, 2"), ("sweep", None)):
        assert user.act(key, value)
    user.settle()
    user.act("only", "dense_nopack.x86")
    assert "[1, 2], 'cpu', task='dense_pack.x86')" in user.panel.code
    user.tab("Python")
    user.form(OPS[1])
    assert "sweep" not in user.panel.code


def test_a_log_of_an_unknown_template_has_a_script_that_runs(user, run_script, tmp_path):
    rows = logs.autotvm(1e-3, name="mine\nraise SystemExit")
    public = logs.PUBLIC / "autotvm01_cuda_dense_trials.log"
    for log in [logs.write(tmp_path / "theirs.log", rows), *[public] * public.exists()]:
        user.open(wb.open(log))
        for title in ("Kernel", "Why", "Diff", "Trials"):
            user.tab(title)
        script = user.panel.code
        assert "has no kernel here" in script
        made = run_script(script.partition(TUNING)[0])
        assert made["charts"] == [made["progress"], made["failures"]]


def test_a_reopened_run_has_its_own_task_tuner_and_budget(run_script):
    task = wb.extract(OPS[1], "cpu")["dense_pack.x86"]
    first = task.tune(tuner="grid", trials=2, seed=7).wait().resume(trials=1).wait()
    user = Driver(OPS[0], "cpu")
    user.open(wb.open(first.folder))
    script = user.panel.code
    assert "# It came from shown.tasks[0].tune(tuner='grid', trials=2, seed=7)" in script
    assert "seconds=30" not in script
    again = run_script(script)["run"]
    assert [one.same_as(task) for one in again.tasks] == [True]
    assert {t.config for t in again.trials} == {t.config for t in first.trials[:2]}


def test_why_has_a_script_for_configs_that_are_outside_the_space_or_cannot_run(user, run_script):
    user.form(wb.ops.dense("2x2048", "4x2048"), "h100")
    too_wide = next(task for task in user.panel.tasks if task.name == "dense_small_batch.gpu")
    outside = wb.extract(OPS[0], "h100")[too_wide.name]
    for title in ("Kernel", "Diff", "Why"):
        user.tab(title)
    parts.locked(user.state.select, Selection(too_wide, too_wide.space.size - 1))
    assert run_script(user.panel.code)["kernel"].problem
    user.form(OPS[0])
    parts.locked(user.state.select_task, outside)
    assert "bound by" in run_script(user.panel.code)["printed"][-1]


def test_a_model_that_was_given_in_python_goes_by_the_notebooks_names(monkeypatch):
    net, x = convnet(), object()
    for name, value in (("net", net), ("x", x)):
        monkeypatch.setattr(sys.modules["__main__"], name, value, raising=False)
    assert ModelForm(Given(net, args=(x,)), lambda: None).code("'cpu'") == [
        "model = net",
        "tasks = wb.extract(model, 'cpu', args=(x,))",
    ]
