"""What all of the views share."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from workbench.benching.job import BenchJob
from workbench.charts.view import View, default_measure
from workbench.errors import WorkbenchError
from workbench.ops import Op
from workbench.runs import Run, Trial, columns
from workbench.runs.columns import Frame
from workbench.runs.filters import Filter
from workbench.runs.history import fastest
from workbench.space import Config
from workbench.targets import Target
from workbench.tasks import Implementation, Task
from workbench.tuning.races import Race
from workbench.widgets import parts
from workbench.widgets.kernel_feed import KernelFeed
from workbench.widgets.selection import Selection

Work = TypeVar("Work", Run, Race)


@dataclass(eq=False)
class State:
    """A page changes this through its methods, and every page is then drawn from it anew."""

    refresh: Callable[[], None]
    open_tab: Callable[[str], None]
    show_run: Callable[[Run], None]
    # Tunes or surveys a part of a task's space.
    start: Callable[[Task, object, bool], None]
    feed: KernelFeed  # The selected config's kernel.
    # Whether some of these tuners must be installed first. If so, the user has been asked.
    offer_install: Callable[[Sequence[str]], bool] = lambda tuners: False
    tune_recorded: Callable[[], None] | None = None  # Moves the form to such a space, and tunes.
    run: Run | None = None
    aside: bool = False  # Whether there is a run that the form has moved away from.
    own_log: Path | None = None  # That run's AutoTVM log, if it was opened as one.
    race: Race | None = None
    tasks: Sequence[Task] = ()  # The form's.
    stuck: bool = False  # Whether it has none, and none are on their way.
    # The form's op and target, which may have no task.
    subject: tuple[Op, str | Target] | None = None
    implementations: Sequence[Implementation] = ()
    bench: BenchJob | None = None  # While it is going on.
    starting: str | None = None  # What a run that has not yet begun is waiting for.
    selection: Selection | None = None  # The one config that is looked at.
    following: bool = True  # Whether that moves on with the fastest trial.
    filter: Filter = field(default_factory=Filter)  # The many trials that are brushed.
    measure: str | None = None
    log: bool = True

    @classmethod
    def alone(cls, refresh: Callable[[], None]) -> "State":
        """For a page that is shown with no others."""

        def nothing(*_: object) -> None:
            pass

        return cls(refresh, nothing, nothing, nothing, KernelFeed(refresh))

    @property
    def config(self) -> Config | None:
        """The selected config. The untuned one is known only once its kernel has arrived."""
        if self.selection and self.selection.index is not None:
            return self.selection.task.space[self.selection.index]
        return self.feed.now.config if self.feed.now else None

    @property
    def trial(self) -> Trial | None:
        return self.trial_of(self.selection)

    def trial_of(self, selection: Selection | None) -> Trial | None:
        if self.run is None or selection is None or selection.trial is None:
            return None
        return self.run.history.trials[selection.trial]

    @property
    def busy(self) -> bool:
        paused = self.run and self.run.playback and self.run.playback.paused
        going = self.run and not paused and (self.run.running or self.in_model_run)
        return bool(going or (self.race and self.race.running) or self.bench or self.starting)

    @property
    def work(self) -> BenchJob | Race | Run | None:
        """What it is measuring. A recording and a log measure nothing."""
        run, race = self.run, self.race
        tuning = run and (run.running or self.in_model_run) and not (run.is_recording or run.source)
        return self.bench or (race if race and race.running else run if tuning else None)

    @property
    def shows_log(self) -> bool:
        """Its spaces hold only the values seen, so nothing is tuned or measured in them."""
        return bool(self.run and self.run.source)

    @property
    def in_model_run(self) -> bool:
        """Its checks are long enough to need Stop as well."""
        return bool(self.run and self.run.model and self.run.job.busy)

    @property
    def peers(self) -> list[Task]:
        """The tasks to choose among; of a model's, those of the selected layer."""
        if self.shows_log and self.task:  # It has a picker of its own.
            return [self.task]
        tasks = self.run.tasks if self.run else list(self.tasks)
        layer = self.task.layer if self.task else None
        return [task for task in tasks if task.layer == layer] or tasks

    @property
    def task(self) -> Task | None:
        """The task whose knobs are shown and filtered on: the run's own copy, if it has one."""
        task = self.filter.task or (self.selection.task if self.selection else None)
        return (self.run.own_copy(task) if self.run and task else None) or task

    @property
    def frame(self) -> Frame:
        """What the filter applies to."""
        return self.frame_of(self.task if self.filter.task else None)

    @property
    def selected(self) -> np.ndarray:
        """The numbers of the trials that the filter leaves. Every tab shows these."""
        frame = self.frame
        numbers: np.ndarray = frame.numbers[self.filter.mask(frame)]
        return numbers

    @property
    def within(self) -> dict[str, Any]:
        """The part of the task's space that the filter selects."""
        return self._applied_to(self.task).within(self.frame_of(self.task))

    @property
    def has_ranking(self) -> bool:
        """The times of a model's layers, or of a log's workloads, are of different jobs."""
        run = self.run
        return not (run and (run.model or (run.source and len(run.tasks) > 1)))

    def knows(self, task: Task) -> bool:
        """Whether it is one of the run's tasks, or of those for what the form describes."""

        def subject(one: Task) -> tuple[object, ...]:
            return one.tuned_for or one.identity, one.target.tvm, one.own_tuner

        in_run = self.run is not None and self.run.own_copy(task) is not None
        return in_run or subject(task) in map(subject, self.tasks)

    def moved(self, task: Task) -> Task | None:
        """The form's copy of a remote task, where the form has its device at another address."""
        twin = next((one for one in self.tasks if one.same_as(task)), None)
        was, now = task.target.remote, twin.target.remote if twin else None
        return twin if was and now and now != was and now.device == was.device else None

    def frame_of(self, task: Task | None) -> Frame:
        return columns.frame(self.run, task) if self.run else columns.make([], task)

    @property
    def view(self) -> View | None:
        if self.run is None:
            return None
        # The form may be on a task that this run did not tune.
        own = self.task if self.task in self.run.tasks else None
        frame = self.frame_of(columns.main_task(self.run, own))
        measure = frame.columns[self.measure or default_measure(self.run)]
        ringed = self.selection.trial if self.selection else None
        return View(self.run, frame, self._applied_to(frame.task), measure, self.log, ringed)

    @property
    def stamp(self) -> tuple[object, ...]:
        """Changes whenever a chart of the trials would."""
        history = self.run.history if self.run else None
        seen = history and (history.changes, history.untuned)
        return self.run, seen, self.selection, self.filter, self.measure, self.log

    def select(self, selection: Selection | None) -> None:
        if selection and selection.trial is None and selection.index is not None:
            selection = dataclasses.replace(selection, trial=self._tried(selection))
        self.selection, self.following = selection, False
        if selection:
            self._move_filter_to(selection.task)
        self.refresh()

    def _move_filter_to(self, task: Task) -> None:
        """Conditions belong to one task, so only "the fastest" goes along to another."""
        if self.filter.task and not self.filter.task.same_as(task):
            self.filter = self._settled(Filter(task, top=self.filter.top))

    def in_step(self, selection: Selection) -> Selection:
        """With its trial as the run has it now. A recording may not have come that far."""
        number = selection.ahead if selection.trial is None else selection.trial
        if self.run is None or number is None:
            return selection
        if number < len(trials := self.run.history.trials):  # A growing log renumbers its configs.
            return Selection.of(trials[number], selection.turned)
        return dataclasses.replace(selection, trial=None, record=None, ahead=number)

    def select_task(self, task: Task) -> None:
        """Its fastest trial, or else its untuned config."""
        best = fastest(
            trial for trial in (self.run.trials if self.run else ()) if trial.task is task
        )
        self.select(Selection.of(best) if best else Selection(task))

    def launch(
        self,
        target: Target,
        begin: Callable[[], Work],
        on_start: Callable[[Work], None],
        on_error: Callable[[WorkbenchError], None],
        slow: str | None = None,
    ) -> None:
        """Starts a run or a race. A remote one first asks its tracker, which may be slow to answer.

        Until it has begun, `starting` says what it waits for. `slow` is the same for one on this
        machine that may take long to begin.
        """
        if target.remote is None and slow is None:
            try:
                on_start(begin())
            except WorkbenchError as error:
                on_error(error)
            return

        waiting = self.starting = f"Contacting {target.remote}…" if target.remote else slow

        def perform() -> None:
            try:
                work = begin()
                with parts.LOCK:
                    if self.starting is waiting:
                        on_start(work)
                    else:  # Stop was pressed meanwhile.
                        work.stop()
            except WorkbenchError as error:
                with parts.LOCK:
                    if self.starting is waiting:
                        on_error(error)
            finally:
                with parts.LOCK:
                    self.starting = None if self.starting is waiting else self.starting
                    self.refresh()

        threading.Thread(target=perform, daemon=True).start()
        self.refresh()

    def stop(self) -> None:
        self.starting = None
        for work in (self.bench, self.race, self.run):
            if work:
                work.stop()
        self.refresh()

    def _tried(self, selection: Selection) -> int | None:
        trials = reversed(self.run.history.trials if self.run else ())
        same = (trial for trial in trials if trial.config.index == selection.index)
        return next((t.number for t in same if t.task.same_as(selection.task)), None)

    def pick_trial(self, number: int | str | None) -> None:
        if self.run and number is not None and 0 <= int(number) < len(self.run.history.trials):
            self.select(Selection.of(self.run.history.trials[int(number)]))

    def follow_best(self) -> None:
        self.following = True
        if self.run and (leader := self.run.history.leader):
            self._move_filter_to(leader.task)
        self.refresh()

    def set_filter(self, chosen: Filter) -> None:
        self.filter = self._settled(chosen)
        self.refresh()

    def _settled(self, chosen: Filter) -> Filter:
        """Alone, "the fastest" are the whole run's, or one task's where it has no ranking."""
        if chosen.where or chosen.trials is not None:
            return chosen
        if chosen.top is None:
            return Filter()
        return Filter(None if self.has_ranking else chosen.task or self.task, top=chosen.top)

    def _applied_to(self, task: Task | None) -> Filter:
        """A filter that leaves, of one task's trials, just those that are selected."""
        own = self.filter.task and task and task.same_as(self.filter.task)
        if own or not self.filter.narrows:
            return self.filter_on(task)
        return Filter(task, trials=self.selected)

    def filter_on(self, task: Task | None) -> Filter:
        """The filter to add a condition on this task to. One on another task starts afresh."""
        if self.filter.task is task:
            return self.filter
        applies = self.filter.task is None or (task and task.same_as(self.filter.task))
        return dataclasses.replace(self.filter, task=task) if applies else Filter(task)

    def require(self, conditions: Mapping[str, Any], task: Task | None) -> None:
        """Adds conditions, or drops them where they were there already."""
        present = self.filter_on(task)
        again = all(
            name in present.where and present.where[name] == condition
            for name, condition in conditions.items()
        )
        self.set_filter(present.without(*conditions) if again else present.setting(conditions))

    def pick_trials(self, numbers: Iterable[int] | None, task: Task | None = None) -> None:
        picked = None if numbers is None else np.unique(np.fromiter(numbers, np.int64))
        picked = picked if picked is not None and len(picked) else None
        self.set_filter(
            dataclasses.replace(self.filter_on(task or self.filter.task), trials=picked)
        )
