"""Asks TVM's own prover, which can reason about symbolic sizes but gives no counter-example."""

from functools import cache
from typing import Any

import tvm
from tvm import arith, tir

from workbench.engine.relay.bounds.reads import Context
from workbench.engine.relay.bounds.terms import Term


def rules_out(fault: Term, context: Context) -> bool:
    @cache
    def expr(term: Term) -> Any:
        if term.op == "const":
            return tir.const(term.label, term.dtype)
        if term.op == "Cast":
            return expr(term.args[0]).astype(term.dtype)
        if term.is_float or not (term.args and term.op[0].isupper()):
            return tir.Var("unknown", term.dtype)
        args = list(map(expr, term.args))
        if len(args) == 2 and args[0].dtype != args[1].dtype:
            args = [arg.astype("int64") for arg in args]
        return getattr(tir, term.op)(*args)

    try:
        analyzer = arith.Analyzer()
        guards = list(map(expr, context.guards))
        for loop in context.loops:
            axis, start, end = map(expr, loop)
            analyzer.bind(axis, tvm.ir.Range(start.astype(axis.dtype), end.astype(axis.dtype)))
            guards += [start < end]  # Or nothing is read.
        claim = tir.Not(expr(fault))
        with analyzer.constraint_scope(tir.all(tir.const(True), *guards)):
            return bool(analyzer.can_prove(claim, arith.ProofStrength.SYMBOLIC_BOUND))
    except tvm.TVMError:
        return False
