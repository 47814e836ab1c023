"""Several tuners on one task and one budget."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from workbench import notices, wording
from workbench.errors import InputError, WorkbenchError
from workbench.runs import Run
from workbench.tasks import Task
from workbench.tuning import options, session

DEFAULT_TUNERS = ("fast", "xgb", "random")
DEFAULT_SECONDS = 20


def race(
    task: Task,
    tuners: Sequence[str] = DEFAULT_TUNERS,
    *,
    seconds: float | None = None,
    trials: int | None = None,
    seed: int | None = None,
    gpus: Sequence[int] | None = None,
) -> Race:
    """Gives each tuner the same budget (by default 20 s) and a cold start. Returns at once.

    They take turns, so that each has the whole machine.
    """
    if not isinstance(task, Task):
        raise InputError("task", f"needs one task, such as tasks[0], not {wording.quoted(task)}")
    names = [options.tuner_for(task, one, "tuners") for one in wording.listed(tuners)]
    if len(names) < 2:
        raise InputError("tuners", "a race needs two or more")
    seconds = DEFAULT_SECONDS if seconds is trials is None else seconds
    shared = {"seconds": seconds, "trials": trials, "seed": options.seed_from(seed), "gpus": gpus}
    return Race(task, names, shared | {"warm_start": False})


class Race:
    """`runs` has one run for each tuner that has started."""

    def __init__(self, task: Task, tuners: Sequence[str], shared: dict[str, Any]) -> None:
        self.task, self.tuners = task, list(tuners)
        self.problem: str | None = None
        self._shared = shared
        self._runs = [session.start([task], tuner=tuners[0], **shared)]
        self._lock, self._idle = threading.Lock(), threading.Event()
        self._stopped = False
        threading.Thread(target=self._take_turns, name="workbench-race", daemon=True).start()

    @property
    def runs(self) -> list[Run]:
        return list(self._runs)

    @property
    def running(self) -> bool:
        return not self._idle.is_set()

    def _take_turns(self) -> None:
        try:
            for tuner in self.tuners[1:]:
                self._runs[-1]._idle.wait()
                with self._lock:
                    if self._stopped:
                        return
                    self._runs.append(session.start([self.task], tuner=tuner, **self._shared))
            self._runs[-1]._idle.wait()
        except WorkbenchError as error:
            self.problem = str(error)
        finally:
            self._idle.set()

    def stop(self) -> None:
        """Stops the tuner at work, and starts no more."""
        with self._lock:
            self._stopped = True
            self._runs[-1].stop()

    def wait(self, timeout: float | None = None) -> Race:
        try:
            ended = self._idle.wait(timeout)
        except KeyboardInterrupt:
            self.stop()
            raise
        if ended and self.problem:
            notices.notify(self.problem)
        return self

    def __repr__(self) -> str:
        bests = ((run.tuner, run._history.best) for run in self.runs)
        results = ", ".join(f"{name} {best.result if best else 'no best'}" for name, best in bests)
        return f"<Race on {self.task.name}{', running' if self.running else ''}: {results}>"

    def _ipython_display_(self, **_: Any) -> None:
        from workbench.widgets import show_race

        show_race(self)
