"""Runs a tuner inside a worker, and reports each trial through an AutoTVM callback."""

import math
import random
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from tvm import autotvm

from workbench.engine import worker
from workbench.engine.measurer import BUILD_SECONDS, Measurer
from workbench.engine.outcome import Outcome
from workbench.engine.relay import templates
from workbench.engine.relay.fast_tuner import FastTuner, Pipeline
from workbench.engine.relay.measure_option import PoolBuilder, PoolRunner
from workbench.engine.wire import Message
from workbench.search.evidence import Experience
from workbench.space import Knob, Space
from workbench.targets.device import Device

STOCK: dict[str, Callable[[Any], Any]] = {
    "xgb": lambda task: autotvm.tuner.XGBTuner(task, loss_type="reg"),
    "ga": autotvm.tuner.GATuner,
    "random": autotvm.tuner.RandomTuner,
    "grid": autotvm.tuner.GridSearchTuner,
    "droplet": autotvm.tuner.DropletTuner,
}


class Reporter:
    """An AutoTVM callback that sends each trial to the caller, once."""

    def __init__(self, tasks: Sequence[Any]) -> None:
        self._tasks = tasks
        self.pipeline: Pipeline | None = None
        self.sent = 0

    def __call__(self, tuner: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        for trial, result in zip(inputs, results, strict=True):
            if not getattr(result, "reported", False):
                result.reported = True
                self.sent += 1
                worker.emit(
                    {
                        "kind": "trial",
                        "task": self._tasks.index(trial.task),
                        "index": int(trial.config.index),
                        "outcome": result.outcome.to_dict(),
                        "predicted": result.predicted,
                        "screened": self.pipeline.screened if self.pipeline else 0,
                        "skipped": self.pipeline.skipped if self.pipeline else [],
                    }
                )
        for message in worker.inbox():
            if self.pipeline:
                self.pipeline.drop(self._tasks[message["drop"]])


def tune(
    tasks: list[Message],
    places: list[list[list[int]]] | None,
    untuned: int,
    devices: list[Message],
    builders: int,
    tuner: str,
    budget: Message,
    seed: int,
    experience: list[Message],
) -> None:
    """Tunes until the trials run out. The caller ends this worker when the time does.

    `places` has the choices that are left to each task's knobs. Indices then count among those.
    """
    measurer = Measurer([Device(**device) for device in devices], builders)
    baseline = measurer.measure(tasks[untuned], None, thorough=True)
    reporting = threading.Thread(target=_report_untuned, args=(untuned, baseline))
    reporting.start()
    builder = PoolBuilder(lambda _: measurer, builders, BUILD_SECONDS)
    restored = [templates.restore_with_space(task) for task in tasks]
    for task, kept in zip(restored, places or (), strict=False):
        _narrow(task.config_space, kept)
    reporter = Reporter(restored)
    if tuner == "fast":
        builder.set_task(restored[0])
        reporter.pipeline = Pipeline(fast_tuners(restored, seed, experience), builder, [reporter])
        reporter.pipeline.run(budget["trials"] or sys.maxsize, None, budget["early_stopping"])
    else:
        tune_in_turn(tuner, seed, restored, [1] * len(restored), builder, reporter, budget)
    reporting.join()


def fast_tuners(tasks: Sequence[Any], seed: int, experience: list[Message]) -> list[FastTuner]:
    tuners = [FastTuner(task, seed=seed + i) for i, task in enumerate(tasks)]
    for earlier in experience:
        space = Space(tuple(Knob(**knob) for knob in earlier["knobs"]))
        tuners[earlier["task"]]._recall(Experience(space, earlier["indices"], earlier["seconds"]))
    return tuners


def _narrow(space: Any, places: Sequence[Sequence[int]]) -> None:
    for knob, kept in zip(space.space_map.values(), places, strict=True):
        knob.entities = [knob.entities[place] for place in kept]
    space.clear_cache()


def _predictions(tuner: Any, batch: Sequence[Any]) -> dict[int, float]:
    """XGBTuner's model gives a speed, as a share of the best that it was fitted to."""
    if not batch or not tuner.train_ct:
        return {}
    indices = [config.index for config in batch]
    best = max(tuner.ys[: tuner.cost_model._sample_size])
    shares = np.maximum(tuner.cost_model.predict(np.array(indices)), 1 / 32)
    return dict(zip(indices, (tuner.task.flop / (best * shares)).tolist(), strict=True))


def _report_untuned(task: int, baseline: "Future[Outcome]") -> None:
    if baseline.exception() is None:  # Otherwise the trials meet the same error, and raise it.
        worker.emit({"kind": "untuned", "task": task, "outcome": baseline.result().to_dict()})


def tune_in_turn(
    name: str,
    seed: int,
    tasks: Sequence[Any],
    weights: Sequence[float],
    builder: PoolBuilder,
    reporter: Reporter,
    budget: Message,
) -> None:
    """Gives each task its share of what is left. Small spaces go first, and may leave some."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002 - the stock tuners draw from this generator.
    deadline = time.monotonic() + (budget["seconds"] or math.inf)
    turns = sorted(zip(tasks, weights, strict=True), key=lambda turn: len(turn[0].config_space))
    for done, (task, weight) in enumerate(turns):
        part = weight / sum(weight for _, weight in turns[done:])
        left = (budget["trials"] or sys.maxsize) - reporter.sent
        if share := min(math.ceil(round(left * part, 6)), len(task.config_space)):
            until = time.monotonic() + (deadline - time.monotonic()) * part
            tuner = STOCK[name](task)
            _tune_stock(tuner, builder, reporter, share, until, budget["early_stopping"])


def _tune_stock(
    tuner: Any,
    builder: PoolBuilder,
    reporter: Reporter,
    trials: int,
    until: float,
    early_stopping: int | None,
) -> None:
    has_next, update, next_batch = tuner.has_next, tuner.update, tuner.next_batch
    predicted: dict[int, float] = {}

    def next_batch_with_predictions(size: int) -> Any:
        predicted.update(_predictions(tuner, batch := next_batch(size)))
        return batch

    def report(trial: Any, result: Any) -> None:
        result.predicted = predicted.pop(trial.config.index, None)
        reporter(tuner, [trial], [result])

    def update_visibly(inputs: Sequence[Any], results: Sequence[Any]) -> None:
        thinking = f"{type(tuner).__name__} is fitting its model and choosing the next configs"
        worker.emit({"kind": "activity", "text": thinking})
        update(inputs, results)
        worker.emit({"kind": "activity", "text": None})

    tuner.has_next = lambda: time.monotonic() < until and has_next()
    if isinstance(tuner, autotvm.tuner.XGBTuner):
        tuner.update, tuner.next_batch = update_visibly, next_batch_with_predictions
    tuner.set_error_threshold(math.inf)
    # A stock tuner calls back only after a whole batch and a fit, which Stop would throw away.
    runner = PoolRunner(on_result=report)
    tuner.tune(trials, autotvm.measure_option(builder, runner), early_stopping, [reporter])
