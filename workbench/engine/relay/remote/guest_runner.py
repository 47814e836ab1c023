"""Does a runner's work on a borrowed device, and tells a lost device from a failed kernel."""

import contextlib
import contextvars
import json
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar

import tvm

from workbench import notices
from workbench.cuda.timer import ColdGraphTimer, GraphTimer
from workbench.engine import client, timing, worker
from workbench.engine.messages import Absence, DeviceReport, Reached, Visit
from workbench.engine.opened import Call, Evaluator, Opened
from workbench.engine.outcome import Outcome, State
from workbench.engine.relay.devices import RelayDevice
from workbench.engine.relay.remote import device_report
from workbench.engine.relay.remote.lease import Lease, Wait
from workbench.engine.relay.remote.session import Session
from workbench.errors import UnavailableError
from workbench.rpc import tracker
from workbench.rpc.address import Address
from workbench.targets import host
from workbench.targets.device import Device

_GRACE_SECONDS = 3.0  # For a living server to say that the session's time is up.
_SILENCE_SECONDS = 8.0
_GLANCE, _PATIENCE = 0.02, 0.25

Result = TypeVar("Result")


class _ServedGraphTimer:
    """`tvm-workbench serve` times CUDA as a run on its own machine would."""

    first_counts_from = None

    def __init__(self, sample: Callable[..., str], cold_cache: bool) -> None:
        there = ColdGraphTimer if cold_cache else GraphTimer
        self.name, self.most_calls = there.name, there.most_calls
        self._sample = sample

    def warm_up(self, launch: Call) -> None:
        self.sample(launch, 0, 0)

    def sample(self, launch: Call, calls: int, repeats: int) -> list[float]:
        if calls:  # The first call loads the module, which a graph cannot capture.
            self.warm_up(launch)
        modules, function, arrays = launch
        samples = self._sample(function, calls, repeats, len(modules), *modules, *arrays)
        return list(json.loads(samples)) if calls else []


class _Borrowed(RelayDevice):
    def __init__(self, device: Device, session: Session, about: DeviceReport) -> None:
        self.session = session
        handle = session.rpc.device(device.kind, about["ordinal"])
        name = "workbench.sample_cold" if device.cold_cache else "workbench.sample"
        timer: timing.Timer = Evaluator(handle)
        if device.kind == "cuda" and (sample := session.function(name)):
            timer = _ServedGraphTimer(sample, device.cold_cache)
        elif device.cold_cache:
            raise UnavailableError("Timing with a cold cache needs `tvm-workbench serve` there.")
        super().__init__(device, handle, timer)
        self._is_this_processor = about["is_processor"] and about["machine_id"] == host.machine_id()
        self._fill = session.function("tvm.contrib.random.random_fill")
        self.tensor(0, [1], "float32")  # Opens the device.

    def load(self, path: str) -> tvm.runtime.Module:
        return self.session.load(path)

    def _random(self, seed: int, size: int, dtype: str) -> tvm.nd.NDArray:
        if self._fill is None:
            return super()._random(seed, size, dtype)
        array = tvm.nd.empty([size], dtype, self.handle)
        self._fill(array)
        return array

    def aside(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def interlude(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        return self.alone(seconds)

    @contextlib.contextmanager
    def alone(self, seconds: float) -> Iterator[None]:
        """The tracker lends the device to nobody else, and the server keeps the time limit."""
        worker.emit(Reached(str(self.session.server), running=True))
        with client.others_paused() if self._is_this_processor else contextlib.nullcontext():
            yield


_borrowed: _Borrowed | None = None
_lease = cache(Lease)  # One for each remote, kept from visit to visit.


def _misfit(device: Device, session: Session, servers: dict[str, DeviceReport]) -> Wait | None:
    """Another model's times cannot be compared. Raises where the job can have no other."""
    assert device.remote is not None
    if (name := servers[str(session.server)]["name"]) == device.name:
        return None
    problem = (
        f"The server at {session.server} has the {name}, and this job is for the {device.name}. "
        "Give each model its own key, and a processor's servers the same TVM_NUM_THREADS."
    )
    count = 1
    if device.remote.tracked:
        queue = tracker.queue_for(Address.of(device.remote.address), device.remote.key)
        count = queue.free + queue.busy
    if sum(about["name"] != device.name for about in servers.values()) >= count:
        raise UnavailableError(problem)
    return Wait(problem, busy=False)


@contextlib.contextmanager
def _telling_of_silence(session: Session) -> Iterator[None]:
    text = f"Waiting for the server at {session.server} to answer"
    timer = threading.Timer(
        _SILENCE_SECONDS, contextvars.copy_context().run, (notices.notify, text)
    )
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def await_turn(visit: Visit) -> None:
    """Returns a little later, or as soon as there is a device."""
    assert visit.device.remote is not None
    _lease(visit.device.remote).ready(visit.lease_seconds, _PATIENCE)


def visit(asked: Visit, work: Callable[[Opened], Result]) -> Result | Outcome | Absence:
    device, servers = asked.device, asked.servers
    assert device.remote is not None
    lease = _lease(device.remote)
    with lease.use(asked.lease_seconds, _GLANCE) as session:
        if session is None:
            return Absence(*lease.wait)
        limit = worker.time_limit(wall_seconds=session.seconds_left + _GRACE_SECONDS)
        with limit, _telling_of_silence(session):
            worker.emit(Reached(str(session.server)))
            if not session.answers():
                lease.give_back()
                return Absence(*lease.wait)
            started = time.monotonic()
            try:
                bench = _opened(device, lease, session, servers)
            except Exception:
                if session.answers():
                    raise
                lease.give_back()
                return Absence()
            if isinstance(bench, Wait):
                lease.give_back()
                time.sleep(_PATIENCE)
                return Absence(*bench)
            reply = work(bench)
            failed = isinstance(reply, Outcome) and reply.state is State.RUN_ERROR and reply.reason
            if not failed or session.answers():
                return reply
        lease.give_back()
        if "RPCSessionTimeoutError" in failed:
            took = f"still running after {time.monotonic() - started:.3g} s"
            return Outcome(State.RUN_TIMEOUT, took)
        if crash := failed.partition("RPCSessionCrashError: ")[2]:  # From `serve`.
            return Outcome(State.RUN_ERROR, crash)
        return Absence()


def _opened(
    device: Device, lease: Lease, session: Session, servers: dict[str, DeviceReport]
) -> _Borrowed | Wait:
    global _borrowed
    if _borrowed is None or _borrowed.session is not session:
        if not (known := (server := str(session.server)) in servers):
            servers[server] = device_report.describe(session, device.kind)
            worker.emit(Reached(server, servers[server]))
        if misfit := _misfit(device, session, servers):
            return misfit
        _borrowed = _Borrowed(device, session, servers[server])
        if known:
            lease.opening_seconds = time.monotonic() - session.opened
    return _borrowed
