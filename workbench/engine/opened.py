"""A device that is open for running and timing kernels, whichever TVM made them."""

import contextlib
import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import psutil

from workbench import folders
from workbench.cuda.timer import GraphTimer
from workbench.engine import client, timing, worker
from workbench.engine.outcome import Timing
from workbench.targets.device import Device


class Call(NamedTuple):
    modules: list[Any]  # Called in turn. Only GPU kernels come in several.
    function: str
    arguments: list[Any]

    def bind(self) -> Callable[[], object]:
        functions = [module[self.function] for module in self.modules]
        return lambda: [function(*self.arguments) for function in functions]


class Evaluator:
    """Loops inside TVM's runtime, so that neither Python nor a network is part of the time."""

    name = "time-evaluator"
    most_calls = 1000
    first_counts_from: float | None = None  # It crosses a network, or compiles OpenCL.

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def warm_up(self, launch: Call) -> None:
        launch.bind()()
        self._handle.sync()

    def sample(self, launch: Call, calls: int, repeats: int) -> list[float]:
        evaluators = (
            module.time_evaluator(launch.function, self._handle, calls, repeats)
            for module in launch.modules
        )
        parts = [evaluate(*launch.arguments).results for evaluate in evaluators]
        return list(map(sum, zip(*parts, strict=True)))


class WallClock(Evaluator):
    name = "wall-clock"
    most_calls = 100_000
    first_counts_from = timing.SLOW


def start_kernel_threads(runtime: Any) -> None:
    """Starts the threads of either TVM's `runtime`, and keeps this one off their cores.

    TVM binds each to a core, but lets their caller roam. When that wakes on one of theirs, a kernel
    takes twice as long until the system moves it, which is often after a trial's last sample.
    """
    runtime.num_threads()
    if sys.platform == "linux":
        allowed = (os.sched_getaffinity(thread.id) for thread in psutil.Process().threads())
        taken = {core for cores in allowed if len(cores) == 1 for core in cores}
        if free := os.sched_getaffinity(0) - taken:
            os.sched_setaffinity(0, free)


class Opened(ABC):
    """What every engine's devices have in common, here or elsewhere."""

    def __init__(self, device: Device, handle: Any, timer: timing.Timer) -> None:
        self.device = device
        self.handle = handle
        self._timer = timer
        self._buffers: dict[tuple[int, str], Any] = {}

    @abstractmethod
    def load(self, path: str) -> Any:
        """A library, as a module of TVM's runtime."""

    @abstractmethod
    def array(self, values: np.ndarray) -> Any:
        """A copy on the device."""

    def tensor(self, place: int, shape: list[int], dtype: str) -> Any:
        """Random values, in memory that is kept: configs differ in layout, seldom in size."""
        size, held = math.prod(shape), self._buffers.get((place, dtype))
        if held is None or held.shape[0] < size:
            held = self._buffers[place, dtype] = self._random(place, size, dtype)
        return held._create_view(shape)  # noqa: SLF001

    def _random(self, seed: int, size: int, dtype: str) -> Any:
        values = np.random.default_rng(seed).random(size, dtype=np.float32)
        return self.array((values * 2).astype(dtype))

    @property
    def _on_cpu(self) -> bool:
        return self.device.kind == "cpu" or self.device.emulated

    def aside(self) -> contextlib.AbstractContextManager[None]:
        """For a runner's own sums. It is never paused, so they must not overlap a CPU's timing."""
        return self.alone(0) if self._on_cpu else contextlib.nullcontext()

    def interlude(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """For a kernel that is run within `aside`."""
        return worker.time_limit(wall_seconds=seconds) if self._on_cpu else self.alone(seconds)

    def prepare(self, call: Call, seconds: float) -> None:
        """What need not hold up the builders, before a kernel is timed."""
        call.bind()  # A module with no library is compiled here.
        if self.device.emulated:  # Its driver compiles at the first call, for most of a trial.
            with self._locked(), worker.time_limit(wall_seconds=seconds):
                self.run_once(call)

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        device = self.device
        return folders.exclusive("cpu0" if device.emulated else f"{device.kind}{device.ordinal}")

    @contextlib.contextmanager
    def alone(self, seconds: float) -> Iterator[None]:
        with (
            self._locked(),
            client.others_paused() if self._on_cpu else contextlib.nullcontext(),
            worker.time_limit(wall_seconds=seconds),
        ):
            yield

    def _launch(self, call: Call) -> object:
        return call.bind() if isinstance(self._timer, GraphTimer) else call

    def run_once(self, call: Call) -> None:
        self._timer.warm_up(self._launch(call))

    def time(self, call: Call, scope: str, fastest: float | None) -> Timing:
        launch, windows = self._launch(call), timing.windows_for(self.device.kind)
        samples, timer = timing.take(self._timer, launch, windows, fastest or math.inf)
        where = f" #{self.device.ordinal}" if self.device.ordinal else ""
        return Timing(tuple(samples), timer, scope, self.device.name + where)


# Either TVM's tensors as numpy's.


def to_numpy(tensor: Any) -> np.ndarray:
    """TVM 0.19 gives bfloat16 as the uint16 that have its bits."""
    values: np.ndarray = tensor.numpy()
    return values.view(ml_dtypes.bfloat16) if str(tensor.dtype) == "bfloat16" else values


def unwritten(shape: Sequence[int], dtype: str) -> np.ndarray:
    """What an output holds beforehand, so that a value which no thread writes shows."""
    return np.full(shape, np.iinfo(dtype).min if "int" in dtype else np.nan, dtype)
