"""Proves that a compute's reads are in bounds, or finds one that is not."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from tvm import te

from workbench.engine.relay import functions
from workbench.engine.relay.bounds.index_checks import Doubt, Judge, Outside, value_at
from workbench.engine.relay.bounds.reads import Read, reads_of
from workbench.engine.relay.bounds.search import Point
from workbench.engine.relay.bounds.terms import Terms
from workbench.ops.functions import FunctionSpec

SECONDS = 5.0  # Of processor time.

_KINDS = {"ExternOp": "an extern op", "HybridOp": "a hybrid script"}
_IN_A_SCAN = "it feeds a scan, which may never ask for the elements that would"


class _Examination:
    def __init__(self, ops: Sequence[Any], seconds: float) -> None:
        self.reads = 0
        self.outside: dict[tuple[Any, ...], dict[str, Any]] = {}
        self.unknown: list[str] = []
        self._deadline = time.process_time() + seconds
        scans = [op for op in ops if isinstance(op, te.ScanOp)]
        self._steps = {one.op: scan.scan_axis.dom for scan in scans for one in scan.update}
        fed = functions.operations([one for scan in scans for one in scan.update])
        self._partly_computed = set(fed) - self._steps.keys()

    def stage(self, op: Any) -> None:
        if isinstance(op, te.ComputeOp):
            try:
                self._compute(op)
            except RecursionError:
                self._skip(op, "an index or a condition is nested too deeply")
        elif not isinstance(op, te.PlaceholderOp | te.ScanOp):
            kind = _KINDS.get(type(op).__name__, f"a {type(op).__name__}")
            self._skip(op, f"it is {kind}, whose body is not checked")

    def _skip(self, op: Any, why: str) -> None:
        self.unknown.append(f"Could not tell whether {op.name} reads in bounds: {why}.")

    def _compute(self, op: Any) -> None:
        terms = Terms()
        judge = Judge(terms, self._deadline)
        for read in reads_of(op, terms, self._steps.get(op)):
            if time.process_time() > self._deadline:
                self._skip(op, "the check ran out of time")
                return
            self.reads += 1
            self._read(op, read, judge)

    def _read(self, op: Any, read: Read, judge: Judge) -> None:
        stage, doubts = str(op.name), defaultdict(list)
        for dimension in range(len(read.indices)):
            verdict = judge.verdict(read, dimension)
            if isinstance(verdict, Doubt):
                doubts[verdict.why].append(dimension)
            elif verdict and op in self._partly_computed:
                doubts[_IN_A_SCAN].append(dimension)
            elif isinstance(verdict, Outside):
                found = _outside_in_words(stage, read, dimension, verdict.point)
                # One for each dimension, however many of a stencil's reads leave it.
                self.outside.setdefault((op, read.tensor, dimension, found["size"]), found)
        self.unknown += [_doubt_in_words(stage, read, dims, why) for why, dims in doubts.items()]


class Examined(TypedDict):
    problems: list[str]  # These are certain.
    outside: list[dict[str, Any]]  # Each of them as fields.
    unknown: list[str]
    reads: int


def examine(tensors: Sequence[te.Tensor], seconds: float = SECONDS) -> Examined:
    ops = functions.operations(tensors)
    examination = _Examination(ops, seconds)
    with np.errstate(all="ignore"):  # Intervals hold infinities.
        for op in ops:
            examination.stage(op)
    outside = list(examination.outside.values())
    return {
        "problems": [one.pop("text") for one in outside],
        "unknown": list(dict.fromkeys(examination.unknown)),
        "reads": examination.reads,
        "outside": outside,
    }


def check_bounds(function: FunctionSpec) -> Examined:
    return examine(functions.call(function).tensors)


def _outside_in_words(stage: str, read: Read, dimension: int, point: Point) -> dict[str, Any]:
    indices = [value_at(index, point) for index in read.indices]
    size = value_at(read.shape[dimension], point)
    at: dict[str, int] = {}
    for axis, value in point.items():
        name = str(axis.label)
        while name in at:  # TVM calls every unnamed reduce axis rv.
            name += "'"
        at[name] = value
    shown = ["?" if index is None else str(index) for index in indices]
    element = ", ".join(shown)
    valid = f"0 to {size - 1}" if size else "none"
    place = ", ".join(f"{name}={value}" for name, value in at.items())
    text = (
        f"{stage} reads outside {read.tensor}: index {shown[dimension]} in dimension "
        f"{dimension}, where the valid ones are {valid}. "
        f"{f'At {place} it' if at else 'It'} reads {read.tensor}[{element}].{_hint(read, point)}"
    )
    known = {"stage": stage, "tensor": read.tensor, "dimension": dimension}
    return known | {"index": indices[dimension], "size": size, "at": at, "text": text}


def _hint(read: Read, point: Point) -> str:
    if any(value_at(condition, point) == 0 for condition in read.context.preceding):
        return " TVM evaluates every part of a te.all or te.any: nest two te.if_then_else."
    return ""


def _doubt_in_words(stage: str, read: Read, dimensions: list[int], why: str) -> str:
    which = f"dimension{'s' * (len(dimensions) > 1)} {', '.join(map(str, dimensions))}"
    return f"Could not tell whether {stage} reads outside {read.tensor} in {which}: {why}."
