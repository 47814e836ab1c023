"""Decides which trials a model is built with, and measures it before and after."""

import dataclasses
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from workbench import ops
from workbench.engine import agreement, client
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.engine.outcome import Outcome, State
from workbench.errors import WorkbenchError
from workbench.models import ModelTasks, untuned_times
from workbench.runs import Trial, events
from workbench.runs.history import ModelHistory
from workbench.runs.writer import Writer
from workbench.targets import host
from workbench.targets.device import Device
from workbench.tasks import Task
from workbench.tuning import referee
from workbench.tuning.bookkeeping import in_background
from workbench.tuning.end_to_end import Build, EndToEnd, Reference

_CLOSE_CALL = 1.25  # A smaller gain over untuned may be luck.
# An untuned model that is past both is not timed again: no busy moment explains it, and it is slow.
_PLAIN_GAIN, _PLAIN_SECONDS = 100, 0.25

Result = TypeVar("Result")


class ModelReferee:
    """It starts on the untuned model at once, beside the search."""

    def __init__(
        self, writer: Writer, tasks: ModelTasks, devices: Sequence[Device], scope: client.Scope
    ) -> None:
        assert isinstance(writer.run.history, ModelHistory)
        self._writer, self._history, self._say = writer, writer.run.history, writer.run.job.say
        self._layers, self._is_half, self._scope = tasks.layers, tasks.imported.half, scope
        self._measurer = Measurer(devices[:1], host.cores(), engine=RELAY)
        self._pending: tuple[Trial, Future[Outcome]] | None = None
        self._proven: set[str] = set()  # Templates that have given a right kernel.
        self._uncheckable: set[Task] = set()  # Only the whole model's check covers these.
        self._rest_until = 0.0
        self._whole = EndToEnd(tasks.imported, tasks.target, devices[0], scope)
        self._reference = Reference()
        self._untuned = in_background(self._measure_untuned)

    def close(self) -> None:
        self._scope.cancel()
        self._measurer.close()
        self._untuned.exception()  # Nothing is recorded once this returns.

    def _measure_untuned(self) -> Build:
        build = self._whole.run(self._whole.build(()))
        self._reference = self._whole.reference()
        build.outcome = self._whole.judged(build, self._reference.outputs)
        self._record_builds(untuned=build.outcome)
        return build

    def _record_builds(self, **outcomes: Outcome) -> None:
        name, problem = self._reference.name, self._reference.problem
        self._writer.record(*(events.built(*one, name, problem) for one in outcomes.items()))

    def _awaited(self, job: Future[Result]) -> Result:
        return untuned_times.awaited(job, lambda: self._scope.cancelled)

    @property
    def _winners(self) -> list[Trial]:
        return list(self._history.winners.values())

    def poll(self) -> Task | None:
        """Checks an early winner of each template. Returns a task that is no longer believed."""
        if self._pending is None and time.monotonic() >= self._rest_until:
            unproven = (t for t in self._unchecked if t.task.name not in self._proven)
            if trial := next(unproven, None):
                self._pending = trial, self._check(trial)
        if self._pending is None or not self._pending[1].done():
            return None
        (trial, job), self._pending = self._pending, None
        if (outcome := self._verdict(trial, job)) is None:
            return None
        self._rest_until = referee.rest_after(outcome.cost)
        return None if self._record_check(trial, outcome) else trial.task

    def settle(self) -> None:
        self._say("Timing close calls again")
        self._play_off()
        # The checks seldom fail, so the model's build does not wait for them.
        hoped = self._records(self._winners)
        early = in_background(lambda: self._whole.build(hoped)) if hoped else None
        self._check_layers()
        self._say("Building the whole model")
        untuned = self._awaited(self._untuned)
        while records := self._records(self._winners):
            if early and records == hoped:
                built = self._awaited(early)
            else:
                built = self._whole.build(records)
            self._say("Running the whole model")
            tuned = self._whole.run(built)
            if (fault := self._fault(tuned, untuned)) is None:
                self._compare(untuned, tuned)
                return
            if not untuned.outcome.timing:  # With no build that works, no layer is to blame.
                self._record_builds(tuned=fault)
                return
            self._say("Looking for the layer that spoils the model")
            referee.disqualify(self._writer, self._culprit(untuned).task, fault)
            self._check_layers()
        self._record_builds(tuned=untuned.outcome)

    def _records(self, trials: Iterable[Trial]) -> list[str]:
        return [trial.task.backend.log_line(self._writer.run.header, trial) for trial in trials]

    def _play_off(self) -> None:
        history = self._history
        close = [
            (trial, self._layers[layer], history.baselines[layer])
            for layer, trial in history.winners.items()
            if not history.baselines[layer].steady
            or (history.untuned_seconds(layer) or 0) < _CLOSE_CALL * (trial.seconds or 0)
        ]
        jobs = []
        for trial, layer, _ in close:
            described, config = trial.task.for_engine(), trial.config
            jobs += [self._measurer.measure(described, config, thorough=True)]
            jobs += [untuned_times.untuned(self._measurer, layer)]
        outcomes = map(self._awaited, jobs)
        for (trial, layer, before), again, untuned in zip(close, outcomes, outcomes, strict=True):
            if again.timing:
                self._writer.record(events.retimed(trial.number, again.timing))
            if before.timing and (best := untuned_times.best_of([before, untuned])) != before:
                place = self._writer.run.tasks.index(layer.untuned_task)
                self._writer.record(events.untuned(place, best))

    @property
    def _unchecked(self) -> list[Trial]:
        return [t for t in self._winners if not (t.verified or t.task in self._uncheckable)]

    def _check(self, trial: Trial) -> Future[Outcome]:
        """A layer that no op fits is compared with its own compute, run with no schedule."""
        task = trial.task
        op = ops.pack(task.op) if task.op else None
        return self._measurer.check(task.for_engine(), trial.config, op)

    def _verdict(self, trial: Trial, job: Future[Outcome]) -> Outcome | None:
        """None for a layer with no op whose template does not work outside `relay.build`."""
        try:
            outcome = self._awaited(job)
            if trial.task.op or outcome.state in (State.OK, State.WRONG):
                return outcome
        except WorkbenchError as error:
            if trial.task.op or isinstance(error, client.CancelledError):
                raise
        self._uncheckable.add(trial.task)
        return None

    def _record_check(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether its task is still believed."""
        if outcome.state is State.OK:
            self._proven.add(trial.task.name)
        if verdict := referee.record_check(self._writer, trial, outcome):
            referee.disqualify(self._writer, trial.task, verdict)
        return verdict is None

    def _check_layers(self) -> None:
        """Returns when every winner that can be checked alone is known to be right."""
        while unchecked := self._unchecked:
            jobs = [(trial, self._check(trial)) for trial in unchecked]
            for done, (trial, job) in enumerate(jobs):
                self._say(f"Checking layers against numpy, {done} of {len(unchecked)}")
                if outcome := self._verdict(trial, job):
                    self._record_check(trial, outcome)

    def _fault(self, tuned: Build, untuned: Build) -> Outcome | None:
        """Where even the untuned build is off the reference, tuning must only not change it."""
        expected = self._reference.outputs
        sound = untuned.outcome.state is not State.WRONG and expected is not None
        outcome = self._whole.judged(tuned, expected if sound else untuned.outputs)
        if outcome.state is State.OK:
            return None
        if not sound and self._only_rounds_otherwise(tuned, untuned):
            return None
        return Outcome(outcome.state, f"in the whole model, {outcome.reason}")

    def _only_rounds_otherwise(self, tuned: Build, untuned: Build) -> bool:
        """A model may magnify the rounding of 16 bits so much that no two right builds agree."""
        expected = self._reference.outputs
        if not (self._is_half and tuned.outputs and untuned.outputs and expected):
            return False
        return agreement.are_as_far_off(tuned.outputs, untuned.outputs, expected)

    def _culprit(self, untuned: Build) -> Trial:
        """The winner that turns a good build bad, found by halves. The unchecked come last."""
        suspects = sorted(self._winners, key=lambda trial: not trial.verified)
        good, bad = 0, len(suspects)
        while bad - good > 1:
            middle = (good + bad) // 2
            build = self._whole.run(self._whole.build(self._records(suspects[:middle])))
            good, bad = (good, middle) if self._fault(build, untuned) else (middle, bad)
        return suspects[good]

    def _compare(self, untuned: Build, tuned: Build) -> None:
        judged = self._whole.judged(tuned, self._reference.outputs)
        outcomes = {"untuned": untuned.outcome, "tuned": judged}
        before, after = untuned.outcome.timing, judged.timing
        if before and after and before.seconds < max(_PLAIN_GAIN * after.seconds, _PLAIN_SECONDS):
            timings = self._whole.time_in_turn(untuned, tuned)
            for name, timing in zip(list(outcomes), timings, strict=True):
                outcomes[name] = dataclasses.replace(outcomes[name], timing=timing)
        self._record_builds(**outcomes)
