"""What a search has learnt, kept to a fixed size so that a long run costs no more per trial."""

import heapq
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.space import Space

KEPT_FASTEST = 250
KEPT_LATEST = 500


@dataclass(frozen=True)
class Experience:
    """An earlier run of the same template, perhaps on another shape."""

    space: Space
    indices: Sequence[int]
    seconds: Sequence[float]


class Samples:
    """The latest values seen at some positions."""

    def __init__(self) -> None:
        self._latest: deque[tuple[float, tuple[int, ...]]] = deque(maxlen=KEPT_LATEST)

    def add(self, position: Sequence[int], value: float) -> None:
        self._latest.append((value, tuple(position)))

    def _rows(self) -> list[tuple[float, tuple[int, ...]]]:
        return list(self._latest)

    def __len__(self) -> int:
        return len(self._latest)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Positions and values, the lowest value first."""
        values, positions = zip(*sorted(self._rows()), strict=True)
        return np.array(positions, dtype=np.int64), np.array(values)


class Times(Samples):
    """Also keeps the fastest, and the opening, which shows what is bad. Failure is infinity."""

    def __init__(self) -> None:
        super().__init__()
        self._opening: list[tuple[float, tuple[int, ...]]] = []
        self._fastest: list[tuple[float, tuple[int, ...]]] = []
        self.best = math.inf

    def add(self, position: Sequence[int], value: float) -> None:
        super().add(position, value)
        self.best = min(self.best, value)
        if len(self._opening) < KEPT_FASTEST:
            self._opening.append((value, tuple(position)))
        heapq.heappush(self._fastest, (-value, tuple(position)))
        if len(self._fastest) > KEPT_FASTEST:
            heapq.heappop(self._fastest)

    def _rows(self) -> list[tuple[float, tuple[int, ...]]]:
        fastest = ((-value, position) for value, position in self._fastest)
        return list({*self._latest, *self._opening, *fastest})
