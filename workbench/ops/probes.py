"""The check of an op's kernel: on random data, and then on data that shows every single term.

Rounding in a long sum can be larger than one of its terms. So the data is dealt out among several
*rounds*: in each, some of its values are ±1 and the rest are 0. Every term is then at least 0.5
in one round, where the sum is short enough for its rounding to be smaller than that. The weights
stay the same, so one build serves all rounds.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.ops import blocks, comparison, fused_probes, number_types
from workbench.ops.base import Op
from workbench.ops.comparison import WEIGHT, Bound
from workbench.ops.fused import Fused
from workbench.ops.layer import SMOOTH, Layer

_LEAST_TERM = 0.5
_FAR_OUT = 4.5  # Standard deviations. Few sums are larger.
# A small op gets more rounds than it needs. Shorter sums tell apart weights that are nearly equal.
_SPARE_ROUNDS, _SPARE_FLOP = 16, 2e8
# Each round of a user's op costs two whole references, so their number has limits.
_OWN_ROUNDS, _OWN_FLOP = (4, 1024), 2e10
_MOST_KEPT_BYTES = 2**30


class Probe(NamedTuple):
    data: np.ndarray
    expected: np.ndarray
    bound: Bound | np.ndarray
    words: str = ""  # For a failure's reason.


class Check:
    """Keeps what it has worked out for the next kernel of the same op."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.inputs, self._expected = comparison.example(op)
        self._kept: dict[bool, list[Probe]] = {}

    def problem(self, run: Callable[[np.ndarray], np.ndarray]) -> str | None:
        """How the kernel is wrong, or None. `run` gives its output for a first input.

        Winograd's rounding needs many more rounds, so only a kernel that fails without an
        allowance for it is given them.
        """
        found = None
        for winograd in _ways(self.op):
            if (found := self._first_problem(run, winograd)) is None:
                break
        return found

    def _first_problem(self, run: Callable[[np.ndarray], np.ndarray], winograd: bool) -> str | None:
        for data, expected, bound, words in self._probes(winograd):
            if problem := comparison.difference(run(data), expected, bound, "numpy's"):
                return problem + words
        return None

    def _probes(self, winograd: bool) -> Iterator[Probe]:
        bound = comparison.bound(self.op, self._expected, winograd)
        yield Probe(self.inputs[0], self._expected, bound)
        if winograd in self._kept:
            yield from self._kept[winograd]
            return
        made, size = [], 0
        for probe in _probes(self.op, self.inputs, winograd):
            yield probe
            if (size := size + probe.data.nbytes + probe.expected.nbytes) <= _MOST_KEPT_BYTES:
                made.append(probe)
        if size <= _MOST_KEPT_BYTES:
            self._kept[winograd] = made


def _ways(op: Op) -> list[bool]:
    """Whether to allow for Winograd, in the order to try."""
    return [False, True] if comparison.may_use_winograd(op) and op.dtype != "int8" else [False]


def most_runs(op: Op) -> int:
    """How often a check may call the kernel."""
    if isinstance(op, Fused):
        return 2 + fused_probes.count(op)
    return sum(3 + 2 * _rounds(op, winograd) for winograd in _ways(op))


def most_terms(length: float, rounds: float) -> float:
    """How many of a sum's terms one round can be dealt."""
    mean = length / rounds
    return min(length, mean + 4 * math.sqrt(mean) + 4)


def _summing_error(op: Op, rounds: int, winograd: bool) -> float:
    terms = most_terms(op.sum_length, rounds)
    return comparison.share(op, terms, winograd) * WEIGHT * math.sqrt(terms)


def _rounds(op: Op, winograd: bool) -> int:
    """The fewest in which one term is larger than all rounding."""
    if op.output_dtype not in number_types.BITS:
        return 1
    # With no bias, a sum near 0 may show only half of a term through an activation.
    halved = not isinstance(op, Layer) or (op.activation and not op.bias)
    rounds = max(1, min(_SPARE_ROUNDS, int(_SPARE_FLOP / max(op.flop, 1)), op.sum_length))
    while rounds < op.sum_length:
        largest = _FAR_OUT * WEIGHT * math.sqrt(op.sum_length / rounds)
        stored = largest * number_types.epsilon(op.output_dtype) / 2 * comparison.roundings(op)
        if _summing_error(op, rounds, winograd) * (2.5 if halved else 1.5) + stored <= _LEAST_TERM:
            break
        rounds += 1 + rounds // 8
    if not isinstance(op, Layer):
        fewest, most = _OWN_ROUNDS
        return min(rounds, most, max(fewest, int(_OWN_FLOP / max(op.flop, 1))))
    return rounds


def _probes(op: Op, inputs: tuple[np.ndarray, ...], winograd: bool) -> Iterator[Probe]:
    if isinstance(op, Fused):
        return itertools.starmap(Probe, fused_probes.cases(op, inputs))
    if isinstance(op, Layer) and type(op).reference is Layer.reference:
        return _of_layer(op, inputs, winograd)
    return _of_any_op(op, inputs, winograd)


def _signs(rng: np.random.Generator, like: np.ndarray) -> np.ndarray:
    return np.asarray(rng.integers(0, 2, like.shape, np.int8) * np.int8(2) - np.int8(1))


def _dealt(rng: np.random.Generator, count: int, rounds: int) -> np.ndarray:
    """The round of each of `count` things."""
    return rng.permutation(np.arange(count, dtype=np.int32) % rounds)


def _words(rounds: int) -> str:
    return f", on data of {'0 and ' * (rounds > 1)}±1 that shows single terms"


def _of_layer(op: Layer, inputs: tuple[np.ndarray, ...], winograd: bool) -> Iterator[Probe]:
    """Its sums are linear in the data, so those of a multiple need not be worked out again."""
    data, weight, *bias = inputs
    rounds = _rounds(op, winograd)
    error = _summing_error(op, rounds, winograd)

    def probe(signs: np.ndarray, sums: np.ndarray, factor: float) -> Probe:
        bound = Bound(error * abs(factor), op.output_dtype, comparison.roundings(op))
        scaled = blocks.mapped(partial(np.multiply, np.float32(factor)), signs, data.dtype)
        return Probe(scaled, op.finished(sums * factor, *bias), bound, _words(rounds))

    for number, (signs, sums) in enumerate(_sums_of_rounds(op, data, weight, rounds)):
        yield probe(signs, sums, 1)
        if op.activation:  # It hides negative sums.
            yield probe(signs, sums, -1)
        if op.activation in SMOOTH and number == 0:
            # They differ from a ReLU and from each other only in sums of about this size.
            yield probe(signs, sums, 2.0 ** round(2 - math.log2(op.sum_length / rounds) / 2))


def _sums_of_rounds(
    op: Layer, data: np.ndarray, weight: np.ndarray, rounds: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(1)
    signs, wide = _signs(rng, data), "float32" if op.dtype in number_types.HALVES else "float64"
    if op.depth_axes is None or data.shape[op.depth_axes[0]] < 2 * rounds:
        dealt = _dealt(rng, data.size, rounds).reshape(data.shape)
        for number in range(rounds):
            thinned = signs * (dealt == number)
            yield thinned, op.sums(thinned, weight, wide)
        return
    # Where whole channels are dealt out, all the rounds together are as much work as one.
    in_data, in_weight = op.depth_axes
    dealt = _dealt(rng, data.shape[in_data], rounds)
    for number in range(rounds):
        chosen = dealt == number
        factors = signs.compress(chosen, in_data), weight.compress(chosen, in_weight)
        yield signs * chosen.reshape(-1, *[1] * (data.ndim - 1 - in_data)), op.sums(*factors, wide)


def _of_any_op(op: Op, inputs: tuple[np.ndarray, ...], winograd: bool) -> Iterator[Probe]:
    """Only its reference says what it does, so that is asked how much rounding to expect."""
    data, *constants = inputs
    if op.sum_length == 1 or data.dtype.kind == "b":
        return
    rng, rounds = np.random.default_rng(1), _rounds(op, winograd)
    signs, dealt = _signs(rng, data), _dealt(rng, data.size, rounds).reshape(data.shape)
    terms, whole = most_terms(op.sum_length, rounds), comparison.share(op, op.sum_length, winograd)
    unbiased = [
        np.zeros_like(one) if name == "bias" else one
        for name, one in zip(list(op.inputs)[1:], constants, strict=True)
    ]
    # What is there with no data may be a sum too, and no round shortens that.
    at_rest = _attempt(op, np.zeros_like(data), *unbiased)
    short = _summing_error(op, rounds, winograd) * _gain(op, inputs)
    short += whole * (0 if at_rest is None else comparison.root_mean_square(at_rest))
    largest = 2 * math.sqrt(terms) + comparison.bias_scale(op) * ("bias" in op.inputs)
    for number, factor in itertools.product(range(rounds), (1, -1)):
        thinned = (factor * signs * (dealt == number)).astype(data.dtype)
        if (expected := _attempt(op, thinned, *constants)) is None:
            continue
        size = comparison.root_mean_square(expected)
        # A second matrix, or large outputs, also mean a sum that is as long as ever.
        is_short = sum(one.ndim > 1 for one in constants) <= 1 and size <= largest
        error = short if is_short else whole * max(size, math.sqrt(terms))
        bound = Bound(error, op.output_dtype, comparison.roundings(op))
        yield Probe(thinned, expected, bound, _words(rounds))


def _attempt(op: Op, *inputs: np.ndarray) -> np.ndarray | None:
    """None for data that the op is not defined for."""
    try:
        with np.errstate(all="ignore"):
            expected = comparison.reference(op, *inputs)
    except Exception:
        return None
    return expected if np.isfinite(expected).all() else None


def _gain(op: Op, inputs: tuple[np.ndarray, ...]) -> float:
    """How much a term changes an output, up to 1. In a mean, both it and the rounding are small."""
    data, *constants = inputs
    if data.dtype.name not in number_types.BITS:
        return 1.0
    rng, step, data = np.random.default_rng(2), 2.0**-6, comparison.for_reference(data)
    repeats = -(-16 // max(math.prod(op.output_shape), 1))
    nudged = (data + np.float32(step) * _signs(rng, data) for _ in range(repeats))
    outputs = [_attempt(op, one, *constants) for one in (data, *nudged)]
    if len(known := [one for one in outputs if one is not None]) < len(outputs):
        return 1.0
    changes = np.abs(np.subtract(known[1:], known[0], dtype=np.float64))
    usual = max(comparison.root_mean_square(changes), changes.max() / 4)
    return min(1.0, 1.5 * float(usual) / (step * WEIGHT * math.sqrt(op.sum_length)))
