"""Ansor's cost model: trees that score each statement, and whose scores add up to a speed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost
from tvm.auto_scheduler.cost_model import cost_model, xgb_model

from workbench.engine.relay.ansor import features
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
        found = features.extract(self._task, list(new.values()), self._processes)
        self._known.update(zip(new, found, strict=True))
        return [self._known[key] for key in keys]
