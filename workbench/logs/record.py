"""What a line of a log says, whatever its format."""

from dataclasses import dataclass
from typing import Any, NamedTuple

AUTOTVM_1, AUTOTVM_2, ANSOR, METASCHEDULE = "autotvm-0.1", "autotvm-0.2", "ansor", "metaschedule"
AUTOTVM = (AUTOTVM_1, AUTOTVM_2)
TITLES = {
    AUTOTVM_1: "AutoTVM 0.1",
    AUTOTVM_2: "AutoTVM 0.2",
    ANSOR: "Ansor",
    METASCHEDULE: "MetaSchedule",
}


class Subject(NamedTuple):
    """A task as a log names it: a target and a workload."""

    format: str
    target: str
    name: str
    args: tuple[Any, ...]
    workload: tuple[Any, ...]  # What TVM looks it up by. Format 0.1 states its own.


class Setting(NamedTuple):
    """One knob's value in one record."""

    name: str
    kind: str  # As in `Knob`.
    value: Any
    extent: int | None = None  # Of the loop that a split divides, where the log says.


@dataclass(slots=True)  # Not frozen, which would double the time to make a million.
class Record:
    line: int
    subject: Subject
    settings: tuple[Setting, ...]
    # AutoTVM's, into the space as it was in the TVM that wrote the log.
    index: int | None
    costs: tuple[float, ...]
    error_no: int  # MetaSchedule has no codes, so its failures get UNKNOWN_ERROR.
    seconds: float | None  # The mean of the costs, or None for a failure.
    spent: float  # Seconds that it took to build and run.
    timestamp: float | None
    template_key: str | None  # Format 0.1's, such as "direct" or "winograd".
    text: str  # As it was written.

    @property
    def format(self) -> str:
        return self.subject.format

    @property
    def target(self) -> str:
        return self.subject.target

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def args(self) -> tuple[Any, ...]:
        return self.subject.args

    @property
    def workload(self) -> tuple[Any, ...]:
        return self.subject.workload

    @property
    def knobs(self) -> dict[str, Any]:
        return {setting.name: setting.value for setting in self.settings}


@dataclass(frozen=True)
class Problem:
    """A line that is no record."""

    line: int
    text: str  # What is wrong with it.

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


UNKNOWN_ERROR = 8
# AutoTVM and Ansor number their errors alike.
ERRORS = {
    1: "the template or its checks rejected the config",
    2: "it did not compile on the host",
    3: "it did not compile on the device",
    4: "it failed on the device, or the device was not reached",
    5: "it gave a wrong answer",
    6: "building it took too long",
    7: "running it took too long",
    UNKNOWN_ERROR: "the log does not say why",
}
