"""Shares one budget among an op's implementations, or among a model's layers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_OPENING = 6  # Trials that each gets before any is judged.
_LEAST_SHARE = 0.05
# The least that a failed trial is charged, or a task that fails quickly would get the most trials.
FAILURE_SECONDS = 1.0


@dataclass
class Standing:
    started: int = 0
    finished: int = 0
    cost: float = 0.0  # Seconds that its finished trials took.
    best_seconds: float = math.inf

    @property
    def hope(self) -> float:
        """A time that it may yet reach. The fewer its trials, the more room there is."""
        return self.best_seconds / (1 + 12 / math.pow(8 + self.finished, 0.8))

    @property
    def spent(self) -> float:
        return self.started * (self.cost + 1) / (self.finished + 1)


def next_turn(standings: Sequence[Standing], opening: int = _OPENING) -> int:
    """The place of the one that is furthest behind its fair share."""
    least_tried = min(range(len(standings)), key=lambda i: standings[i].started)
    if standings[least_tried].started < opening:
        return least_tried
    best_hope = min(standing.hope for standing in standings)

    def share(standing: Standing) -> float:
        if standing.best_seconds == math.inf:
            return max(1 / (1 + standing.finished / 16), _LEAST_SHARE)
        return max((best_hope / standing.hope) ** 6, _LEAST_SHARE)

    return min(range(len(standings)), key=lambda i: standings[i].spent / share(standings[i]))


_PATIENCE = 4  # Trials that a layer is counted as having had before its first.
_FORGETTING = 0.9  # For each timed trial.
_MOST_TREND = 0.1  # The first leap from untuned says little about the next.


@dataclass(eq=False)
class Stake:
    """What one layer costs the model."""

    count: int
    seconds: float  # Its fastest so far, untuned included.
    trend: float = 0.0  # The share of its time that a recent trial saved, on average.
    ceiling: float | None = None  # The most seconds that it counts for, where its time is in doubt.

    @property
    def total(self) -> float:
        return self.count * min(self.seconds, self.ceiling or self.seconds)

    def note(self, seconds: float) -> bool:
        """Takes a trial's time, and says whether it is the layer's fastest."""
        saved = max(1 - seconds / self.seconds, 0)
        self.trend = min(_FORGETTING * self.trend + (1 - _FORGETTING) * saved, _MOST_TREND)
        self.seconds = min(self.seconds, seconds)
        return saved > 0

    def expected_gain(self, standings: Sequence[Standing]) -> float:
        """The model's time that a second spent on this layer's tasks is expected to save.

        Returns diminish with the trials so far, less so while the layer is still improving.
        """
        started = sum(one.started for one in standings)
        cost = (sum(one.cost for one in standings) + _PATIENCE) / (
            sum(one.finished for one in standings) + _PATIENCE
        )
        share = (1 + self.trend / _MOST_TREND) / (_PATIENCE + started)
        return self.total * share / max(cost, 0.5)
