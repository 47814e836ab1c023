"""Decides whether a kernel's output is the op's."""

import math

import numpy as np

from workbench.ops.base import Op

# Rounding grows with the root of a sum's length. Winograd multiplies it some tens of times, which
# float32 can allow for and still show a single missing term. float16 has no such room.
_ROUNDING = {"float32": 256 * 2.0**-23, "float16": 4 * 2.0**-10, "int8": 0.0}
_LOOSEST = 0.25


def sample_inputs(op: Op) -> tuple[np.ndarray, np.ndarray]:
    """The same random data and weight in every process."""
    rng = np.random.default_rng(0)

    def draw(shape: tuple[int, ...], integer_limit: int) -> np.ndarray:
        if op.dtype == "int8":
            return rng.integers(-integer_limit, integer_limit, shape, dtype=np.int8)
        return (rng.random(shape, dtype=np.float32) * 2 - 1).astype(op.dtype, copy=False)

    # x86 adds pairs of int8 products in 16 bits, so quantisers give it 7-bit weights. So do we.
    return draw(op.data, 128), draw(op.weight, 64)


def tolerance(op: Op, expected: np.ndarray) -> float:
    share = min(_ROUNDING[op.dtype] * math.sqrt(op.sum_length), _LOOSEST)
    # The second figure is a typical output of `sample_inputs`; a few outputs may be near zero.
    return share * max(math.sqrt(np.mean(expected**2)), math.sqrt(op.sum_length) / 3)


def mismatch(op: Op, actual: np.ndarray, expected: np.ndarray) -> str | None:
    """Says how `actual` is wrong, or None where it is right."""
    if actual.shape != expected.shape:
        return f"the output has shape {actual.shape}, where numpy's has {expected.shape}"
    allowed = tolerance(op, expected)
    error = np.abs(actual.astype(np.float64) - expected)
    wrong = int(np.count_nonzero(~(error <= allowed)))  # Written so that NaN counts as wrong.
    if not wrong:
        return None
    return (
        f"{wrong:,} of {expected.size:,} outputs differ from numpy's, "
        f"by up to {error.max():.3g} where {allowed:.3g} is allowed"
    )
