"""Rules of thumb that order configs beside what has been measured. They exclude nothing."""

import itertools

import numpy as np

from workbench.search.encoding import Encoding
from workbench.space import Space


def _outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    distance: np.ndarray = np.abs(values - np.clip(values, np.log2(low), np.log2(high)))
    return distance


def doubt(encoding: Encoding, positions: np.ndarray, on_gpu: bool) -> np.ndarray:
    """For each config, by how many doublings it lies outside what usually works."""
    groups = encoding.splits(positions)
    total = np.zeros(len(positions))
    if on_gpu and 4 in groups:
        # TVM's GPU templates split four ways: blocks, virtual threads, threads, inner loop.
        blocks, virtual, threads, inner = np.sum(groups[4], axis=0).T
        total += _outside(threads, 48, 512) + _outside(virtual + inner, 1, 16)
        total += _outside(virtual, 1, 4) + 0.5 * _outside(blocks, 16, 2**31)
        if 2 in groups:  # The part of the sum that is staged in shared memory at once.
            total += 0.5 * _outside(np.sum(groups[2], axis=0)[:, 1], 8, 128)
        return total
    for splits in groups.values():
        for split in splits:  # Innermost loops get unrolled or vectorised.
            total += _outside(split[:, -1], 1, 32)  # Long ones build slowly.
            total += 0.5 * _outside(split[:, -1], 4, 2**31)  # Short ones leave vector lanes idle.
    return total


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
