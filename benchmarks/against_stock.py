"""The fast tuner against stock XGBTuner on one task, each from a cold process."""

import argparse
import contextlib
import importlib.util
import json
import math
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cold

import workbench as wb
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.targets import host
from workbench.targets.device import local_devices

Step = tuple[float, wb.Task, int, float]  # Wall clock, task, config index, the tuner's own time.


def stock_steps(task: wb.Task, seconds: float, feature_type: str, log: Path) -> list[Step]:
    script = Path(__file__).with_name("stock_autotvm.py")
    arguments = [json.dumps(task.op.to_dict()), task.target.tvm, task.name, feature_type, log]
    threads = {"TVM_NUM_THREADS": str(host.kernel_threads())}
    launched = time.time()
    process = subprocess.Popen(
        [sys.executable, script, *arguments], env=os.environ | threads, start_new_session=True
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    records = [json.loads(line) for line in log.read_text().splitlines()]
    valid = [record for record in records if record["result"][1] == 0]
    print(f"stock: {len(valid)} valid of {len(records)} trials in {seconds:.0f} s", flush=True)
    return [
        (r["result"][3] - launched, task, r["config"]["index"], statistics.fmean(r["result"][0]))
        for r in valid
    ]


def our_steps(op: wb.ops.Op, folder: Path, **options: object) -> tuple[wb.Run, list[Step]]:
    run, start = cold.tune(op, folder, **options)
    print(f"fast: {run!r}; its clock started after {start:.1f} s", flush=True)
    return run, [(start + t.elapsed, t.task, t.config.index, t.seconds) for t in run.trials if t.ok]


def leaders(steps: list[Step]) -> list[Step]:
    """Each config that its tuner took for a new best."""
    found: list[Step] = []
    for step in sorted(steps, key=lambda step: step[0]):
        if not found or step[3] < found[-1][3]:
            found.append(step)
    return found


def retime(steps: dict[str, list[Step]], measurer: Measurer, passes: int) -> dict[str, list]:
    """Best time against wall clock. All sides' leaders are timed again, in turns, by one timer."""
    led = {name: leaders(one) for name, one in steps.items()}
    lowest = {(task, index): math.inf for one in led.values() for _, task, index, _ in one}
    for _ in range(passes):
        futures = {
            (task, index): measurer.measure(
                task.for_engine(), task.space[index], thorough=True, build_seconds=60
            )
            for task, index in random.sample(list(lowest), len(lowest))
        }
        for key, future in futures.items():
            lowest[key] = min(lowest[key], future.result().timing.seconds)
    return {
        name: [
            (round(step[0], 1), min(lowest[task, index] for _, task, index, _ in one[: i + 1]))
            for i, step in enumerate(one)
        ]
        for name, one in led.items()
    }


def time_to(points: list[tuple[float, float]], goal: float) -> float:
    return next((clock for clock, seconds in points if seconds <= goal), math.inf)


def onnx_runtime_seconds(op: wb.ops.Op) -> float:
    import numpy as np
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    if op.name == "conv2d":
        node = helper.make_node("Conv", ["x", "w"], ["y"], strides=op.strides, pads=op.padding)
    else:
        node = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
    rng = np.random.default_rng(0)
    data, weight = (rng.random(shape, dtype=np.float32) for shape in (op.data, op.weight))
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("x", op.data), ("y", op.output_shape))
    )
    graph = helper.make_graph([node], "op", [x], [y], [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = host.kernel_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    samples = []
    for _ in range(100):
        started = time.perf_counter()
        session.run(None, {"x": data})
        samples.append(time.perf_counter() - started)
    return statistics.fmean(sorted(samples)[:50])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=wb.ops.PRESETS)
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--stock-seconds", type=float, default=480)
    parser.add_argument("--seconds", type=float, default=20, help="the fast tuner's budget")
    parser.add_argument("--feature-type", default="itervar", choices=["itervar", "knob"])
    parser.add_argument("--all-tasks", action="store_true", help="also tune all of the op's tasks")
    parser.add_argument("--curves", type=Path, help="where to save best time against wall clock")
    arguments = parser.parse_args()
    op, folder = wb.ops.PRESETS[arguments.preset], Path(tempfile.mkdtemp())
    tasks = wb.extract(op, arguments.target)
    task = next(task for task in tasks if task.default)
    task.kernel()  # Neither side pays for building the CUDA bridge.

    options = {"target": arguments.target, "seconds": arguments.seconds}
    run, ours = our_steps(op, folder / "one", task=task.name, **options)
    steps = {"fast": ours}
    if arguments.all_tasks:
        steps["fast, all tasks"] = our_steps(op, folder / "all", **options)[1]
    log = folder / "stock.log"
    steps["XGBTuner"] = stock_steps(task, arguments.stock_seconds, arguments.feature_type, log)
    measurer = Measurer(local_devices(task.target), host.cores(), engine=RELAY)
    curves = retime(steps, measurer, passes=1 if task.target.kind == "cuda" else 8)
    if arguments.curves:
        saved = {"title": f"{arguments.preset} on {run.device}", "curves": curves}
        arguments.curves.write_text(json.dumps(saved | {"until": arguments.stock_seconds}) + "\n")

    bests = {name: points[-1][1] for name, points in curves.items()}
    goals = {"stock's best": bests["XGBTuner"], "within 5% of the best": 1.05 * min(bests.values())}
    print(arguments.preset, {name: f"{seconds * 1e6:.1f} µs" for name, seconds in bests.items()})
    for name, goal in goals.items():
        print(
            f"  seconds to {name}:", {who: time_to(points, goal) for who, points in curves.items()}
        )
    if task.target.kind == "llvm" and importlib.util.find_spec("onnxruntime"):
        whole, peer = run.best.op_timing.seconds, onnx_runtime_seconds(op)
        print(f"  whole op {whole * 1e6:.0f} µs, ONNX Runtime {peer * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
