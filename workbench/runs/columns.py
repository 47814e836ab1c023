"""A run's trials as columns of numbers, so that filters and charts stay quick on long runs."""

import dataclasses
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import wording
from workbench.engine.outcome import State
from workbench.errors import InputError
from workbench.runs.metrics import COUNTED, ESTIMATED, METRICS, Metric
from workbench.runs.run import Run
from workbench.runs.trial import Trial
from workbench.space import Knob
from workbench.tasks import Task

_NAMED = {"trial", "seconds", "valid", "state", *METRICS}


@dataclass(frozen=True, eq=False)
class Column:
    """A number for each trial, NaN where it has none. With `levels`, it is a place there."""

    name: str
    label: str
    values: np.ndarray
    levels: tuple[Any, ...] | None = None
    knob: Knob | None = None
    part: int | None = None  # Which of a split's factors.

    @property
    def dial(self) -> str | None:
        """Its name in `within=`."""
        if self.knob is None or self.part is None:
            return self.knob.name if self.knob else None
        return f"{self.knob.name}.{self.knob.parts[self.part]}"

    @property
    def metric(self) -> Metric | None:
        return METRICS.get(self.name)

    def spell(self, value: Any) -> str:
        """One of its levels, or one of its numbers where it has no levels."""
        if value is None:
            return "failed" if self.name == "seconds" else "none"
        if self.knob and self.part is None:
            return self.knob.brief(value)
        if self.name == "seconds":
            return wording.duration(value)
        if self.name == "valid":
            return "valid" if value else "failed"
        if self.name == "state":
            return State(value).label
        return self.metric.spell(value) if self.metric else f"{value:,.0f}"


@dataclass(frozen=True, eq=False)
class Frame:
    """One task's trials with their knobs, or with no task, all trials with their figures only."""

    task: Task | None
    numbers: np.ndarray
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.numbers)

    def column(self, name: str, field: str = "column") -> Column:
        if name not in self.columns:
            hint = "" if self.task else " Knobs belong to one task: name it."
            raise InputError(field, wording.unknown("column", name, self.columns) + hint)
        return self.columns[name]

    def dials(self) -> list[Column]:
        """What the tuner chose freely: not whole splits, nor their outermost factors."""
        return [
            column
            for column in self.columns.values()
            if column.knob
            and len(column.levels or ()) > 1
            and (column.part or column.knob.kind != "split")
        ]

    def figures(self) -> list[Column]:
        """Those that any trial has."""
        columns = (self.columns[name] for name in METRICS)
        return [column for column in columns if not np.isnan(column.values).all()]


_frames: weakref.WeakKeyDictionary[Run, tuple[int, dict[Task | None, Frame]]]
_frames = weakref.WeakKeyDictionary()


def frame(run: Run, task: Task | None) -> Frame:
    changes = run.history.changes
    if run not in _frames or _frames[run][0] != changes:
        _frames[run] = changes, {}
    kept = _frames[run][1]
    if task not in kept:
        kept[task] = make([t for t in run.trials if task is None or t.task is task], task)
    return kept[task]


def main_task(run: Run, task: Task | str | None = None) -> Task:
    """The named task, or else the one with the fastest trial."""
    leader = run.history.leader
    return run.task_named(task or (leader.task if leader else run.tasks[0]))


def _numbers(values: Iterable[float | None]) -> np.ndarray:
    return np.array(list(values), dtype=np.float64)


def make(trials: list[Trial], task: Task | None) -> Frame:
    states = {state: place for place, state in enumerate(State)}
    numbers = np.array([trial.number for trial in trials], dtype=np.int64)
    state = _numbers(states[trial.state] for trial in trials)
    valid = np.isin(state, [states[State.OK], states[State.COMPILED]])
    columns = [
        Column("trial", "trial", numbers.astype(np.float64)),
        Column("seconds", "time", _numbers(trial.seconds for trial in trials)),
        Column("valid", "valid", valid.astype(np.float64), (False, True)),
        Column("state", "state", state, tuple(one.value for one in State)),
    ]
    is_counted, absent = any(trial.counters for trial in trials), np.full(len(trials), np.nan)
    is_analysed = any(trial.is_analysed for trial in trials)
    skipped = (*(() if is_counted else COUNTED), *(() if is_analysed else ESTIMATED))
    for one in METRICS.values():
        values = absent if one in skipped else _numbers(map(one.of, trials))
        columns.append(Column(one.name, one.label, values))
    if task:
        # Python's own integers, where a space is too large for numpy's.
        kind = np.int64 if task.space.size < 2**63 else object
        indices = [task.space.in_grid(trial.config.index or 0) for trial in trials]
        rest: np.ndarray = np.array(indices, dtype=kind)
        for knob in task.space.knobs:
            places, rest = (rest % knob.size).astype(np.int64), rest // knob.size
            columns += _knob_columns(knob, places)
    return Frame(task, numbers, {column.name: column for column in columns})


def name_of(knob: Knob) -> str:
    return f"knob_{knob.name}" if knob.name in _NAMED else knob.name


def _knob_columns(knob: Knob, places: np.ndarray) -> list[Column]:
    name = name_of(knob)
    whole = Column(name, knob.name, places.astype(np.float64), knob.choices, knob)
    columns = [whole]
    if knob.kind == "split":
        factors = np.array([knob.factors(choice) for choice in knob.choices])
        for level, part in enumerate(knob.parts):
            levels, ranks = np.unique(factors[:, level], return_inverse=True)
            columns.append(
                dataclasses.replace(
                    whole,
                    name=f"{name}.{part}",
                    label=f"{knob.name} {part}",
                    values=ranks[places].astype(np.float64),
                    levels=tuple(levels.tolist()),
                    part=level,
                )
            )
    return columns
