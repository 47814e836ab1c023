"""Reads counters for some trials of each shipped recording. It needs a GPU and ncu.

Those trials are each new best, and a few spread evenly from the fastest to the slowest.
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

import workbench as wb
from workbench.engine import observed
from workbench.runs import events, replay
from workbench.tuning import observers

_SPREAD = 6


def chosen(run: wb.Run) -> list[wb.Trial]:
    timed = [trial for trial in run.trials if trial.ok]
    ranked = sorted(timed, key=lambda trial: trial.seconds)
    bests = [t for at, t in enumerate(timed) if all(t.seconds < u.seconds for u in timed[:at])]
    every = {
        trial.number: trial for trial in (run.best, *bests, *ranked[:: len(ranked) // _SPREAD])
    }
    return [trial for trial in every.values() if not trial.counters]


def profile(run: wb.Run) -> None:
    if not (trials := chosen(run)):
        return
    task = run.tasks[0]
    device = task.devices()[0]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:

        def build(trial: wb.Trial):
            return observers.build(trial.task, trial.config, tempfile.mkdtemp(dir=scratch))

        kernels = list(pool.map(lambda trial: trial.kernel, trials))
        readings = iter(observed.read_counters(task.engine, device, list(pool.map(build, trials))))
    with (run.folder / "events.jsonl").open("a") as file:
        for trial, kernel in zip(trials, kernels, strict=True):
            its = [next(readings) for _ in kernel.launches]
            found = observers.counters_of(kernel, its[kernel.main or 0], device.name)
            event = events.profiled(trial.number, found) | {"elapsed": run.history.elapsed}
            print(json.dumps(event, separators=(",", ":")), file=file)
    assert next(readings, None) is None


if __name__ == "__main__":
    for folder in replay.shipped().values():
        profile(wb.open(folder))
