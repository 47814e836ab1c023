"""The panel's state and its Python view, with no browser."""

import linecache

import pytest
from support import until

import workbench as wb
from workbench.widgets import notebook_names, parts
from workbench.widgets.run_view import RunView

MAKE = "def make(k):\n return lambda a: k * a\n"


def test_a_paused_recording_leaves_tune_free():
    panel = wb.Workbench()
    playing = wb.replay(speed=0.01)
    panel._open(playing)
    until(lambda: panel.tasks)
    assert panel._launcher._tune.disabled
    playing.playback.pause()
    until(lambda: not panel._launcher._tune.disabled)
    playing.playback.play()
    until(lambda: panel._launcher._tune.disabled)
    playing.stop()


def test_the_second_half_of_a_double_click_does_not_end_the_replay(finished):
    view = RunView(lambda: None, lambda *_: None)
    view.show_run(finished)
    buttons = view.status._buttons
    for _ in range(2):
        parts.locked(buttons.press, "Replay", None)
        until(lambda: buttons._working is None)
        assert view.state.run.is_recording
    view.state.run.stop()


def test_each_tick_of_the_progress_chart_has_a_fitting_unit(recorded):
    labels = wb.charts.progress(recorded).layout.yaxis.labelalias
    assert [labels[tick] for tick in ("20", "2,000", "1,000 µs")] == ["20 µs", "2 ms", "1 ms"]


def test_a_run_is_not_taken_for_an_op_that_the_form_moved_to_while_it_opened(finished):
    panel = wb.Workbench()
    with parts.LOCK:
        panel._open(finished)
        panel._form.set(wb.ops.dense("4x32", "8x32"))
    until(lambda: panel.tasks and panel.run is None)
    with parts.LOCK:
        panel._form.set(finished.tasks[0].op, "cpu")
    until(lambda: panel.run is finished)


@pytest.mark.parametrize(
    ("cell", "line"),
    [
        ("show(lambda a, b: np.dot(a,\n b))", "reference = lambda a, b: np.dot(a, b)"),
        ("show([lambda a: a, lambda a: -a][1])", "reference = lambda a: -a"),
        ("show([lambda a: a + 1, lambda a: a + 2][0])", "reference = lambda a: a + 1"),
        (
            "show([lambda n: f(lambda i: n), lambda a: a.T][0])",
            "reference = lambda n: f(lambda i: n)",
        ),
        (f"{MAKE}show(make(2))", "reference = (lambda k: lambda a: k * a)(2)"),
        (f"{MAKE}show(make(object()))", "reference = None  # put here"),
    ],
)
def test_the_code_tab_spells_out_a_lambda(cell, line, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    shown = []
    exec(compile(cell, "<cell>", "exec"), {"__name__": "__main__", "show": shown.append})
    assert notebook_names.binding("reference", shown[0], True).startswith(line)
