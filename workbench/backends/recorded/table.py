"""A recorded space as it is stored. docs/reference/runs.md has the format."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from workbench.engine.outcome import Outcome, State, Timing
from workbench.tasks.stored import Count

FORMAT, VERSION = "tvm-workbench-space", 1
MOST_CONFIGS = 100_000

_Seconds = Annotated[float, Meta(ge=0, le=1e11)]


class Row(Struct, frozen=True, array_like=True):
    index: Count  # Among all combinations of the choices that were kept.
    state: State
    seconds: _Seconds  # 0 for a failure.
    cost: _Seconds
    reason: Count | None  # A place in the table's `reasons`.
    figures: list[Count | None]  # In the order of the table's.


class Table(Struct, frozen=True):
    name: str
    device: str
    timer: str
    recorded: _Seconds  # Unix time.
    versions: dict[str, str]
    task: dict[str, Any]  # As a run stores it.
    places: list[list[Count]]  # Of the choices that were kept, for each of its knobs.
    figures: list[str]
    reasons: list[str]
    untuned: Row | None
    rows: Annotated[list[Row], Meta(min_length=1, max_length=MOST_CONFIGS)]

    @property
    def label(self) -> str:
        """Stands wherever a device's name does, so that no time passes for a fresh one."""
        return f"{self.device} (recorded)"

    def outcome(self, row: Row) -> Outcome:
        timing = Timing((row.seconds,), self.timer, "kernel", self.label) if row.seconds else None
        reason = None if row.reason is None else self.reasons[row.reason]
        known = zip(self.figures, row.figures, strict=True)
        figures = {name: value for name, value in known if value is not None}
        return Outcome(row.state, reason, timing, row.cost, figures=figures)
