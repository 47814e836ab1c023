"""Decides whether a kernel's output is the op's."""

import math

import numpy as np

from workbench.errors import InputError
from workbench.ops.base import Op

# Rounding grows with the root of a sum's length. Winograd multiplies it some tens of times, which
# float32 can allow for and still show a single missing term. float16 has no such room.
_ROUNDING = {"float32": 256 * 2.0**-23, "float16": 4 * 2.0**-10}
_LOOSEST = 0.25
_HALF_INPUTS = 2.0**-5  # With float32 sums, only Winograd's transforms round to float16.


def sample_inputs(op: Op) -> tuple[np.ndarray, ...]:
    """The same random inputs in every process."""
    rng = np.random.default_rng(0)

    def draw(place: int, name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        if np.issubdtype(dtype, np.integer):
            # x86 adds pairs of int8 products in 16 bits, so quantisers give it 7-bit weights.
            limit = 64 if place else 128
            return rng.integers(-limit, limit, shape, dtype=np.int8).astype(dtype, copy=False)
        scale = _typical(op) if name == "bias" else 1  # Or a long sum would hide its absence.
        return ((rng.random(shape, dtype=np.float32) * 2 - 1) * scale).astype(dtype, copy=False)

    return tuple(draw(i, name, *tensor) for i, (name, tensor) in enumerate(op.inputs.items()))


def example(op: Op) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The sample inputs, and the output that they should give."""
    inputs = sample_inputs(op)
    try:
        return inputs, np.asarray(op.reference(*(one.copy() for one in inputs)))
    except Exception as error:
        problem = f"the reference of {op.name} raised {type(error).__name__}: {error}"
        raise InputError("op", problem) from error


def _typical(op: Op) -> float:
    """The size of an output of `sample_inputs`."""
    return math.sqrt(op.sum_length) / 3


def tolerance(op: Op, expected: np.ndarray) -> float:
    share = min(_ROUNDING.get(op.output_dtype, 0) * math.sqrt(op.sum_length), _LOOSEST)
    if (op.dtype, op.output_dtype) == ("float16", "float32"):
        share = max(share, _HALF_INPUTS)
    return share * max(math.sqrt(np.mean(np.square(expected, dtype=np.float64))), _typical(op))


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
