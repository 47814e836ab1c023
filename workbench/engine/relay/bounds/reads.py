"""Lists the reads of a stage, each with the loops around it and the conditions that guard it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tvm import tir

from workbench.engine.relay.bounds.terms import Term, Terms, called, identity


class Loop(NamedTuple):
    axis: Term
    start: Term
    end: Term


class Context(NamedTuple):
    loops: tuple[Loop, ...]
    guards: tuple[Term, ...] = ()
    # TVM makes a branch of a tir.Select, but loads both sides of one that is vectorized.
    selected: tuple[Term, ...] = ()
    # What comes earlier in a te.all or te.any, whose parts TVM's LLVM code all evaluates.
    preceding: tuple[Term, ...] = ()


class Read(NamedTuple):
    tensor: str
    shape: tuple[Term, ...]
    indices: tuple[Term, ...]
    context: Context


Part = tuple[Any, Context]


def reads_of(op: Any, terms: Terms, first_range: Any = None) -> Iterator[Read]:
    """`first_range` replaces that of the first axis, as a scan does in its update."""
    loops = [_loop(terms, axis, axis.dom) for axis in op.axis]
    if first_range is not None:
        loops[0] = _loop(terms, op.axis[0], first_range)
    waiting = [(body, Context(tuple(loops))) for body in reversed(list(op.body))]
    visited: set[tuple[int, Context]] = set()
    found: set[tuple[Term, Context]] = set()
    while waiting:  # Not by recursion: a sum written out in Python nests as deep as it is long.
        expr, context = waiting.pop()
        if (identity(expr), context) in visited:
            continue
        visited.add((identity(expr), context))
        if isinstance(expr, tir.ProducerLoad) and (terms.of(expr), context) not in found:
            found.add((terms.of(expr), context))
            tensor = expr.producer
            shape, indices = (tuple(map(terms.of, one)) for one in (tensor.shape, expr.indices))
            yield Read(str(tensor.name), shape, indices, context)
        waiting.extend(reversed(_parts(expr, context, terms)))


def _loop(terms: Terms, axis: Any, values: Any) -> Loop:
    start, end = terms.of(values.min), terms.of(values.min + values.extent)
    return Loop(terms.leaf("axis", axis.var), start, end)


def _parts(expr: Any, context: Context, terms: Terms) -> list[Part]:
    def under(field: str, condition: Any, holds: bool) -> Context:
        more = terms.conjuncts(terms.of(condition), holds)
        return context._replace(**{field: getattr(context, field) + more})

    def branches(field: str, condition: Any, then: Any, otherwise: Any) -> list[Part]:
        taken, other = under(field, condition, True), under(field, condition, False)
        return [(condition, context), (then, taken), (otherwise, other)]

    if called(expr) == "if_then_else":
        return branches("guards", *expr.args)
    if isinstance(expr, tir.Select):
        return branches("selected", expr.condition, expr.true_value, expr.false_value)
    if isinstance(expr, tir.And | tir.Or):
        return [(expr.a, context), (expr.b, under("preceding", expr.a, isinstance(expr, tir.And)))]
    if isinstance(expr, tir.Reduce):
        return _parts_of_reduction(expr, context, terms)
    if isinstance(expr, tir.Let):
        terms.bind(expr.var, terms.of(expr.value))
    return [(child, context) for child in _children(expr)]


def _parts_of_reduction(expr: Any, context: Context, terms: Terms) -> list[Part]:
    combiner = expr.combiner
    parts = [(one, context) for one in (expr.init or combiner.identity_element)]
    for axis in expr.axis:
        parts += [(axis.dom.min, context), (axis.dom.extent, context)]
        context = context._replace(loops=(*context.loops, _loop(terms, axis, axis.dom)))
    for var in (*combiner.lhs, *combiner.rhs):
        terms.leaf("data", var)
    inside = context._replace(guards=context.guards + terms.conjuncts(terms.of(expr.condition)))
    summed = [(one, inside) for one in (*expr.source, *combiner.result)]
    return [*parts, (expr.condition, context), *summed]


def _children(expr: Any) -> list[Any]:
    if isinstance(expr, tir.ProducerLoad | tir.BufferLoad):
        return list(expr.indices)
    if isinstance(expr, tir.Call):
        is_address = called(expr) == "address_of"  # Which reads nothing itself.
        return _children(expr.args[0]) if is_address else list(expr.args)
    if isinstance(expr, tir.Shuffle):
        return [*expr.vectors, *expr.indices]
    if isinstance(expr, tir.Ramp):
        return [expr.base, expr.stride]
    if isinstance(expr, tir.Let):
        return [expr.value, expr.body]
    if isinstance(expr, tir.Cast | tir.Broadcast):
        return [expr.value]
    if isinstance(expr, tir.Not):
        return [expr.a]
    if isinstance(expr, tir.expr.BinaryOpExpr | tir.expr.CmpExpr):
        return [expr.a, expr.b]
    return []
