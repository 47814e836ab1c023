"""The least and greatest value of a term, over many boxes of axis values at once.

An interval may be too wide but never too narrow, and it is exact where the box is a single point
and the term is known there. Truth is 0 or 1.
"""

import operator
import re
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from workbench.engine.relay.bounds.terms import Term

Interval = tuple[Any, Any]  # Arrays of float64, with an entry for each box; or scalars.

_EXACT = 2.0**52  # Up to here float64 holds every integer.
_ANY: Interval = (-np.inf, np.inf)


@cache
def _limits(dtype: str) -> tuple[float, float]:
    if not (integer := re.fullmatch(r"(u?)int(\d+)", dtype)):
        return (0.0, 1.0) if dtype == "bool" else _ANY
    bits = int(integer[2])
    low, high = (0.0, 2.0**bits - 1) if integer[1] else (-(2.0 ** (bits - 1)), 2 ** (bits - 1) - 1)
    return (low if low > -_EXACT else -np.inf), (high if high < _EXACT else np.inf)


def _where(condition: Any, then: Interval, otherwise: Interval) -> Interval:
    return np.where(condition, then[0], otherwise[0]), np.where(condition, then[1], otherwise[1])


def _fitted(term: Term, found: Interval) -> Interval:
    """Rounds as the dtype does. An integer that overflows may be anything."""
    low, high = found
    if term.is_float:
        if term.dtype not in ("float16", "float32", "float64"):
            return _ANY
        low, high = (np.asarray(end).astype(term.dtype).astype(float) for end in found)
        return _where(low <= high, (low, high), _ANY)
    least, most = _limits(term.dtype)
    if term.op in ("Min", "Max", "Select") or term.dtype == "bool":
        return low * 1.0, high * 1.0
    return _where((low >= max(least, -_EXACT)) & (high <= min(most, _EXACT)), found, (least, most))


def _corners(function: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    values = [function(x, y) for x in a for y in b]
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _quotient(function: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    return _where((b[0] > 0) | (b[1] < 0), _corners(function, a, b), _ANY)


def _truncated(a: Any, b: Any) -> Any:
    return np.sign(a) * np.sign(b) * np.floor_divide(np.abs(a), np.abs(b))


def _remainder(divide: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    largest = np.maximum(np.abs(b[0]), np.abs(b[1])) - 1
    if divide is _truncated:
        wide = np.where(a[0] < 0, -largest, 0), np.where(a[1] > 0, largest, 0)
    else:
        wide = np.where(b[0] < 0, -largest, 0), np.where(b[1] > 0, largest, 0)
    times = divide(a[0], b[0])
    unwrapped = (b[0] == b[1]) & (times == divide(a[1], b[0])) & np.isfinite(times)
    found = _where(unwrapped, (a[0] - times * b[0], a[1] - times * b[0]), wide)
    return _where((b[0] > 0) | (b[1] < 0), found, _ANY)


def _bitwise(function: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    exact = function(*(np.asarray(x[0]).astype(np.int64) for x in (a, b))).astype(float)
    if function is operator.and_:
        most = np.minimum(*(np.where(x[0] >= 0, x[1], np.inf) for x in (a, b)))
        wide = _where(np.isfinite(most), (0, most), _ANY)
    else:
        wide = _where((a[0] >= 0) & (b[0] >= 0), (0, a[1] + b[1]), _ANY)
    return _where((a[0] == a[1]) & (b[0] == b[1]), (exact, exact), wide)


def _power(a: Interval) -> Interval:
    return _where((a[0] >= 0) & (a[1] < 32), (np.exp2(a[0]), np.exp2(a[1])), (np.nan, np.nan))


def _select(condition: Interval, a: Interval, b: Interval) -> Interval:
    either = np.minimum(a[0], b[0]), np.maximum(a[1], b[1])
    return _where(condition[0] > 0, a, _where(condition[1] > 0, either, b))


def _equal(a: Interval, b: Interval) -> Interval:
    return (a[0] >= b[1]) & (a[1] <= b[0]), (a[0] <= b[1]) & (b[0] <= a[1])


def _rising(function: Callable[..., Any]) -> Callable[..., Interval]:
    return lambda *args: (function(*(a[0] for a in args)), function(*(a[1] for a in args)))


_RULES: dict[str, Callable[..., Interval]] = {
    "Add": _rising(np.add),
    "Sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "Mul": lambda a, b: _corners(np.multiply, a, b),
    "Div": lambda a, b: _quotient(_truncated, a, b),
    "FloorDiv": lambda a, b: _quotient(np.floor_divide, a, b),
    "Mod": lambda a, b: _remainder(_truncated, a, b),
    "FloorMod": lambda a, b: _remainder(np.floor_divide, a, b),
    "Min": _rising(np.minimum),
    "Max": _rising(np.maximum),
    "LT": lambda a, b: (a[1] < b[0], a[0] < b[1]),
    "LE": lambda a, b: (a[1] <= b[0], a[0] <= b[1]),
    "EQ": _equal,
    "And": _rising(np.minimum),
    "Or": _rising(np.maximum),
    "Not": lambda a: (1 - a[1], 1 - a[0]),
    "Select": _select,
    "Cast": _rising(np.trunc),
    "floor": _rising(np.floor),
    "ceil": _rising(np.ceil),
    "trunc": _rising(np.trunc),
    "round": _rising(lambda a: np.trunc(a + np.copysign(0.5, a))),
    "nearbyint": _rising(np.rint),
    "sqrt": _rising(np.sqrt),
    "fabs": lambda a: (np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])),
    "shift_left": lambda a, b: _corners(np.multiply, a, _power(b)),
    "shift_right": lambda a, b: _corners(np.floor_divide, a, _power(b)),
    "bitwise_not": lambda a: (-1 - a[1], -1 - a[0]),
    "bitwise_and": lambda a, b: _bitwise(operator.and_, a, b),
    "bitwise_or": lambda a, b: _bitwise(operator.or_, a, b),
    "bitwise_xor": lambda a, b: _bitwise(operator.xor, a, b),
}
_FLOAT_RULES: dict[str, Callable[..., Interval]] = _RULES | {
    "Cast": lambda a: a,
    "Div": lambda a, b: _quotient(np.divide, a, b),
    **dict.fromkeys(("Mod", "FloorMod", "FloorDiv"), lambda a, b: _ANY),
}


def interval(term: Term, known: dict[Term, Interval]) -> Interval:
    """`known` has the axes' intervals, and is given those of the terms on the way."""
    if term not in known:
        known[term] = _computed(term, [interval(arg, known) for arg in term.args])
    return known[term]


def _computed(term: Term, args: list[Interval]) -> Interval:
    if term.op == "const":
        value = np.float64(term.label)
        return (
            _fitted(term, (value, value)) if term.is_float or abs(value) > _EXACT else (value,) * 2
        )
    if not args:
        least, most = _limits(term.dtype)
        return np.float64(least), np.float64(most)
    if term.op == "Cast" and term.dtype == "bool":
        zero = _equal(args[0], (0, 0))
        return 1.0 - zero[1], 1.0 - zero[0]
    return _fitted(term, (_FLOAT_RULES if term.is_float else _RULES)[term.op](*args))


def truth(conditions: tuple[Term, ...], box: dict[Term, Interval]) -> Interval:
    """For each box: whether the conditions hold throughout it, and whether they may anywhere."""
    surely, maybe = np.True_, np.True_
    known, narrowed = dict(box), dict(box)
    for condition in conditions:
        if condition is conditions[-1]:
            known = dict(narrowed)  # So that what the guards say reaches the terms built on them.
        low, high = interval(condition, known)
        surely, maybe = surely & (low > 0), maybe & (high > 0)
        if condition.op in ("LT", "LE"):
            smaller, larger = condition.args
            a, b = known[smaller], known[larger]
            gap = condition.op == "LT" and not smaller.is_float
            if smaller.op != "const":
                known[smaller] = narrowed[smaller] = a[0], np.minimum(a[1], b[1] - gap)
            if larger.op != "const":
                known[larger] = narrowed[larger] = np.maximum(b[0], a[0] + gap), b[1]
    return surely, maybe
