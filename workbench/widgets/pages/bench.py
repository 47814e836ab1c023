"""How fast the form's op is with no tuning, and how that scales."""

import threading
from collections.abc import Mapping

from workbench import notices
from workbench.benching import Sweep, calls
from workbench.benching.job import BenchJob, Options
from workbench.charts import bench_figures
from workbench.errors import InputError, UnavailableError, WorkbenchError
from workbench.markup import Html, tag
from workbench.ops import Op, base
from workbench.targets import Target
from workbench.tasks import Task
from workbench.widgets import code, controls, latest, parts
from workbench.widgets.pages.page import Page
from workbench.widgets.plot import Plot
from workbench.widgets.state import State

_ALL = ""
_OTHER_TARGETS = 'Choose the target "This CPU", or "Remote device…" for a GPU elsewhere.'
_NO_OP = "Bench needs one valid op and a target in the form above."
_NOT_THIS = (
    "Bench times one op or function, and not a model, a recorded space or plain CUDA. "
    "Choose an op in the form above."
)
_NOTHING = (
    "Bench builds each way to compute this without tuning, checks its result and times it. "
    "Tuned configs from saved runs, and PyTorch if it is installed, stand beside them."
)


class BenchPage(Page):
    has_side = False

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._only, self._size, self._values, self._y = _ALL, "", "", "seconds"
        self._subject: tuple[Op | Task, str | Target] | None = None
        self.job: BenchJob | None = None
        self._swept: tuple[str, list[int]] | None = None
        self._timed_only = _ALL  # The job's. The menu may have moved on.
        self._failed: BenchJob | None = None
        self._top, self._table = parts.Clickable(self._act), parts.Text("wb-scroll")
        self._plot = Plot("bench")
        self._chart = parts.column(self._plot)  # A plot cannot hide itself.
        self.widget = parts.column(self._top, self._chart, self._table, cls="wb-page wb-bench")

    @property
    def _of_form(self) -> tuple[Op | Task, str | Target] | None:
        own = next((task for task in self.state.tasks if task.function), None)
        return (own, own.target) if own else self.state.subject

    def _follow_form(self) -> None:
        """Times of another op would mislead, so they go."""
        if self._of_form == self._subject:
            return
        if self.job:
            self.job.stop()
        self._subject, self.job, self._said, self._only = self._of_form, None, None, _ALL
        if self._subject and isinstance(self._subject[0], Op):
            sizes = self._subject[0].sizes
            self._choose_size(self._size if self._size in sizes else next(iter(sizes)))

    def _choose_size(self, size: str) -> None:
        if self._subject and isinstance(self._subject[0], Op):
            values = calls.usual_values(self._subject[0], size)
            self._size, self._values = size, ", ".join(map(str, values))

    def draw(self) -> None:
        self._follow_form()
        benches = self.job.benches if self.job else []
        result = (Sweep(*self._swept, benches) if self._swept else benches[0]) if benches else None
        activity = self.job.activity if self.job and self.state.bench is self.job else None
        doing = activity and f"{activity}…"
        measures = result.measures if isinstance(result, Sweep) else {}
        if measures and self._y not in measures:
            self._y = "seconds"
        self._top.show(
            self._controls(measures),
            tag("div", parts.note(self._said) if self._said else None),
            parts.muted(doing or (_NOTHING if result is None else result.caption))
            if self._subject
            else None,
        )
        timed = [row for bench in benches for row in bench if row.timing]
        parts.set_visible(self._chart, bool(timed))
        parts.set_class(self.widget, "wb-swept", isinstance(result, Sweep))
        if isinstance(result, Sweep):
            self._table.show(result.table())
        else:
            self._table.show(None if result is None else result.table(bars=False))
        if result is not None and self.changed("chart", self.job, len(timed), self._y):
            self._plot.show(
                bench_figures.sweep_spec(result, self._y)
                if isinstance(result, Sweep)
                else bench_figures.bench_spec(result)
            )

    def _controls(self, measures: dict[str, str]) -> Html:
        if self._subject is None:
            return controls.bar(_NOT_THIS if self.state.tasks else _NO_OP)
        if isinstance(self._subject[0], Task):
            return controls.bar(controls.button("Time it", "bench", enabled=not self.state.busy))
        free, letters = not self.state.busy, base.letters(self._subject[0])
        sizes = {size: letters.get(size, size) for size in self._subject[0].sizes}
        names = {one.name: one.name for one in self.state.implementations if one.applies}
        return controls.bar(
            controls.select(
                "only", {_ALL: "all implementations", **names}, self._only, called="implementation"
            ),
            controls.button("Time it", "bench", enabled=free),
            controls.GAP,
            controls.toggles("y", measures, self._y) if measures else None,
            controls.select("size", sizes, self._size, "vary"),
            tag(
                "label",
                "over",
                controls.text("values", self._values, "1, 2, 4, 8", called="over these values"),
            ),
            controls.button("Sweep", "sweep", enabled=free),
        )

    def code(self) -> list[str]:
        """Only for a bench of the form's op that has given times."""
        job, subject, only = self.job, self._of_form, self._timed_only
        if job is None or job is self._failed or subject is None or subject != self._subject:
            return []
        if not any(row.timing for bench in job.benches for row in bench):
            return []
        if isinstance(subject[0], Task):
            return ["timed = wb.bench(tasks[0])", *code.chart("bars", "bench(timed)")]
        rest = f"{code.target(subject[1])}{f', task={only!r}' if only else ''})"
        if self._swept:
            size, values = self._swept
            return [
                f"swept = wb.sweep(op, {size!r}, {values}, {rest}",
                *code.chart("scaling", f"sweep(swept, {self._y!r})"),
            ]
        return [f"timed = wb.bench(op, {rest}", *code.chart("bars", "bench(timed)")]

    def _act(self, key: str, value: str | None) -> None:
        if key == "only":
            self._only = value or _ALL
        elif key == "size" and value:
            self._choose_size(value)
        elif key == "values":
            self._values = value or ""
        elif key == "y" and value:
            self._y = value
        elif key in ("bench", "sweep"):
            self.start(sweep=key == "sweep")
        self.state.refresh()

    def start(self, sweep: bool = False, only: str | None = None) -> None:
        self._follow_form()
        if self._subject is None or self.state.busy:
            return
        (op, target), self._said = self._subject, None
        self._only = self._only if only is None else only
        try:
            subjects: Mapping[int, Op | Task] = {0: op}
            if sweep and isinstance(op, Op):
                subjects = calls.resized(op, self._size, self._values)
        except InputError as error:
            self._said = f"Cannot sweep: {error.problem}."
            return
        self._swept = (self._size, list(subjects)) if sweep else None
        self._timed_only = self._only
        job = BenchJob(list(subjects.values()), target, Options(self._only or None))
        self.job = self.state.bench = job
        idle = threading.Event()
        threading.Thread(target=self._see_through, args=(job, idle), daemon=True).start()
        latest.keep_up(idle, self._redraw)

    def _redraw(self, _ended: bool) -> bool:
        self.state.refresh()
        return True

    def _see_through(self, job: BenchJob, idle: threading.Event) -> None:
        try:
            with notices.muted():  # The form has shown them.
                job.run()
        except WorkbenchError as error:
            if self.job is job:
                self._failed = job
                here = all(
                    task.target.is_gpu and not task.target.remote for task in self.state.tasks
                )
                lacking = isinstance(error, UnavailableError) and self.state.tasks and here
                self._said = f"{error} {_OTHER_TARGETS}" if lacking else str(error)
        finally:
            self.state.bench = None
            idle.set()
