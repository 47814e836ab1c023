"""Our kernel after a short run from a cold process, against cuDNN. Needs a GPU and PyTorch."""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path

import cold
import torch

import workbench as wb
from workbench.cuda.timer import GraphTimer
from workbench.engine import timing

RESNET = [name for name in wb.ops.PRESETS if name.startswith("ResNet")]
# Layers of other networks, which played no part in developing the tuner.
UNSEEN = {
    "VGG-16 conv3": wb.ops.conv2d("1x256x56x56", "256x256x3x3", padding=1),
    "Inception 5x5": wb.ops.conv2d("1x48x35x35", "64x48x5x5", padding=2),
    "ResNet-50 1x1": wb.ops.conv2d("8x1024x14x14", "256x1024x1x1"),
}
WORKLOADS = wb.ops.PRESETS | UNSEEN


def cudnn_seconds(op: wb.ops.Op, tf32: bool) -> float:
    """Timed by the very code that times the workbench's kernels."""
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, tf32
    data, weight = (torch.rand(shape, device="cuda") for shape in (op.data, op.weight))
    stream = torch.cuda.Stream()

    def launch() -> None:
        torch.nn.functional.conv2d(data, weight, None, op.strides, op.padding[:2])

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # Lets cuDNN choose its algorithm and PyTorch keep its memory.
            launch()
        samples, _ = timing.take(
            GraphTimer(stream.cuda_stream), launch, timing.WINDOWS["cuda"], math.inf
        )
    return statistics.fmean(samples)


def figures(run: wb.Run, seconds: float) -> dict:
    op, times = run.tasks[0].op, [trial.elapsed for trial in run.trials]
    return {
        "task": run.best.task.name,
        "ours_us": run.best.op_timing.seconds * 1e6,
        "kernel_us": run.best.seconds * 1e6,
        "float32_us": cudnn_seconds(op, tf32=False) * 1e6,
        "tf32_us": cudnn_seconds(op, tf32=True) * 1e6,
        "trials_per_s": len(times) / seconds,
        "valid": sum(trial.ok for trial in run.trials) / len(times),
        "screened": run._history.screened,
        "first_s": times[0],
        "silence_s": max(b - a for a, b in zip(times, [*times[1:], seconds], strict=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=RESNET, help=", ".join(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--out", type=Path, default=Path(tempfile.mkdtemp()), help="for the runs")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.names:
        folder = arguments.out / name.replace(" ", "-")
        run, _ = cold.tune(WORKLOADS[name], folder, target="gpu", seconds=arguments.seconds)
        rows.append(figures(run, arguments.seconds))
        shown = {k: round(v, 2) if isinstance(v, float) else v for k, v in rows[-1].items()}
        print(name, json.dumps(shown), flush=True)
    for peer in ("float32", "tf32"):
        ratio = statistics.geometric_mean(row[f"{peer}_us"] / row["ours_us"] for row in rows)
        print(f"cuDNN {peer} ÷ ours on {run.device}, geometric mean: {ratio:.2f}")


if __name__ == "__main__":
    main()
