"""Several tuners on one task, or one op, and one budget."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from workbench import backends, models, ops, upward, wording
from workbench.backends import TUNERS
from workbench.engine import client
from workbench.errors import InputError, WorkbenchError
from workbench.job import Job
from workbench.runs import Run, verdict
from workbench.tasks import Task
from workbench.tuning import options, session
from workbench.tuning.final_times import time_again

DEFAULT_TUNERS = ("fast", "xgb", "random")
DEFAULT_SECONDS = 20


def race(
    task: Task | ops.Op,
    tuners: Sequence[str] = DEFAULT_TUNERS,
    *,
    target: object = None,
    seconds: float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    gpus: Sequence[int] | None = None,
) -> Race:
    """Gives each tuner the same budget (by default 20 s) and a cold start.

    They take turns, so that each has the whole machine. It returns once the first has begun.
    Given an op and its `target`, AutoTVM's tuners share their budget among all of its templates.
    """
    if not isinstance(task, Task | ops.Op):
        wanted = "an op or one task, such as tasks[0]"
        raise InputError("task", f"needs {wanted}, not {wording.quoted(task)}")
    if isinstance(task, Task) and target is not None:
        raise InputError("target", "is for an op; a task has its own")
    names = [_entered(task, one) for one in wording.listed(tuners)]
    if len(names) < 2:
        raise InputError("tuners", "a race needs two or more")
    seconds = DEFAULT_SECONDS if seconds is trials is None else seconds
    shared = {"seconds": seconds, "trials": trials, "seed": options.seed_from(seed), "gpus": gpus}
    # All are extracted now, so that whatever cannot run says so before any turn is spent.
    turns = [(name, _tasks_for(task, target, name)) for name in names]
    return Race(turns, shared | {"warm_start": False})


def rivals(task: Task) -> tuple[str, ...]:
    """The tuners that can race on what it computes."""
    return tuple(TUNERS) if task.stands_for_op and task.op else task.tuners


def _entered(subject: Task | ops.Op, tuner: object) -> str:
    name = options.tuner_named(tuner, "tuners")
    if isinstance(subject, Task) and name not in rivals(subject):
        options.tuner_for(subject, name, "tuners")  # It says why not.
    return name


def _tasks_for(subject: Task | ops.Op, target: object, tuner: str) -> Sequence[Task]:
    if not isinstance(subject, Task):
        return models.extract(subject, target, tuner=tuner)
    backend = subject.backend if tuner in subject.backend.tuners else backends.BY_TUNER[tuner]
    if subject.stands_for_op and subject.op and backend is not subject.backend:
        return backend.extract(subject.op, subject.target)
    return [backend.adopt(subject)]


def _best_of(run: Run) -> str:
    return run.history.best.result if run.history.best else "no best"


class Race:
    """`runs` has one run for each tuner that has started."""

    def __init__(self, turns: Sequence[tuple[str, Sequence[Task]]], shared: dict[str, Any]) -> None:
        self.task, self.tuners = turns[0][1][0], [tuner for tuner, _ in turns]
        self.problem: str | None = None
        self._turns, self._shared = turns, shared
        self._runs = [session.start(turns[0][1], tuner=self.tuners[0], **shared)]
        self._lock, self._stopped = threading.Lock(), False
        self.job = Job()
        self.job.start(self._take_turns, self.stop)

    @property
    def runs(self) -> list[Run]:
        return list(self._runs)

    @property
    def running(self) -> bool:
        return self.job.busy

    @property
    def standings(self) -> list[verdict.Standing]:
        """The finished runs by the whole op's time, fastest first. A function's race has none."""
        return verdict.standings(self.runs)

    def _take_turns(self) -> None:
        try:
            for tuner, tasks in self._turns[1:]:
                self._runs[-1].job.idle.wait()
                with self._lock:
                    if self._stopped:
                        return
                    self._runs.append(session.start(tasks, tuner=tuner, **self._shared))
            self._runs[-1].job.idle.wait()
            self._time_again([one.run for one in self.standings])
        except client.CancelledError:
            pass
        except WorkbenchError as error:
            self.problem = str(error)

    def _time_again(self, runs: Sequence[Run]) -> None:
        def heed_stop() -> None:
            if self._stopped:
                raise client.CancelledError("The race was stopped.")

        if bests := [run.best for run in runs if run.best]:
            self.job.say("Timing the bests again")
            device = bests[0].task.devices(self._shared["gpus"])[0]
            for run, rounds in zip(runs, time_again(bests, device, heed_stop), strict=True):
                run.final_times = [one.timing.seconds for one in rounds if one.timing]

    def stop(self) -> None:
        """Stops the tuner at work, and starts no more."""
        with self._lock:
            self._stopped = True
            self._runs[-1].stop()

    def wait(self, timeout: float | None = None) -> Race:
        self.job.wait(timeout, lambda: self.problem)
        return self

    def __repr__(self) -> str:
        runs, standings = self.runs, self.standings
        if standings:
            rest = [run for run in runs if all(one.run is not run for one in standings)]
            told = [f"{one.run.tuner} {one}" for one in standings]
            told += [f"{run.tuner} {verdict.unranked(run)}" for run in rest]
        else:
            told = [f"{run.tuner} {verdict.cut_short(run) or _best_of(run)}" for run in runs]
        if not self.running:
            told += [f"{tuner} never began" for tuner in self.tuners[len(runs) :]]
        results = "whole op " * bool(standings) + ", ".join(told)
        names = {task.name for _, tasks in self._turns for task in tasks}
        on = self.task.op if len(names) > 1 and self.task.op else self.task.name
        return f"<Race on {on}{', running' if self.running else ''}: {results}>"

    def _ipython_display_(self, **_: Any) -> None:
        upward.widgets.show_race(self)
