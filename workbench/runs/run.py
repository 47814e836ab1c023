from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import notices, wording
from workbench.errors import UnavailableError
from workbench.runs.events import Event
from workbench.runs.header import Header
from workbench.runs.history import History
from workbench.runs.trial import Trial
from workbench.tasks import Task

if TYPE_CHECKING:
    import pandas


class Run:
    """The trials of one search, whether it is going on, was reopened, or is being replayed."""

    def __init__(self, header: Header, folder: Path | None, *, recording: bool = False) -> None:
        self.folder = folder
        self.is_recording = recording
        self._header = header
        self._history = History(header.tasks)
        self._version = 0  # Grows with every change, so that views know when to redraw.
        self._activity: str | None = None
        self._expected_trials = header.budget.trials
        self._unended = "interrupted"  # The state of a run that is idle and has no ending.
        self._clock: Callable[[], float] | None = None
        self._on_stop: Callable[[], None] = lambda: None
        self._on_resume: list[
            Callable[[], None]
        ] = []  # A user's own tuner can go on after its end.
        self._searching = False
        self._idle = threading.Event()
        self._idle.set()

    @property
    def tasks(self) -> list[Task]:
        return list(self._header.tasks)

    @property
    def tuner(self) -> str:
        return self._header.tuner

    @property
    def seed(self) -> int | None:
        return self._header.seed

    @property
    def device(self) -> str | None:
        """What the times were measured on."""
        first = self._history.leader or self._history.untuned
        return self._header.device or (first.timing.device if first and first.timing else None)

    @property
    def trials(self) -> list[Trial]:
        return list(self._history.trials)

    @property
    def best(self) -> Trial | None:
        """The fastest trial whose real build matched numpy, or None.

        Once the search is over, this waits for the last check. Where there is no reference to
        check against, it is the fastest trial, and its `verified` is None.
        """
        if not self._searching:
            self._idle.wait()
        return self._history.best

    @property
    def untuned_seconds(self) -> float | None:
        untuned = self._history.untuned
        return untuned.timing.seconds if untuned and untuned.timing else None

    @property
    def state(self) -> str:
        """running, checking, finished, stopped, failed or interrupted."""
        if not self._idle.is_set():
            return "running" if self._searching else "checking"
        return self._history.ending or self._unended

    @property
    def running(self) -> bool:
        """Whether trials are still being measured by this process."""
        return self._searching

    @property
    def problem(self) -> str | None:
        """Why the run failed."""
        return self._history.problem

    @property
    def elapsed(self) -> float:
        return self._clock() if self._clock and self._searching else self._history.elapsed

    @property
    def log(self) -> Path | None:
        """The standard AutoTVM log, for `autotvm.apply_history_best`."""
        return self.folder / "autotvm.log" if self.folder and not self.is_recording else None

    def stop(self) -> None:
        """Ends the search at once and keeps its trials. The fastest is then checked."""
        self._on_stop()

    def wait(self, timeout: float | None = None) -> Run:
        """Blocks until the run has ended or `timeout` has passed. An interrupt stops the run."""
        try:
            ended = self._idle.wait(timeout)
        except KeyboardInterrupt:
            self.stop()
            raise
        if ended and self.problem:
            notices.notify(self.problem)
        return self

    def to_dataframe(self) -> pandas.DataFrame:
        """One row for each trial, with a column for each knob. Needs pandas."""
        try:
            import pandas
        except ImportError:
            raise UnavailableError("to_dataframe needs pandas. Run: pip install pandas") from None
        columns = ["number", "task", "config", "state", "seconds", "flops", "elapsed"]
        columns += ["verified", "reason"]
        knobs = dict.fromkeys(knob.name for task in self.tasks for knob in task.space.knobs)
        rows = [
            {name: getattr(trial, name) for name in columns}
            | {"task": trial.task.name, "config": trial.config.index, "state": trial.state.value}
            | {f"knob_{name}" if name in columns else name: v for name, v in trial.config.items()}
            for trial in self.trials
        ]
        named = [f"knob_{name}" if name in columns else name for name in knobs]
        return pandas.DataFrame(rows, columns=[*columns, *named])

    def _begin(self, on_stop: Callable[[], None]) -> None:
        self._on_stop, self._searching = on_stop, True
        self._idle.clear()
        self._version += 1
        while self._on_resume:
            self._on_resume.pop()()

    def _start_clock(self, speed: float = 1.0) -> None:
        started, before = time.monotonic(), self._history.elapsed
        self._clock = lambda: before + (time.monotonic() - started) * speed

    def _apply(self, event: Event) -> None:
        self._history.apply(event)
        self._version += 1

    def _say(self, activity: str | None) -> None:
        self._activity = activity
        self._version += 1

    def _end_search(self) -> None:
        self._searching = False
        self._version += 1

    def _finish(self) -> None:
        self._searching, self._activity, self._on_stop = False, None, lambda: None
        self._idle.set()
        self._version += 1

    def __repr__(self) -> str:
        best = self._history.best
        found = f"best {best.result}" if best else "no best"
        kind = "Recording" if self.is_recording else "Run"
        trials = wording.count(len(self._history.trials), "trial")
        return f"<{kind} on {self.device}: {self.state}, {trials}, {found}>"

    def _ipython_display_(self, **_: Any) -> None:
        from workbench.widgets import show_run

        show_run(self)
