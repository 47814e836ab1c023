"""A function's blocks, each with the loops around it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import tvm
from tvm import s_tir, tirx
from tvm.s_tir import transform

_BOUND = {"blockIdx": "block", "vthread": "virtual thread", "threadIdx": "thread"}
_MARKED = {tirx.ForKind.PARALLEL: "parallel", tirx.ForKind.VECTORIZED: "vector"}


class Placed(NamedTuple):
    realize: s_tir.SBlockRealize
    loops: tuple[tirx.For, ...]
    holders: tuple[s_tir.SBlockRealize, ...]  # The blocks around it, from the root on.

    @property
    def block(self) -> s_tir.SBlock:
        return self.realize.block

    @property
    def sums(self) -> bool:
        return any(one.iter_type == tirx.IterVar.CommReduce for one in self.block.iter_vars)

    @property
    def work(self) -> int:
        return math.prod(getattr(loop.extent, "value", 1) for loop in self.loops)


def function_of(module: tvm.IRModule) -> tirx.PrimFunc:
    (function,) = module.functions.values()
    return function


def every(statement: Any, loops: Any = (), holders: Any = ()) -> Iterator[Placed]:
    """In the order that they run, and each before those inside it."""
    if isinstance(statement, s_tir.SBlockRealize):
        yield Placed(statement, loops, holders)
        yield from every(statement.block.body, loops, (*holders, statement))
    elif isinstance(statement, tirx.For):
        yield from every(statement.body, (*loops, statement), holders)
    elif isinstance(statement, tirx.SeqStmt):
        for one in statement.seq:
            yield from every(one, loops, holders)


def innermost(function: tirx.PrimFunc) -> list[Placed]:
    """Those that do the work."""
    found = (one for one in every(function.body) if len(one.block.writes))
    return [one for one in found if next(every(one.block.body), None) is None]


def heaviest(module: tvm.IRModule) -> Placed | None:
    """The block with the longest sum."""
    return max(innermost(function_of(module)), key=lambda one: (one.sums, one.work), default=None)


def main_kernel(module: tvm.IRModule) -> int:
    """The place of the kernel that holds the heaviest block. Each outermost loop is a kernel."""
    nests: list[tirx.For] = []
    main = heaviest(module)
    for one in innermost(function_of(module)):
        if one.loops and not (nests and nests[-1].same_as(one.loops[0])):
            nests.append(one.loops[0])
        if main and one.realize.same_as(main.realize):
            break
    return max(len(nests) - 1, 0)


def role(loop: tirx.For) -> str | None:
    if loop.thread_binding is not None:
        return _BOUND.get(str(loop.thread_binding.thread_tag).partition(".")[0])
    return _MARKED.get(loop.kind)


def sizing_passes() -> list[Any]:
    """The few that cut each buffer down to what its place needs."""
    return [
        transform.LowerInitBlock(),
        transform.PlanAndUpdateBufferAllocationLocation(),
        transform.ConvertBlocksToOpaque(),
        transform.CompactBufferAllocation(),
        transform.LowerMatchBuffer(),
    ]
