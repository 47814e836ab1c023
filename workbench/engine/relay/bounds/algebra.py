"""Asks TVM's own prover, which can reason about symbolic sizes but gives no counter-example."""

from functools import cache
from typing import Any

import tvm
from tvm import arith, tir

from workbench.engine.relay.bounds.reads import Context
from workbench.engine.relay.bounds.terms import Term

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


def rules_out(fault: Term, context: Context) -> bool:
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
