"""Records the spaces that ship with the workbench, on this machine's GPU."""

import argparse
import time
from collections import Counter
from pathlib import Path

import cuda_kernels

import workbench as wb
from workbench.tuning import recorded_spaces

_CONV = wb.ops.conv2d("1x128x28x28", "128x128x3x3", padding=1)
_ROLLED = {"auto_unroll_max_step": 0, "unroll_explicit": 0}
TEMPLATES = {
    "conv2d-direct": (
        _CONV,
        "conv2d_nchw.cuda",
        {
            "tile_f.virtual thread": [1, 2],
            "tile_f.thread": [4, 8, 16, 32],
            "tile_f.inner": [1, 2, 4],
            "tile_y.virtual thread": 1,
            "tile_y.thread": [1, 2, 4],
            "tile_y.inner": 1,
            "tile_x.virtual thread": 1,
            "tile_x.thread": [7, 14, 28],
            "tile_x.inner": [1, 2],
            "tile_rc.inner": [4, 8, 16],
            "tile_ry.inner": 3,
            "tile_rx.inner": 3,
            **_ROLLED,
        },
    ),
    "conv2d-winograd": (
        _CONV,
        "conv2d_nchw_winograd.cuda",
        {
            "tile_y.virtual thread": [1, 2],
            "tile_y.thread": [2, 4, 8, 16, 32],
            "tile_y.inner": [1, 2, 4],
            "tile_x.virtual thread": [1, 2],
            "tile_x.thread": [7, 14, 28, 49],
            "tile_x.inner": [1, 2],
            "tile_rc.inner": [8, 16, 32],
            **_ROLLED,
        },
    ),
    "dense-mma": (
        wb.ops.dense("512x1024", "1024x1024", dtype="float16"),
        "dense_mma.workbench",
        {"stages": [2, 3, 4], "split": 1, "depth": [64, 128]},
    ),
    "dense-wgmma": (
        wb.ops.dense("1024x2048", "2048x2048", dtype="float16"),
        "dense_wgmma.workbench",
        {"split": 1, "persistent": [0, 132, 264]},
    ),
}


def spaces(target: str):
    for task in cuda_kernels.tasks(target):
        yield f"cuda-{task.name}", task, None
    for name, (op, template, within) in TEMPLATES.items():
        yield name, wb.extract(op, target)[template], within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=recorded_spaces.SHIPPED)
    parser.add_argument("--only", nargs="*", help="spaces, by name")
    given = parser.parse_args()
    for name, task, within in spaces("gpu"):
        if not given.only or name in given.only:
            started, file = time.monotonic(), given.out / f"{name}{recorded_spaces.SUFFIX}"
            made = wb.recorded_space(wb.record_space(task, file, within=within, overwrite=True))
            states = Counter(row.state.value for row in made.table.rows)
            took = time.monotonic() - started
            print(
                f"{made} in {took:.0f} s: {made.optimum * 1e6:.2f} µs, {dict(states)}", flush=True
            )


if __name__ == "__main__":
    main()
