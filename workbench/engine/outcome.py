"""What came of building and running one config."""

import statistics
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from workbench.engine import wire
from workbench.errors import InvalidConfigError, UnavailableError


class State(str, Enum):
    OK = "ok"
    COMPILED = "compiled"  # By a survey, which runs nothing.
    INVALID = "invalid"
    BUILD_ERROR = "build_error"
    BUILD_TIMEOUT = "build_timeout"
    RUN_ERROR = "run_error"
    RUN_TIMEOUT = "run_timeout"
    WRONG = "wrong"

    def __str__(self) -> str:
        return self.value

    @property
    def label(self) -> str:
        return _LABELS[self]

    @property
    def autotvm_code(self) -> int:
        return _AUTOTVM_CODES[self]

    @classmethod
    def from_autotvm_code(cls, code: int) -> "State":
        known = {number: state for state, number in _AUTOTVM_CODES.items()}
        return (known | {3: cls.BUILD_ERROR}).get(code, cls.RUN_ERROR)


_LABELS = {
    State.OK: "measured",
    State.COMPILED: "compiles",
    State.INVALID: "invalid config",
    State.BUILD_ERROR: "failed to build",
    State.BUILD_TIMEOUT: "too slow to build",
    State.RUN_ERROR: "failed to run",
    State.RUN_TIMEOUT: "too slow to run",
    State.WRONG: "wrong result",
}
_AUTOTVM_CODES = {
    State.OK: 0,
    State.INVALID: 1,
    State.BUILD_ERROR: 2,
    State.RUN_ERROR: 4,
    State.WRONG: 5,
    State.BUILD_TIMEOUT: 6,
    State.RUN_TIMEOUT: 7,
}


@wire.carried
@dataclass(frozen=True)
class Timing:
    """Seconds for one call, many times over. `scope` is "kernel", as tuned, or the whole "op"."""

    samples: tuple[float, ...]
    timer: str
    scope: str
    device: str

    @property
    def seconds(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def cold_cache(self) -> bool:
        return self.timer.endswith("-cold")

    @property
    def spread(self) -> float | None:
        """The range of the samples, as a share of their mean."""
        if len(self.samples) < 2:
            return None
        return (max(self.samples) - min(self.samples)) / self.seconds


@wire.carried
@dataclass(frozen=True)
class Outcome:
    state: State
    reason: str | None = None
    timing: Timing | None = None
    cost: float = 0.0  # Seconds spent building and running.
    # What the schedule alone says that it needs: threads, shared bytes and so on.
    footprint: dict[str, int] = field(default_factory=dict)
    screened: bool = False  # Found invalid from its schedule, at almost no cost.
    figures: dict[str, int] = field(default_factory=dict)  # The compiler's, for a CUDA kernel.
    server: str | None = None  # The HOST:PORT of the remote device that it ran on.
    trace: Any = None  # MetaSchedule's, with the steps that postprocessing added.
    steady: bool = True  # False where a busy machine may have made the time far too long.


def build_failure(error: Exception) -> Outcome:
    """Raises it again where no config is to blame."""
    if isinstance(error, UnavailableError):
        raise error
    if isinstance(error, InvalidConfigError):
        return Outcome(State.INVALID, str(error))
    return Outcome(State.BUILD_ERROR, wire.cause(error))
