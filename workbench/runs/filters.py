"""Which trials are selected: what brushes, lassos and "the fastest k" add up to."""

import dataclasses
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from workbench import wording
from workbench.errors import InputError
from workbench.runs import columns
from workbench.runs.columns import Column, Frame
from workbench.runs.header import positive
from workbench.runs.run import Run
from workbench.runs.trial import Trial
from workbench.space.region import Between, holds, meets
from workbench.space.rule import FIGURES
from workbench.tasks import Task


def passing_levels(column: Column, condition: Any) -> list[int]:
    levels = enumerate(column.levels or ())
    if column.knob and column.part is None:
        return [place for place, level in levels if meets(column.knob, None, level, condition)]
    return [place for place, level in levels if holds(condition, level)]


def passing(column: Column, condition: Any) -> np.ndarray:
    values = column.values
    if column.name == "state" and not passing_levels(column, condition):
        raise InputError("where", wording.unknown("state", condition, column.levels or ()))
    if column.levels is not None:
        return np.isin(values, passing_levels(column, condition))
    if condition is None:
        return np.asarray(np.isnan(values))
    if isinstance(condition, Between):
        return (values >= condition.low) & (values <= condition.high)
    if isinstance(condition, Real):
        return np.asarray(values == condition)
    if isinstance(condition, range):
        return np.isin(values, [v for v in np.unique(values) if v % 1 == 0 and int(v) in condition])
    if isinstance(condition, str | Mapping) or not isinstance(condition, Iterable):
        raise InputError("where", f"{column.name} is a number, not {wording.quoted(condition)}")
    found = np.zeros(len(values), dtype=bool)
    for one in condition:
        found |= passing(column, one)
    return found


def numbers_of(trials: Iterable[Trial | int], name: str) -> np.ndarray:
    try:
        numbers = [t.number if isinstance(t, Trial) else operator.index(t) for t in trials]
        return np.unique(np.array(numbers, dtype=np.int64))
    except (TypeError, OverflowError):
        raise InputError(name, "needs a list of trials, or of their numbers") from None


@dataclass(frozen=True, eq=False)
class Filter:
    task: Task | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    trials: np.ndarray | None = None
    top: int | None = None

    @classmethod
    def of(
        cls,
        run: Run,
        where: Mapping[str, Any] | None = None,
        task: Task | str | None = None,
        trials: Iterable[Trial | int] | None = None,
        top: int | None = None,
    ) -> "Filter":
        if not isinstance(where, Mapping | None):
            raise InputError("where", f"needs a dict of conditions, not {wording.quoted(where)}")
        only = run.tasks[0] if len(run.tasks) == 1 else None
        return cls(
            run.task_named(task) if task else only,
            dict(where or {}),
            None if trials is None else numbers_of(trials, "trials"),
            None if top is None else positive("top", top, int),
        )

    @property
    def narrows(self) -> bool:
        return bool(self.where) or self.trials is not None or self.top is not None

    def setting(self, conditions: Mapping[str, Any]) -> "Filter":
        return dataclasses.replace(self, where={**self.where, **conditions})

    def without(self, *names: str) -> "Filter":
        where = {name: condition for name, condition in self.where.items() if name not in names}
        return dataclasses.replace(self, where=where)

    def mask(self, frame: Frame) -> np.ndarray:
        kept = np.ones(len(frame), dtype=bool)
        for name, condition in self.where.items():
            kept &= passing(frame.column(name, "where"), condition)
        if self.trials is not None:
            kept &= np.isin(frame.numbers, self.trials)
        if self.top is not None:
            seconds = np.where(kept, frame.columns["seconds"].values, np.nan)
            fastest = np.argsort(seconds, kind="stable")[: self.top]
            kept = np.zeros(len(frame), dtype=bool)
            kept[fastest] = ~np.isnan(seconds[fastest])
        return kept

    def numbers(self, run: Run) -> list[int]:
        frame = columns.frame(run, self.task)
        numbers: list[int] = frame.numbers[self.mask(frame)].tolist()
        return numbers

    def within(self, frame: Frame) -> dict[str, Any]:
        """The part of the space that this selects, as `within=` takes it.

        Conditions on knobs and on the compiler's figures carry over. Any other, such as one on
        time, becomes the range of each factor and option that the selected trials span.
        """
        named = {name: frame.columns[name] for name in self.where}
        found = {column.dial: self.where[name] for name, column in named.items() if column.dial}
        found |= {name: self.where[name] for name in named if name in FIGURES}
        carried = (name for name, column in named.items() if column.dial or name in FIGURES)
        if self.without(*carried).narrows and (mask := self.mask(frame)).any():
            for column in frame.dials():
                levels, seen = column.levels or (), np.unique(column.values[mask]).astype(int)
                if column.part is None and len(seen) < len(levels):
                    found[column.dial or ""] = [levels[place] for place in seen]
                elif column.part and seen[-1] - seen[0] + 1 < len(levels):
                    found[column.dial or ""] = Between(levels[seen[0]], levels[seen[-1]])
        return found


def describe(column: Column, condition: Any) -> str:
    """A condition in a few words."""
    if column.levels is not None:
        places = passing_levels(column, condition)
        words = [column.spell(column.levels[place]) for place in places]
        if column.part is not None and len(places) > 2 and places[-1] - places[0] < len(places):
            return f"{words[0]} to {words[-1]}"
        return ", ".join(words[:4]) + (f" and {len(words) - 4} more" if len(words) > 4 else "")
    if isinstance(condition, Between):
        low, high = (column.spell(max(end, 0)) for end in (condition.low, condition.high))
        return low if low == high else f"{low} to {high}"
    if isinstance(condition, list | tuple):
        return ", ".join(describe(column, one) for one in condition)
    return column.spell(condition)
