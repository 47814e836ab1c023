"""Ansor's features of schedules, extracted in forked processes.

Where a statement's count of operations does not fit a float exactly, TVM's extractor can read
past the end of a vector, and this build of it then aborts. That must cost one schedule's features.
"""

import faulthandler
import os
import pickle
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from tvm.auto_scheduler import feature

_LEAST_SHARE = 8  # Schedules for each process. A fork costs about as much as two of them.


def extract(task: Any, states: Sequence[Any], processes: int) -> list[np.ndarray | None]:
    """A row for each statement; all zeros for an invalid schedule, and None where TVM aborted."""
    found: list[np.ndarray | None] = [None] * len(states)
    processes = max(min(processes, len(states) // _LEAST_SHARE), 1)
    shares = [list(range(first, len(states), processes)) for first in range(processes)]
    running = [_Child(task, states, share) for share in shares if share]
    while running:
        child = running.pop(0)
        rows = child.result()
        for place, one in zip(child.places, rows, strict=False):
            found[place] = one
        if rest := child.places[len(rows) + 1 :]:
            running.append(_Child(task, states, rest))
    return found


class _Child:
    def __init__(self, task: Any, states: Sequence[Any], places: list[int]) -> None:
        self.places = places
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._pid = os.fork()
        if not self._pid:
            try:
                faulthandler.disable()
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                for place in places:
                    (rows,) = feature.get_per_store_features_from_states([states[place]], task)
                    self._file.write(pickle.dumps(np.asarray(rows, np.float32)))
            finally:
                os._exit(0)

    def result(self) -> list[np.ndarray]:
        """As far as it got."""
        os.waitpid(self._pid, 0)
        with self._file as file:
            size, rows = file.seek(0, os.SEEK_END), []
            file.seek(0)
            while file.tell() < size:
                rows.append(pickle.load(file))
        return rows
