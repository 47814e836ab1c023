"""What the fastest trials have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.runs import filters
from workbench.runs.columns import Column, Frame
from workbench.space.region import Between

_FEWEST = 5  # On each side of a comparison.
_CLEAR = 1.15


@dataclass(frozen=True)
class Pattern:
    column: Column
    condition: Any
    penalty: float  # The median time of the trials that break it, over that of those that keep it.

    @property
    def effect(self) -> str:
        return f"the median trial without it is {self.penalty:,.1f}× slower"

    def __str__(self) -> str:
        return f"{self.column.label} {filters.describe(self.column, self.condition)}"


def _times(frame: Frame, among: np.ndarray | None) -> np.ndarray:
    seconds = frame.columns["seconds"].values
    return seconds if among is None else np.where(among, seconds, np.nan)


def fastest_count(frame: Frame, among: np.ndarray | None = None) -> int:
    timed = int(np.sum(~np.isnan(_times(frame, among))))
    return min(max(timed // 10, _FEWEST), timed)


def find(frame: Frame, among: np.ndarray | None = None, count: int | None = None) -> list[Pattern]:
    """Ranges that hold most of the fastest tenth, and outside which trials are clearly slower.

    `among` is a mask of the trials to look at, and `count` replaces the tenth.
    """
    seconds = _times(frame, among)
    count = fastest_count(frame, among) if count is None else count
    fastest = np.argsort(seconds, kind="stable")[:count]
    found = []
    for column in (*frame.dials(), *frame.figures()):
        values = column.values[fastest]
        if len(values) < _FEWEST or np.isnan(values).any():
            continue
        condition = _usual(column, values)
        inside = filters.passing(column, condition)
        known = ~np.isnan(seconds) & ~np.isnan(column.values)
        keeping, breaking = seconds[inside & known], seconds[~inside & known]
        # A range that nearly every trial keeps says little.
        if len(keeping) >= _FEWEST and len(breaking) >= max(_FEWEST, len(keeping) / 6):
            penalty = float(np.median(breaking) / np.median(keeping))
            found += [Pattern(column, condition, penalty)] * (penalty >= _CLEAR)
    return sorted(found, key=lambda pattern: -pattern.penalty)


def _usual(column: Column, values: np.ndarray) -> Any:
    low, high = np.quantile(values, 0.1, method="lower"), np.quantile(values, 0.9, method="higher")
    if column.levels is None:
        return Between(*(int(end) if end % 1 == 0 else float(end) for end in (low, high)))
    if column.part is not None:
        return Between(column.levels[int(low)], column.levels[int(high)])
    places, counts = np.unique(values, return_counts=True)
    return [column.levels[int(place)] for place in places[counts > 0.1 * len(values)]]
