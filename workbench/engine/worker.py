"""A worker's side of the conversation: it answers calls until its channel closes."""

import resource
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import psutil

from workbench import notices
from workbench.engine import watchdog, wire
from workbench.engine.messages import Drop, Event, Start

OUT_OF_TIME = (signal.SIGPROF, signal.SIGALRM)

_BYTES_PER_BYTE = 64  # A reference may widen its data to float64, and unfold it.

_channel: wire.Channel
_allowance = watchdog.Allowance()  # Nobody watches this one.
_leaving = ExitStack()


def watched_through(allowance: watchdog.Allowance) -> None:
    global _allowance
    _allowance = allowance


def serve(channel: wire.Channel, methods: object) -> None:
    global _channel
    _channel = channel
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Crashes are ordinary here.
    for number in OUT_OF_TIME:
        signal.signal(number, signal.SIG_DFL)
    with _leaving, notices.sent_to(lambda text: channel.send(wire.Reply("notice", text))):
        while True:
            call = channel.receive()
            if not isinstance(call, wire.Call):
                continue  # Meant for a call that has just ended.
            _allowance.busy = True
            try:
                result = getattr(methods, call.method)(*call.arguments, **call.named)
                channel.send(wire.Reply("result", result))
            except Exception as error:
                traceback.print_exc()
                channel.send(wire.Reply("error", wire.encode_error(error)))
            _allowance.busy = False


def before_exit(action: Callable[[], None]) -> None:
    """For a guest. Any other worker is killed."""
    _leaving.callback(action)


def emit(event: Event) -> None:
    """Reports progress to the caller, ahead of the result."""
    _channel.send(wire.Reply("event", event))


def inbox() -> Iterator[Drop | Start]:
    """What the caller has said since this call began."""
    while _channel.waiting():
        yield _channel.receive()


@contextmanager
def time_limit(*, wall_seconds: float) -> Iterator[None]:
    """Has the operating system end this process on time, even in the middle of native code."""
    signal.setitimer(signal.ITIMER_REAL, wall_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def patient_seconds(flop: float) -> float:
    """How long a build that someone waits for may take. Larger ops have longer loops to unroll."""
    return min(60 + flop / 1e8, 600)


@contextmanager
def work_limit(seconds: float) -> Iterator[None]:
    """Counts the time that this would take on an idle machine, whether it computes or sleeps.

    A busy machine or a pause therefore costs a build nothing. It stands in for any limit around it.
    """
    outer_timer, _ = signal.setitimer(signal.ITIMER_PROF, seconds)  # Finer than the watchdog.
    outer = _allowance.seconds
    _allowance.step += 1
    _allowance.seconds = seconds
    try:
        yield
    finally:
        _allowance.step += 1
        _allowance.seconds = outer
        signal.setitimer(signal.ITIMER_PROF, outer_timer)


def off_the_clock() -> AbstractContextManager[None]:
    """For work that is done once for all jobs, or that has a limit of its own."""
    return work_limit(0)


@contextmanager
def memory_limit(data_bytes: int = 0) -> Iterator[None]:
    """For a template or a build, which holds no tensors, or for code that holds `data_bytes`."""
    outer = _allowance.memory, _allowance.held
    _allowance.held = psutil.Process().memory_info().rss
    _allowance.memory = watchdog.worker_bytes() + _BYTES_PER_BYTE * data_bytes
    try:
        yield
    finally:
        _allowance.memory, _allowance.held = outer
