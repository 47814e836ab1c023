"""The tabs and the side panel, over a run, some tasks, or both."""

import threading
import time
from collections.abc import Callable, Sequence

import ipywidgets

from workbench import folders, notebook, notices
from workbench.charts import progress_figure
from workbench.errors import WorkbenchError
from workbench.kernels import highlight
from workbench.markup import tag
from workbench.runs import Run, Trial, reader
from workbench.tasks import Task
from workbench.widgets import code, parts, tables
from workbench.widgets.kernel_view import KernelView
from workbench.widgets.selection import Selection
from workbench.widgets.snapshot import Snapshots

_REDRAW_SECONDS = 0.25
_RUNS_LISTED = 30
_OTHER_SUBJECT = "This run is for another op or target than the form now shows."
_INVITATION = (
    "Press Tune, and each trial appears here as it is measured. "
    "The Space and Kernel tabs work without tuning."
)


class RunView:
    def __init__(
        self, on_refresh: Callable[[], None], on_open: Callable[[Run], None] | None = None
    ) -> None:
        """With `on_open`, there is a tab of saved runs, and it gets the one that is clicked."""
        self._run: Run | None = None
        self._on_open = on_open
        self._subject: object = None  # The op and the target that the form last gave.
        self._subject_of_run: object = None
        self.selection: Selection | None = None
        self.form_code: Sequence[str] = ()
        self.snapshots = Snapshots()
        self.status = parts.Text()
        self._on_refresh = on_refresh
        self._tasks: Sequence[Task] = ()
        self._following = True
        self._drawn: object = None

        self._plot = parts.Plot(on_click=self._pick_trial)
        self._axis = ipywidgets.ToggleButtons(
            options=[("by trial", "trial"), ("by time", "elapsed")]
        )
        self._invitation = parts.Text()
        self._invitation.show(tag("p", _INVITATION, cls="wb-empty"))
        self._kernel = KernelView(self.select, self.refresh)
        self._space, self._code, self._details = (
            parts.Text(),
            parts.Text("wb-listing"),
            parts.Text(),
        )
        self._trials = parts.Clickable(self._pick_trial)
        self._saved = parts.Clickable(self._open_saved)
        self._chart = parts.column(self._axis, self._plot, cls="wb-fill")
        pages = {
            "Progress": parts.column(self._invitation, self._chart, cls="wb-fill"),
            "Space": self._space,
            "Kernel": self._kernel.widget,
            "Trials": self._trials,
            **({"Runs": self._saved} if on_open else {}),
            "Code": self._code,
        }
        self._tabs = ipywidgets.Tab(
            list(pages.values()), titles=list(pages), _dom_classes=("wb-tabs",)
        )
        self._read = parts.button("Read its code", lambda: self.open_tab("Kernel"))
        self._follow = parts.button("Back to the best", self._follow_best)
        side = parts.column(self._details, parts.row(self._read, self._follow), cls="wb-side")
        self.widget = ipywidgets.HBox([self._tabs, side], _dom_classes=("wb-body",))
        parts.on_change(self._axis, self.refresh)
        parts.on_change(self._tabs, self._tab_changed, "selected_index")

    @property
    def run(self) -> Run | None:
        """An ended run is put aside while the form is on something else, lest it mislead."""
        run = self._run
        return run if run and (self._run_fits_form or not run._idle.is_set()) else None

    @property
    def _run_fits_form(self) -> bool:
        return self._subject_of_run in (None, self._subject)

    @property
    def _tab(self) -> str:
        return str(self._tabs.titles[self._tabs.selected_index or 0])

    @property
    def trial(self) -> Trial | None:
        if self.run is None or self.selection is None or self.selection.trial is None:
            return None
        return self.run._history.trials[self.selection.trial]

    def open_tab(self, title: str) -> None:
        self._tabs.selected_index = self._tabs.titles.index(title)

    def show_tasks(self, tasks: Sequence[Task], picked: bool = False) -> None:
        """Selects their untuned kernel, unless they only lead back to the run that is shown."""
        self._tasks = tasks
        if tasks:
            self._subject = tasks[0].op, tasks[0].target.tvm
            self._subject_of_run = self._subject_of_run or self._subject
        if self._run and self._run_fits_form and not picked:
            if self.selection is None or self.selection.trial is None:
                self.selection, self._following = Selection(self._run.tasks[0]), True
            self.refresh()
            return
        first = next((task for task in tasks if task.default), tasks[0] if tasks else None)
        self.select(Selection(first) if first else None)

    def show_run(self, run: Run, form_will_follow: bool = False) -> None:
        with parts.LOCK:
            self._run, self._following = run, True
            self._subject_of_run = None if form_will_follow else self._subject
            self.selection = Selection(run.tasks[0])
            self.open_tab("Progress")
            self.refresh()
        threading.Thread(target=self._keep_up, args=(run,), daemon=True).start()

    def select(self, selection: Selection | None) -> None:
        self.selection, self._following = selection, False
        self.refresh()

    def _pick_trial(self, number: int | str) -> None:
        if self.run and 0 <= int(number) < len(self.run._history.trials):
            self.select(Selection.of(self.run._history.trials[int(number)]))

    def _follow_best(self) -> None:
        self._following = True
        self.refresh()

    def _keep_up(self, run: Run) -> None:
        """A thread, because an asyncio task would stand still while another cell runs."""
        while True:
            started, ended = time.monotonic(), run._idle.is_set()
            with parts.LOCK:
                if self._run is not run:
                    return
                self.refresh()
                self.snapshots.update(run, final=ended)
                if ended and self._tab == "Runs":
                    self._list_saved()
            if ended:
                run._on_resume.append(lambda: self.show_run(run))
                return
            # A long run takes longer to draw, and must not take the notebook over.
            run._idle.wait(max(_REDRAW_SECONDS, 5 * (time.monotonic() - started)))

    def refresh(self) -> None:
        run = self.run
        if run is None and self.selection and self.selection.trial is not None:
            self.show_tasks(self._tasks, picked=True)  # The selected trial was put aside.
            return
        best = run._history.leader if run else None
        if self._following and best:
            self.selection = Selection.of(best)
        selection, trial = self.selection, self.trial
        self._kernel.show(selection, wanted=self._tab == "Kernel" or self._side_needs_kernel())
        is_best = bool(trial and trial.verified and best and trial.number == best.number)
        details = selection and tables.details(selection, trial, self._kernel.kernel, is_best)
        self._details.show(
            details, parts.muted("Generating its code…") if self._kernel.busy else None
        )
        aside = None if self._run_fits_form else parts.note(_OTHER_SUBJECT)
        self.status.show(*((aside, tables.status(run)) if run else ()))
        parts.set_visible(self._read, selection is not None and self._tab != "Kernel")
        parts.set_visible(self._follow, best is not None and not self._following and not is_best)
        parts.set_visible(self._chart, run is not None)
        parts.set_visible(self._invitation, run is None)
        self._on_refresh()
        self._draw_tab()

    def _side_needs_kernel(self) -> bool:
        """It has a GPU trial's launch figures, and the knobs of a CPU's untuned config."""
        if self.selection is None:
            return False
        if self.selection.task.target.kind == "cuda":
            return self.selection.trial is not None
        return self.selection.index is None and not (self._run and self._run.running)

    def _draw_tab(self) -> None:
        run, selection = self.run, self.selection
        tasks = (
            run.tasks if run and selection and selection.task not in self._tasks else self._tasks
        )
        state = (
            self._tab,
            run,
            run and run._version,
            selection,
            self._axis.value,
            tasks,
            self.form_code,
        )
        if state == self._drawn:
            return
        self._drawn = state
        if self._tab == "Progress" and run:
            self._plot.figure = progress_figure.spec(
                run, self._axis.value, selection.trial if selection else None
            )
        elif self._tab == "Space":
            self._space.show(tables.spaces(tasks))
        elif self._tab == "Trials":
            self._trials.show(tables.trials(run) if run else parts.muted("No trials yet."))
        elif self._tab == "Code":
            self._code.show(
                highlight.listing(code.script(self.form_code, run, selection), "python")
            )

    def _tab_changed(self) -> None:
        if self._tab == "Runs":
            self._list_saved()
        self.refresh()

    def _list_saved(self) -> None:
        problems: list[str] = []
        with notices.sent_to(problems.append):
            runs = reader.list_runs(limit=_RUNS_LISTED)
        self._saved.show(tables.saved_runs(runs, problems, f"{folders.runs().name}/"))

    def _open_saved(self, folder: str) -> None:
        if self.run and not self.run._idle.is_set() and not self.run.is_recording:
            if str(self.run.folder) == folder:
                self.open_tab("Progress")
            else:
                self._saved.show(parts.note("Stop the present run before you open another."))
            return
        try:
            with notices.sent_to(lambda text: None):  # The list has shown these.
                (self._on_open or self.show_run)(reader.open_run(folder))
        except WorkbenchError as error:
            self._saved.show(parts.note(str(error)))


def show_run(run: Run) -> None:
    """Displays the live view of one run."""
    if notebook.shell() is None:
        print(repr(run))
        return
    stop = parts.button("Stop", run.stop, icon="stop")
    if run.tuner == "own" and threading.current_thread() is threading.main_thread():
        stop = parts.Text()  # A click would wait for the very cell that the tuner runs in.
        stop.show(parts.muted("To stop, interrupt the kernel (■)."))
    view = RunView(on_refresh=lambda: parts.set_visible(stop, run.running))
    widget = parts.root(parts.row(parts.column(view.status, cls="wb-grow"), stop), view.widget)
    view.show_run(run)
    view.snapshots.update(run, final=True)
    view.snapshots.display(widget)
