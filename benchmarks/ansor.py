"""Ansor through the workbench beside stock Ansor: one compute, one device, as many trials each.

Stock Ansor has its default builder, runner, policy and cost model. Each side's clock runs from
its first call to its last trial, and the two best schedules are then timed in turns by one timer.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ["TOPHUB_LOCATION"] = "NONE"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # Stock builders import the function.

import forms
from tvm import auto_scheduler

import workbench as wb
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.targets import host
from workbench.targets.device import local_devices

# Case C on a padded input: stock Ansor can abort on a guard (see docs/reference/engines.md).
ARGS = (230, 3, 64, 7, 2, 0)


def tune_stock(task, function, trials, log):
    if task.target.kind == "cuda":
        wb.enable_cuda()
    auto_scheduler.register_workload(function.__name__, function)
    started = time.monotonic()
    hardware = auto_scheduler.HardwareParams(*task.compute["hardware"])
    stock = auto_scheduler.SearchTask(
        function, ARGS, target=task.target.tvm, hardware_params=hardware
    )
    options = auto_scheduler.TuningOptions(
        trials,
        builder=auto_scheduler.LocalBuilder(n_parallel=host.cores()),
        measure_callbacks=[auto_scheduler.RecordToFile(str(log))],
        verbose=0,
    )
    stock.tune(options)
    seconds = time.monotonic() - started
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    valid = [row for row in rows if not row["r"][1]]
    if not valid:
        sys.exit("Stock Ansor measured nothing, so there is nothing to compare with.")
    best = min(valid, key=lambda row: statistics.fmean(row["r"][0]))
    return {"trials": len(rows), "valid": len(valid), "seconds": seconds}, best["i"][1][1]


def tune_ours(function, target, trials, seed):
    started = time.monotonic()
    run = wb.tune(function, target, args=ARGS, trials=trials, seed=seed).wait()
    counts = {"trials": len(run.trials), "valid": sum(trial.ok for trial in run.trials)}
    return run, counts | {"seconds": time.monotonic() - started}


def timed_in_turns(task, schedules):
    with contextlib.closing(Measurer(local_devices(task.target), 1, engine=RELAY)) as measurer:

        def once(steps):
            config = {"payload": steps}
            future = measurer.measure(task.for_engine(), config, thorough=True, build_seconds=60)
            return future.result().timing.seconds

        rounds = [[once(steps) for steps in schedules] for _ in range(3)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", nargs="?", default="padded", help="a function in tests/forms.py")
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=2, help="runs of the workbench's")
    options = parser.parse_args()
    function = getattr(forms, options.form)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TVM_WORKBENCH_RUNS"] = folder
        ours = [
            tune_ours(function, options.target, options.trials, s) for s in range(options.seeds)
        ]
        print([one for _, one in ours], [run for run, _ in ours], file=sys.stderr)
        task = ours[0][0].tasks[0]
        stock, steps = tune_stock(task, function, options.trials, Path(folder, "stock.json"))
        bests = timed_in_turns(task, [steps, *(run.best.config.payload for run, _ in ours)])
    print(f"{options.form} on {ours[0][0].device}, {host.cores()} cores")
    sides = [("stock", stock), *((f"workbench, seed {i}", one) for i, (_, one) in enumerate(ours))]
    for (name, side), best in zip(sides, bests, strict=True):
        rate = 60 * side["trials"] / side["seconds"]
        print(
            f"{name}: {side['trials']} trials, {side['valid']} valid, {side['seconds']:.0f} s, "
            f"{rate:.0f} a minute ({rate / (60 * stock['trials'] / stock['seconds']):.1f}× stock), "
            f"best {best * 1e6:.1f} µs ({bests[0] / best:.2f}× as fast as stock's)"
        )


if __name__ == "__main__":
    main()
