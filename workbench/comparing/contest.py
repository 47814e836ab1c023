"""Sees a comparison through: the checks, the turns at tuning, and the final timing."""

import dataclasses
import threading
from collections.abc import Sequence

from workbench.backends import own
from workbench.comparing import agreement, storage
from workbench.comparing.entries import Entry
from workbench.comparing.record import Form, Record, Text
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import InputError, StorageError, WorkbenchError
from workbench.runs import Run
from workbench.runs.header import Budget
from workbench.targets import Target
from workbench.targets.device import Device
from workbench.tasks import Task
from workbench.tuning import bookkeeping, final_times, resumption, session

_MOST_ROUNDS = 4
# Each turn restarts a tuner and checks its best, so a large budget gets a round only for this much.
_ROUND_TRIALS, _ROUND_SECONDS = 64, 60


def turns(budget: Budget) -> list[Budget]:
    """What a form gets in each round. They add up to the budget."""
    trials, seconds = budget.trials, budget.seconds
    limits = (trials, _ROUND_TRIALS), (seconds, _ROUND_SECONDS)
    size = min(limit / usual for limit, usual in limits if limit)
    rounds = 1 if size < 0.25 else min(max(int(size), 2), _MOST_ROUNDS)
    return [
        Budget(seconds and seconds / rounds, trials and (trials + i) // rounds)
        for i in reversed(range(rounds))
    ]


def _left(rounds: Sequence[Budget], run: Run | None) -> Budget | None:
    """What a search lacks at the end of these rounds. None where it has had them already."""
    trials = sum(one.trials or 0 for one in rounds) - (len(run.trials) if run else 0)
    seconds = sum(one.seconds or 0 for one in rounds) - (run.elapsed if run else 0)
    last = rounds[-1]
    if (last.trials and trials < 1) or (last.seconds and seconds < last.seconds / 10):
        return None
    return Budget(last.seconds and seconds, last.trials and trials)


class Contest:
    """Starts at once, as the job of its record, and fills that in."""

    def __init__(
        self, record: Record, entries: Sequence[Entry], target: Target, devices: Sequence[Device]
    ) -> None:
        self._record, self._entries, self._target, self._devices = record, entries, target, devices
        numbered = target.is_gpu and not target.remote
        self._gpus = [one.ordinal for one in devices] if numbered else None
        self._lock = threading.Lock()
        self._tasks: dict[Form, list[Task]] = {}
        self._described: dict[Form, tuple[int, int]] = {}
        self._broken: set[Run] = set()
        self._at_work: Run | None = None
        self.start()

    def start(self) -> None:
        """Or goes on, with what is left of each search's budget."""
        self._scope = client.Scope()
        self._record.state, self._record.problem = "running", None
        self._record.job.start(self._see_through, self._stop)

    def _stop(self) -> None:
        with self._lock:
            self._scope.cancel()
            if self._at_work:
                self._at_work.stop()

    def _see_through(self) -> None:
        record, state = self._record, "finished"
        try:
            try:
                with self._scope.current():
                    if record.checked:
                        self._take_up()
                    else:
                        self._check()
                    self._tune()
                record.job.say("Timing the bests again")
                self._time_again(record.tuned)
            except client.CancelledError:
                state = "stopped"
            self._describe()
            if state == "finished" and not record.ranking:
                nothing = "has a valid kernel" if record.tuned else "passed the checks"
                state, record.problem = "failed", f"No form {nothing}."
        except Exception as error:
            state, record.problem = "failed", str(error) or repr(error)
        record.state = state
        try:
            storage.save(record)
        except StorageError as error:
            record.problem = str(error)

    def _check(self) -> None:
        record = self._record
        record.versions = bookkeeping.versions(RELAY)
        forms, record.tied = agreement.settle(self._entries, record.job.say)
        for entry, form in zip(self._entries, forms, strict=True):
            try:
                self._tasks[form] = [] if form.problems else entry.tasks(self._target)
            except client.CancelledError:
                raise
            except WorkbenchError as error:
                form.problems.append(agreement.reason(error))
        record.forms, record.checked = forms, True
        storage.save(record)

    def _take_up(self) -> None:
        """A stored run holds no code, so it gets that of its form, which must be unchanged."""
        for entry, form in zip(self._entries, self._record.forms, strict=True):
            if form.problems or form in self._tasks:
                continue
            tasks = entry.tasks(self._target)
            for run in form.runs:
                if [one.identity for one in run.tasks] != [one.identity for one in tasks]:
                    raise InputError("forms", f"{form.name} has changed since it was tuned")
                if tasks[0].code:
                    given = (own.with_code(one, tasks, True) for one in run.tasks)
                    run.header = dataclasses.replace(run.header, tasks=tuple(given))
            self._tasks[form] = tasks

    def _tune(self) -> None:
        record, rounds = self._record, turns(self._record.budget)
        for number in range(1, len(rounds) + 1):
            for seed in range(len(record.seeds)):
                which = f", seed {seed + 1} of {len(record.seeds)}" * (len(record.seeds) > 1)
                which += f", round {number} of {len(rounds)}" * (len(rounds) > 1)
                for form in record.tuned:
                    record.job.say(f"Tuning {form.name}{which}")
                    self._take_turn(form, seed, rounds[:number])
            if number < len(rounds):
                self._describe()
                storage.save(record)

    def _take_turn(self, form: Form, seed: int, so_far: Sequence[Budget]) -> None:
        if (turn := _left(so_far, form.runs[seed] if seed < len(form.runs) else None)) is None:
            return
        limits = {"trials": turn.trials, "seconds": turn.seconds, "gpus": self._gpus}
        with self._lock:
            if self._scope.cancelled:
                raise client.CancelledError("The comparison was stopped.")
            if seed == len(form.runs):
                out, number = storage.run_folder(self._record, form, seed), self._record.seeds[seed]
                run = session.start(
                    self._tasks[form], seed=number, warm_start=False, out=out, **limits
                )
                form.runs.append(run)
                storage.save(self._record)
            elif (run := form.runs[seed]) in self._broken:
                return
            else:
                resumption.resume(run, trials=turn.trials, seconds=turn.seconds, gpus=self._gpus)
            self._at_work = run
        run.job.idle.wait()
        # With no valid trial so far, more may help. With a best, it is the tuner that failed.
        if run.problem and run.history.found_any:
            self._broken.add(run)
            form.remark(f"a search ended after {len(run.trials)} trials: {run.problem}")

    def _time_again(self, forms: Sequence[Form]) -> None:
        bests = [run.best for form in forms for run in form.runs if run.best]
        rounds = iter(
            final_times.time_again(bests, self._devices[0], lambda: self._scope.cancelled)
        )
        for form in forms:
            seeds = [next(rounds) if run.best else [] for run in form.runs]
            form.times = [[one.timing.seconds for one in seed if one.timing] for seed in seeds]
            for failed in (one for seed in seeds for one in seed if one.timing is None):
                form.remark(f"timing its best again failed: {failed.reason}")

    def _describe(self) -> None:
        """Keeps each best's stages and code, so that they outlive the functions."""
        for form in self._record.tuned:
            if not (best := form.best):
                continue
            seed = next(i for i, run in enumerate(form.runs) if run.history.best is best)
            if self._described.get(form) == (seed, best.number):
                continue
            self._record.job.say(f"Reading the best kernel of {form.name}")
            try:
                kernel = best.kernel
            except client.CancelledError:
                raise
            except WorkbenchError as error:
                form.remark(f"its best kernel cannot be shown: {error}")
                continue
            texts = {language: kernel.text(language) for language in kernel.texts}
            schedule, loops = (one if one in texts else "tir" for one in ("python", "loops"))
            source = next(language for language, text in texts.items() if text == kernel.source)
            form.texts = {
                "schedule": Text(schedule, texts[schedule]),
                "loops": Text(loops, texts[loops]),
                "tir": Text("tir", kernel.tir),
                "kernel": Text(source, kernel.readable),
            }
            form.stages, self._described[form] = kernel.stages, (seed, best.number)
