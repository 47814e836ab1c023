"""Puts what the check found into words."""

from typing import Any

from workbench.engine.relay.bounds.index_checks import value_at
from workbench.engine.relay.bounds.reads import Read
from workbench.engine.relay.bounds.search import Point


def outside(stage: str, read: Read, dimension: int, point: Point) -> dict[str, Any]:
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


def doubt(stage: str, read: Read, dimensions: list[int], why: str) -> str:
    which = f"dimension{'s' * (len(dimensions) > 1)} {', '.join(map(str, dimensions))}"
    return f"Could not tell whether {stage} reads outside {read.tensor} in {which}: {why}."


def skipped(stage: str, why: str) -> str:
    return f"Could not tell whether {stage} reads in bounds: {why}."
