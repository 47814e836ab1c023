"""The linked charts. A brush, a lasso or a click in one filters them all."""

import html
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.charts import (
    heatmap_figure,
    importance_figure,
    parallel_figure,
    scatter_figure,
    style,
)
from workbench.charts.view import View
from workbench.markup import Html, tag
from workbench.runs import Trial, importance
from workbench.tasks import Task
from workbench.widgets import code, controls, parts
from workbench.widgets.filter_bar import FilterBar
from workbench.widgets.latest import Latest
from workbench.widgets.pages.page import Page
from workbench.widgets.plot import Plot
from workbench.widgets.state import State
from workbench.widgets.trial_table import TrialTable

_MOST_LINES, _MOST_DOTS = 400, 400  # What a browser with no graphics card redraws in time.
_MOST_BARS, _LETTERS = 12, 20  # What fits in a third of the page.
_RANGE = "range "  # Begins the keys of the range picker's controls.
_EMPTY = "Tune, run a survey or open a saved run, and its trials can be explored here."


def _small(spec: style.Spec) -> style.Spec:
    for name in ("xaxis", "yaxis"):
        if title := (axis := spec["layout"][name]).get("title"):
            words = style.ending(html.unescape(title["text"]), _LETTERS)
            title |= {"text": style.text(words), "font": {"size": 12}}
            axis |= {"tickfont": {"size": 11}, "autotickangles": [0, 90]}
    return spec


class _RangePicker:
    """A brush on a parallel axis, for the keyboard. `on_brush` gets what a drag would send."""

    def __init__(self, on_brush: Callable[[dict[str, Any]], None]) -> None:
        self._on_brush = on_brush
        self._chosen: dict[str, str] = {}
        self._name, self._ends = "", [0.0, 0.0]  # As they are shown.

    def html(self, view: View, columns: Mapping[str, str]) -> Html:
        wanted = self._chosen.get("of", "")
        self._name = wanted if wanted in columns else view.measure.name
        axis = view.axis(self._name)
        places = axis.place(axis.column.values[~np.isnan(axis.column.values)])
        ticks = {repr(float(place)): text for place, text in axis.labels().items()}
        menus = [controls.select(f"{_RANGE}of", columns, self._name, "range of")]
        self._ends = []
        for end, open_end, place in (
            ("from", "the least", places.min(initial=math.inf)),
            ("to", "the most", places.max(initial=-math.inf)),
        ):
            tick = self._chosen.get(end, "") if self._chosen.get(end) in ticks else ""
            menus.append(controls.select(f"{_RANGE}{end}", {"": open_end, **ticks}, tick, end))
            self._ends.append(float(tick or place))
        select = controls.button("Select", f"{_RANGE}select", "", enabled=len(places) > 0)
        return controls.bar(*menus, select)

    def take(self, key: str, value: str) -> bool:
        """Whether this was one of the controls of `html`."""
        if not key.startswith(_RANGE):
            return False
        if (role := key.removeprefix(_RANGE)) == "select":
            self._on_brush({"name": self._name, "ends": sorted(self._ends)})
        else:
            self._chosen = ({} if role == "of" else self._chosen) | {role: value}
        return True


class _Analyser:
    """Adds the figures of their accesses to the selected trials, the fastest first."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.left: list[Trial] = []
        self._next = Latest(self._go_on, self._go_on)

    def _lacking(self, view: View) -> list[Trial]:
        task, run = view.frame.task, view.run
        if not (task and task.target.kind == "cuda" and task.has_code) or self._state.busy:
            return []
        trials = (run.history.trials[number] for number in view.frame.numbers[view.mask])
        lacking = (one for one in trials if one.seconds and not (one.is_analysed or run.source))
        return sorted(lacking, key=lambda one: one.seconds or 0)

    def html(self, view: View) -> Html | None:
        label = f"Stop, with {len(self.left):,} to go" if self.left else "Add accesses"
        title = "Sectors and conflicts as columns, for the selected trials: a second for each"
        wanted = self.left or self._lacking(view)
        return controls.button(label, "analyse", "", title=title) if wanted else None

    def press(self, view: View) -> None:
        self.left = [] if self.left else self._lacking(view)
        self._go_on(None)

    def _go_on(self, _outcome: object) -> None:
        if self.left and (run := self._state.run) and self.left[0].task in run.tasks:
            trial, *self.left = self.left
            self._next.request(lambda: run.analyse([trial]))
        else:
            self.left = []
        self._state.refresh()


class ExplorePage(Page):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._chosen: dict[str, str] = {}  # The columns for x, y and knob.
        self._axes: dict[str, list[str]] = {}  # By task, where the user has changed them.
        self._estimates = Latest(self._estimated, self._not_estimated)
        self._estimating: object = None
        self._toolbar, self._bar = parts.Clickable(self._act), FilterBar(state)
        self._range, self._analyser = _RangePicker(self._brush), _Analyser(state)
        self._table = TrialTable(state, one_task=True)
        self._parallel = Plot("parallel", brush=self._brush, reorder=self._reorder)
        self._heatmap = Plot("heatmap", True, click=self._pick_cell, lasso=self._lasso_cells)
        self._scatter = Plot("scatter", True, click=state.pick_trial, lasso=self._lasso_dots)
        self._importance = Plot("importance", click=lambda knob: self._act("knob", knob))
        self._heads = [parts.Clickable(self._act) for _ in range(3)]
        plots = self._heatmap, self._scatter, self._importance
        small = (parts.column(*pair) for pair in zip(self._heads, plots, strict=True))
        self._empty = parts.Text()
        self._empty.show(tag("p", _EMPTY, cls="wb-empty"))
        self._charts = parts.column(
            self._toolbar,
            self._bar.widget,
            self._parallel,
            parts.row(*small, cls="wb-thirds"),
            self._table.widget,
        )
        self.widget = parts.column(self._empty, self._charts, cls="wb-page wb-tall wb-explore")

    def _column(self, view: View, role: str) -> str:
        chosen = self._chosen.get(role, "")
        return chosen if chosen in view.frame.columns else view.default_dials()[role == "y"]

    def _columns(self, view: View) -> list[str]:
        return [self._column(view, role) for role in ("x", "y", "knob")]

    def _axis_names(self, view: View) -> list[str]:
        chosen = self._axes.get(view.frame.task.name if view.frame.task else "")
        names = [name for name in chosen or () if name in view.frame.columns]
        return names or parallel_figure.default_columns(view)

    @property
    def has_filter_bar(self) -> bool:
        return self.state.run is not None

    def draw(self) -> None:
        view = self.state.view
        parts.set_visible(self._empty, view is None)
        parts.set_visible(self._charts, view is not None)
        if view is None:
            return
        self._bar.draw("Drag along an axis, lasso dots, or click a cell.")
        x, y, knob = self._columns(view)
        axes = self._axis_names(view)
        if self.changed("charts", self.state.stamp, x, y, knob, axes, self._analyser.left):
            self._scatter.show(_small(scatter_figure.spec(view, knob, _MOST_DOTS)))
            self._heatmap.show(_small(heatmap_figure.spec(view, x, y, key=False)))
            self._parallel.show(parallel_figure.spec(view, axes, _MOST_LINES))
            self._table.draw()
            self._draw_controls(view)
        self._estimate(view)

    def _draw_controls(self, view: View) -> None:
        x, y, knob = self._columns(view)
        frame, axes = view.frame, self._axis_names(view)
        timed = [] if view.run.is_survey else [frame.columns["seconds"]]
        measures = [*timed, *frame.figures(), frame.columns["valid"], view.measure]
        knobs = [one for one in frame.columns.values() if one.knob and len(one.levels or ()) > 1]
        offered = {one.name: one.label for one in (*knobs, *measures, frame.columns["trial"])}
        tasks = {task.label: self._task_entry(task) for task in view.run.tasks}
        boxes = (controls.checkbox(f"axis {n}", label, n in axes) for n, label in offered.items())
        self._toolbar.show(
            controls.bar(
                controls.select("task", tasks, frame.task.label if frame.task else ""),
                controls.select(
                    "measure", {one.name: one.label for one in measures}, view.measure.name, "show"
                ),
                controls.checkbox("log", "log scales", view.log),
                controls.menu("Axes", [self._range.html(view, offered), *boxes]),
                self._analyser.html(view),
                controls.GAP,
                tag("span", "worst", tag("span", cls="wb-key"), "best"),
            )
        )
        heads: list[Html] = [
            controls.bar(
                controls.select("y", offered, y, called="the heat map's rows"),
                "by",
                controls.select("x", offered, x, called="the heat map's columns"),
            ),
            controls.bar(
                f"{view.measure.label} by",
                controls.select("knob", offered, knob, called="the dots' column"),
            ),
            controls.bar(f"Which knobs decide {view.measure.label}"),
        ]
        for widget, head in zip(self._heads, heads, strict=True):
            widget.show(head)

    def _task_entry(self, task: Task) -> str:
        """The charts are of one task, so the menu says where the rest of a selection is."""
        state = self.state
        if state.filter.task or not state.filter.narrows or not state.has_ranking:
            return task.label
        count = np.isin(state.frame_of(task).numbers, state.selected).sum()
        return f"{task.label} ({count:,} selected)"

    def _estimate(self, view: View) -> None:
        """New trials wait for the estimate under way; a new question replaces it.

        Each starts after a pause, which leaves the processor to the other charts.
        """
        question = view.run, view.frame.task, self.state.filter, view.measure.name
        if self._estimating != question and self.changed("importance", question, view.frame):
            self._estimating = question
            self._estimates.request(
                lambda: importance.estimate(view.frame, view.mask, view.measure),
                delay=(2 if view.run.running else 0.5) if self._importance.figure else 0,
            )

    def _estimated(self, found: importance.Importance) -> None:
        self._estimating = None
        self._importance.show(importance_figure.spec(found, _MOST_BARS, _LETTERS))
        if view := self.state.view:
            self._estimate(view)

    def _not_estimated(self, error: Exception) -> None:
        self._estimating = None
        self._importance.show(style.blank(str(error)))

    def code(self) -> list[str]:
        if (view := self.state.view) is None or view.frame.task is None:
            return []
        x, y, knob = self._columns(view)
        task, measure = view.frame.task.label, view.measure.name
        return [
            f"view = dict(task={task!r}, selected=selected, measure={measure!r})",
            "axes = [",
            *(f"    {name!r}," for name in self._axis_names(view)),
            "]",
            *code.chart("parallel", f"parallel(shown, axes, log={view.log}, **view)"),
            *code.chart("heatmap", f"heatmap(shown, {x!r}, {y!r}, log={view.log}, **view)"),
            *code.chart("scatter", f"scatter(shown, {knob!r}, log={view.log}, **view)"),
            *code.chart("importance", "importance(shown, **view)"),
        ]

    def _act(self, key: str, value: str | None) -> None:
        state, view = self.state, self.state.view
        if view is None or value is None:
            return
        if self._range.take(key, value):
            self._draw_controls(view)
        elif key == "analyse":
            self._analyser.press(view)
        elif key == "task":
            state.select_task(view.run.task_named(value))
        elif key.startswith("axis "):
            name, names = key.removeprefix("axis "), self._axis_names(view)
            others = [one for one in names if one != name]
            self._reorder([*others[:-1], name, *others[-1:]] if value == "true" else others)
        elif key == "log":
            state.log = value == "true"
        elif key == "measure":
            state.measure = value
        else:
            self._chosen[key] = value
        state.refresh()

    def _reorder(self, names: list[str]) -> None:
        if (view := self.state.view) and view.frame.task:
            self._axes[view.frame.task.name] = names

    def _brush(self, brush: dict[str, Any]) -> None:
        state, view, name = self.state, self.state.view, brush["name"]
        if view is None or name not in view.frame.columns:
            return
        ends, chosen = brush["ends"], state.filter_on(view.frame.task)
        condition = view.axis(name).condition(list(zip(ends[::2], ends[1::2], strict=True)))
        state.set_filter(
            chosen.without(name) if condition == [] else chosen.setting({name: condition})
        )

    def _grid(self, view: View) -> heatmap_figure.Grid:
        return heatmap_figure.Grid.of(view, self._column(view, "x"), self._column(view, "y"))

    def _pick_cell(self, cell: int | None) -> None:
        if (view := self.state.view) and cell is not None:
            self.state.require(self._grid(view).conditions(cell), view.frame.task)

    def _lasso_cells(self, lasso: dict[str, Any] | None) -> None:
        if view := self.state.view:
            self._pick(view, lasso and self._grid(view).rows(lasso["keys"]))

    def _lasso_dots(self, lasso: dict[str, Any] | None) -> None:
        if view := self.state.view:
            knob = self._column(view, "knob")
            self._pick(view, lasso and scatter_figure.inside(view, knob, *lasso["outline"]))

    def _pick(self, view: View, rows: Any) -> None:
        picked = view.frame.numbers[rows] if isinstance(rows, np.ndarray) else None
        self.state.pick_trials(picked, view.frame.task)
