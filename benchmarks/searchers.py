"""The trials that searchers need to come within 5% of the optimum of each recorded space.

It needs no GPU. The peers need: pip install optuna kernel_tuner scikit-learn
"""

import argparse
import contextlib
import io
import json
import random
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.targets import host

DEVELOPED_ON = "conv2d-direct", "cuda-matmul", "dense-mma"
STRATEGIES = (
    "genetic_algorithm",
    "diff_evo",
    "greedy_ils",
    "simulated_annealing",
    "pso",
    "bayes_opt",
)
_MOST = 300  # A search that is not there by then counts as this many.


def needed(task: wb.Task, times: list[float | None]) -> int:
    near = (at + 1 for at, one in enumerate(times) if one and one <= 1.05 * task.optimum)
    return min(next(near, _MOST), _MOST)


def ours(tuner: str, task: wb.Task, seed: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        run = task.tune(tuner=tuner, trials=_MOST, seed=seed, out=folder)
        while run.running and needed(task, [t.seconds for t in run.trials]) == _MOST:
            time.sleep(0.01)
        run.stop()
        assert run.wait().problem is None, run.problem
        return needed(task, [trial.seconds for trial in run.wait().trials])


def by_place(task: wb.Task) -> dict[tuple[int, ...], float | None]:
    """A peer sees each knob as the place of its choice."""
    return {tuple(task.space.position(at)): one for at, one in enumerate(task.recorded_times)}


def tpe(task: wb.Task, seed: int) -> int:
    """A config that it repeats, or that the space does not hold, costs it no trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, table, tried = (
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)),
        by_place(task),
        {},
    )
    for _ in range(3 * _MOST):
        trial = study.ask()
        places = tuple(trial.suggest_int(k.name, 0, k.size - 1) for k in task.space.knobs)
        study.tell(trial, table.get(places) or 1.0)
        tried |= {places: table[places]} if places in table else {}
        if (count := needed(task, [*tried.values()])) < _MOST or len(tried) == _MOST:
            break
    return count


def kernel_tuner(strategy: str, task: wb.Task, seed: int) -> int:
    """In its simulation mode, which looks times up in a cache file."""
    from constraint import FunctionConstraint
    from kernel_tuner import tune_kernel

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - its strategies draw from this generator.
    table, knobs = by_place(task), {k.name: list(range(k.size)) for k in task.space.knobs}
    costs = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 0)
    rows = {
        ",".join(map(str, places)): dict(zip(knobs, places, strict=True))
        | costs
        | {"time": (one or 1) * 1e3}
        for places, one in table.items()
    }
    about = {
        "device_name": "recorded",
        "kernel_name": "k",
        "problem_size": [1],
        "objective": "time",
    }
    about |= {"tune_params_keys": list(knobs), "tune_params": knobs}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        Path(folder, "cache.json").write_text(json.dumps(about | {"cache": rows}))
        warnings.simplefilter("ignore")
        results, _ = tune_kernel(
            *("k", "__global__ void k() {}", [1], [], knobs),
            restrictions=[FunctionConstraint(lambda *places: places in table)],
            strategy=strategy,
            strategy_options={"max_fevals": 100 if strategy == "bayes_opt" else _MOST},
            cache=f"{folder}/cache.json",
            simulation_mode=True,
            quiet=True,
        )
    tried = dict.fromkeys(tuple(int(one[name]) for name in knobs) for one in results)
    return needed(task, [table[places] for places in tried if places in table])


SEARCHERS = {name: partial(ours, name) for name in ("fast", "xgb", "random")} | {
    "Optuna's TPE": tpe
}
SEARCHERS |= {name: partial(kernel_tuner, name) for name in STRATEGIES}


def count(searcher: str, space: str, seed: int) -> int:
    return SEARCHERS[searcher](wb.recorded_space(space), seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="*", choices=SEARCHERS, default=SEARCHERS)
    parser.add_argument("--developed-on", action="store_true", help="the other three spaces")
    given = parser.parse_args()
    spaces = [one for one in wb.recorded_spaces() if (one in DEVELOPED_ON) == given.developed_on]
    print(f"| Mean trials (median) | {' | '.join(spaces)} | Geometric mean |")
    with ProcessPoolExecutor(host.cores()) as pool:
        for searcher in given.only:
            counts = [
                list(pool.map(partial(count, searcher, one), range(given.seeds))) for one in spaces
            ]
            cells = [f"{statistics.mean(one):.0f} ({statistics.median(one):.0f})" for one in counts]
            overall = statistics.geometric_mean(map(statistics.mean, counts))
            print(f"| {searcher} | {' | '.join(cells)} | {overall:.0f} |", flush=True)


if __name__ == "__main__":
    main()
