"""The task of a recorded space, and its backend."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from workbench import upward, wording
from workbench.backends.autotvm.backend import AutoTvm
from workbench.engine import client
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome, State, Timing
from workbench.errors import DamageError, InputError
from workbench.kernels import Kernel
from workbench.space import Config
from workbench.space.knob import frozen
from workbench.space.region import Region
from workbench.space.space import MOST_COMBINATIONS, ListedSpace
from workbench.targets.device import Device
from workbench.tasks import Task
from workbench.tasks.backend import Backend
from workbench.tasks.stored import Count
from workbench.templates.template import Template

if TYPE_CHECKING:
    from workbench.runs.header import Header
    from workbench.runs.trial import Trial

_AS_ITS_ORIGIN = "name", "op", "target", "flop", "args", "moved_bytes"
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
    """A recorded space as it is stored. docs/reference/runs.md has the format."""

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


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RecordedTask(Task):
    """Its times and figures are the table's. Its code comes from the task that was recorded."""

    kind = "recorded"
    is_recorded = True
    unchecked = "its times are a recording's, and no kernel runs here"

    space: ListedSpace
    table: Table
    origin: Task

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> RecordedTask:
        table = msgspec.convert(stored, Table)
        if table.task["kind"] == cls.kind or (origin := upward.backends.load(table.task)).layer:
            raise DamageError("its task is of a kind that cannot be recorded")
        grid = Region(origin.space, frozen(table.places)).space
        if grid.size > MOST_COMBINATIONS:
            raise DamageError(f"its knobs have over {MOST_COMBINATIONS:,} combinations")
        held = tuple(row.index for row in table.rows)
        if list(held) != sorted(set(held)) or held[-1] >= grid.size:
            raise DamageError("its configs are out of order, or outside its space")
        if any((table.outcome(row).state is State.OK) != bool(row.seconds) for row in table.rows):
            raise DamageError("a config's time does not fit its state")
        if not any(row.seconds for row in table.rows):
            raise DamageError("none of its configs has a time")
        same = {name: getattr(origin, name) for name in _AS_ITS_ORIGIN}
        return cls(**same, space=ListedSpace(grid.knobs, held), table=table, origin=origin)

    @property
    def recorded_times(self) -> Sequence[float | None]:
        return [row.seconds or None for row in self.table.rows]

    @cached_property
    def _encoded(self) -> bytes:
        return msgspec.json.encode(self.table)

    @cached_property
    def identity(self) -> tuple[object, ...]:
        return self.kind, hashlib.sha256(self._encoded).hexdigest()

    @property
    def tuned_for(self) -> object:
        return self.identity

    @property
    def our_template(self) -> Template | None:
        return self.origin.our_template

    @property
    def on_tensor_cores(self) -> bool:
        return self.origin.on_tensor_cores

    def devices(self, gpus: Sequence[int] | None = None, cold_cache: bool = False) -> list[Device]:
        if gpus is not None or cold_cache:
            raise InputError(
                "cold_cache" if cold_cache else "gpus", "a recording runs on no device"
            )
        return [Device("recording", 0, self.table.label, 0)]

    def device_name(self) -> str:
        return self.table.label

    @property
    def has_code(self) -> bool:
        return self.origin.has_code

    @property
    def log_name(self) -> str:
        return self.origin.log_name

    @property
    def is_generated(self) -> bool:
        return self.origin.is_generated

    @property
    def is_ours(self) -> bool:
        return self.origin.is_ours

    def __repr__(self) -> str:
        configs = wording.count(self.space.size, "config")
        return f"<Task {self.table.name}: {configs}, recorded on {self.table.device}>"

    def as_built(self) -> Task:
        return self.origin

    def read_kernel(self, config: Config | None, check: bool, early: client.OnEvent) -> Kernel:
        if config is None:
            return self.origin.read_kernel(None, check, early)
        kernel = self.origin.read_kernel(self.origin.space.config(config), check, early)
        return dataclasses.replace(kernel, config=config)

    def nearest_valid(self, config: int | Mapping[str, Any], keep: Sequence[str] = ()) -> Config:
        timed = tuple(row.index for row in self.table.rows if row.seconds)
        knobs = [name.partition(".")[0] for name in keep]
        found = ListedSpace(self.space.knobs, timed).closest(self.space.config(config), knobs)
        return self.space.config(found)

    def for_engine(self) -> TaskSpec:
        file = client.shared_file(self.engine, self._encoded, str(self.identity[1]))
        known = TaskSpec(name=self.name, args=(), target=self.target.tvm, flop=self.flop)
        return known | {"own": {"table": file}}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"recorded": msgspec.to_builtins(self.table)}


class Recorded(Backend):
    kind = RecordedTask.kind
    title = "A recorded space"
    engine = "workbench.backends.recorded"
    tuners = AutoTvm.tuners
    needs = AutoTvm.needs
    log_name = AutoTvm.log_name
    log_record = AutoTvm.log_record

    def load(self, stored: Mapping[str, Any]) -> Task:
        return RecordedTask.of(stored["recorded"])

    def log_line(self, header: Header, trial: Trial) -> str:
        origin = trial.task.as_built()
        real = dataclasses.replace(trial, task=origin, config=origin.space.config(trial.config))
        return origin.backend.log_line(header, real)
