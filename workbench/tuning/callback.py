"""The AutoTVM callback that turns a user's own tuning loop into a Run."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any

from workbench.errors import InputError, UnavailableError, WorkbenchError
from workbench.runs import events
from workbench.runs.writer import Writer
from workbench.tasks.devices import devices_of
from workbench.tuning import bookkeeping
from workbench.tuning.referee import Referee


class LiveCallback:
    def __init__(self, writer: Writer) -> None:
        self.run = writer.run
        self._writer = writer
        self._task = self.run.tasks[0]
        self._referee: Referee | None = None
        self._started = False
        self._thread = threading.current_thread()
        self._stop_asked = False
        self._begin()

    def _begin(self) -> None:
        self.run.job.begin(self._stop)
        self.run.start_clock()
        self.run.job.say("Waiting for the tuner's first batch")

    def __call__(self, tuner: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        from workbench.engine.relay import user_objects

        if any(
            user_objects.workload_of(t.task) != (self._task.name, self._task.args) for t in inputs
        ):
            raise InputError("task", "this callback was made for another task; make one for each")
        reach = min(tuner.n_trial or 0, (tuner.early_stopping or 0) + (tuner.best_iter or 0))
        if self._started and not self.run.running and reach - (tuner.ttl or 0) <= len(inputs):
            self._stop_asked = False  # This is the first batch of another `tune`.
        if not self.run.running:
            self.run.job.idle.wait()
            self._begin()
        self._started, self._thread = True, threading.current_thread()
        self.run.job.say(None)
        for trial, result in zip(inputs, results, strict=True):
            number, config = len(self.run.history.trials), self._task.space[trial.config.index]
            outcome, predicted = user_objects.outcome_of(result), getattr(result, "predicted", None)
            self._writer.record(events.measured(number, 0, config, outcome, predicted=predicted))
        left = tuner.ttl or 0
        self.run.job.expected_trials = len(self.run.history.trials) + max(left, 0)
        if self._stop_asked:
            user_objects.halt(tuner)
        if self._stop_asked or left <= 0 or not tuner.has_next():
            self.tuning_ended()
        elif referee := self._open_referee():
            referee.poll(block=True)  # The tuner waits, so the check does not disturb its timing.

    def _open_referee(self) -> Referee | None:
        if self._referee is None and not self.run.history.uncheckable:
            try:
                if self._task.unchecked:
                    raise UnavailableError(self._task.unchecked)
                twin, devices = self._task.as_built(), devices_of(self._task.target)
                self._referee = Referee(self._writer, devices, as_built=lambda _: twin)
            except WorkbenchError as error:
                self._writer.record(events.uncheckable(str(error)))
        return self._referee

    def tuning_ended(self) -> None:
        if not self.run.running:
            return
        self.run.job.say(bookkeeping.checking_activity(self.run))
        self.run.job.end_search()
        try:
            if referee := self._open_referee():
                self._referee = None
                with contextlib.closing(referee):
                    referee.settle()
        finally:
            bookkeeping.conclude(self._writer, self._stop_asked)
            self.run.job.finish()

    @property
    def _is_on_another_thread(self) -> bool:
        return self._thread.is_alive() and self._thread is not threading.current_thread()

    def _stop(self) -> None:
        """A tuner that has failed says nothing, so only one on another thread is waited for.

        Where one is at work after all, its next batch is kept, and then halts it.
        """
        waits = self._started and self._is_on_another_thread and not self._stop_asked
        self._stop_asked = True
        if waits:
            self.run.job.say("Stopping after the tuner's current batch")
        else:
            self.tuning_ended()

    def after_cell(self, succeeded: bool) -> None:
        # After a cell that went well, a tuner that has yet to start may do so in the next.
        if not self._is_on_another_thread:
            if self.run.running and (self._started or not succeeded):
                self._stop()
            self._stop_asked = False

    def __repr__(self) -> str:
        return f"<AutoTVM callback for {self.run!r}>"
