"""Counts which pairs of tile choices have been tried, so that new pairings get their turn."""

import itertools

import numpy as np

from workbench.space import Space

_SLOTS = 2**16 - 15  # A prime. Pairs that share a slot only look a little less new.


class Novelty:
    def __init__(self, space: Space) -> None:
        splits = [i for i, knob in enumerate(space.knobs) if knob.kind == "split" and knob.size > 1]
        pairs = [(a, b, space.knobs[b].size) for a, b in itertools.combinations(splits, 2)]
        self._firsts, self._seconds, self._strides = np.array(pairs, np.int64).reshape(-1, 3).T
        self._counts = np.zeros((len(pairs), _SLOTS), np.int32)

    def _slots(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = positions[:, self._firsts] * self._strides + positions[:, self._seconds]
        return np.arange(len(self._counts)), keys % _SLOTS

    def note(self, position: list[int]) -> None:
        self._counts[self._slots(np.array([position], np.int64))] += 1

    def of(self, positions: np.ndarray) -> np.ndarray:
        """From 1, where no pairing has been tried, down towards 0."""
        rarity = 1 / (1 + self._counts[self._slots(positions)])
        return np.asarray(rarity.sum(axis=1) / max(len(self._counts), 1))
