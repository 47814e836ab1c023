"""Times built kernels, and compares whole ops with numpy, alike for every engine."""

import contextlib
import re
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench import ops
from workbench.cuda import faults
from workbench.engine import wire
from workbench.engine.messages import Built
from workbench.engine.opened import Call, Opened
from workbench.engine.outcome import Outcome, State
from workbench.ops import probes

# Unloading a module after a GPU fault aborts the process, and the fault's cause would be lost.
_faulted: list[Exception] = []


def failure(error: Exception) -> Outcome:
    _faulted.append(error)
    cause = _explain_opencl(faults.explained(wire.cause(error)))
    return Outcome(State.RUN_ERROR, cause)


def call_of(bench: Opened, built: Built) -> Call:
    arguments = [bench.tensor(i, *tensor) for i, tensor in enumerate(built.tensors)]
    return Call([bench.load(path) for path in built.libraries], "main", arguments)


def run_kernel(bench: Opened, seconds: float, built: Built, fastest: float | None) -> Outcome:
    try:
        call = call_of(bench, built)
        bench.prepare(call, seconds)
        with bench.alone(seconds):
            watch = Contention()
            took = bench.time(call, "kernel", fastest)
            is_here = bench.device.kind == "cpu" and not bench.device.remote
            steady = not (is_here and watch.was_held_up)
        return Outcome(State.OK, timing=took, steady=steady)
    except Exception as error:
        return failure(error)


_check_of = lru_cache(maxsize=1)(probes.Check)


class Ready(NamedTuple):
    """A whole op that has its constants."""

    call: Call
    feed: Callable[[np.ndarray], None]  # Sets its first input.
    output: Callable[[], np.ndarray]


def check_op(
    bench: Opened, op: ops.Op, ready: Callable[[dict[str, np.ndarray]], Ready], seconds: float
) -> Outcome:
    with bench.aside():
        check = _check_of(op)
    try:
        call, feed, output = ready(dict(zip(op.inputs, check.inputs, strict=True)))

        def run(data: np.ndarray) -> np.ndarray:
            with bench.interlude(seconds):
                feed(data)
                bench.run_once(call)
                return output()

        with bench.aside():
            if problem := check.problem(run):
                return Outcome(State.WRONG, problem)
        with bench.alone(seconds):
            feed(check.inputs[0])  # A GPU is faster on zeros.
            took = bench.time(call, "op", None)
    except Exception as error:
        return failure(error)
    return Outcome(State.OK, timing=took)


# Whether other programs kept this process from the processor.
# A parallel kernel waits for its slowest thread. If that one has no core, every call takes a turn
# of the scheduler, and microseconds of work measure as milliseconds, time after time.
_MOST_WAITING = 0.2  # Of the time that passed.


def _waits() -> dict[str, float]:
    """By thread, its seconds spent ready to run and without a core. Only Linux tells."""
    found = {}
    for path in Path("/proc/self/task").glob("*/schedstat"):
        with contextlib.suppress(OSError):  # The thread has ended.
            found[path.parent.name] = int(path.read_text().split()[1]) / 1e9
    return found


class Contention:
    def __init__(self) -> None:
        self._before, self._started = _waits(), time.perf_counter()

    @property
    def was_held_up(self) -> bool:
        waited = (now - self._before.get(thread, 0) for thread, now in _waits().items())
        return max(waited, default=0) > _MOST_WAITING * (time.perf_counter() - self._started)


# Why an OpenCL driver refused a kernel, in place of its code for that.
_MEANINGS = {
    "CL_INVALID_WORK_GROUP_SIZE": (
        "its work-group is larger than the driver allows for this kernel; one that uses many "
        "registers may have fewer work-items than the device's limit"
    ),
    "CL_INVALID_WORK_ITEM_SIZE": "its work-group is too long along one axis",
    "CL_INVALID_GLOBAL_WORK_SIZE": "it has more work-items in all than the device can number",
    "CL_OUT_OF_RESOURCES": (
        "it needs more registers or local memory than there are, or went outside its buffers"
    ),
    "CL_INVALID_BUFFER_SIZE": "a tensor is larger than the device allows for one buffer",
    "CL_MEM_OBJECT_ALLOCATION_FAILURE": "the device's memory is full",
    "CL_OUT_OF_HOST_MEMORY": "the driver ran out of memory",
}


def _explain_opencl(cause: str) -> str:
    if built := re.search(r"CL_BUILD_PROGRAM_FAILURE\s*(.*)", cause):
        log = re.sub(r"\S+\.cl:\d+:\d+: ", "", built[1])  # The driver's temporary file.
        return f"The OpenCL driver could not compile it: {log}"
    for code, meaning in _MEANINGS.items():
        if code in cause:
            return f"The OpenCL driver refused it ({code}): {meaning}"
    return cause
