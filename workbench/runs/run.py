from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import upward, wording
from workbench.engine import clock
from workbench.engine.outcome import Outcome
from workbench.errors import InputError
from workbench.job import Job
from workbench.logs import output_file
from workbench.models.model_tasks import Imported
from workbench.runs.events import Event
from workbench.runs.header import SURVEY, Header
from workbench.runs.history import History, ModelHistory
from workbench.runs.model_result import ModelResult
from workbench.runs.trial import Trial
from workbench.space import Config
from workbench.space.knob import frozen
from workbench.tasks import Task, TaskList

if TYPE_CHECKING:
    import pandas

    from workbench.runs.opener import Source
    from workbench.runs.replay import Playback


class Run:
    """The trials of one search, whether it is going on, was reopened, or is being replayed.

    It has three parts, which the views read: `header`, what was known at its start; `history`,
    what its events add up to; and `job`, the work on it that is going on now.
    """

    def __init__(self, header: Header, folder: Path | None, *, recording: bool = False) -> None:
        self.folder = folder
        self.is_recording = recording
        self.playback: Playback | None = None  # The controls of a recording.
        self.header = header
        self.history = ModelHistory(header.tasks) if header.model else History(header.tasks)
        self.job = RunJob(header.budget.trials)
        self.model = ModelResult(header.model, self) if header.model else None  # Of a whole model.
        self.source: Source | None = None  # The log that it was read from.
        self.final_times: list[float] = []  # Of its best, timed in turns with its rivals in a race.
        self.entrant: str | None = None  # The tuner that it is one seed of, in a race of several.
        self.only: int | None = None  # The one task of that log that it holds.

    @property
    def history(self) -> History:
        return self._history

    @history.setter
    def history(self, history: History) -> None:
        self._history, history.run = history, self

    @property
    def tasks(self) -> list[Task]:
        return list(self.header.tasks)

    @property
    def tuner(self) -> str:
        return self.header.tuner

    @property
    def is_survey(self) -> bool:
        """A survey's trials were compiled and never run, so it has no times and no best."""
        return self.header.tuner == SURVEY

    @property
    def within(self) -> dict[str, list[Any]]:
        """The choices that were left to each narrowed knob."""
        return {name: list(frozen(kept)) for name, kept in self.header.within.items()}

    @property
    def seed(self) -> int | None:
        return self.header.seed

    @property
    def device(self) -> str | None:
        """What the times were measured on. A log does not say."""
        if self.source:
            return None
        first = self.history.leader or self.history.untuned
        return self.header.device or (first.timing.device if first and first.timing else None)

    @property
    def cold_cache(self) -> bool:
        """Whether the card's L2 was emptied before each call that was timed."""
        return self.header.cold_cache

    @property
    def servers(self) -> list[str]:
        """The remote devices that its trials ran on."""
        return sorted({trial.server for trial in self.history.trials if trial.server})

    @property
    def is_remote(self) -> bool:
        return bool(self.header.tasks[0].target.remote or self.servers)

    @property
    def trials(self) -> list[Trial]:
        return list(self.history.trials)

    @property
    def best(self) -> Trial | None:
        """The fastest trial whose real build matched numpy, or None.

        Once the search is over, this waits for the last check. Where there is no reference to
        check against, it is the fastest trial, and its `verified` is None. Of a model's
        run, it is the one that saves the most time; `model.layers` has each layer's.
        """
        if not self.job.searching:
            self.job.idle.wait()
        return self.history.best

    @property
    def untuned_seconds(self) -> float | None:
        untuned = self.history.untuned
        return untuned.timing.seconds if untuned and untuned.timing else None

    @property
    def state(self) -> str:
        """running, checking, finished, stopped, failed or interrupted."""
        if self.job.busy:
            return "running" if self.job.searching else "checking"
        return self.history.ending or ("running" if self.job.is_elsewhere else "interrupted")

    @property
    def running(self) -> bool:
        """Whether trials are still being measured by this process."""
        return self.job.searching

    @property
    def problem(self) -> str | None:
        """Why the run failed."""
        return self.history.problem

    @property
    def elapsed(self) -> float:
        return self.job.clock() if self.job.clock and self.running else self.history.elapsed

    @property
    def log(self) -> Path | None:
        """The standard log, for `apply_history_best` or Ansor's `apply_best`; or the one opened."""
        if self.is_recording:
            return None
        if self.source:
            return self.source.journal.path
        return self.folder / self.tasks[0].log_name if self.folder else None

    def stop(self) -> None:
        """Ends the search at once and keeps its trials. The fastest is then checked.

        A model is then built and measured, unless it is stopped once more.
        """
        self.job.stop()

    def wait(self, timeout: float | None = None) -> Run:
        """Blocks until the run has ended or `timeout` has passed. An interrupt stops the run."""
        self.job.wait(timeout, lambda: self.problem)
        return self

    def select(
        self,
        where: Mapping[str, Any] | None = None,
        *,
        task: Task | str | None = None,
        trials: Iterable[Trial | int] | None = None,
        top: int | None = None,
    ) -> list[Trial]:
        """The trials that meet every condition, in order. `top` keeps only the fastest of them.

        `where` maps knobs, factors and figures to a value, several, or `wb.between(low, high)`.
        """
        from workbench.runs.filters import Filter

        chosen = Filter.of(self, where, task, trials, top)
        return [self.history.trials[number] for number in chosen.numbers(self)]

    def measure(self, config: int | Mapping[str, Any], task: Task | str | None = None) -> Trial:
        """Times a config, and adds it as a trial. A run of several tasks needs `task`."""
        if self.source:
            raise InputError("run", "a log takes no new trials; task.measure(config) starts a run")
        if task is None and len(self.tasks) > 1:
            names = ", ".join(one.label for one in self.tasks)
            raise InputError("task", f"this run has several; name one of {names}")
        return upward.by_hand.measure(self, self.task_named(task or self.tasks[0]), config)[1]

    def analyse(self, trials: Iterable[Trial] | None = None) -> None:
        """Gives CUDA trials, by default all, the figures of their accesses: a second for each."""
        upward.observers.analyse(self, self.trials if trials is None else trials)

    def resume(self, **options: Any) -> Run:
        """Goes on tuning, and returns at once. It takes the options of `workbench.resume`."""
        return upward.resumption.resume(self, **options)

    def export(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the best kernel, or the tuned model, as a library with programs that call it."""
        return upward.exporting.export(self, out, overwrite=overwrite)

    def to_torch(self) -> Callable[..., Any]:
        """The same as a function of torch tensors. It loads TVM into your process."""
        return upward.exporting.to_torch(self)

    def task_named(self, task: Task | str) -> Task:
        if not isinstance(task, Task):
            named: Task = TaskList(self.tasks)[str(task)]
            return named
        if own := self.own_copy(task):
            return own
        raise InputError("task", f"this run did not tune {task.name} for {task.op}")

    def own_copy(self, task: Task) -> Task | None:
        """The run's own copy of a task."""
        return next((one for one in self.header.tasks if one.same_as(task)), None)

    def to_dataframe(self) -> pandas.DataFrame:
        """One row for each trial, with a column for each knob and figure. Needs pandas."""
        from workbench.runs import tables

        return tables.dataframe(self)

    def to_csv(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """One row for each trial. Text that a spreadsheet would evaluate starts with '."""
        from workbench.runs import tables

        return output_file.write(output_file.free(path, overwrite, "path"), tables.csv_lines(self))

    def blank(self, *, recording: bool = False) -> Run:
        """The same run before its first event."""
        blank = Run(self.header, self.folder, recording=recording)
        blank.source, blank.only = self.source, self.only
        return blank

    def events(self) -> list[Event]:
        """What adds up to this run when applied to `blank()`. `elapsed` never falls."""
        from workbench.runs import reader

        return reader.events_of(self)

    def apply(self, event: Event) -> None:
        """For whoever reads, replays or writes the run. Only `Writer.record` also stores it."""
        self.history.apply(event)
        self.job.touch()

    def start_clock(self) -> None:
        elapsed, started = self.history.elapsed, clock.now()
        self.job.clock = lambda: elapsed + clock.now() - started

    def __repr__(self) -> str:
        best = self.history.best
        found = f"best {best.result}" if best else "no best"
        if self.model:
            found = next(iter(self.model.headline()), "no time yet")
        kind = "Recording" if self.is_recording else "Run"
        trials = wording.count(len(self.history.trials), "sample" if self.is_survey else "trial")
        if self.is_survey:
            return f"<Survey of {self.tasks[0].name}: {self.state}, {trials}>"
        if self.source:
            tasks = wording.count(len(self.tasks), "task")
            found = found.replace("best ", "fastest ")
            return f"<{kind} from {self.source.journal.name}: {tasks}, {trials}, {found}>"
        return f"<{kind} on {self.device}: {self.state}, {trials}, {found}>"

    def _ipython_display_(self, **_: Any) -> None:
        upward.widgets.show_run(self)


# What is true of a run only while some process works on it. None of this is stored.


class RunJob(Job):
    """A search, and then the checks of its best. Whoever writes the run drives it."""

    def __init__(self, expected_trials: int | None) -> None:
        super().__init__()
        self.searching = False
        self.expected_trials = expected_trials
        self.clock: Callable[[], float] | None = None  # The run's elapsed seconds.
        self.is_elsewhere = False  # Whether another process was writing it when it was opened.
        # Takes a trial that was measured by hand, for as long as the search goes on.
        self.offer: Callable[[Task, Config, Outcome], Trial | None] | None = None
        self.predicate: Callable[[Config], object] | None = None  # Its `within`, for resuming.
        self.model: Imported | None = None  # The one that it tuned, for resuming and exports.
        self.adding = threading.Lock()  # Held while deciding whether it takes more trials.

    def begin(self, on_stop: Callable[[], None] | None = None) -> None:
        self.searching = True
        super().begin(on_stop)

    def end_search(self) -> None:
        self.searching = False
        self.touch()

    def finish(self) -> None:
        self.searching, self.offer = False, None
        super().finish()
