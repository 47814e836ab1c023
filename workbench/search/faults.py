"""Configs that TVM's templates build without complaint into wrong kernels.

Such a kernel skips work, so it is the fastest, and a search that knew no better would dwell on it.
"""

from collections.abc import Callable

import numpy as np

from workbench.search.encoding import Encoding

Rule = Callable[[Encoding, np.ndarray], np.ndarray]


def none(encoding: Encoding, positions: np.ndarray) -> np.ndarray:
    return np.zeros(len(positions), dtype=bool)


def _block_is_not_square(encoding: Encoding, positions: np.ndarray) -> np.ndarray:
    """Its loads into shared memory take a block to have as many threads down as across."""
    rows, columns = encoding.splits(positions)[4]
    return np.asarray(rows[:, 2] != columns[:, 2])


BY_TEMPLATE: dict[str, Rule] = {"dense_large_batch.gpu": _block_is_not_square}
