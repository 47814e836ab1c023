"""Keeps builds that will be timed again, so that the end of a run need not make them twice."""

import hashlib
import tempfile
from pathlib import Path

from workbench.engine import client, wire
from workbench.engine.messages import Built, TaskSpec
from workbench.space import Config


def temporary(engine: str) -> "tempfile.TemporaryDirectory[str]":
    """A folder for a shelf. A worker that is being killed may still write there as it goes."""
    return tempfile.TemporaryDirectory(dir=client.scratch(engine), ignore_cleanup_errors=True)


class Place:
    """Where one build is listed. Any process that knows the shelf's folder finds it there."""

    def __init__(self, shelf: str, task: TaskSpec, config: Config | None, is_check: bool) -> None:
        # A search adds its conditions to the task, and may number the configs otherwise.
        built = {name: value for name, value in task.items() if name != "rule"}
        choice = None if config is None else [dict(sorted(config.items())), config.payload]
        name = hashlib.sha256(wire.dumps([built, choice, is_check]).encode()).hexdigest()
        self._file = Path(shelf, name)

    def find(self) -> Built | None:
        return wire.loads(self._file.read_bytes()) if self._file.exists() else None

    def keep(self, built: Built, folder: str) -> None:
        """`folder` has the build's files, and lies on the shelf."""
        (draft := Path(folder, "listing")).write_text(wire.dumps(built))
        draft.replace(self._file)
