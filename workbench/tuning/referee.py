"""Decides which trial may be called best: times the contenders again, and checks against numpy."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from workbench import ops
from workbench.engine import client
from workbench.engine.measurer import Measurer
from workbench.engine.outcome import Outcome, State
from workbench.engine.seats import Patience
from workbench.errors import UnavailableError, WorkbenchError
from workbench.runs import events
from workbench.runs.trial import Trial
from workbench.runs.writer import Writer
from workbench.targets import host
from workbench.targets.device import Device
from workbench.tasks import Task

_FEWEST_CONTENDERS, _MOST_CONTENDERS = 3, 12  # Between these, as many as can be built at once.
_WITHIN = 1.05
CLEAR_RATIO = 1.5  # Noise does not explain two times that are this far apart.
_PLAYOFFS = 3
_STRIKES = 3  # Wrong results, with no right one, after which a template is not believed.
_OWN_STRIKES = 24
_UNTUNED_RETIMINGS, _QUICK = 3, 0.05
_CHECKING_SHARE = 0.15  # Of the machine's cores, while the search is going on.
_UNSCHEDULED_SECONDS = 10
_AT_ODDS = (
    "the compute with no schedule differs from it too, so look for the fault in your reference "
    "or your compute"
)


class Referee:
    def __init__(
        self,
        writer: Writer,
        devices: Sequence[Device],
        as_built: Callable[[Task], Task] = lambda task: task,
        on_distrust: Callable[[Task], None] = lambda task: None,
        patience: Patience | None = None,
        shelf_folder: str | None = None,
    ) -> None:
        self._writer = writer
        self._history = writer.run.history
        self._as_built = as_built
        self._on_distrust = on_distrust
        self._contenders = min(max(host.cores(), _FEWEST_CONTENDERS), _MOST_CONTENDERS)
        self._measurer = Measurer(
            devices[:1],
            self._contenders + 1,
            patience=patience,
            engine=writer.run.tasks[0].engine,
            shelf_folder=shelf_folder,
        )
        self._pending: tuple[Trial, Future[Outcome]] | None = None
        self._untuned: Future[Outcome] | None = None
        self._untuned_retimings = 0
        self._rest_until = 0.0
        self._distrusted: dict[Task, Outcome] = {}
        self._at_odds: dict[Task, bool] = {}

    def poll(self, *, block: bool = False) -> None:
        """Keeps up with the leader, resting between checks so that they cost the search little."""
        if self._pending is None and time.monotonic() >= self._rest_until:
            self._check_leader()
        if self._pending and (block or self._pending[1].done()):
            cost = self._conclude()
            self._rest_until = rest_after(cost)

    def play_off(self, wanted: Callable[[], bool]) -> None:
        """The fastest of many noisy times is partly luck, so the leaders are timed afresh."""
        for _ in range(_PLAYOFFS):
            leader = self._history.leader
            if leader is None or leader.retimed or not wanted():
                return
            bar = _WITHIN * (leader.seconds or 0)
            close = [
                t for t in self._history.trials if t.seconds and t.seconds <= bar and not t.retimed
            ]
            contenders = sorted(close, key=lambda trial: trial.seconds or 0)[: self._contenders]
            futures = [
                self._measurer.measure(t.task.for_engine(), t.config, thorough=True)
                for t in contenders
            ]
            timings = [
                (t.number, f.result().timing) for t, f in zip(contenders, futures, strict=True)
            ]
            self._writer.record(*(events.retimed(n, timing) for n, timing in timings if timing))

    def settle(self) -> None:
        """Returns when the fastest trial is known to be right and to gain, or not to."""
        self._confirm_leader()
        with contextlib.suppress(UnavailableError):  # The kernels' times then decide.
            self._compare_with_untuned()

    def _confirm_leader(self) -> None:
        while (leader := self._history.leader) and not leader.verified:
            if self._history.uncheckable:
                return
            if self._pending is None or self._pending[0].number != leader.number:
                self._check_leader()
            if self._pending:
                self._conclude()

    def _compare_with_untuned(self) -> None:
        """A faster kernel can make a slower op, by the changes of layout that it needs."""
        history, best = self._history, self._history.confirmed
        if not (best and best.task.op and best.op_timing) or history.untuned_op:
            return
        # The untuned op takes at least as long as its kernel, which may already settle it.
        kernel, default = self._writer.run.untuned_seconds, history.untuned_task
        whole = best.op_timing.seconds
        if kernel and default and default.default and kernel > CLEAR_RATIO * whole:
            return
        task, op = self._as_built(best.task).for_engine(), ops.pack(best.task.op)
        untuned = self._measurer.check(task | {"implementation": None}, None, op).result()
        self._writer.record(events.built("untuned", untuned, "numpy"))
        if (loss := history.loss) and loss[0] < CLEAR_RATIO * loss[1]:  # Perhaps disturbed.
            again = self._measurer.check(task, best.config, op).result()
            if again.timing and again.timing.seconds < loss[0]:
                self._writer.record(events.checked(best.number, again))

    def close(self) -> None:
        self._measurer.close()

    def _check_leader(self) -> None:
        leader, self._pending = self._history.leader, None
        if leader is None or leader.verified or self._history.uncheckable:
            return
        if verdict := self._distrusted.get(leader.task):
            disqualify(self._writer, leader.task, verdict)
            return
        task = self._as_built(leader.task)
        op = ops.pack(task.op) if task.op else None
        future = self._measurer.check(task.for_engine(), leader.config, op)
        self._pending = leader, future
        self._retime_untuned()

    def _retime_untuned(self) -> None:
        """One disturbed measurement of the untuned kernel would flatter the whole run."""
        task, seconds = self._history.untuned_task, self._writer.run.untuned_seconds
        due = self._untuned is None and self._untuned_retimings < _UNTUNED_RETIMINGS
        if due and task and seconds and seconds < _QUICK:
            self._untuned = self._measurer.measure(task.for_engine(), None, thorough=True)
            self._untuned_retimings += 1

    def _conclude_untuned(self) -> None:
        run, future, self._untuned = self._writer.run, self._untuned, None
        if (
            future
            and (timing := future.result().timing)
            and timing.seconds < (run.untuned_seconds or 0)
        ):
            place = run.tasks.index(self._history.untuned_task or run.tasks[0])
            self._writer.record(events.untuned(place, future.result()))

    def _conclude(self) -> float:
        assert self._pending is not None
        (trial, future), self._pending = self._pending, None
        try:
            outcome = future.result()
        except WorkbenchError as error:
            if not trial.task.custom:
                raise
            self._writer.record(events.uncheckable(str(error)))
            return 0.0
        if trial.task.custom and _ran_only_for_its_owner(trial, outcome):
            self._writer.record(events.uncheckable(f"in a worker, {outcome.reason}"))
            return 0.0
        if outcome.state is State.WRONG and self._is_at_odds_with_reference(trial.task):
            outcome = dataclasses.replace(outcome, reason=f"{outcome.reason}; {_AT_ODDS}")
        self._conclude_untuned()
        if verdict := record_check(self._writer, trial, outcome):
            self._distrusted[trial.task] = verdict
            self._on_distrust(trial.task)
        return outcome.cost

    def _is_at_odds_with_reference(self, task: Task) -> bool:
        """Asked only after a wrong result, since a compute with no schedule can be very slow."""
        if task.reference and task not in self._at_odds:
            self._at_odds[task] = False
            with contextlib.suppress(WorkbenchError):  # It need not run on the CPU, or in time.
                self._at_odds[task] = client.relay.compute_differs_from_reference(
                    task=task.for_engine(),
                    seconds=_UNSCHEDULED_SECONDS,
                )
        return self._at_odds.get(task, False)


def _ran_only_for_its_owner(trial: Trial, check: Outcome) -> bool:
    """A user's own builder and runner may have what a worker lacks, such as their passes."""
    theirs = trial.timing is not None and trial.timing.timer == "autotvm"
    return theirs and check.state not in (State.OK, State.WRONG)


def rest_after(cost: float) -> float:
    """When the next check may start, so that checks cost the search little."""
    return time.monotonic() + cost * (1 / _CHECKING_SHARE / host.cores() - 1)


def record_check(writer: Writer, trial: Trial, outcome: Outcome) -> Outcome | None:
    """Returns a verdict on the rest of the task's trials, once its template is not believed."""
    if outcome.state not in (State.OK, State.WRONG):
        outcome = Outcome(outcome.state, f"in a real build of the op, {outcome.reason}")
    writer.record(events.checked(trial.number, outcome))
    verdicts = [t.verified for t in writer.run.history.trials if t.task is trial.task]
    strikes = _STRIKES if trial.task.fails_as_a_whole else _OWN_STRIKES
    if verdicts.count(False) < strikes or True in verdicts:
        return None
    reason = f"not checked, as {strikes} configs of this template failed: {outcome.reason}"
    return Outcome(outcome.state, reason)


def disqualify(writer: Writer, task: Task, verdict: Outcome) -> None:
    """All of the task's valid trials, since each would cost builds to clear."""
    theirs = (t for t in writer.run.history.trials if t.task is task and t.ok)
    writer.record(*(events.checked(trial.number, verdict) for trial in theirs))
