"""Writes a run to its folder as it happens."""

import contextlib
import dataclasses
import fcntl
import json
import os
import re
import threading
import time
from pathlib import Path
from typing import IO, cast

from workbench import folders, notices
from workbench.errors import InputError, StorageError
from workbench.runs import files, reader
from workbench.runs.events import Event, Measured
from workbench.runs.header import Budget, Header
from workbench.runs.reader import EVENTS, FILES, FORMAT, HEADER, VERSION
from workbench.runs.run import Run
from workbench.runs.trial import Trial
from workbench.targets import Target

_LOCK_TRIES = 50


def _new_folder(header: Header, undo: contextlib.ExitStack) -> Path:
    task = header.tasks[0]
    name = Path(header.model.name).stem[:40] if header.model else (task.op or task).name
    words = f"{name}-{task.target.arch or task.target.kind}"
    folder = files.new_folder(re.sub(r"[^\w-]", "_", words)[:60])
    undo.callback(_remove_if_empty, folder)
    return folder


def _claim(out: str | os.PathLike[str], undo: contextlib.ExitStack) -> Path:
    folder = Path(out).expanduser().absolute()
    if any((folder / name).exists() for name in FILES):
        raise InputError("out", f"{folder} already holds a run; choose another folder")
    if not folder.is_dir():
        folder.mkdir(parents=True)
        undo.callback(_remove_if_empty, folder)
    return folder


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _locked(path: Path) -> IO[bytes]:
    """The lock tells readers that the run is alive. They take it too, for an instant."""
    file = folders.open_lock(path)
    for _ in range(_LOCK_TRIES):
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        time.sleep(0.01)
    file.close()
    raise StorageError(f"Another process is still writing to {path.parent}.")


def _write_header(header: Header, folder: Path) -> None:
    stored = {"format": FORMAT, "version": VERSION, **header.to_dict()}
    files.replace(folder / HEADER, json.dumps(stored) + "\n")


def create(header: Header, out: str | os.PathLike[str] | None = None) -> "Writer":
    """Makes a new run. A failure leaves nothing, so that the same start can be tried again."""
    action = f"create a run in {out or folders.runs()}"
    with files.trying_to(action), contextlib.ExitStack() as undo:
        folder = _new_folder(header, undo) if out is None else _claim(out, undo)
        task = header.tasks[0]
        texts = {EVENTS: "", task.log_name: "", **task.backend.log_files(task)}
        for name, text in texts.items():
            with (folder / name).open("x") as file:
                undo.callback((folder / name).unlink)
                file.write(text)
        writer = Writer(Run(header, folder), folder)
        undo.callback(writer.close)
        writer.open()
        _write_header(header, folder)
        undo.pop_all()
    return writer


def reopen(run: Run, moved_to: Target | None = None) -> "Writer":
    """Goes on with an ended run, from all that its folder holds by now."""
    assert run.folder is not None
    if moved_to:
        moved = (dataclasses.replace(task, target=moved_to) for task in run.tasks)
        run.header = dataclasses.replace(run.header, tasks=tuple(moved))
    writer, path = Writer(run, run.folder), run.folder / EVENTS
    try:
        writer.open()
        # An editor may have saved it otherwise, and a kill can leave half a line.
        tidy = "".join(line + "\n" for line in reader.lines(path))
        if tidy.encode() != path.read_bytes():
            files.replace(path, tidy)
            writer.close()
            writer.open()
        fresh = Run(run.header, run.folder)
        with notices.muted():  # Opening the run has reported any damage.
            list(reader.load(run.folder, fresh))
        fresh.history.changes += run.history.changes
        run.history, run.job.is_elsewhere = fresh.history, False
        writer.rewrite_log()
    except OSError as error:
        writer.close()
        raise StorageError(f"Cannot write to {run.folder}: {error.strerror}.") from error
    return writer


class Writer:
    """Every change to a run goes through `record`."""

    def __init__(self, run: Run, folder: Path) -> None:
        self.run = run
        self._folder = folder
        self._log = folder / run.tasks[0].log_name
        self._lock = threading.Lock()
        self._events: IO[bytes] | None = None
        self._left_out = run.history.left_out
        self._unwritten: list[Event] = []  # What the disk has refused. Later events refer to it.

    def open(self) -> IO[bytes]:
        if self._events is None:
            self._events = _locked(self._folder / EVENTS)
        return self._events

    def extend(self, budget: Budget) -> None:
        """Gives a resumed run its new budget, and keeps the one that it began with."""
        header = self.run.header
        self.run.header = dataclasses.replace(header, budget=budget, first_budget=header.asked)
        self.run.job.expected_trials = budget.trials
        try:
            _write_header(self.run.header, self._folder)
        except OSError as error:
            self.close()
            raise StorageError(f"Cannot write to {self._folder}: {error.strerror}.") from error

    def record(self, *events: Event) -> None:
        """The run takes the events even where the disk does not; that raises StorageError."""
        with self._lock:
            clock = self.run.job.clock
            now = round(clock() if clock else 0, 4)
            stamped = [cast(Event, {"elapsed": now, **event}) for event in events]
            for event in stamped:
                if "trial" in event:
                    numbered = cast(Measured, event)
                    numbered["trial"] = self.run.history.stored_number(numbered["trial"])
            is_kept = not folders.exiting.is_set()  # Else the run is interrupted, not failed.
            with files.trying_to(f"write to {self._folder}"):
                try:
                    written = self._append(stamped) if is_kept else []
                finally:
                    for event in stamped:
                        self.run.apply(event)
                if written:
                    self._update_log(written)

    def _append(self, events: list[Event]) -> list[Event]:
        self._unwritten += events
        files.append(self.open(), "".join(json.dumps(event) + "\n" for event in self._unwritten))
        written, self._unwritten = self._unwritten, []
        os.fsync(self.open().fileno())
        return written

    def _update_log(self, events: list[Event]) -> None:
        """TVM takes a log's fastest record, so a trial found wrong has to be rewritten."""
        if self.run.is_survey:
            return
        before, self._left_out = self._left_out, self.run.history.left_out
        if before != self._left_out or any(
            e["event"] == "retimed" or (e["event"] == "checked" and not e["timing"]) for e in events
        ):
            self.rewrite_log()
        elif added := sum(event["event"] == "measured" for event in events):
            with self._log.open("ab", buffering=0) as log:
                files.append(log, "".join(self._lines(self.run.history.trials[-added:])))

    def _lines(self, trials: list[Trial]) -> list[str]:
        header = self.run.header
        line = header.backend.log_line
        return [line(header, trial) for trial in trials if trial.task not in self._left_out]

    def rewrite_log(self) -> None:
        files.replace(self._log, "".join(self._lines(self.run.trials)))

    def close(self) -> None:
        if self._events:
            self._events.close()
            self._events = None
