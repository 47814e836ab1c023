"""Opens a saved run or any tuning log as a Run, and follows a log that is still growing."""

import threading
import time
import weakref
from pathlib import Path

from workbench import notices
from workbench.errors import InputError, WorkbenchError
from workbench.logs import metaschedule, records
from workbench.logs.record import Problem
from workbench.runs import logged_ansor, reader, summary
from workbench.runs.header import LOG, Budget, Header
from workbench.runs.journal import Journal
from workbench.runs.run import Run
from workbench.tasks import TaskList

_MOST_PROBLEMS = 10
_POLL_SECONDS = 0.25


def open_any(
    path: reader.PathLike,
    *,
    task: int | str | None = None,
    follow: bool = False,
    compute: object = None,
    reference: object = None,
) -> Run:
    """A saved run, or a log of AutoTVM, Ansor or MetaSchedule. It needs no TVM.

    Of a log, `task` keeps one task, by its place or its label, and `follow` goes on reading
    what another process adds, until `stop()`. Neither a run nor a log holds code, so to show
    kernels of your own function, or from Ansor's log, give that function or op as `compute`.
    A run that was checked against a `reference` needs that too, to take more trials.
    """
    computes = logged_ansor.checked(compute)
    if reference is not None and not computes:
        raise InputError("reference", "goes with compute, the function that it is a reference for")
    if not is_log(path):
        if task is not None or follow:
            raise InputError("follow" if follow else "task", "is for logs, and this is a saved run")
        return reader.open_run(path, computes, reference)
    source = Source(path, follow)
    if computes:
        source.journal.give(computes)
    for text in source.remarks():
        notices.notify(f"{source.journal.path}, {text}")
    run = source.run(None if task is None else source.place_of(task))
    if follow:
        source.follow()
    return run


def is_log(path: reader.PathLike) -> bool:
    try:
        reader.find_folder(path)
    except InputError as error:
        if metaschedule.records_file(given := Path(path).expanduser()).is_dir():
            neither = f"{error.problem}. Nor is it a MetaSchedule database"
            raise InputError("path", neither) from None
        if not given.exists():
            raise
        return True
    return False


def remarks(problems: list[Problem]) -> list[str]:
    said = [f"line {one.line} was skipped: {one.text}." for one in problems[:_MOST_PROBLEMS]]
    more = len(problems) - _MOST_PROBLEMS
    return said + [f"and so were {more:,} more."] * (more > 0)


class Source:
    """An open log. Its runs, of all tasks or of one, grow together."""

    def __init__(self, path: reader.PathLike, growing: bool) -> None:
        self._reader = records.Reader(path)
        self.journal = Journal(self._reader.path)
        self.following = False
        self._failure: str | None = None
        self._runs: weakref.WeakSet[Run] = weakref.WeakSet()
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self.journal.take(self._reader.more())
        if not (growing and self.journal.records):
            self.journal.take(self._reader.rest())

    def remarks(self) -> list[str]:
        return remarks(self.journal.problems)

    def place_of(self, task: int | str) -> int:
        tasks = TaskList(group.task for group in self.journal.groups)
        if isinstance(task, str):
            return tasks.index(tasks[task])
        if not isinstance(task, int) or not 0 <= task < len(tasks):
            raise InputError("task", f"this log has tasks 0 to {len(tasks) - 1}, not {task!r}")
        return task

    def run(self, only: int | None) -> Run:
        with self._lock:
            run = Run(self._header(only), None)
            run.source, run.only = self, only
            self._runs.add(run)
            if self.following:
                run.job.begin(self.stop)
            self._fill(run)
            return run

    def _header(self, only: int | None) -> Header:
        groups = self.journal.groups if only is None else [self.journal.groups[only]]
        first, tasks = groups[0].records[0], tuple(group.task for group in groups)
        started = first.timestamp - first.spent if first.timestamp else 0.0
        return Header(tasks, LOG, None, Budget(), started)

    def _fill(self, run: Run) -> None:
        """Anew each time, since a wider space numbers its configs differently."""
        run.header, run.history = self._header(run.only), self.journal.history(run.only)
        if not self.following:
            self._end(run)
        run.job.touch()

    def _end(self, run: Run) -> None:
        history = run.history
        history.problem = self._failure or (
            None if history.valid else summary.why_nothing_valid(run)
        )
        history.ending = "failed" if history.problem else "finished"
        run.job.finish()

    def follow(self) -> None:
        self.following = True
        for run in self._runs:
            run.history.ending = run.history.problem = None
            run.job.begin(self.stop)
        threading.Thread(target=self._keep_reading, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep_reading(self) -> None:
        pause = _POLL_SECONDS
        while self.following and self._runs:
            last, started = self._stopped.wait(pause), time.monotonic()
            with self._lock:
                try:
                    grew = self.journal.take(self._reader.more())
                    if last:
                        self.journal.take(self._reader.rest())
                except WorkbenchError as error:
                    self._failure, last, grew = str(error), True, self.journal.take(())
                self.following = not last
                if grew or last:
                    self._fill_all()
            pause = max(_POLL_SECONDS, 5 * (time.monotonic() - started))

    def _fill_all(self) -> None:
        for run in list(self._runs):
            self._fill(run)
