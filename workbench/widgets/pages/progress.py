"""The trials as they arrive; for a survey, what the compiler made of them."""

from typing import Any

from workbench.charts import landscape_figure, outcome_figures, progress_figure
from workbench.markup import tag
from workbench.runs import failures
from workbench.space.region import Between
from workbench.widgets import code, controls, parts
from workbench.widgets.filter_bar import FilterBar
from workbench.widgets.pages.page import Page
from workbench.widgets.plot import Plot
from workbench.widgets.selection import Selection
from workbench.widgets.state import State

_INVITATION = (
    "Press Tune, and each trial appears here as it is measured. "
    "The next three tabs work without tuning."
)
_NO_TASK = "This op has no task to tune on this target."
_STUCK = "There is nothing to tune yet. The form above says what it needs."
_ASIDE = " The last run, of another op or target, is under “What did I do?”."
_NO_GPU = "No GPU? Search a space whose every config was measured on one. "
_LANDSCAPE = "landscape"
_AXES = {"trial": "by trial", "elapsed": "by time"}


class ProgressPage(Page):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._chosen_x = "trial"
        self._invitation = parts.Clickable(self._accept)
        self._axis, self._bar = parts.Clickable(self._set_axis), FilterBar(state)
        self._plot = Plot("progress", toolbar=True, click=self._click, lasso=self._lasso)
        top = parts.row(self._axis, self._bar.widget, cls="wb-line")
        self._chart = parts.column(top, self._plot, cls="wb-fill")
        self.widget = parts.column(self._invitation, self._chart, cls="wb-page")

    @property
    def _axes(self) -> dict[str, str]:
        run = self.state.run
        if run is None or run.is_survey or (run.source and not run.source.journal.has_clock):
            return {}
        return {"trial": "by trial", _LANDSCAPE: _LANDSCAPE} if run.tasks[0].optimum else _AXES

    @property
    def _x(self) -> str:
        return self._chosen_x if self._chosen_x in self._axes else "trial"

    @property
    def has_filter_bar(self) -> bool:
        return self.state.run is not None

    def draw(self) -> None:
        untunable = (found := self.state.implementations) and not any(one.task for one in found)
        state, run = self.state, self.state.run
        words = _NO_TASK if untunable else _STUCK if state.stuck else _INVITATION
        is_offered = state.tune_recorded and not (state.tasks and state.tasks[0].is_recorded)
        offer = tag("p", _NO_GPU, controls.button("Try a recorded H100", "tune"), cls="wb-offer")
        invitation = tag("p", words, _ASIDE if state.aside else None, cls="wb-empty")
        self._invitation.show(*() if run else (invitation, offer if is_offered else None))
        parts.set_visible(self._chart, run is not None)
        if run is None:
            return
        self._axis.show(controls.toggles("x", self._axes, self._x) if self._axes else None)
        self._bar.draw(
            "Click a bar to select its configs in every view."
            if run.is_survey
            else "Click a trial, or lasso several."
        )
        if not self.changed("chart", state.stamp, self._x):
            return
        if run.is_survey and (view := state.view):
            self._plot.show(outcome_figures.survey_spec(view))
        elif self._x == _LANDSCAPE:
            ringed = state.selection.index if state.selection else None
            self._plot.show(landscape_figure.spec(run, ringed))
        else:
            lit = state.selected if state.filter.narrows else None
            ringed = state.selection.trial if state.selection else None
            self._plot.show(progress_figure.spec(run, self._x, ringed, lit))

    def code(self) -> list[str]:
        if self.state.run is None:
            return []
        if self.state.run.is_survey:
            return code.chart("progress", "survey(shown, selected=selected)")
        if self._x == _LANDSCAPE:
            return code.chart("landscape", "landscape(shown)")
        return code.chart("progress", f"progress(shown, {self._x!r}, selected=selected)")

    def _accept(self, _key: str, _value: str | None) -> None:
        if self.state.tune_recorded and not self.state.busy:
            self.state.tune_recorded()

    def _set_axis(self, _key: str, axis: str | None) -> None:
        self._chosen_x = axis or "trial"
        self.draw()

    def _click(self, key: Any) -> None:
        state, view = self.state, self.state.view
        if state.run and isinstance(key, int) and key < 0:
            state.select(Selection(state.run.tasks[0], ~key))
        elif not isinstance(key, list) or view is None:
            state.pick_trial(key)
        elif key == ["cause", outcome_figures.VALID]:
            state.require({"valid": [True]}, view.frame.task)
        elif key[0] == "cause":
            found = failures.breakdown(view.run.trials)
            state.pick_trials(n for one in found if one.cause == key[1] for n in one.trials)
        else:
            state.require({key[0]: Between(*key[1:])}, view.frame.task)

    def _lasso(self, lasso: dict[str, Any] | None) -> None:
        keys = lasso["keys"] if lasso else ()
        self.state.pick_trials(key for key in keys if isinstance(key, int))
