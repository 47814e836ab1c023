"""Rules of thumb that order configs before anything has been measured. They exclude nothing."""

import numpy as np

from workbench.search.encoding import Encoding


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
