"""Ansor's cost model: trees that score each statement, and whose scores add up to a speed."""

import faulthandler
import os
import pickle
import tempfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import xgboost
from tvm.auto_scheduler import feature
from tvm.auto_scheduler.cost_model import cost_model, xgb_model

from workbench.engine.relay.ansor.states import steps_of

# Stock Ansor ignores its model for 100 trials, and grows deeper trees until they fit exactly.
_LEAST_TIMES = 6
_TREES = 60
_PARAMS = {"max_depth": 6, "gamma": 0.001, "min_child_weight": 0, "eta": 0.2, "verbosity": 0}
_REFIT_GROWTH = 1.05
_MOST_KNOWN = 20_000


class Model(cost_model.PythonBasedModel):
    """A score is a speed as a share of the fastest trial's, or minus infinity if it cannot run."""

    def __init__(self, task: Any, seed: int, processes: int) -> None:
        super().__init__()
        xgb_model.xgb = xgboost  # Its helpers rely on the stock model to import this.
        self._task, self._processes = task, processes
        self._random = np.random.default_rng(seed)
        self._params = _PARAMS | {"seed": seed % 2**31, "nthread": 1, "base_score": 0}
        self._rows: list[np.ndarray] = []
        self._speeds: list[float] = []
        self._trees: xgboost.Booster | None = None
        self._fitted = 0
        self._known: dict[str, np.ndarray | None] = {}

    @property
    def is_trained(self) -> bool:
        return self._trees is not None

    def learn(self, states: Sequence[Any], times: Sequence[float | None]) -> None:
        for rows, seconds in zip(self._features(states), times, strict=True):
            if rows is not None and rows.any():
                self._rows.append(rows)
                self._speeds.append(1 / seconds if seconds else 0)
        speeds = np.array(self._speeds)
        if np.count_nonzero(speeds) >= _LEAST_TIMES and len(speeds) > self._fitted * _REFIT_GROWTH:
            shares = speeds / speeds.max()
            # The fast ones count for more, but a failure must count for something.
            data = xgb_model.pack_sum_xgbmatrix(self._rows, shares, None, shares + 0.05)
            loss = xgb_model.pack_sum_square_error
            self._trees = xgboost.train(self._params, data, _TREES, obj=loss)
            self._fitted = len(speeds)

    def predict(self, task: Any, states: Sequence[Any]) -> np.ndarray:
        found = self._features(states)
        scores = self._random.uniform(0, 1, len(found))
        known = [place for place, rows in enumerate(found) if rows is not None]
        if self._trees is not None and known:
            data, packs = xgb_model.feature_to_pack_sum_xgbmatrix([found[i] for i in known])
            summed = xgb_model.predict_throughput_pack_sum(self._trees.predict(data), packs)
            scores[known] = np.maximum(summed, 1e-3)  # Parents are drawn in proportion to these.
        scores[[rows is not None and not rows.any() for rows in found]] = -np.inf
        return scores

    def _features(self, states: Sequence[Any]) -> list[np.ndarray | None]:
        """Evolution keeps offering the same schedules, and extracting is most of its cost."""
        keys = [repr(steps_of(self._task, state)) for state in states]
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        new = {k: state for k, state in zip(keys, states, strict=True) if k not in self._known}
        found = extract_features(self._task, list(new.values()), self._processes)
        self._known.update(zip(new, found, strict=True))
        return [self._known[key] for key in keys]


# Ansor's features of schedules, extracted in forked processes.
# Where a statement's count of operations does not fit a float exactly, TVM's extractor can read
# past the end of a vector, and this build of it then aborts. That must cost only one schedule.
_LEAST_SHARE = 8  # Schedules for each process. A fork costs about as much as two of them.


def extract_features(task: Any, states: Sequence[Any], processes: int) -> list[np.ndarray | None]:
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
