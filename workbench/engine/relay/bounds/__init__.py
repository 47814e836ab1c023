"""Proves that a compute's reads are in bounds, or finds one that is not."""

from collections.abc import Callable, Sequence
from typing import Any

from tvm import te

from workbench.engine import wire


def examine(tensors: Sequence[te.Tensor]) -> wire.Message:
    return {"problems": [], "unknown": ["the check is not written yet"]}


METHODS: list[Callable[..., Any]] = []
