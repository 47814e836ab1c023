"""The live views of a run, a race or a sweep that was started from Python."""

import threading
from functools import partial

from workbench import notebook
from workbench.backends import TUNERS
from workbench.benching import Sweep
from workbench.charts import bench_figures
from workbench.errors import WorkbenchError
from workbench.markup import Html
from workbench.runs import Run
from workbench.runs.header import Budget
from workbench.tasks import Task
from workbench.tuning.races import Race
from workbench.widgets import elsewhere, parts, plot
from workbench.widgets.outputs import Outputs
from workbench.widgets.pages.race import RacePage
from workbench.widgets.run_view import RunView
from workbench.widgets.state import State


class _Standalone:
    def __init__(self, run: Run) -> None:
        self._message = parts.Text()
        # A click would wait for the very cell that the tuner runs in.
        self._in_cell = run.tuner == "own" and threading.current_thread() is threading.main_thread()
        self._hint = parts.Text()
        self._hint.show(parts.muted("To stop, interrupt the kernel (■)."))
        self.view = RunView(self._update, self._start)
        self._stop = parts.button("Stop", self.view.state.stop, icon="stop")
        top = parts.row(self.view.status.widget, self._stop, self._hint)
        self.widget = parts.Root(top, self._message, self.view.layers.widget, self.view.widget)
        self.view.show_run(run)

    def _update(self) -> None:
        run = self.view.state.run
        in_cell = bool(self._in_cell and run and run.running and run.tuner == "own")
        parts.set_visible(self._hint, in_cell)
        parts.set_visible(self._stop, self.view.state.busy and not in_cell)

    def _start(self, task: Task, within: object, survey: bool) -> None:
        """As the run that is shown was started, but on a part of the space."""
        run = self.view.state.run
        tuned = run if run and run.tuner in TUNERS else None
        budget = vars(tuned.header.budget if tuned else Budget())
        self._message.show()
        if survey:
            begin = partial(task.survey, within=within)
        else:
            begin = partial(
                task.tune, tuner=tuned.tuner if tuned else None, within=within, **budget
            )
        self.view.state.launch(task.target, begin, self.view.show_run, self._refused)

    def _refused(self, error: WorkbenchError) -> None:
        self._message.show(parts.note(str(error)))


def show_run(run: Run) -> None:
    if notebook.shell() is None:
        print(repr(run))
        return
    shown = _Standalone(run)
    shown.view.outputs.display(shown.widget)


def show_sweep(swept: Sweep) -> None:
    if notebook.shell() is None:
        print(repr(swept))
        return
    chart, table = plot.Plot("sweep"), parts.Text()
    chart.show(bench_figures.sweep_spec(swept))
    table.show(Html(swept._repr_html_()))
    Outputs(lambda: repr(swept)).display(parts.Root(chart, table))


def show_race(race: Race) -> None:
    if notebook.shell() is None:
        print(repr(race))
        return

    def refresh() -> None:
        elsewhere.announce(state)
        if not outputs.gone:
            page.draw()
            outputs.drawn(working=race.running)

    outputs = Outputs(lambda: repr(race), refresh)
    with parts.LOCK:
        state = State.alone(refresh)
        page = RacePage(state)
        page.opened()
        page.watch(race)
        refresh()
    outputs.display(parts.Root(page.widget))
