"""Reads from scheduled TIR which loop reaches which element, as `kernels.tiling` takes it.

TIR gives indices as functions of loops, and a Tiling the inverse. Splits and fuses make each loop a
few digits of the indices, and those are found by running one loop at a time.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import tirx

from workbench.engine.relax import blocks
from workbench.kernels.tiling import Tiling

_SAMPLES = 256
_OPERATORS: dict[type, Any] = {
    tirx.Add: np.add,
    tirx.Sub: np.subtract,
    tirx.Mul: np.multiply,
    tirx.FloorDiv: np.floor_divide,
    tirx.FloorMod: np.mod,
    tirx.LT: np.less,
    tirx.LE: np.less_equal,
    tirx.EQ: np.equal,
    tirx.And: np.logical_and,
}


class _IrregularError(Exception):
    """Its loops are not splits and fuses of the tensor's axes."""


class _Digit(NamedTuple):
    loop: int
    step: int  # Of the loop, for one of the digit.
    extent: int
    axis: int | None  # None where it moves no index, as in a sum.
    stride: int


def read(module: tvm.IRModule) -> Tiling | None:
    """Of the block with the heaviest sum. None where an intrinsic hides the threads that do it."""
    heaviest = blocks.heaviest(module)
    if heaviest is None or not isinstance(heaviest.block.body, tirx.BufferStore):
        return None
    for flat in (False, True):  # A loop that is fused and then split cuts across the axes.
        try:
            return _Nest(heaviest, flat).tiling()
        except _IrregularError:
            continue
    return None


def _value(expression: Any, known: dict[Any, Any]) -> Any:
    if isinstance(expression, tirx.IntImm):
        return int(expression.value)
    if isinstance(expression, tirx.Cast):
        return _value(expression.value, known)
    if operator := _OPERATORS.get(type(expression)):
        return operator(_value(expression.a, known), _value(expression.b, known))
    if expression not in known:
        raise _IrregularError
    return known[expression]


class _Nest:
    def __init__(self, placed: blocks.Placed, flat: bool) -> None:
        self._placed, self._flat, self._store = placed, flat, placed.block.body
        self._shape = [_value(length, {}) for length in self._store.buffer.shape]
        self._lengths = [_value(loop.extent, {}) for loop in placed.loops]

    def _run(self, loops: Sequence[Any], count: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices at these values of the loops, and whether the block runs there."""
        known = {one.loop_var: at for one, at in zip(self._placed.loops, loops, strict=True)}
        runs = np.ones(count, bool)
        for realize in (*self._placed.holders, self._placed.realize):
            runs &= np.asarray(_value(realize.predicate, known), bool)
            bound = zip(realize.block.iter_vars, realize.iter_values, strict=True)
            known |= {axis.var: _value(value, known) for axis, value in bound}
        indices = [np.broadcast_to(_value(one, known), count) for one in self._store.indices]
        return np.array(indices, np.int64).reshape(-1, count), runs

    def _digits(self, loop: int) -> list[_Digit]:
        """The outermost first."""
        length, step, found = self._lengths[loop], 1, []
        alone = [np.arange(length) if i == loop else 0 for i in range(len(self._lengths))]
        indices, runs = self._run(alone, length)
        if self._flat:
            strides = [math.prod(self._shape[i + 1 :]) for i in range(len(indices))]
            indices = np.array([strides]) @ indices
        while step < length:
            moves = indices[:, ::step] - indices[:, :1]
            even = (moves == moves[:, 1:2] * np.arange(moves.shape[1])).all(0) | ~runs[::step]
            extent = len(even) if even.all() else int(even.argmin())
            moved = np.flatnonzero(moves[:, 1])
            if len(moved) > 1 or length % (step * extent):
                raise _IrregularError
            axis, stride = (int(moved[0]), int(moves[moved[0], 1])) if len(moved) else (None, 0)
            found.append(_Digit(loop, step, extent, axis, stride))
            step *= extent
        return found[::-1] or [_Digit(loop, 1, 1, None, 0)]

    def tiling(self) -> Tiling:
        digits = [digit for loop in range(len(self._lengths)) for digit in self._digits(loop)]
        extents = [digit.extent for digit in digits]  # A digit's loop is its place in `digits`.
        steps: list[tuple[str, int, int, int]] = []

        def new(extent: int) -> int:
            extents.append(extent)
            return len(extents) - 1

        wholes = axes = [new(length) for length in self._shape]
        if self._flat and axes:
            wholes = [axes[0]]
            for inner in axes[1:]:
                steps.append(("fuse", new(extents[wholes[0]] * extents[inner]), wholes[0], inner))
                wholes = [steps[-1][1]]
        for axis, rest in enumerate(wholes):
            its = [place for place, digit in enumerate(digits) if digit.axis == axis]
            for place in sorted(its, key=lambda place: digits[place].stride):
                steps.append(("split", rest, new(-(-extents[rest] // extents[place])), place))
                rest = steps[-1][2]
        roles = [blocks.role(self._placed.loops[digit.loop]) for digit in digits]
        vectors = (one.extent for one, its in zip(digits, roles, strict=True) if its == "vector")
        name, named = str(self._store.buffer.name), zip(self._axis_names(), axes, strict=True)
        loops = tuple(extents), tuple(steps), tuple(enumerate(roles))
        self._check(found := Tiling(name, tuple(named), *loops, math.prod(vectors)), digits)
        return found

    def _axis_names(self) -> list[str]:
        names = [str(getattr(one, "name", "")).removeprefix("v_") for one in self._store.indices]
        return [n if n and names.count(n) == 1 else f"axis {i}" for i, n in enumerate(names)]

    def _check(self, tiling: Tiling, digits: list[_Digit]) -> None:
        """It must lead from an element back to the loops that wrote it."""
        dice = np.random.default_rng(0)
        loops = [dice.integers(length, size=_SAMPLES) for length in self._lengths]
        indices, runs = self._run(loops, _SAMPLES)
        back = tiling.loops(dict(enumerate(indices)))
        for place, digit in enumerate(digits):
            wrote = loops[digit.loop] // digit.step % digit.extent
            if digit.axis is not None and (back[place] != wrote)[runs].any():
                raise _IrregularError
