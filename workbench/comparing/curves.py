"""A form's best time so far, trial by trial, over its seeds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    """Item n is after n + 1 trials. It is NaN until each seed has a valid one."""

    middle: np.ndarray  # The geometric mean.
    low: np.ndarray
    high: np.ndarray

    def at(self, share: float) -> float | None:
        """After this share of its trials."""
        if not len(self.middle):
            return None
        value = float(self.middle[max(math.ceil(share * len(self.middle)) - 1, 0)])
        return None if math.isnan(value) else value

    @property
    def late_gain(self) -> float | None:
        """The share of its time that the last quarter of its trials took off."""
        before, after = self.at(0.75), self.at(1)
        return 1 - after / before if before and after else None


def curve(seeds: Iterable[Sequence[float | None]], *, ended: bool = True) -> Curve:
    """A failed trial is None. A seed with fewer trials keeps its best, or is yet to get there."""
    rows = [np.minimum.accumulate([one or np.inf for one in seed]) for seed in seeds if seed]
    if not (rows := [row for row in rows if np.isfinite(row[-1])]):
        return Curve(np.empty(0), np.empty(0), np.empty(0))
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for padded, row in zip(table, rows, strict=True):
        padded[:] = row[-1] if ended else np.nan
        padded[: len(row)] = row
    middle = np.exp(np.nanmean(np.log(table), axis=0))
    lines = middle, np.nanmin(table, axis=0), np.nanmax(table, axis=0)
    return Curve(*(np.where(np.isfinite(middle), line, np.nan) for line in lines))


def gap(curves: Iterable[Curve], share: float) -> float | None:
    """The slowest form's time over the fastest's, after a share of the budget."""
    times = [one.at(share) for one in curves]
    known = [one for one in times if one]
    return max(known) / min(known) if len(known) == len(times) > 1 else None
