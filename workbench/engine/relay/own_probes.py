"""Inputs on which one wrong term in a sum of a user's compute changes its output.

They are small whole numbers, which sum exactly. As in `ops/probes.py`, one factor of each sum is
dealt out among rounds, until the sums are short enough for their types.
"""

import itertools
import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from tvm import te

from workbench.engine.relay import functions
from workbench.engine.relay.formula import Compute
from workbench.engine.relay.rounding import Reading, Values
from workbench.errors import CodeError
from workbench.ops import comparison, number_types

# What an input holds: its sample; ±1 among zeros; ±1 and ±2; or, outside the sums, 1 to 4.
KEPT, DEALT, FULL, OFFSET = "kept", "dealt", "full", "offset"
_FAINT = -16  # In place of 0, where the terms are exponentials.
_PEAKS = 32  # How many of those one round has.
_ROUNDS, _WORK = (64, 4096), 2e10  # Each round costs a reference, so their number has limits.
_PASSES, _SPARE_RUNS, _SPARE_WORK = 8, 64, 2e8  # A misplaced value may equal the right one.
_VALUE_WORK = 20  # Making and comparing a value, in multiplications.
# A reference need not be exact where the compute is.
_LEAST_NOISE = number_types.rounding("float32", 1)
_SUFFIX = ".probes"


@dataclass(frozen=True)
class Plan:
    roles: list[str]  # One for each input.
    rounds: int
    passes: int  # With other random values.
    signs: list[int]  # Of what is dealt, since a ReLU hides negative sums.
    background: int
    noise: list[float]  # One for each output.
    overflows: bool

    @property
    def runs(self) -> int:
        return self.rounds * self.passes * len(self.signs)

    def inputs(self, samples: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        for seed in range(self.passes):
            rng = np.random.default_rng(seed)
            drawn = [_draw(rng, role, one) for role, one in zip(self.roles, samples, strict=True)]
            turns = {
                place: rng.permutation(one.size).reshape(one.shape) % self.rounds
                for place, one in enumerate(samples)
                if self.roles[place] == DEALT
            }
            for number, sign in itertools.product(range(self.rounds), self.signs):
                given = list(drawn)
                for order, (place, turn) in enumerate(turns.items()):
                    values = -drawn[place] if sign < 0 and order == 0 else drawn[place]
                    rest = np.asarray(self.background, values.dtype)
                    given[place] = np.where(turn == number, values, rest)
                yield given


def _draw(rng: np.random.Generator, role: str, sample: np.ndarray) -> np.ndarray:
    if role == KEPT:
        return sample
    choices = np.array({DEALT: [1, -1], FULL: [1, -1, 2, -2], OFFSET: [1, 2, 3, 4]}[role])
    if sample.dtype.kind == "u" or (sample.dtype.kind != "i" and (sample > 0).all()):
        choices = np.abs(choices)
    picks = rng.integers(0, len(choices), sample.shape, np.int8)
    return np.asarray(choices.astype(sample.dtype)[picks])


def _read(tensors: Sequence[te.Tensor], roles: dict[Any, str], rounds: int, rest: int) -> Reading:
    def values(op: Any, role: str) -> Values:
        signed = not op.dtype.startswith("uint")
        if role == DEALT:
            return Values(abs(rest)) if rest else Values(1, 1 / rounds, centred=signed)
        return {FULL: Values(2, spread=1.6, centred=signed), OFFSET: Values(4)}.get(role, Values())

    return Reading(tensors, {op: values(op, role) for op, role in roles.items()})


def _roles(tensors: Sequence[te.Tensor], plain: Reading) -> dict[Any, str]:
    summed = {op for term in plain.terms for op in term.inputs}
    roles = {op: FULL if op in summed else OFFSET for op in _inputs(tensors)}
    roles |= {op: KEPT for op in roles if op in plain.indices | plain.delicate}
    roles |= {op: KEPT for op in roles if op.dtype == "bool"}
    for place in range(len(plain.terms)):
        for op in (op for op, role in roles.items() if role == FULL):
            density = _read(tensors, roles, 64, 0).terms[place].density
            if density == 1 > _read(tensors, roles | {op: DEALT}, 64, 0).terms[place].density:
                roles[op] = DEALT
    return roles


def _inputs(tensors: Sequence[te.Tensor]) -> list[Any]:
    return [one.op for one in tensors if functions.is_input(one)]


def _shows_a_term(values: Values, dtype: str) -> bool:
    noise = max(values.noise, _LEAST_NOISE * (dtype in number_types.BITS))
    return values.spread * (1.5 * noise + 4.5 * number_types.epsilon(dtype) / 2) <= 1


def plan(tensors: Sequence[te.Tensor]) -> Plan | None:
    """None where there is no sum, or where whole numbers would tie, as in an argmax."""
    plain, outputs = Reading(tensors, {}), functions.outputs(tensors)
    if not plain.terms:
        return None
    roles, background = _roles(tensors, plain), 0
    sizes = [math.prod(functions.shape_of(one)) for one in tensors]
    work = plain.work + _VALUE_WORK * sum(sizes)
    most = min(max(_ROUNDS[0], int(_WORK / work)), _ROUNDS[1], max(sizes))

    def is_sharp(rounds: int) -> bool:
        reading = _read(tensors, roles, rounds, 0)
        return all(_shows_a_term(reading.of(one), str(one.dtype)) for one in outputs)

    counts = [2**power for power in range(most.bit_length() if DEALT in roles.values() else 1)]
    if FULL not in roles.values():  # With no zeros among them, all squares of ±1 are alike.
        counts = counts[1:] or counts
    cheap = max(1, min(counts[-1], _SPARE_RUNS, int(_WORK / work)))
    rounds = next(filter(is_sharp, counts), cheap)
    first, *others = _inputs(tensors)
    if plain.overflows and not others and roles[first] == FULL and first.dtype in number_types.BITS:
        roles, background = {first: DEALT}, _FAINT
        rounds = min(most, -(-max(functions.shape_of(first.output(0)), default=1) // _PEAKS))
    reading = _read(tensors, roles, rounds, background)
    if reading.has_ties:
        return None
    signs = [1, -1] if reading.hides and DEALT in roles.values() else [1]
    runs = rounds * len(signs)
    passes = min(_PASSES, _SPARE_RUNS // runs, int(_SPARE_WORK / work / runs))
    few_outputs = math.prod(functions.shape_of(outputs[0])) * rounds < _PASSES
    return Plan(
        roles=list(roles.values()),
        rounds=rounds,
        passes=_PASSES if few_outputs else max(passes, 1),
        signs=signs,
        background=background,
        noise=[reading.of(one).noise for one in outputs],
        overflows=reading.overflows,
    )


def write(path: str, chosen: Plan | None, samples: Sequence[np.ndarray], expect: Compute) -> None:
    """Saves what `expect` gives beside the example at `path`, less the rounds that it fails on."""
    if chosen is None:
        return
    squares: list[list[float]] = []
    with zipfile.ZipFile(partial := f"{path}-{os.getpid()}", "w") as file:
        for number, inputs in enumerate(chosen.inputs(samples)):
            try:
                outputs = [comparison.for_reference(one) for one in expect(inputs)]
            except CodeError:
                continue
            if all(np.isfinite(one).all() for one in outputs):
                squares.append([comparison.root_mean_square(one) ** 2 for one in outputs])
                for place, one in enumerate(outputs):
                    with file.open(f"{number}-{place}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, one)
        typical = np.sqrt(np.mean(squares, axis=0)).tolist() if squares else []
        file.writestr("about", json.dumps([asdict(chosen), typical]))
    os.replace(partial, path + _SUFFIX)


class Saved:
    """What `write` left beside an example."""

    def __init__(self, path: str) -> None:
        self._arrays = np.load(path + _SUFFIX)
        chosen, self._typical = json.loads(self._arrays["about"])
        self.plan = Plan(**chosen)

    def outputs(self, number: int) -> list[np.ndarray]:
        names = (f"{number}-{place}" for place in range(len(self._typical)))
        return [self._arrays[name] for name in names if name in self._arrays]

    def mismatch(
        self, number: int, outputs: Sequence[np.ndarray], dtypes: Sequence[str], whose: str
    ) -> str | None:
        if self.plan.overflows and not all(np.isfinite(one).all() for one in outputs):
            return None  # These inputs are larger than the samples, on which it was finite.
        known = dtypes, self.outputs(number), self.plan.noise, self._typical
        for actual, dtype, expected, noise, typical in zip(outputs, *known, strict=False):
            allowed = _allowed(dtype, expected, noise, typical)
            if found := comparison.difference(actual, expected, allowed, whose):
                return f"{found}, on small whole numbers that show single terms"
        return None


def _saved(path: str) -> Saved | None:
    return Saved(path) if os.path.exists(path + _SUFFIX) else None


def runs(path: str) -> int:
    return saved.plan.runs if (saved := _saved(path)) else 0


def problem(path: str, samples: Sequence[np.ndarray], run: Compute, whose: str) -> str | None:
    """How the outputs of `run` differ from those that were saved, or None."""
    if saved := _saved(path):
        for number, inputs in enumerate(saved.plan.inputs(samples)):
            outputs = run(inputs)
            if found := saved.mismatch(number, outputs, [a.dtype.name for a in outputs], whose):
                return found
    return None


def difference(path: str, other: str, dtypes: Sequence[str], whose: str) -> str | None:
    """Between two computes, where they were given the same inputs."""
    ours, theirs = _saved(path), _saved(other)
    if not (ours and theirs) or replace(ours.plan, noise=[]) != replace(theirs.plan, noise=[]):
        return None
    theirs.plan = max(ours.plan, theirs.plan, key=lambda one: one.noise)
    found = (theirs.mismatch(n, ours.outputs(n), dtypes, whose) for n in range(ours.plan.runs))
    return next(filter(None, found), None)


def _allowed(dtype: str, expected: np.ndarray, noise: float, typical: float) -> np.ndarray | float:
    if dtype not in number_types.BITS:
        return 0.0
    sizes = np.abs(expected)
    summing = max(noise, _LEAST_NOISE) * np.maximum(sizes / 4, typical)
    # Where it is inexact, the reference may have been rounded too, and the other way.
    allowed: np.ndarray = summing + (1 + (noise > 0)) * number_types.half_step(
        dtype, sizes + summing
    )
    return allowed
