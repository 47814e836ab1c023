"""Keeps builds that will be timed again, so that the end of a run need not make them twice."""

import hashlib
import heapq
import shutil
import tempfile
import threading
from pathlib import Path

from workbench.engine import client, wire
from workbench.engine.messages import Built, TaskSpec
from workbench.space import Config

_MOST_TRIALS = 24


def temporary(engine: str) -> "tempfile.TemporaryDirectory[str]":
    """A folder for a shelf. A worker that is being killed may still write there as it goes."""
    return tempfile.TemporaryDirectory(dir=client.scratch(engine), ignore_cleanup_errors=True)


def name_of(task: TaskSpec, config: Config | None, is_check: bool) -> str:
    """A search adds its conditions to the task. A user's template is built by a config's index."""
    built = {name: value for name, value in task.items() if name != "rule"}
    choice = None if config is None else [sorted(config.items()), config.payload]
    index = config.index if config and task.get("template") else None
    return hashlib.sha256(wire.dumps([built, choice, index, is_check]).encode()).hexdigest()


class Shelf:
    """Any process that knows its folder finds the builds that another has kept."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._trials: list[tuple[float, str, str]] = []  # A heap, with the slowest on top.
        self._lock = threading.Lock()

    def find(self, name: str) -> Built | None:
        listing = Path(self.folder, name)
        return wire.loads(listing.read_bytes()) if listing.exists() else None

    def keep(self, name: str, built: Built, files: str) -> None:
        """`files` is the build's folder, inside the shelf's."""
        (draft := Path(files, "listing")).write_text(wire.dumps(built))
        draft.replace(Path(self.folder, name))

    def keep_trial(self, name: str, built: Built, files: str, seconds: float) -> None:
        """Only the fastest stay, so none may be looked for until the search has ended."""
        self.keep(name, built, files)
        with self._lock:
            heapq.heappush(self._trials, (-seconds, name, files))
            if len(self._trials) > _MOST_TRIALS:
                _, slowest, its_files = heapq.heappop(self._trials)
                Path(self.folder, slowest).unlink(missing_ok=True)
                shutil.rmtree(its_files, ignore_errors=True)
