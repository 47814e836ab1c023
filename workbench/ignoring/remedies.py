"""Advice that several findings share."""

from workbench.ignoring.contents import Group

_COPY = "tvm-workbench log LOG --out NEW"

REWRITE = f"Write a copy that TVM reads: {_COPY}"
SEPARATE = f"Keep only AutoTVM's: {_COPY} --only autotvm"
CONVERT = f"Convert it: {_COPY} --convert"
PAST_CONVERTING = "Tune it again: converting would leave no usable record."


def rename(group: Group, name: str) -> str:
    """Converting leaves records of format 0.2 as they are."""
    return CONVERT if group.is_old else f"Replace {group.subject.name} with {name} in every line."
