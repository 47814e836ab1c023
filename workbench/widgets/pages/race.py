"""Several runs on one chart, and a race of tuners."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import notices
from workbench.charts import comparing_figures, style
from workbench.errors import WorkbenchError
from workbench.markup import Html, join, tag
from workbench.runs import Run, reader, summary, verdict
from workbench.tasks import Task
from workbench.tuning import options, races
from workbench.widgets import code, controls, latest, notebook_names, parts
from workbench.widgets.pages.page import Page
from workbench.widgets.plot import Plot
from workbench.widgets.state import State

_RUNS_LISTED = 30
_AXES = {"elapsed": "by time", "trial": "by trial"}
_GETTING_READY = "Asking TVM for each tuner's task…"
_NOT_INSTALLED = (
    "A ticked tuner needs the install that is offered above. Press Race again after it."
)
_NOTHING = "Race some tuners, or tick runs to put them on one chart."


class RacePage(Page):
    has_side = False

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._chosen_x = "elapsed"
        self._typed = {"seconds": str(races.DEFAULT_SECONDS), "trials": "100", "seeds": "5"}
        self._tuners = set(races.DEFAULT_TUNERS)
        self._saved: list[Run] = []  # With their headers only.
        self._ticked: dict[Path | None, Run] = {}
        self._unticked: set[Run] = set()
        self._top, self._list = parts.Clickable(self._act), parts.Clickable(self._tick, "wb-scroll")
        self._best, self._predictions = Plot("compare", True), Plot("predictions", True)
        charts = parts.row(self._best, self._predictions, cls="wb-pair")
        self.widget = parts.column(self._top, charts, self._list, cls="wb-page wb-compare")

    @property
    def _present(self) -> list[Run]:
        """Those that are ticked until the user says otherwise."""
        race, run = self.state.race, self.state.run
        return race.runs if race else [run] if run and not run.is_survey else []

    @property
    def runs(self) -> list[Run]:
        present = {run.folder: run for run in self._present if run not in self._unticked}
        others = (run for folder, run in self._ticked.items() if folder not in present)
        return [*present.values(), *others]

    @property
    def _x(self) -> str:
        clocked = all(run.source.journal.has_clock for run in self.runs if run.source)
        is_looked_up = any(run.tasks[0].is_recorded for run in self.runs)  # In no time to speak of.
        return self._chosen_x if clocked and not is_looked_up else "trial"

    @property
    def _brushed(self) -> Run | None:
        """The run that is shown, if it is on the chart and some of its trials are selected."""
        run = self.state.run
        return run if self.state.filter.narrows and run in self.runs else None

    @property
    def _entrants(self) -> Sequence[Task]:
        """What Tune would tune. Of a model or a function, that is the selected task."""
        state = self.state
        tasks = state.tasks or (state.run.tasks if state.run else [])
        if state.shows_log or state.task is None or not state.task.has_code:
            return []
        return tasks if tasks and tasks[0].op and tasks[0].layer is None else [state.task]

    def opened(self) -> None:
        self._saved = []
        for folder in reader.saved_folders()[:_RUNS_LISTED]:
            try:
                self._saved.append(Run(reader.read_header(folder), folder))
            except WorkbenchError:
                continue  # The Runs tab says what is wrong with it.

    def draw(self) -> None:
        runs, race = self.runs, self.state.race
        if self.changed("entrants", *self._entrants):
            self._said = None
        remark = self._said or (race and race.problem)
        self._top.show(
            self._controls(),
            tag("div", parts.note(remark) if remark else None),
            parts.muted(comparing_figures.shared_caption(runs)) if runs else None,
            _verdict(runs, bool(race and race.running)),
        )
        listed = {run.folder: run for run in (*self._present, *self.runs, *self._saved)}
        ticked = {run.folder for run in runs}
        boxes = (
            controls.checkbox(str(folder), _line(run), folder in ticked)
            for folder, run in listed.items()
            if not run.is_survey
        )
        self._list.show(*(tag("div", box) for box in boxes))
        stamps = [(run, run.history.changes, run.state, bool(run.final_times)) for run in runs]
        if not self.changed("charts", self._x, stamps, self.state.run, self.state.filter):
            return
        if runs:
            shown = self._brushed
            selected = {shown: self.state.selected.tolist()} if shown else None
            self._best.show(comparing_figures.compare_spec(runs, self._x, selected))
            self._predictions.show(comparing_figures.predictions_spec(runs, selected))
        else:
            self._best.show(style.blank(_NOTHING))
        has_predictions = any(trial.predicted for run in runs for trial in run.history.trials)
        parts.set_visible(self._predictions, has_predictions)

    def _controls(self) -> Html:
        state, race = self.state, self.state.race
        axis = controls.toggles("x", _AXES, self._x)
        axis = Html("") if state.task and state.task.is_recorded else axis
        if race and race.running:
            run = race.runs[-1]
            turns = len(race.tuners) * len(race.seeds)
            turn = f"{len(race.runs)} of {turns}, {run.tuner}: {summary.status(run)}"
            turn = f"{race.job.activity}…" if race.job.activity else turn
            return controls.bar(controls.button("Stop the race", "stop"), turn, controls.GAP, axis)
        tasks = self._entrants
        if not tasks or len(tuners := _rivals(tasks[0])) == 1:
            return controls.bar(axis)
        boxes = (controls.checkbox(f"tuner {name}", name, name in self._tuners) for name in tuners)
        budget = (
            tag("label", controls.text(name, self._typed[name], "", called=called), shown)
            for name, (shown, called) in _budget(tasks[0]).items()
        )
        whole = len(tasks) > 1 or tasks[0].stands_for_op
        title = f"They take turns on {(whole and tasks[0].op) or tasks[0].label}"
        start = controls.button("Race", "race", title=title, enabled=not state.busy)
        return controls.bar(*boxes, *budget, start, controls.GAP, axis)

    def code(self) -> list[str]:
        if not self.runs:
            return []
        race = self.state.race
        named = ("shown" if run is self.state.run else code.opening(run) for run in self.runs)
        more = ", selected={shown: selected}" if self._brushed else ""
        return [
            *([code.for_race(race)] if race and self.state.run in race.runs else []),
            f"runs = [{', '.join(named)}]",
            *code.chart("comparison", f"compare(runs, {self._x!r}{more})"),
            *code.chart("predictions", f"predictions(runs{more})"),
        ]

    def _act(self, key: str, value: str | None) -> None:
        self._said = None
        if key == "x":
            self._chosen_x = value or "elapsed"
        elif key in self._typed:
            self._typed[key] = (value or "").strip()
        elif key.startswith("tuner "):
            self._tuners ^= {key.removeprefix("tuner ")}
        elif key == "stop" and self.state.race:
            self.state.race.stop()
        elif key == "race" and not self.state.busy:
            self._race()
        self.state.refresh()

    def _race(self) -> None:
        if tasks := self._entrants:
            task, all_tasks = tasks[0], len(tasks) > 1
            subject, target = (task.op, task.target) if all_tasks and task.op else (task, None)
            tuners = [name for name in _rivals(task) if name in self._tuners]
            budget: dict[str, Any] = {name: self._typed[name] for name in _budget(task)}
            if self.state.offer_install(tuners):
                self._said = _NOT_INSTALLED
                return

            def begin() -> races.Race:
                with notices.muted():  # The form has shown them.
                    return races.race(subject, tuners, target=target, **budget)

            self.state.launch(task.target, begin, self.watch, self._say, _GETTING_READY)

    def watch(self, race: races.Race) -> None:
        """Every tab shows the tuner whose turn it is, and in the end the winner."""
        state, turn = self.state, race.runs[0]
        state.race, self._ticked = race, {}
        state.show_run(turn)

        def redraw(ended: bool) -> bool:
            nonlocal turn
            wanted = race.standings[0].run if ended and race.standings else race.runs[-1]
            looked_into = state.run is turn and (state.filter.narrows or not state.following)
            if state.race is race and wanted is not turn and not looked_into:
                state.show_run(turn := wanted)
            state.refresh()
            return state.race is race

        latest.keep_up(race.job.idle, redraw)

    def _tick(self, key: str, value: str | None) -> None:
        folder, self._said = Path(key), None
        present = {run for run in self._present if str(run.folder) == key}
        self._ticked.pop(folder, None)
        self._unticked = self._unticked - present if value == "true" else self._unticked | present
        if value == "true" and not present:
            try:
                with notices.muted():  # The Runs tab shows these.
                    self._ticked[folder] = reader.open_run(folder)
            except WorkbenchError as error:
                self._said = str(error)
        self.draw()


def _rivals(task: Task) -> list[str]:
    """With the searchers that the notebook defines."""
    own = () if task.space.is_sampled else notebook_names.searchers()
    return [*races.rivals(task), *map(options.tuner_named, own)]


def _budget(task: Task) -> dict[str, tuple[str, str]]:
    """Its fields: the words after each, and its name for a screen reader."""
    if task.is_recorded:
        return {"trials": ("trials", "trials each"), "seeds": ("seeds", "seeds")}
    return {"seconds": ("s each", "seconds each")}


def _verdict(runs: list[Run], going: bool) -> Html | None:
    standings = verdict.standings(runs)
    # With no ranking, the line still says why there is none.
    unended = len(runs) > 1 and any(run.state != "finished" for run in runs)
    alike = len({run.tasks[0].op for run in runs}) == 1 and any(map(verdict.whole_op, runs))
    if not (standings or (unended and alike and not runs[0].entrant)):
        return None
    if runs[0].entrant:
        runs = [one.run for one in standings]
    tuners = [run.tuner for run in runs]
    distinct = len({*tuners}) == len(tuners)
    names = dict(zip(runs, tuners if distinct else comparing_figures.labels(runs), strict=True))
    places = [join(" · ", tag("b", names.pop(one.run)), f" {one}") for one in standings]
    absent = [
        join(" · ", tag("b", name), f" {verdict.unranked(run)}") for run, name in names.items()
    ]
    what = "Best kernel" if runs[0].tasks[0].is_recorded else "Whole op"
    line = tag("p", what, " so far" * going, *places, *absent, cls="wb-verdict")
    return join(line, parts.muted(verdict.caveat(runs)))


def _line(run: Run) -> str:
    if run.source:
        return style.caption(run)
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.header.started))
    return f"{started} · {style.caption(run)}"
