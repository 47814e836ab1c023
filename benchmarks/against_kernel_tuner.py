"""One plain CUDA kernel, tuned for the same seconds by the workbench and by Kernel Tuner.

Both check every config against the reference. Both bests are then timed by the workbench.
"""

import argparse
import time

import cuda_kernels as kernels
import kernel_tuner
import numpy as np

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seconds", type=float, default=10)
parser.add_argument("--strategy", default="genetic_algorithm")
given = parser.parse_args()

task, n = next(kernels.tasks()), kernels.N
task.measure(0)  # Each side has loaded its libraries before its clock starts.
ours = task.tune(seconds=given.seconds, seed=0).wait()


def by_kernel_tuner(knobs: dict, **options: object) -> list[dict]:
    return kernel_tuner.tune_kernel(
        "matmul",
        kernels.MATMUL,
        (n, n),
        [kernels.A, kernels.B, np.zeros_like(kernels.A), np.int32(n)],
        knobs,
        grid_div_x=["THREADS_X", "COLUMNS"],
        grid_div_y=["THREADS_Y", "ROWS"],
        block_size_names=["THREADS_X", "THREADS_Y"],
        restrictions=["THREADS_X * THREADS_Y <= 1024"],
        answer=[None, None, kernels.A @ kernels.B, None],
        atol=1e-2,
        lang="cupy",
        quiet=True,
        **options,
    )[0]


by_kernel_tuner({name: values[:1] for name, values in kernels.MATMUL_KNOBS.items()})
started, limits = time.monotonic(), {"time_limit": given.seconds, "max_fevals": task.space.size}
theirs = by_kernel_tuner(kernels.MATMUL_KNOBS, strategy=given.strategy, strategy_options=limits)
took = time.monotonic() - started
fastest = min(
    (one for one in theirs if isinstance(one.get("time"), float)), key=lambda one: one["time"]
)
sides = {
    "workbench": (len(ours.trials), ours.trials[-1].elapsed, dict(ours.best.config)),
    f"Kernel Tuner, {given.strategy}": (
        len(theirs),
        took,
        {name: fastest[name] for name in kernels.MATMUL_KNOBS},
    ),
}
for name, (trials, seconds, config) in sides.items():
    best = task.measure(config).result
    print(f"{name}: {trials} trials, {trials / seconds:.1f} a second, best {best}", flush=True)
print(f"Measured on {ours.device}.")
