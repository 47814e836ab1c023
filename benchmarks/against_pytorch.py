"""Whole ops after a short tuning run, against PyTorch and torch.compile's Triton on one device."""

import argparse
import contextlib
import json
import math
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from workloads import SUITES

import workbench as wb
from workbench.cuda.timer import GraphTimer
from workbench.engine import pytorch, timing
from workbench.ops import comparison
from workbench.tasks import devices, target_resolver


def on_gpu_seconds(op: wb.ops.Op, wrapped: Callable = lambda launch: launch) -> float:
    """PyTorch's op in some other way, timed by the code that times ours."""
    import torch

    inputs = [
        torch.randn(shape, device="cuda").to(getattr(torch, dtype))
        for shape, dtype in op.inputs.values()
    ]
    torch.cuda.synchronize()
    with torch.no_grad(), torch.cuda.stream(stream := torch.cuda.Stream()):
        launch = wrapped(op.in_torch(torch, *inputs))
        for _ in range(3):
            launch()
        timer = GraphTimer(stream.cuda_stream)
        samples, _ = timing.take(timer, launch, timing.windows_for("cuda"), math.inf)
        return statistics.fmean(samples)


def triton_seconds(op: wb.ops.Op) -> float:
    """Inductor's own autotuned kernels."""
    import torch

    only_triton = {f"max_autotune_{kind}_backends": "TRITON" for kind in ("gemm", "conv")}
    torch.compiler.reset()
    return on_gpu_seconds(op, partial(torch.compile, options={"max_autotune": True, **only_triton}))


def attention_times(op: wb.ops.Op) -> dict[str, float]:
    """Of each of PyTorch's fused back ends that takes it, in microseconds."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    found = {}
    for name in ("flash", "cudnn", "efficient"):
        backend = getattr(SDPBackend, f"{name.upper()}_ATTENTION")
        with contextlib.suppress(RuntimeError), sdpa_kernel(backend):
            found[f"{name}_us"] = on_gpu_seconds(op) * 1e6
    return found


def numpy_seconds(op: wb.ops.Op) -> float:
    """numpy's OpenBLAS is a second peer, since PyTorch's MKL is not at its best on every CPU."""
    data, weight = comparison.sample_inputs(op)
    calls = timeit.Timer(lambda: data @ weight.swapaxes(-1, -2))
    number = calls.autorange()[0]
    return statistics.median(calls.repeat(5, number)) / number


def figures(run: wb.Run, peer: pytorch.PyTorch) -> dict:
    best, theirs = run.best, peer.time(run.tasks[0].op)
    if theirs.timing is None:
        raise RuntimeError(f"PyTorch gave no time: {theirs.reason}")
    near = (trial for trial in run.trials if trial.ok and trial.seconds <= 1.05 * best.seconds)
    return {
        "task": best.task.name,
        "config": list(best.config.values()),
        "ours_us": best.op_timing.seconds * 1e6,
        "pytorch_us": theirs.timing.seconds * 1e6,
        "trials": len(run.trials),
        "valid": sum(trial.ok for trial in run.trials) / len(run.trials),
        "within_5%_at_s": next(near).elapsed,
    }


def summary(suite: str, rows: list[dict]) -> str:
    parts = []
    for side in ("ours", "triton", "flash", "numpy"):
        if ratios := [row["pytorch_us"] / row[f"{side}_us"] for row in rows if f"{side}_us" in row]:
            mean = statistics.geometric_mean(ratios)
            parts.append(f"PyTorch ÷ {side} {mean:.2f} (least {min(ratios):.2f}, of {len(ratios)})")
    return f"{suite}: {'; '.join(parts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--only", nargs="*", help="workloads of those suites, by name")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--cold-cache", action="store_true", help="empty it before each launch")
    parser.add_argument("--triton", action="store_true", help="also time torch.compile")
    parser.add_argument("--out", type=Path, default=Path(tempfile.mkdtemp()), help="for the runs")
    given = parser.parse_args()
    for suite in given.suites:
        target, rows = "cpu" if "cpu" in suite else "gpu", []
        device = devices.devices_of(target_resolver.resolve(target), None, given.cold_cache)[0]
        with contextlib.closing(pytorch.PyTorch(device)) as peer:
            for name, op in SUITES[suite].items():
                if given.only and name not in given.only:
                    continue
                options = {"seconds": given.seconds, "warm_start": False, "out": given.out / name}
                options["cold_cache"] = given.cold_cache
                rows.append(row := figures(wb.tune(op, target, **options).wait(), peer))
                if given.triton:
                    row["triton_us"] = triton_seconds(op) * 1e6
                if target == "gpu" and op.name == "attention":
                    row |= (others := attention_times(op))
                    row["pytorch_us"] = min([row["pytorch_us"], *others.values()])
                if suite in ("cpu", "unseen-cpu"):
                    row["numpy_us"] = numpy_seconds(op) * 1e6
                shown = {k: round(v, 2) if isinstance(v, float) else v for k, v in row.items()}
                print(name, json.dumps(shown), flush=True)
        cache = "cold" if given.cold_cache else "warm"
        print(summary(f"{suite} on {device.name}, {cache} cache", rows), flush=True)


if __name__ == "__main__":
    main()
