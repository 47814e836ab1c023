"""Shares one budget among an op's implementations, favouring those that could still win."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_OPENING = 6  # Trials that each gets before any is judged.
_LEAST_SHARE = 0.05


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
