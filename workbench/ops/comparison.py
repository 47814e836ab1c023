"""An op's random inputs, and how far its output on them may be from numpy's."""

import math
from typing import NamedTuple

import numpy as np

from workbench.errors import InputError
from workbench.ops import blocks, fused_probes, number_types
from workbench.ops.base import Op
from workbench.ops.convolution import Convolution
from workbench.ops.fused import Fused
from workbench.ops.layer import Layer

_TF32 = 2.0**-7  # Both inputs are cut by up to 2⁻¹⁰. Among millions of sums, errors reach 5 · 2⁻¹⁰.
_WINOGRAD_FLOAT16 = 2.0**-5  # Its transforms are rounded to float16, whatever the sums' type.
_LOOSEST = 1.0
WEIGHT = math.sqrt(7 / 12)  # The root mean square of values from 0.5 to 1.


class Bound(NamedTuple):
    """The error that an output may have."""

    summing: float  # From adding up its terms.
    dtype: str  # It is then stored as this,
    roundings: int  # and may have been rounded to it this many times.

    def at(self, expected: np.ndarray) -> np.ndarray:
        sizes = np.where(np.isfinite(expected), np.abs(expected), 0) + self.summing
        return np.asarray(self.summing + self.roundings * number_types.half_step(self.dtype, sizes))


def share(op: Op, terms: float, winograd: bool = False) -> float:
    """The error to allow a sum of this many terms, as a share of a typical one."""
    dtype = op.sum_dtype
    allowed = number_types.rounding(dtype, terms)
    if dtype == "float32" and isinstance(op, Layer) and not winograd:
        # Tensor cores cut each sum short where others round it, which grows with the length.
        allowed = number_types.epsilon(dtype) * (32 * math.sqrt(terms) + terms / 4)
    if op.allows_tf32:
        allowed = max(allowed, _TF32)
    if winograd and op.dtype == "float16":
        allowed = _WINOGRAD_FLOAT16 + 3 * allowed
    return min(allowed, _LOOSEST)


def may_use_winograd(op: Op) -> bool:
    if isinstance(op, Fused):
        return False
    if not isinstance(op, Layer):  # A user's op may hold a convolution.
        return op.sum_length >= 9 and any(len(shape) > 3 for shape, _ in op.inputs.values())
    return (
        isinstance(op, Convolution)
        and op.groups == 1
        and len(op.axes) > 1
        and min(op.window[-2:]) >= 3
        and max(op.strides[-2:]) == 1
    )


def roundings(op: Op) -> int:
    """In the wide types, an activation's own error shows."""
    if op.output_dtype not in number_types.HALVES:
        return 16
    if not isinstance(op, Layer):
        return 4
    return 1 if op.sum_dtype == "float32" else 2


def sample_inputs(op: Op) -> tuple[np.ndarray, ...]:
    """The same random inputs in every process. No weight is near 0, where it would hide a term."""
    if isinstance(op, Fused):
        return fused_probes.sample_inputs(op)
    rng, is_layer = np.random.default_rng(0), isinstance(op, Layer)

    def draw(is_data: bool, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        if np.issubdtype(dtype, np.integer):  # Wider types get bytes too, so that sums fit in them.
            byte = "uint8" if np.issubdtype(dtype, np.unsignedinteger) else "int8"
            values = number_types.whole_range(rng, shape, byte)
            return (values if is_data else values | (values == 0)).astype(dtype, copy=False)
        if dtype in number_types.BITS and (is_layer or (op.sum_length > 1 and not is_data)):
            return number_types.away_from_zero(rng, shape, dtype)
        return np.asarray(rng.random(shape, dtype=np.float32) * 2 - 1).astype(dtype, copy=False)

    drawn = {name: draw(i == 0, *tensor) for i, (name, tensor) in enumerate(op.inputs.items())}
    if (bias := drawn.get("bias")) is not None:
        # Under a negative one, an activation would hide every small sum.
        signed = np.abs(bias) if getattr(op, "activation", None) else bias
        drawn["bias"] = (signed * bias_scale(op)).astype(bias.dtype)
    return tuple(drawn.values())


def bias_scale(op: Op) -> float:
    """Large enough that a long sum does not hide its absence."""
    if op.output_dtype not in number_types.BITS:
        return 16 * math.isqrt(op.sum_length)
    return max(2, 4 * share(op, op.sum_length, may_use_winograd(op)) * _typical(op))


def example(op: Op) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The sample inputs, and the output that they should give."""
    inputs = sample_inputs(op)
    try:
        return inputs, reference(op, *inputs)
    except Exception as error:
        problem = f"the reference of {op.name} raised {type(error).__name__}: {error}"
        raise InputError("op", problem) from error


def reference(op: Op, *inputs: np.ndarray) -> np.ndarray:
    """A user's own gets copies, and float32 for 16 bits, in which numpy's own sums go wrong."""
    if type(op).reference is not Layer.reference:
        inputs = tuple(map(for_reference, inputs))
    return np.asarray(op.reference(*inputs))


def for_reference(values: np.ndarray) -> np.ndarray:
    return values.astype("float32" if values.dtype.name in number_types.HALVES else values.dtype)


def _typical(op: Op) -> float:
    """The size of a sum of `sample_inputs`."""
    return math.sqrt(op.sum_length) * WEIGHT**2


def root_mean_square(values: np.ndarray) -> float:
    finite = values[np.isfinite(values)].astype(np.float64)
    return math.sqrt(np.mean(np.square(finite))) if finite.size else 0.0


def bound(op: Op, expected: np.ndarray, winograd: bool) -> Bound:
    """For the output on `sample_inputs`."""
    if isinstance(op, Fused):
        return Bound(fused_probes.summing_error(op, expected), op.dtype, 2)
    typical, allowed = _typical(op), share(op, op.sum_length, winograd)
    if not isinstance(op, Layer):
        typical = max(root_mean_square(expected), math.sqrt(op.sum_length) / 3)
    if op.dtype in number_types.HALVES:  # A template may round each product before it adds it.
        allowed += 2 * number_types.epsilon(op.dtype)
    return Bound(allowed * typical, op.output_dtype, roundings(op))


def tolerance(op: Op, expected: np.ndarray) -> float:
    """One figure for every output, and for any way to compute it."""
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return float(bound(op, expected, may_use_winograd(op)).at(np.asarray(largest)))


def mismatch(op: Op, actual: np.ndarray, expected: np.ndarray) -> str | None:
    """Says how an output on `sample_inputs` is wrong, or None. `probes` looks much closer."""
    return difference(actual, expected, bound(op, expected, may_use_winograd(op)), "numpy's")


def difference(
    actual: np.ndarray, expected: np.ndarray, allowed: float | np.ndarray | Bound, whose: str
) -> str | None:
    if actual.shape != expected.shape:
        return f"the output has shape {actual.shape}, where {whose} has {expected.shape}"
    every_actual, every_expected = actual.reshape(-1), expected.reshape(-1)
    if not isinstance(allowed, Bound):
        allowed = np.broadcast_to(allowed, actual.shape).reshape(-1)

    def judge(block: slice) -> tuple[int, float, float]:
        """How many are wrong, the worst error, and what was allowed there."""
        ours, theirs = (one[block].astype(np.float64) for one in (every_actual, every_expected))
        limits = allowed.at(theirs) if isinstance(allowed, Bound) else np.asarray(allowed)[block]
        with np.errstate(invalid="ignore"):
            error = np.abs(ours - theirs)
        wrong = ~(error <= limits)  # Written so that NaN counts as wrong, unless it is expected.
        if not wrong.any():
            return 0, 0.0, 0.0
        wrong &= (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        worst = int(np.argmax(np.where(wrong, error, 0)))
        return int(np.count_nonzero(wrong)), error[worst], limits[worst]

    faulty = [one for one in blocks.each(judge, actual.size) if one[0]]
    if not faulty:
        return None
    _, error, limit = faulty[np.argmax([one[1] for one in faulty])]
    return (
        f"{sum(one[0] for one in faulty):,} of {expected.size:,} outputs differ from {whose}, "
        f"by up to {error:.3g} where {limit:.3g} is allowed"
    )


def rounding(dtype: str, sum_length: int) -> float:
    return min(number_types.rounding(dtype, sum_length), 0.25)
