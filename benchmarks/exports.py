"""Times a call of each exported program against the run's own time for the whole op.

Exits 1 if one is more than 10% slower. Keep the machine quiet.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import workbench as wb
from workbench import exporting

_DENSE = wb.ops.dense("4x1024", "1024x1024")
_CONV = wb.ops.conv2d("1x128x28x28", "128x128x3x3", padding=1)
_HALF = wb.ops.dense("512x1024", "1024x1024", dtype="float16")
# Templates that pack or transform their weights, and on a GPU also our own.
WORKLOADS = {
    "cpu": [(_DENSE, "dense_pack.x86"), (_CONV, "conv2d_NCHWc.x86")],
    "gpu": [
        (_CONV, "conv2d_nchw_winograd.cuda"),
        (_CONV, "conv2d_fma.workbench"),
        (_HALF, "dense_mma.workbench"),
    ],
}
_ALLOWED, _REPEATS = 1.1, 3
_ANEW = "Compiled anew"  # As after an edit. That is not the tuned code, so it is only shown.


def seconds_of(command: list[str], folder: Path) -> float:
    """The first time that a program prints is the one taken as tuning takes it."""
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    return float(re.findall(r"([\d.]+) us a call here", done.stdout)[0]) * 1e-6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=WORKLOADS, default="cpu")
    parser.add_argument("--seconds", type=float, default=10, help="of tuning, for each workload")
    arguments = parser.parse_args()
    programs = {"C++": ["make", "-s"], "Python": [sys.executable, "run.py"]}
    if arguments.target == "gpu" and shutil.which("nvcc"):
        programs["standalone.cu"] = ["make", "-s", "standalone"]
        programs[_ANEW] = ["make", "-s", "clean", "standalone", "NVCCFLAGS=-O3"]
    print(f"| Task | Exported | `op_timing` | {' | '.join(programs)} |")
    worst = 0.0
    for op, name in WORKLOADS[arguments.target]:
        with tempfile.TemporaryDirectory() as scratch:
            task, folder = wb.extract(op, arguments.target)[name], Path(scratch, "export")
            run = task.tune(seconds=arguments.seconds, seed=0, out=Path(scratch, "run")).wait()
            chosen = exporting.write(run, folder, overwrite=False).choice
            timing = chosen.whole  # The best's `op_timing`, or with no gain the untuned op's.
            ratios = {
                program: min(seconds_of(command, folder) for _ in range(_REPEATS)) / timing.seconds
                for program, command in programs.items()
            }
        worst = max(worst, *(ratio for program, ratio in ratios.items() if program != _ANEW))
        cells = [
            f"`{name}`",
            "untuned" if chosen.loss else "tuned",
            f"{timing.seconds * 1e6:.2f} µs",
        ]
        print(
            f"| {' | '.join(cells + [f'{ratio:.2f}×' for ratio in ratios.values()])} |", flush=True
        )
    print(f"Measured on {run.device}. Each program's time is the least of {_REPEATS} runs.")
    return int(worst > _ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
