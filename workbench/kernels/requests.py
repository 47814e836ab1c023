"""What one request of a warp costs: sectors of global memory, and wavefronts of shared memory.

Arrays have a row for each warp and a column for each lane. An idle lane's address is -1.
"""

from typing import NamedTuple

import numpy as np

from workbench.targets.architectures import WARP

SECTOR, BANKS, BANK_BYTES = 32, 32, 4
_LINE = BANKS * BANK_BYTES


class Cost(NamedTuple):
    """Summed over the warps."""

    requests: float = 0
    units: float = 0  # Sectors, or wavefronts.
    fewest: float = 0  # Of those, for the same bytes.
    needed_bytes: float = 0

    def plus(self, other: "Cost", times: float = 1) -> "Cost":
        return Cost(*(ours + times * theirs for ours, theirs in zip(self, other, strict=True)))


def _firsts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row in order, and where a value other than -1 first occurs in it."""
    ordered = np.sort(values, axis=1)
    return ordered, np.diff(ordered, axis=1, prepend=-1) != 0


def _distinct(values: np.ndarray) -> np.ndarray:
    counts: np.ndarray = _firsts(values)[1].sum(axis=1)
    return counts


def in_global(addresses: np.ndarray, width: int) -> Cost:
    needed = _distinct(addresses) * width
    sectors, fewest = _distinct(addresses >> 5).sum(), (-(-needed // SECTOR)).sum()
    return Cost(int(np.count_nonzero(needed)), int(sectors), int(fewest), int(needed.sum()))


def _ways(words: np.ndarray, banks: int) -> np.ndarray:
    """For each row, the most different words in one bank. Lanes share a word for nothing."""
    ordered, is_first = _firsts(words)
    cells = np.arange(len(words))[:, None] * banks + ordered % banks
    counts = np.bincount(cells[is_first], minlength=len(words) * banks)
    most: np.ndarray = counts.reshape(-1, banks).max(axis=1)
    return most


def phase_lanes(addresses: np.ndarray, width: int, is_paired: bool) -> np.ndarray:
    """For each warp, how many lanes are served together: those that ask for 128 bytes.

    With `is_paired`, twice as many are where all lanes load the same in pairs.
    """
    lanes = np.full(len(addresses), min(_LINE // width, WARP))
    for distance in (1, 2) if is_paired and width > BANK_BYTES else ():
        partners = addresses[:, np.arange(WARP) ^ distance]
        alike = (addresses == partners) | (addresses < 0) | (partners < 0)
        lanes[alike.all(axis=1)] = 2 * _LINE // width
    return lanes


def in_shared(addresses: np.ndarray, width: int, is_paired: bool) -> Cost:
    size, lanes = max(width, BANK_BYTES), phase_lanes(addresses, width, is_paired)
    wavefronts = fewest = 0
    for count in np.unique(lanes).tolist():
        ways = _ways((addresses[lanes == count] // size).reshape(-1, count), _LINE // size)
        wavefronts, fewest = wavefronts + int(ways.sum()), fewest + int(np.count_nonzero(ways))
    needed = _distinct(addresses) * width
    return Cost(int(np.count_nonzero(needed)), wavefronts, fewest, int(needed.sum()))
