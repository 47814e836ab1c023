"""How each type of float rounds, and integers that reach the ends of their type."""

import math

import ml_dtypes  # noqa: F401 - gives numpy the type named bfloat16.
import numpy as np

BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}  # Significant ones.
HALVES = ("bfloat16", "float16")


def epsilon(dtype: str) -> float:
    """The step from 1 to the next value. Integers are exact."""
    return 2.0 ** (1 - BITS[dtype]) if dtype in BITS else 0.0


def rounding(dtype: str, sum_length: float) -> float:
    """The error to allow a sum by any method, as a share of a typical one.

    It grows with the root of the length. Winograd multiplies it some tens of times, which the
    wide types can allow for and 16 bits cannot.
    """
    return (4 if dtype in HALVES else 256) * epsilon(dtype) * math.sqrt(sum_length)


def half_step(dtype: str, sizes: np.ndarray) -> np.ndarray:
    """The most that storing values of these sizes as `dtype` can change them."""
    exponents = np.asarray(sizes, np.float32).view(np.uint32) & np.uint32(0x7F800000)
    steps: np.ndarray = exponents.view(np.float32) * (epsilon(dtype) / 2)
    return steps


def away_from_zero(rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """Values of 0.5 to 1 in size, with a random sign and every bit of the fraction random."""
    half = np.array(0.5, dtype)
    word = np.dtype(f"u{half.itemsize}")
    sign_and_fraction = 1 << 8 * word.itemsize - 1 | (1 << BITS[dtype] - 1) - 1
    bits = np.frombuffer(rng.bytes(math.prod(shape) * word.itemsize), word)
    bits = bits & word.type(sign_and_fraction) | half.view(word)
    return np.asarray(bits.view(dtype).reshape(shape))


def whole_range(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: str | np.dtype
) -> np.ndarray:
    """A quarter are the type's least value, a quarter its greatest, and the rest any value."""
    limits = np.iinfo(dtype)
    values = np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    quarter = rng.integers(0, 4, shape, np.int8)
    values[quarter == 0], values[quarter == 1] = limits.min, limits.max
    return values
