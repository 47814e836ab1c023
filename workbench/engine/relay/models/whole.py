"""Builds a whole model, runs it, and compares its outputs with a reference's."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import autotvm, relay

from workbench.engine import agreement, graphs, worker
from workbench.engine.agreement import Fed
from workbench.engine.measurements import failure
from workbench.engine.messages import Built
from workbench.engine.opened import Call, Opened
from workbench.engine.outcome import Outcome, State, Timing, build_failure
from workbench.engine.relay import folding, kernel_builds, op_builds, runner
from workbench.engine.relay.models import scratch_files
from workbench.engine.relay.onnx import files, reference

BUILD_SECONDS, RUN_SECONDS = 1800, 600
_ROUNDS = 3
# In the name of a fused function.
_MOVES = re.compile("layout_transform|transpose")
_WORKS = re.compile("conv|dense|matmul|pool|mean|sum|softmax|take|gather|scatter|divide|mod")
_REFERENCES = {
    agreement.ONNX_RUNTIME: reference.by_onnx_runtime,
    agreement.ONNX_EVALUATOR: reference.by_reference_evaluator,
}


def _widened(values: np.ndarray) -> np.ndarray:
    """Neither numpy's files nor ONNX Runtime take bfloat16."""
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def _save(path: Path | str, arrays: Iterable[np.ndarray]) -> None:
    with Path(path).open("wb") as file:
        np.savez(file, *arrays)


def _outputs(executor: Any) -> list[np.ndarray]:
    outputs = map(executor.get_output, range(executor.get_num_outputs()))
    # TVM gives the bits of bfloat16, as integers.
    return [_widened(one.numpy().view(str(one.dtype))) for one in outputs]


def _loaded(built: Built, library: Any, handle: Any, inputs: Sequence[Fed]) -> Any:
    executor = runner.executor_of(built, library, handle)
    for name, values in agreement.sample_inputs(inputs).items():
        if executor.get_input_index(name) >= 0:  # A build drops an input that nothing reads.
            executor.set_input(name, values)
    return executor


def build_model(
    source: str, target: str, records: list[str], folder: str, opt_level: int = 3
) -> Built | Outcome:
    """As a user would: `relay.build` under a log with these lines. A failure is an Outcome."""
    for_target = tvm.target.Target(target)
    log = Path(folder, "records.log")
    log.write_text("".join(records))
    try:
        with (
            worker.work_limit(BUILD_SECONDS),
            autotvm.apply_history_best(str(log)) if records else contextlib.nullcontext(),
            tvm.transform.PassContext(
                opt_level, instruments=folding.shortcuts() if opt_level else []
            ),
            kernel_builds.generating(for_target),
        ):
            module, params = scratch_files.load(source)
            built = relay.build(module, for_target, params=params)
        return op_builds.saved(built, folder)
    except Exception as error:
        return build_failure(error)


def outputs_by_reference(name: str, source: str, inputs: list[Fed], out: str) -> None:
    model = files.package("onnx").load(Path(source, agreement.ONNX_COPY))
    fed = {key: _widened(values) for key, values in agreement.sample_inputs(inputs).items()}
    with worker.work_limit(RUN_SECONDS):
        _save(out, _REFERENCES[name](model, fed))


def outputs_on_cpu(built: Built, inputs: list[Fed], out: str) -> None:
    executor = _loaded(built, tvm.runtime.load_module(built.libraries[0]), tvm.cpu(), inputs)
    with worker.work_limit(RUN_SECONDS):
        executor.run()
    _save(out, _outputs(executor))


@runner.on_device
def run_model(bench: Opened, seconds: float, built: Built, inputs: list[Fed], out: str) -> Outcome:
    """Times a build, and leaves its outputs in `out`."""
    try:
        executor = _loaded(built, library := bench.load(built.libraries[0]), bench.handle, inputs)
        call = Call([executor.module], "run", [])
        with bench.alone(seconds):
            bench.run_once(call)
            _save(out, _outputs(executor))
            whole, moves = (
                bench.time(call, "model", None),
                _changes_of_layout(bench, built, library),
            )
            return Outcome(State.OK, timing=whole, figures=moves)
    except Exception as error:
        return failure(error)


def _changes_of_layout(bench: Opened, built: Built, library: Any) -> dict[str, int]:
    """The kernels that reorder data between layers, each timed alone and briefly."""
    graph, seconds = graphs.read(built.graph), {}
    moves = [one for one in graph.calls if _MOVES.search(one[0]) and not _WORKS.search(one[0])]
    for name, places in dict(moves).items():
        tensors = (graph.tensors[place] for place in places)
        arrays = [bench.array(np.zeros(one.shape, one.dtype)) for one in tensors]
        seconds[name] = bench.time(Call([library], name, arrays), "kernel", 1e-9).seconds
    total = sum(seconds[name] for name, _ in moves)
    return {"layout_kernels": len(moves), "layout_nanoseconds": round(total * 1e9)}


@runner.on_device
def time_in_turn(
    bench: Opened, seconds: float, builds: list[Built], inputs: list[Fed]
) -> list[Timing] | Outcome:
    """They take turns, so that a busy moment cannot favour one."""
    try:
        executors = [
            _loaded(one, bench.load(one.libraries[0]), bench.handle, inputs) for one in builds
        ]
        calls = [Call([executor.module], "run", []) for executor in executors]
        with bench.alone(seconds):
            rounds = [[bench.time(call, "model", None) for call in calls] for _ in range(_ROUNDS)]
    except Exception as error:
        return failure(error)
    return [min(timings, key=lambda one: one.seconds) for timings in zip(*rounds, strict=True)]
