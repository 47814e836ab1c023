"""Decides whether one index of one read can be outside its dimension."""

import time
from functools import cache
from typing import Any, NamedTuple

import tvm
from tvm import arith, tir

from workbench.engine.relay.bounds import search
from workbench.engine.relay.bounds.intervals import Interval, interval
from workbench.engine.relay.bounds.reads import Context, Read
from workbench.engine.relay.bounds.search import Failure, Point
from workbench.engine.relay.bounds.terms import Term, Terms

_SIZES = (4, 5, 64, 1024)  # Tried for a symbolic size.
_SECONDS_FOR_ONE = 0.5  # So that one hard index leaves time for the others.
_WIDEST = 2.0**51
_ONLY_SELECTED = (
    "only a tir.Select keeps it inside, and a schedule that vectorizes one loads both its sides. "
    "Use te.if_then_else"
)


class Outside(NamedTuple):
    point: Point


class Doubt(NamedTuple):
    why: str


def value_at(term: Term, point: Point) -> int | None:
    low, high = interval(term, {axis: (float(v), float(v)) for axis, v in point.items()})
    return int(low) if low == high else None


class Judge:
    def __init__(self, terms: Terms, deadline: float) -> None:
        self._terms = terms
        self._deadline = deadline

    def verdict(self, read: Read, dimension: int) -> Outside | Doubt | None:
        """None is a proof."""
        context = read.context
        found = self._guarded(read, dimension)
        if found is None or not context.selected:
            return found
        branched = context._replace(guards=context.guards + context.selected)
        return self._guarded(read._replace(context=branched), dimension) or Doubt(_ONLY_SELECTED)

    def _guarded(self, read: Read, dimension: int) -> Outside | Doubt | None:
        index, size, test = read.indices[dimension], read.shape[dimension], self._terms.test
        before = self._terms.constant(-1, index.dtype)
        doubt = None
        for fault, edge in ((test("LE", size, index), size), (test("LE", index, before), before)):
            found = self._side(fault, read.context)
            if isinstance(found, Outside):
                return self._nearest(read, dimension, edge, found.point) or found
            doubt = doubt or found
        return doubt

    def _nearest(self, read: Read, dimension: int, edge: Term, found: Point) -> Outside | None:
        """A miss by one, in one dimension, is the easiest to follow and the likeliest to be run."""
        test, zero = self._terms.test, self._terms.constant(0)
        others = tuple(
            inside
            for other, (index, size) in enumerate(zip(read.indices, read.shape, strict=True))
            for inside in (test("LE", zero, index), test("LT", index, size))
            if other != dimension
        )
        for guards in dict.fromkeys((others, ())):
            context = read.context._replace(guards=read.context.guards + guards)
            point = self._find(test("EQ", read.indices[dimension], edge), context, found)
            if isinstance(point, dict):
                return Outside(point)
        return None

    def _side(self, fault: Term, context: Context) -> Outside | Doubt | None:
        conditions = (*self._conditions(context), fault)
        found = self._find(fault, context)
        if isinstance(found, dict):
            return Outside(found)
        if found is Failure.NOWHERE:
            return None
        if time.process_time() > self._deadline:
            return Doubt("the check ran out of time")
        if _prover_rules_out(fault, context):
            return None
        related = search.independent(conditions)[0]
        if _names(conditions, "size"):
            named = sorted(search.variables(conditions), key=lambda one: str(one.label))
            tried = [self._find(fault, context, dict.fromkeys(named, size)) for size in _SIZES]
            # With several sizes, the caller may keep them in a relation that is written nowhere.
            sizes = [one for one in search.variables(related) if one.op == "size"]
            points = [one for one in tried if isinstance(one, dict)]
            if len(sizes) <= 1 and len(points) == len(tried):
                return Outside(points[0])
        return Doubt(_why(related) or _why(conditions) or "the index is too hard to follow")

    def _conditions(self, context: Context) -> tuple[Term, ...]:
        test = self._terms.test
        varying = [loop for loop in context.loops if loop.start.op + loop.end.op != "const" * 2]
        inside = [(test("LE", start, axis), test("LT", axis, end)) for axis, start, end in varying]
        return (*(one for pair in inside for one in pair), *context.guards)

    def _find(self, fault: Term, context: Context, given: Point | None = None) -> Point | Failure:
        """Symbolic sizes take their values from `given`. With none, what uses one is undecided."""
        conditions = (*self._conditions(context), fault)
        sizes = {one: value for one, value in (given or {}).items() if one.op == "size"}
        ranges = _ranges(context, sizes)
        if any(low > high for low, high in ranges.values()):
            return Failure.NOWHERE
        deadline = min(self._deadline, time.process_time() + _SECONDS_FOR_ONE)
        point, failure = {axis: int(low) for axis, (low, _) in ranges.items()}, None
        for group in search.independent(conditions):
            found = search.find(group, ranges, deadline)
            if found is Failure.NOWHERE:
                return found
            if isinstance(found, Failure):
                failure = failure or found
            elif search.variables(group) - ranges.keys():
                failure = failure or Failure.UNDECIDED
            else:
                point |= found
        return failure or point


def _ranges(context: Context, sizes: Point) -> search.Ranges:
    ranges = {one: (float(value), float(value)) for one, value in sizes.items()}
    for axis, start, end in context.loops:
        known: dict[Term, Interval] = dict(ranges)
        low, high = float(interval(start, known)[0]), float(interval(end, known)[1]) - 1
        ranges[axis] = max(low, -_WIDEST), min(high, _WIDEST)
    return ranges


def _names(conditions: tuple[Term, ...], kind: str) -> str:
    return ", ".join(sorted({str(leaf.label) for one in conditions for leaf in one.uses(kind)}))


def _why(conditions: tuple[Term, ...]) -> str | None:
    if names := _names(conditions, "data"):
        return f"that depends on the values in {names}"
    if names := _names(conditions, "opaque"):
        return f"the check does not follow {names}"
    if names := _names(conditions, "size"):
        return f"that depends on the symbolic size {names}"
    return None


# TVM's own prover can reason about symbolic sizes, but gives no counter-example.

_TRUSTED = {
    *("Add", "Sub", "Mul", "FloorDiv", "FloorMod", "Min", "Max"),
    *("LT", "LE", "EQ", "And", "Or", "Not", "Select"),
}
_INDEX_CASTS = {("int32", "int64"), ("int64", "int32")}


def _is_trusted(term: Term) -> bool:
    """It proves false claims about truncating division, and about negative divisors."""
    if term.op in ("FloorDiv", "FloorMod") and term.args[1].op == "const":
        return not term.is_float and term.args[1].label > 0
    return term.op in _TRUSTED and not term.is_float


def _prover_rules_out(fault: Term, context: Context) -> bool:
    """`fault` has the form `a <= b`."""
    positive = {end for _, start, end in context.loops if start.op == "const" and start.label >= 0}

    @cache
    def expr(term: Term) -> Any:
        if term.op == "const":
            return tir.const(term.label, term.dtype)
        if term.op == "Cast" and (term.args[0].dtype, term.dtype) in _INDEX_CASTS:
            return expr(term.args[0]).astype(term.dtype)
        if not _is_trusted(term):
            is_size = term.op == "size" and term in positive
            return (tir.SizeVar if is_size else tir.Var)("unknown", term.dtype)
        args = list(map(expr, term.args))
        if len(args) == 2 and args[0].dtype != args[1].dtype:
            args = [arg.astype("int64") for arg in args]
        return getattr(tir, term.op)(*args)

    try:
        analyzer, guards = arith.Analyzer(), list(map(expr, context.guards))
        for loop in context.loops:
            axis, start, end = map(expr, loop)
            analyzer.bind(axis, tvm.ir.Range(start.astype(axis.dtype), end.astype(axis.dtype)))
            guards.append(start < end)  # Or nothing is read.
        smaller, larger = map(expr, fault.args)

        # It proves some claims in one spelling only, and some only while it knows no guards.
        def proved() -> bool:
            claims = larger < smaller, smaller - larger - 1 >= 0
            return any(analyzer.can_prove(c, arith.ProofStrength.SYMBOLIC_BOUND) for c in claims)

        if proved():
            return True
        with analyzer.constraint_scope(tir.all(tir.const(True), *map(analyzer.simplify, guards))):
            return proved()
    except tvm.TVMError:
        return False
