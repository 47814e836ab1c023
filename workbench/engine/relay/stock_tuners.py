"""AutoTVM's own tuners as searchers. They choose in batches, as in their own loop."""

import math
import random
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any
from unittest import mock

import numpy as np
from tvm import autotvm
from tvm.autotvm.tuner.xgboost_cost_model import XGBoostCostModel

from workbench.engine import clock, search_worker
from workbench.engine.messages import Activity, Event
from workbench.engine.outcome import Outcome
from workbench.engine.relay import functions, templates
from workbench.engine.relay.measure_option import batch_size, to_result
from workbench.engine.search_loop import Entry, Proposal, Searcher
from workbench.search.encoding import Encoding

_MOST_REPEATS = 2_000  # In a row, after which a tuner counts as having no more to try.


class _KnobTuner(autotvm.tuner.XGBTuner):
    """Its knobs' features are worked out here, since a pool would have to pickle the task."""

    def __init__(self, task: Any) -> None:
        with mock.patch.object(XGBoostCostModel, "_reset_pool"):
            super().__init__(task, feature_type="knob", loss_type="reg", num_threads=1)
        model, encoding = self.cost_model, Encoding(task.space)
        model._reset_pool = lambda *_: None

        def features(indices: Sequence[int]) -> Any:
            places = np.unravel_index(np.array(indices, dtype=int), encoding.sizes, order="F")
            return np.hstack([t[at] for t, at in zip(encoding.tables, places, strict=True)])

        model._get_feature = features


def _xgb_tuner(task: Any) -> Any:
    if task.func is None:  # It has no loops to take features from.
        return _KnobTuner(task)
    tuner = autotvm.tuner.XGBTuner(task, loss_type="reg")
    model, features_of = tuner.cost_model, tuner.cost_model._get_feature

    def features(indices: Sequence[int]) -> Any:
        model.pool._timeout = functions.SECONDS  # Its processes call the template.
        return features_of(np.array(indices, dtype=object))  # numpy rounds those beyond 63 bits.

    model._get_feature = features
    return tuner


STOCK: dict[str, Callable[[Any], Any]] = {
    "xgb": _xgb_tuner,
    "ga": autotvm.tuner.GATuner,
    "random": autotvm.tuner.RandomTuner,
    "grid": autotvm.tuner.GridSearchTuner,
    "droplet": autotvm.tuner.DropletTuner,
}


def run_in_turn(
    search: search_worker.Search, tasks: Sequence[Any], weights: Sequence[float]
) -> None:
    """Gives each task its share of what is left. Small spaces go first, and may leave some."""
    request = search.request
    random.seed(request.seed)
    np.random.seed(request.seed % 2**32)  # noqa: NPY002 - the tuners draw from this generator.
    deadline = clock.now() + (request.seconds or math.inf)
    size = batch_size(request.builders, search.measurer)
    places = sorted(range(len(tasks)), key=lambda place: len(tasks[place].config_space))
    for done, place in enumerate(places):
        task, part = tasks[place], weights[place] / sum(weights[one] for one in places[done:])
        left = (request.trials or sys.maxsize) - search.sent
        tried = {trial.index for trial in request.earlier if trial.task == place}
        share = min(math.ceil(round(left * part, 6)), len(task.config_space) - len(tried))
        if share and place not in search.dropped:
            until = clock.now() + (deadline - clock.now()) * part
            searcher = Stock(STOCK[request.tuner](task), size, search.emit, until)
            search.run([Entry(place, request.tasks[place], searcher)], share)
            searcher.close()


class Stock(Searcher):
    """With the run's seed and its earlier results, a resumed tuner retraces its steps.

    A config that comes up again, as GATuner's do, gets the result that it had.
    """

    def __init__(
        self, tuner: Any, size: int, emit: Callable[[Event], None], until: float = math.inf
    ) -> None:
        self._tuner, self._size, self._emit, self._until = tuner, size, emit, until
        self._has_model = isinstance(tuner, autotvm.tuner.XGBTuner)
        self._known: dict[int, Outcome] = {}
        self._batch: list[int] | None = None
        self._waiting: list[Proposal] = []

    def take_up(self, index: int, outcome: Outcome) -> None:
        self._known[index] = outcome

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        self._known[proposal.index] = outcome

    def ask(self) -> "Proposal | Future[None] | None":
        repeats = -len(self._known)
        while not self._waiting:
            if any(index not in self._known for index in self._batch or ()):
                return Future()  # The loop asks again after each result.
            if clock.now() >= self._until or repeats > _MOST_REPEATS:
                return None
            self._learn()
            if not self._tuner.has_next():
                return None
            self._choose()
            repeats += len(self._batch or ()) or 1
        return self._waiting.pop(0)

    def _learn(self) -> None:
        if self._batch is not None:
            self._update([(index, self._known[index]) for index in self._batch])
        elif self._has_model and self._known:  # All at once, as retracing would repeat every fit.
            self._update(list(self._known.items()))
            if self._tuner.train_ct:
                self._tuner.train_ct = len(self._known) // self._tuner.plan_size

    def _update(self, results: Sequence[tuple[int, Any]]) -> None:
        task = self._tuner.task
        entities = [task.config_space.get(index) for index, _ in results]
        inputs = [autotvm.MeasureInput(task.target, task, entity) for entity in entities]
        if self._has_model:
            self._emit(Activity("XGBTuner is fitting its model and choosing the next configs"))
        self._tuner.update(inputs, [to_result(outcome) for _, outcome in results])
        if self._has_model:
            self._emit(Activity(None))

    def _choose(self) -> None:
        entities = self._tuner.next_batch(self._size)
        self._batch = [int(entity.index) for entity in entities]
        predicted = dict(zip(self._batch, self._predictions(entities), strict=True))
        self._waiting = [
            Proposal(index, templates.config_at(self._tuner.task, index), seconds)
            for index, seconds in predicted.items()
            if index not in self._known
        ]

    def _predictions(self, entities: Sequence[Any]) -> Sequence[float | None]:
        """XGBTuner's model gives a speed, as a share of the best that it was fitted to."""
        tuner = self._tuner
        if not (self._has_model and entities and tuner.train_ct):
            return [None] * len(entities)
        best = max(tuner.ys[: tuner.cost_model._sample_size])
        shares = np.maximum(tuner.cost_model.predict([one.index for one in entities]), 1 / 32)
        return [tuner.task.flop / (best * float(share)) for share in shares]

    def close(self) -> None:
        if self._has_model:
            self._tuner.cost_model._close_pool()
