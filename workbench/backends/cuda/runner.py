"""Launches a user's kernels through the driver, checks their outputs, and times them."""

import contextlib
import ctypes
import math
from collections.abc import Callable, Iterator
from ctypes import c_size_t, c_uint64, c_void_p
from functools import cache, lru_cache
from pathlib import Path

import msgspec
import numpy as np

from workbench import folders
from workbench.backends.cuda.builds import Plan
from workbench.backends.cuda.examples import POISON, Example
from workbench.cuda.driver import DriverError, call, fetch
from workbench.cuda.timer import graph_timer
from workbench.engine import measurements, timing, worker
from workbench.engine.messages import Built, Visit
from workbench.engine.outcome import Outcome, State, Timing
from workbench.errors import UnavailableError
from workbench.targets.device import Device

_MOST_DYNAMIC_SHARED = 8  # In cuda.h's CUfunction_attribute.


@cache
def _stream(ordinal: int) -> c_void_p:
    try:
        call("cuInit", 0)
        card = fetch(ctypes.c_int, "cuDeviceGet", ordinal)
        call("cuCtxSetCurrent", fetch(c_void_p, "cuDevicePrimaryCtxRetain", card))
        stream: c_void_p = fetch(c_void_p, "cuStreamCreate", 0)
    except (DriverError, OSError) as error:
        raise UnavailableError(f"Cannot open the GPU. {error}") from None
    return stream


_timer = cache(graph_timer)


def open_device(device: Device) -> None:
    _stream(device.ordinal)


class _Arrays:
    """Each twice on the card: as the user gave it, and as kernels leave it."""

    def __init__(self, file: str) -> None:
        self.example = Example.load(file)
        arrays = {at: one for at, one in enumerate(self.example.arguments) if one.ndim}
        self._sizes = {at: c_size_t(one.nbytes) for at, one in arrays.items()}
        try:
            self._given, self.pointers = (
                {at: fetch(c_uint64, "cuMemAlloc_v2", size) for at, size in self._sizes.items()}
                for _ in range(2)
            )
        except DriverError as error:
            raise UnavailableError(f"The card cannot hold the arguments twice. {error}") from None
        for at, one in arrays.items():
            call("cuMemcpyHtoD_v2", self._given[at], c_void_p(one.ctypes.data), self._sizes[at])
        self._results = [np.empty_like(arrays[at]) for at in self.example.outputs]
        self._right: list[bytes] | None = None

    def restore(self) -> None:
        for at, size in self._sizes.items():
            if at in self.example.poisoned:
                call("cuMemsetD8_v2", self.pointers[at], POISON, size)
            else:
                call("cuMemcpyDtoD_v2", self.pointers[at], self._given[at], size)
        call("cuCtxSynchronize")

    def mismatch(self) -> str | None:
        """Most configs give the very bytes of the last right one, which is quick to see."""
        if not self.example.expected:
            return None
        for at, one in zip(self.example.outputs, self._results, strict=True):
            call("cuMemcpyDtoH_v2", c_void_p(one.ctypes.data), self.pointers[at], self._sizes[at])
        if (found := [one.tobytes() for one in self._results]) != self._right:
            if problem := self.example.mismatch(self._results):
                return problem
            self._right = found
        return None


_arrays = lru_cache(maxsize=1)(_Arrays)


@contextlib.contextmanager
def _loaded(built: Built, stream: c_void_p) -> Iterator[tuple[_Arrays, Callable[..., None]]]:
    """With a function that makes the timed launches, or with `whole` all of them."""
    folder = Path(built.libraries[0])
    plan = msgspec.json.decode((folder / "plan.json").read_bytes(), type=Plan)
    arrays, ready = _arrays(plan.example), []
    module = fetch(c_void_p, "cuModuleLoadData", (folder / "kernel.cubin").read_bytes())
    for name, sizes, given, once in plan.launches:
        function = fetch(c_void_p, "cuModuleGetFunction", module, name.encode())
        call("cuFuncSetAttribute", function, _MOST_DYNAMIC_SHARED, sizes[6])
        values = [
            arrays.pointers[one]
            if isinstance(one, int)
            else ctypes.create_string_buffer(bytes.fromhex(one))
            for one in given
        ]
        addresses = (c_void_p * len(values))(*map(ctypes.addressof, values))
        ready.append((once, (function, *sizes, stream, addresses, None), values))

    def launch(whole: bool = False) -> None:
        for once, arguments, _ in ready:
            if whole or not once:
                call("cuLaunchKernel", *arguments)

    arrays.restore()
    yield arrays, launch
    call("cuModuleUnload", module)  # After a fault, the whole process is given up.


def launch_once(device: Device, built: Built) -> None:
    with _loaded(built, stream := _stream(device.ordinal)) as (_, launch):
        launch(whole=True)
        call("cuStreamSynchronize", stream)


def run(visit: Visit, built: Built, fastest: float | None, scope: str) -> Outcome:
    """Every trial is checked before it is timed."""
    device, stream = visit.device, _stream(visit.device.ordinal)
    try:
        with folders.exclusive(f"cuda{device.ordinal}"), _loaded(built, stream) as (arrays, launch):
            with worker.time_limit(wall_seconds=visit.seconds):
                launch(whole=True)
                call("cuStreamSynchronize", stream)
            if problem := arrays.mismatch():
                return Outcome(State.WRONG, problem)
            with worker.time_limit(wall_seconds=visit.seconds):
                timer, windows = _timer(stream.value, device.cold_cache), timing.windows_for("cuda")
                samples, name = timing.take(timer, launch, windows, fastest or math.inf)
    except DriverError as error:
        return measurements.failure(error)
    where = f" #{device.ordinal}" if device.ordinal else ""
    return Outcome(State.OK, timing=Timing(tuple(samples), name, scope, device.name + where))
