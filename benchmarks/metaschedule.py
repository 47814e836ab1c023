"""MetaSchedule through the workbench beside stock MetaSchedule: one function, as many trials each.

Stock's clock runs over `tune_tir`, with TVM imported already. The workbench's runs from its first
call, which in the first run starts both engines, to its checked best. The best schedules are then
timed in turns by one timer.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workbench as wb
from workbench.engine import interpreters
from workbench.engine.measurer import Measurer
from workbench.logs.metaschedule import RECORDS
from workbench.targets import host
from workbench.targets.device import local_devices

CASE_B = wb.ops.conv2d((1, 512, 7, 7), (512, 512, 3, 3), padding=1)
FAILED_SECONDS = 1e10


def tune_ours(target, trials, seed):
    started = time.monotonic()
    run = wb.tune(CASE_B, target, engine="relax", trials=trials, seed=seed).wait()
    counts = {"trials": len(run.trials), "valid": sum(trial.ok for trial in run.trials)}
    return run, counts | {"seconds": time.monotonic() - started}


def tune_stock(task, trials, folder):
    function = task.for_engine()["relax"]["function"]
    asked = {"function": function, "target": task.database["target"], "trials": trials}
    (folder / "asked.json").write_text(json.dumps(asked | {"cores": host.cores()}))
    script = Path(__file__).with_name("stock_metaschedule.py")
    subprocess.run(
        [interpreters.python_for("relax"), script, folder],
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    rows = [json.loads(line)[1] for line in (folder / RECORDS).read_text().splitlines()]
    if not (valid := [row for row in rows if row[1] and row[1][0] < FAILED_SECONDS]):
        sys.exit("Stock MetaSchedule measured nothing, so there is nothing to compare with.")
    instructions, decisions = min(valid, key=lambda row: statistics.fmean(row[1]))[0]
    best = task.space.config_of(instructions, decisions)
    seconds = float((folder / "seconds").read_text())
    return best, {"trials": trials, "valid": len(valid), "seconds": seconds}


def timed_in_turns(task, configs):
    with contextlib.closing(Measurer(local_devices(task.target), 1, engine="relax")) as measurer:

        def once(config):
            what = task.for_engine(), config
            return measurer.measure(*what, thorough=True, build_seconds=60).result().timing.seconds

        rounds = [[once(config) for config in configs] for _ in range(3)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--trials", type=int, default=192)
    parser.add_argument("--seeds", type=int, default=2, help="runs of the workbench's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TVM_WORKBENCH_RUNS"] = folder
        ours = [tune_ours(options.target, options.trials, seed) for seed in range(options.seeds)]
        print([one for _, one in ours], [run for run, _ in ours], file=sys.stderr)
        task = ours[0][0].tasks[0]
        theirs, stock = tune_stock(task, options.trials, Path(folder))
        print(stock, theirs, file=sys.stderr)
        bests = timed_in_turns(task, [theirs, *(run.best.config for run, _ in ours)])
    print(f"{CASE_B} on {ours[0][0].device}, {host.cores()} cores")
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
