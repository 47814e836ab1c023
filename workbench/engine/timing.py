"""How long to time a kernel: briefly for most, thoroughly for those that might win."""

import contextlib
import math
import os
import time
from typing import Any, NamedTuple, Protocol

from workbench import wording
from workbench.errors import UnavailableError


class Timer(Protocol):
    name: str
    most_calls: int

    @property
    def first_counts_from(self) -> float | None:
        """The seconds beyond which a first call is a fair time. With None, it is not made."""

    def warm_up(self, launch: Any) -> None: ...

    def sample(self, launch: Any, calls: int, repeats: int) -> list[float]: ...


class Windows(NamedTuple):
    """How many seconds one sample should span."""

    brief: float
    thorough: float


_WINDOWS = {"cuda": Windows(3e-4, 2e-3), "cpu": Windows(1e-3, 5e-3), "opencl": Windows(1e-3, 5e-3)}
SCALE_VARIABLE = "TVM_WORKBENCH_SAMPLE_SCALE"

SLOW = 0.02  # One call this long drowns the cost of a cold start.
_HOPELESS = 2.0  # Times the fastest so far.
_CONTENDER = 1.1
_REPEATS = 9
_MOST_SCALE = 100  # Nine such samples still fit a trial's limit of time.
_THOROUGH_SECONDS = 0.5


def windows_for(kind: str) -> Windows:
    text = os.environ.get(SCALE_VARIABLE) or "1"
    with contextlib.suppress(ValueError):
        if 0 < (scale := float(text)) <= _MOST_SCALE:
            return Windows(*(scale * one for one in _WINDOWS[kind]))
    raise UnavailableError(
        f"{SCALE_VARIABLE} needs a number above 0 and up to {_MOST_SCALE}, "
        f"not {wording.quoted(text)}."
    )


def faster_half(samples: list[float]) -> list[float]:
    """Whatever else the machine does can only slow a kernel down."""
    return sorted(samples)[: (len(samples) + 1) // 2]


def take(timer: Timer, launch: Any, windows: Windows, fastest: float) -> tuple[list[float], str]:
    """The samples to keep, and the name of the timer that took them."""

    def sample(window: float, estimate: float, repeats: int) -> list[float]:
        calls = min(math.ceil(window / max(estimate, 1e-8)), timer.most_calls)
        return timer.sample(launch, calls, repeats)

    first: list[float] = []
    if timer.first_counts_from is not None:
        started = time.perf_counter()
        timer.warm_up(launch)
        first = [time.perf_counter() - started]
        if first[0] > max(timer.first_counts_from, _HOPELESS * fastest):
            return first, "first-call"
    samples = timer.sample(launch, 1, 1)
    if samples[0] > _THOROUGH_SECONDS:
        return faster_half(first + samples), timer.name
    # Brief samples show if it contends, and how many calls fill a window. One call may do both.
    is_settled = windows.thorough <= samples[0] < _CONTENDER * fastest
    if not is_settled and samples[0] < max(windows.brief, _HOPELESS * fastest):
        samples = sample(windows.brief, samples[0], 3)
    if (estimate := min(samples)) < _CONTENDER * fastest:
        repeats = max(3, min(_REPEATS, int(_THOROUGH_SECONDS / max(estimate, 1e-8))))
        samples = sample(windows.thorough, estimate, repeats)
    return faster_half(samples), timer.name
