"""Charts and wording, on a made-up history whose every value is known."""

import dataclasses

import ipywidgets
import made_up_logs
import pytest
from support import ROOT

import workbench as wb
from workbench import wording
from workbench.charts import picture, progress_data, progress_figure
from workbench.engine.outcome import Outcome, State, Timing
from workbench.runs import events, failures, reader, summary
from workbench.runs.header import Budget, Header
from workbench.widgets import code, parts, side, snapshot, status
from workbench.widgets.pages import trials
from workbench.widgets.run_view import RunView
from workbench.widgets.selection import Selection

HOSTILE = "<img src=x onerror=alert(1)>"


def timed(milliseconds):
    return Outcome(State.OK, timing=Timing((milliseconds / 1e3,), "test", "kernel", "test"))


def history(task, untuned, *rest):
    run = wb.Run(Header((task,), "fast", HOSTILE, Budget(), 0), None)
    outcomes = [timed(4), Outcome(State.INVALID, HOSTILE), timed(5), timed(1), timed(2)]
    measured = [events.measured(i, 0, task.space[i], outcome) for i, outcome in enumerate(outcomes)]
    for place, event in enumerate([events.untuned(0, untuned), *measured, *rest]):
        run.apply(event | {"elapsed": place * 10})
    return run


def test_the_chart_has_each_trial_and_the_best_so_far(conv_task):
    run = history(conv_task, timed(3))
    chart = progress_data.collect(run)
    assert chart.measured[conv_task.name].y == [4000, 5000, 1000, 2000]
    assert (chart.best.x, chart.best.y, chart.untuned) == ([0, 3, 4], [4000, 1000, 1000], 3000)
    assert chart.failed[State.INVALID].trials == [1]
    assert progress_data.collect(run, "elapsed").best.x == [10, 40, 50]
    names = [trace.name for trace in wb.charts.progress(run).data]
    assert names == [conv_task.name, "best so far", "untuned", "invalid config (1)"]


def test_a_wrong_trial_leaves_the_best_line(conv_task):
    run = history(conv_task, timed(3), events.checked(3, Outcome(State.WRONG, "off")))
    assert progress_data.collect(run).best.y == [4000, 2000, 2000]


def test_nothing_is_called_best_before_it_is_checked(conv_task):
    run = history(conv_task, timed(3))
    assert run.best is None
    assert summary.headline(run)[0] == "fastest 1 ms"
    run = history(conv_task, timed(3), events.checked(4, timed(2)))
    assert run.best.number == 4
    assert summary.headline(run)[0] == "fastest 1 ms"
    assert summary.headline(run)[-1] == "not checked (the best checked is 2 ms)"
    assert (
        summary.headline(history(conv_task, timed(3), events.checked(3, timed(1))))[0]
        == "best 1 ms"
    )


@pytest.mark.parametrize(
    ("untuned", "words"),
    [
        (timed(3), "3.00× as fast as untuned (3 ms)"),
        (timed(1.01), "no faster than untuned (1.01 ms)"),
        (timed(0.5), "slower than untuned (500 µs)"),
        (Outcome(State.INVALID, "too wide"), "no untuned time (invalid config: too wide)"),
    ],
)
def test_only_a_real_gain_is_called_one(conv_task, untuned, words):
    assert words in summary.headline(history(conv_task, untuned, events.checked(3, timed(1))))


def test_text_stays_text_in_every_view(conv_task):
    task = dataclasses.replace(conv_task, name=HOSTILE)
    run = history(task, timed(3), events.checked(3, timed(1)), events.ended("failed", HOSTILE))
    views = [
        status.lines(run),
        trials.breakdown(run, failures.breakdown(run.trials)),
        side.result(Selection.of(run.trials[1]), run.trials[1]),
        snapshot.plain(status.lines(run)),
        picture.svg(progress_figure.spec(run)),
        reader.RunList([run])._repr_html_(),
        run.trials[1]._repr_html_(),
        task._repr_html_(),
        str(wb.charts.progress(run).to_dict()),
    ]
    for view in views:
        assert "&lt;img src=x" in view
        assert HOSTILE not in view


def test_text_stays_text_in_every_tab(conv_task):
    knobs = (wb.Knob(HOSTILE, "option", (HOSTILE, 1)), *conv_task.space.knobs)
    task = dataclasses.replace(conv_task, name=HOSTILE, space=wb.Space(knobs), custom=True)
    before = set(ipywidgets.widgets.widget._instances)
    view = RunView(lambda: None, lambda *_: None)
    view.show_run(history(task, timed(3)))
    with parts.LOCK:
        for title in ("Explore", "Trials", "Space", "Kernel", "Why", "Diff", "Race", "Python"):
            view.open_tab(title)
        view.state.require({HOSTILE: [HOSTILE]}, task)
        view.open_tab("Explore")
    made = [one for key, one in ipywidgets.widgets.widget._instances.items() if key not in before]
    pages = [one.html for one in made if isinstance(one, parts.Clickable)]
    pages += [one.value for one in made if isinstance(one, parts.Text)]
    assert sum("&lt;img src=x" in page for page in pages) >= 8
    assert not any(HOSTILE in page for page in pages)
    compile(view.script(), "the Python view", "exec")


def test_the_tabs_and_their_code_work_on_a_task_that_the_run_did_not_tune():
    tuned, other, *_ = wb.extract(wb.ops.dense("4x32", "8x32"), "cpu")
    view = RunView(lambda: None, lambda *_: None, lambda: (code.for_tasks(tuned.op, "cpu"), ()))
    view.show_tasks([tuned])
    view.show_run(tuned.tune(trials=3).wait())
    with parts.LOCK:
        view.show_tasks([other], picked=True)
        view.state.require({"tile_k": [other.space[0]["tile_k"]]}, view.state.task)
        for title in ("Explore", "Trials", "Space", "Why", "Diff", "Progress"):
            view.open_tab(title)
        script = view.script()
    exec(script.replace(".show()", ""), made := {})
    assert made["kernel"].task == other.name
    assert made["selected"] == view.state.selected.tolist() == []
    assert [len(dots.x) for dots in made["scatter"].data[:2]] == [3, 0]


@pytest.mark.parametrize(("tasks", "series"), [(2, 2), (8, 8), (12, 8)])
def test_no_two_tasks_share_a_colour(tasks, series, tmp_path):
    records = (made_up_logs.autotvm(1e-3, size=64 * (n + 1)) for n in range(tasks))
    run = wb.open(made_up_logs.write(tmp_path / "one-template.log", *records))
    dots = [trace for trace in wb.charts.progress(run).data if trace.mode == "markers"]
    assert len(dots) == len({trace.marker.color for trace in dots}) == series
    assert sum(len(trace.x) for trace in dots) == tasks
    assert dots[-1].name == ("other tasks" if tasks > series else run.tasks[-1].label)


def test_a_models_chart_marks_the_trials_that_are_off_its_scale():
    figure = wb.charts.progress(wb.open(ROOT / "tests/formats/2-model"))
    dots, top = figure.data[0], 10 ** figure.layout.yaxis.range[1]
    (marks,) = (trace for trace in figure.data if trace.uid == "slow")
    assert list(marks.x) == [x for x, y in zip(dots.x, dots.y, strict=True) if y > top] == [7, 8]
    assert marks.name == "over 210 µs, off the scale (2)"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(5.78e-5, "57.8 µs"), (9.997e-4, "1 ms"), (2.5, "2.5 s"), (1234, "1,234 s")],
)
def test_durations(seconds, text):
    assert wording.duration(seconds) == text
