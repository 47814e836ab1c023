"""Trials needed to come within 5% of the optimum, replayed on an exhaustively measured space."""

import argparse
import json
import os
import random
import statistics
from pathlib import Path

import numpy as np
from tvm import autotvm

import workbench as wb

os.environ["TOPHUB_LOCATION"] = "NONE"


def trials_needed(tuner: autotvm.tuner.Tuner, seconds: list[float | None]) -> int:
    goal, count = 1.05 * min(filter(None, seconds)), 0
    while True:
        (config,) = tuner.next_batch(1)
        count, time = count + 1, seconds[config.index]
        if time and time <= goal:
            return count
        result = autotvm.MeasureResult((time or 1e9,), 0 if time else 1, 1.0, 0)
        tuner.update([autotvm.MeasureInput(tuner.task.target, tuner.task, config)], [result])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="made by exhaustive.py")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    table = json.loads(arguments.table.read_text())
    ours = wb.extract(wb.ops.from_dict(table["op"]), table["target"])[table["task"]]
    task = autotvm.task.create(ours.name, ours.args, table["target"])
    features = autotvm.tuner.model_based_tuner.FeatureCache()

    def stock(seed: int) -> autotvm.tuner.Tuner:
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - the stock tuner draws from this generator.
        tuner = autotvm.tuner.XGBTuner(task, loss_type="reg")
        tuner.cost_model.feature_cache = features  # Saves lowering each config for each seed.
        return tuner

    means = {}
    for name, make in {"fast": lambda seed: wb.FastTuner(task, seed=seed), "xgb": stock}.items():
        counts = [trials_needed(make(seed), table["seconds"]) for seed in range(arguments.seeds)]
        means[name] = statistics.mean(counts)
        print(f"{name}: mean {means[name]:.1f}, median {statistics.median(counts)}, {counts}")
    print(f"fast ÷ XGBTuner, mean trials: {means['fast'] / means['xgb']:.2f}")


if __name__ == "__main__":
    main()
