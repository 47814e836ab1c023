"""What to tune: `conv2d`, `dense`, and `PRESETS` from well-known networks."""

from collections.abc import Mapping
from typing import Any

from workbench import wording
from workbench.errors import InputError
from workbench.ops.base import Op
from workbench.ops.convolution import Conv2d
from workbench.ops.matmul import Dense
from workbench.ops.presets import PRESETS

__all__ = ["OPS", "PRESETS", "Op", "conv2d", "dense", "from_dict"]

conv2d = Conv2d
dense = Dense

OPS: dict[str, type[Op]] = {op.name: op for op in (conv2d, dense)}


def from_dict(values: Mapping[str, Any]) -> Op:
    """The inverse of `Op.to_dict`."""
    fields = dict(values)
    name = fields.pop("name", None)
    if name not in OPS:
        raise InputError("op", wording.unknown("op", name, OPS))
    return OPS[name](**fields)
