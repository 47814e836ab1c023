"""Holds the estimates of sectors, wavefronts and the bound to a GPU's counters.

`read` needs a GPU and ncu, and writes what they say of random kernels of five templates.
`compare` needs neither. Nor does `advice`, which tries the verdict's knob on recorded spaces.
"""

import argparse
import json
import math
import random
import statistics
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import workbench as wb
from workbench.engine import observed
from workbench.runs import bottleneck
from workbench.targets import host, specs
from workbench.tuning import observers

KEPT = Path(__file__).parents[1] / "tests/kernels/counters.json"
_NHWC = {"dtype": "float16", "layout": "NHWC", "padding": 1}
TEMPLATES = {
    "conv2d_nchw.cuda": wb.ops.conv2d("2x64x28x28", "64x64x3x3", padding=1),
    "depthwise_conv2d_nchw.cuda": wb.ops.conv2d("8x64x56x56", "64x1x3x3", groups=64, padding=1),
    "dense_tensorcore.cuda": wb.ops.dense("1024x512", "1024x512", dtype="float16"),
    "dense_fma.workbench": wb.ops.dense("1000x512", "1024x512"),
    "conv2d_mma.workbench": wb.ops.conv2d("16x28x28x64", "3x3x64x128", **_NHWC),
}
_WITHIN = 0.05
_MODEST = 16  # The most outputs of a thread. Larger kernels take long to build.


@cache
def task_of(name: str, target: str) -> wb.Task:
    return wb.extract(TEMPLATES[name], target)[name]


def _is_quick(task: wb.Task, config: wb.Config) -> bool:
    if template := task.our_template:
        return config["split"] == 1 and template.objection(config) is None
    outputs = threads = 1
    for knob in (knob for knob in task.space.knobs if len(knob.parts) == 4):
        _, virtual, across, inner = knob.factors(config[knob.name])
        outputs, threads = outputs * virtual * inner, threads * across
    is_tiled = "tensorcore" not in task.name
    return (
        config.get("unroll_explicit") != 1
        and outputs <= _MODEST
        and (not is_tiled or 16 <= threads <= 1024)
    )


def built_kernels(task: wb.Task, count: int, scratch: str) -> list:
    def build(config: wb.Config):
        try:
            return config, observers.build(task, config, tempfile.mkdtemp(dir=scratch))
        except wb.InvalidConfigError:
            return None

    drawn = task.space.sample(2 * count, 0, within=lambda config: _is_quick(task, config))
    with ThreadPoolExecutor(host.cores()) as pool:
        return list(filter(None, pool.map(build, drawn)))[:count]


def read(out: Path, count: int) -> None:
    rows = []
    for name in TEMPLATES:
        task = task_of(name, "gpu")
        device = task.devices()[0]
        with tempfile.TemporaryDirectory() as scratch:
            configs, builds = zip(*built_kernels(task, count, scratch), strict=True)
            readings = observed.read_counters(task.engine, device, builds)
        for config, reading in zip(configs, readings, strict=True):
            counts = {key: float(f"{value:.6g}") for key, value in reading.counts.items()}
            rows.append({"task": name, "config": config.index, "counters": counts})
        about = {"device": device.name, "target": f"cuda -arch={task.target.arch}"}
        out.write_text(json.dumps(about | {"kernels": rows}, separators=(",", ":")) + "\n")
        print(name, len(configs), flush=True)


def compared(row: dict, target: str, device: str) -> dict:
    task, counters = task_of(row["task"], target), row["counters"]
    kernel = task.kernel(row["config"])
    figures, card = kernel.behaviour().figures, specs.spec_for(task.target, device)

    def error(ours: str, theirs: str) -> float:
        return abs(figures.get(ours, 0) - counters[theirs]) / max(counters[theirs], 1)

    return {
        "sectors": error("sectors", "global_sectors"),
        "wavefronts": error("wavefronts", "shared_wavefronts"),
        "estimated": bottleneck.estimated_bound(task, kernel, card),
        "counted": bottleneck.counted_bound(
            counters, kernel.main_launch.blocks, card.multiprocessors
        )[0],
    }


def compare(file: Path) -> None:
    kept = json.loads(file.read_text())
    rows = kept["kernels"]
    with ProcessPoolExecutor(host.cores()) as pool:
        same = [kept["target"]] * len(rows), [kept["device"]] * len(rows)
        found = list(pool.map(compared, rows, *same))
    print("| Template | Kernels | Sectors within 5% | Wavefronts within 5% | The same bound |")
    for name in (*TEMPLATES, "all"):
        its = [one for one, row in zip(found, rows, strict=True) if name in (row["task"], "all")]
        close = (sum(one[what] <= _WITHIN for one in its) for what in ("sectors", "wavefronts"))
        agreed = sum(one["estimated"] == one["counted"] for one in its)
        print(f"| {name} | {len(its)} | {' | '.join(map(str, close))} | {agreed} |")
    print(f"Counted on {kept['device']}:", dict(Counter(one["counted"] for one in found)))


def advised(name: str, index: int) -> tuple[bool, float] | None:
    """Whether the advice is faster, and the share of all single steps that are."""
    task = wb.recorded_space(name)
    config, times = task.space[index], task.recorded_times
    if (advice := wb.bottleneck(task, index).config) is None:
        return None
    steps = [
        {**config} | {knob.name: turn[2]}
        for knob in task.space.knobs
        for level in (range(1, len(knob.parts)) if knob.kind == "split" else [None])
        for way in (1, -1)
        if (turn := bottleneck.turned(knob, level, config[knob.name], way))
    ]

    def gains(other: dict) -> bool:
        return (times[task.space.config(other).index] or math.inf) < times[index]

    return gains(advice), statistics.fmean(gains(one) for one in steps if one in task.space)


def advice(count: int) -> None:
    print("| Space | Kernels with advice | It is faster | A random step is |")
    for name in wb.recorded_spaces():
        timed = [at for at, one in enumerate(wb.recorded_space(name).recorded_times) if one]
        tried = (advised(name, index) for index in random.Random(0).sample(timed, count))
        found = list(filter(None, tried))
        shares = (f"{statistics.fmean(column):.0%}" for column in zip(*found, strict=True))
        print(f"| {name} | {len(found)} of {count} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["read", "compare", "advice"])
    parser.add_argument("--file", type=Path, default=KEPT)
    parser.add_argument("--each", type=int, default=42, help="kernels of each template")
    given = parser.parse_args()
    if given.what == "advice":
        advice(given.each)
    else:
        read(given.file, given.each) if given.what == "read" else compare(given.file)
