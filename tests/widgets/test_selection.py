"""What is selected in one tab is selected in all, and the panel's work is what its form says."""

import re
import time

import numpy as np
import pytest
from driving import TABS, Driver
from support import CASE_B, until
from test_views import timed
from tvm import autotvm, te

import workbench as wb
from workbench.runs import events, verdict
from workbench.runs.header import Budget, Header
from workbench.tasks import kernel_reader
from workbench.widgets import knob_turner, parts
from workbench.widgets.kernel_feed import KernelFeed
from workbench.widgets.selection import Selection, random_valid

SMALL = wb.ops.dense("2x8", "4x8")


@pytest.fixture
def user():
    made = Driver(SMALL, "cpu")
    yield made
    made.state.stop()


@pytest.fixture
def mixed(user):
    """Two tasks take turns, each trial slower than the last. So the first task has the best."""
    tasks = tuple(user.panel.tasks)
    run = wb.Run(Header(tasks, "fast", "test", Budget(), 0), None)
    for number in range(40):
        config = tasks[number % 2].space[number // 2]
        event = events.measured(number, number % 2, config, timed(1 + number), predicted=1e-3)
        run.apply(event | {"elapsed": number})
    parts.locked(user.view.show_run, run)
    return run


def brush(user, conditions, task):
    parts.locked(user.state.require, conditions, task)


def rows(user):
    return [int(one) for one in re.findall(r'data-key="trial" data-value="(\d+)"', user.html)]


def test_the_fastest_ten_are_the_same_in_explore_and_in_trials(user, mixed):
    user.tab("Explore")
    user.act("top", "10")
    assert rows(user) == [0, 2, 4, 6, 8]
    assert f"{mixed.tasks[1].name} (5 selected)" in user.text
    user.act("task", mixed.tasks[1].name)
    assert rows(user) == [1, 3, 5, 7, 9]
    user.tab("Trials")
    assert rows(user) == [trial.number for trial in user.panel.selected] == list(range(10))
    brush(user, {"trial": wb.between(0, 30)}, mixed.tasks[1])
    assert rows(user) == list(range(1, 20, 2))
    user.act("drop", "trial")
    assert rows(user) == list(range(10))


def test_every_tab_has_the_chip_once_and_can_drop_it(user, mixed):
    for title in TABS:
        user.tab(title)
        assert "✕" not in user.text
        brush(user, {"trial": wb.between(4, 9)}, mixed.tasks[0])
        assert user.text.count("trial 4 to 9 ✕") == 1, title
        assert user.act("drop", "trial")
        assert len(user.panel.selected) == 40


def test_why_and_compare_follow_a_brush(user):
    user.open(run := wb.replay(at=1e9))
    user.tab("Why")
    whole = [str(one) for one in user.view.page("Why")._found]
    brush(user, {"trial": wb.between(0, 150)}, run.best.task)
    chosen = user.panel.selected
    assert f"of the {len(chosen)} selected" in user.text
    assert [str(one) for one in user.view.page("Why")._found] != whole
    page = user.tab("Race")
    _, dots = page._best.figure["data"]
    assert sorted(dots["customdata"]) == [trial.number for trial in chosen if trial.ok]
    figure = wb.charts.predictions(run, selected={run: chosen})
    lit = np.array(figure.data[0].customdata)[np.array(figure.data[0].marker.opacity) > 0.5]
    assert lit.tolist() == [trial.number for trial in chosen if trial.ok and trial.predicted]
    assert figure.data[0].name == page._predictions.figure["data"][0]["name"]
    with pytest.raises(wb.InputError, match="by their run"):
        wb.charts.compare(run, selected=chosen)


def test_the_slider_keeps_the_brush_the_trial_and_what_diff_kept(user):
    user.open(run := wb.replay(at=20, paused=True))
    late = [trial for trial in run.trials if trial.ok and trial.task is run.tasks[0]][-2:]
    user.tab("Diff")
    user.act("left", str(late[0].number))
    user.act("right", str(late[1].number))
    brush(user, {"trial": wb.between(3, 400)}, run.tasks[0])
    before = [trial.number for trial in user.panel.selected]
    user.seek(3)
    assert user.panel.trial is None
    assert f"Trial {late[1].number}, still to come" in user.text
    assert "trial 3 to 400 ✕" in user.text
    user.seek(20)
    assert [trial.number for trial in user.panel.selected] == before
    assert user.panel.trial.number == late[1].number
    assert user.view.page("Diff")._left.trial == late[0].number


def test_best_leaves_a_brush_on_another_task(user, mixed):
    parts.locked(user.state.pick_trial, 3)
    brush(user, {"trial": wb.between(0, 9)}, mixed.tasks[1])
    assert user.act("follow")
    assert user.panel.trial.number == 0
    assert len(user.panel.selected) == 40


def test_diff_goes_back_to_the_best(user, mixed):
    parts.locked(user.state.pick_trial, 4)
    page = user.tab("Diff")
    user.act("untuned")
    assert page._left.index is None
    assert user.act("best")
    assert page._left.trial == 0


def test_a_race_takes_all_the_forms_tasks_and_becomes_the_run_shown(user, finished):
    user.open(finished)
    user.form(SMALL)
    assert "The last run, of another op" in user.text
    user.panel._subject._picker.index = 0
    user.tab("Race")
    for key, value in (("tuner xgb", "false"), ("seconds", "1"), ("race", None)):
        assert user.act(key, value)
    user.settle()
    race = user.state.race
    names = [task.name for task in user.panel.tasks]
    assert [[task.name for task in run.tasks] for run in race.runs] == [names, names]
    until(lambda: user.panel.run is (race.standings[0].run if race.standings else race.runs[-1]))
    user.tab("Progress")
    assert "another op" not in user.text
    assert "wb.race(shown.tasks[0].op, ['fast', 'random'], target=" in user.panel.code


def test_a_run_that_was_cut_short_is_not_ranked(user, conv_task, tmp_path):
    def ended(tuner, milliseconds, state):
        run = wb.Run(Header((conv_task,), tuner, "test", Budget(20), 0), tmp_path / tuner)
        outcome = timed(milliseconds)
        told = events.measured(0, 0, conv_task.space[0], outcome), events.checked(0, outcome)
        for event in (*told, events.ended(state)):
            run.apply(event | {"elapsed": 1})
        return run

    runs = [ended("fast", 2, "finished"), ended("xgb", 3, "finished"), ended("ga", 40, "stopped")]
    assert [one.ratio for one in verdict.standings(runs)] == pytest.approx([1, 1.5])
    assert verdict.standings(runs[1:]) == []
    assert "stopped after 1 trial" in wb.charts.compare(runs).data[2].name
    page = user.tab("Race")
    page._ticked = {run.folder: run for run in runs[1:]}
    parts.locked(page.draw)
    assert "xgb 3 ms · ga stopped after 1 trial, so not ranked" in user.text
    assert "as long" not in user.text

    page._ticked = {run.folder: run for run in runs[:2]}
    for final, shown in (((), "2 ms"), ((5e-3, 5e-3), "5 ms")):  # A race ends by timing again.
        runs[0].final_times = runs[1].final_times = list(final)
        parts.locked(page.draw)
        assert page._best.figure["data"][0]["name"].endswith(f"whole op {shown}")


def test_a_stopped_race_says_so(conv_task):
    race = wb.race(conv_task, ["random", "grid"], seconds=500)
    race.stop()
    assert re.search(r"random stopped after \d+ trials?, grid never began", repr(race.wait()))


def test_a_survey_ends_at_the_forms_seconds(user):
    user.press("Show CUDA")
    user.fill(seconds=0.001)
    user.press("Survey")
    run = user.panel.run
    assert (run.state, run.header.budget) == ("finished", Budget(0.001))
    assert 0 < len(run.trials) < 200


def test_each_resume_adds_the_first_budget(user):
    user.fill(tuner="random", seconds="", trials=2)
    user.press("Tune")
    counts = []
    for _ in range(2):
        assert user.act("Resume")
        user.settle()
        counts.append(len(user.panel.run.trials))
        user.open(wb.open(user.panel.run.folder))
    assert counts == [4, 6]


def test_a_run_by_hand_counts_the_time_of_its_trials(conv_task):
    conv_task.measure(0)
    run = wb.list_runs()[0]
    run.measure(1)
    first, second = wb.open(run.folder).trials
    assert first.elapsed >= first.cost > 0
    assert second.elapsed - first.elapsed >= second.cost > 0


def test_a_default_has_a_field_and_typing_a_size_runs_no_reference(tmp_path):
    def copy(n, m=32):
        data = te.placeholder((n, m), name="data")
        return [data, te.compute((n, m), lambda i, j: data[i, j] + 1, name="out")]

    def reference(data):
        with open(calls, "a") as file:
            print(data.shape, file=file)
        return data.reshape(8, 32) + 1

    calls = str(tmp_path / "calls")
    user = Driver(copy, "cpu", args=8, reference=reference)
    for typed, args in (("16", (8, 16)), ("32", (8,)), ("4", (8, 4))):
        user.panel._form.own._fields[1].control.value = typed
        user.settle()
        assert user.panel.tasks[0].args == args
    assert (tmp_path / "calls").read_text() == "(8, 32)\n"
    user.fill(seconds="", trials=1)
    user.press("Tune")
    assert "cannot reshape" in user.text
    assert "✓" not in user.text


def test_the_source_of_both_steps_of_a_knob_is_there_before_the_turn():
    task = wb.extract(CASE_B, "h100")["conv2d_nchw.cuda"]
    config = task.space.config({**task.kernel().config, "tile_rc": [-1, 2]})
    steps = knob_turner.neighbours(task.space, config, "tile_rc.inner")
    feed = KernelFeed(lambda: None)
    feed.prepare(task, steps)
    until(lambda: [one.has("cuda") for one in feed._prepared.values()] == [True, True])
    feed.ask(Selection(task, steps[1].index))
    assert feed.now.text("cuda") == task.kernel(steps[1]).source


def test_a_turn_takes_over_the_work_on_its_step_and_a_prepared_step_is_analysed(monkeypatch):
    task = wb.extract(CASE_B, "h100")["conv2d_nchw.cuda"]
    config = task.space.config({**task.kernel().config, "tile_rc": [-1, 16]})  # Steps of its own.
    up, down = knob_turner.neighbours(task.space, config, "tile_rc.inner")
    reads, read = [], type(task).read_kernel
    monkeypatch.setattr(type(task), "read_kernel", lambda *a: reads.append(a[1]) or read(*a))
    feed = KernelFeed(lambda: None)
    with parts.LOCK:
        feed.prepare(task, [up])
        feed.ask(Selection(task, up.index))
    until(lambda: feed.now.kernel)
    with parts.LOCK:
        feed.prepare(task, [down])
    until(lambda: (kernel := kernel_reader.remembered(task, down)) and kernel.is_analysed)
    feed.ask(Selection(task, down.index))
    assert feed.analysed().config == down
    assert reads == [up, down]


def test_a_random_config_does_not_wait_for_one_that_is_slow_to_build(tmp_path, monkeypatch):
    extracted = tmp_path / "extracted"

    def template():
        data, config = te.placeholder((8,), name="data"), autotvm.get_config()
        out = te.compute((8,), lambda i: data[i] * 2, name="out")
        config.define_knob("seconds", [0, 20])
        end = time.process_time() + config["seconds"].val
        while extracted.exists() and time.process_time() < end:
            pass
        return te.create_schedule(out.op), [data, out]

    (task,) = wb.extract(template, "cpu")
    extracted.touch()
    monkeypatch.setattr(type(task.space), "sample", lambda space, _: [space[1], space[0]])
    assert random_valid(task).index == 0
