"""The ops by name, and how they are stored and sent to workers."""

import dataclasses
import inspect
import sys
from collections.abc import Mapping
from typing import Any, NewType, TypeVar

from workbench import wording
from workbench.errors import InputError
from workbench.ops import user_code
from workbench.ops.base import Op
from workbench.ops.convolution import Conv1d, Conv2d, Conv3d
from workbench.ops.fused import FUSED
from workbench.ops.matmul import BatchMatmul, Dense
from workbench.ops.transposed import Conv2dTranspose

Kind = TypeVar("Kind", bound=type[Op])

Packed = NewType("Packed", dict[str, Any])
_LAYERS = {op.name: op for op in (Conv2d, Dense, Conv1d, Conv3d, Conv2dTranspose, BatchMatmul)}
BUILT_IN: dict[str, type[Op]] = {**_LAYERS, **FUSED}
OPS = dict(BUILT_IN)


def register(kind: Kind) -> Kind:
    """Adds an op of the user's own, or replaces an earlier one of its name.

    It may also take the name of one of `FUSED`, as whoever writes their own softmax expects.
    """
    if not (isinstance(kind, type) and issubclass(kind, Op)):
        raise InputError("op", f"needs a subclass of wb.ops.Op, not {wording.quoted(kind)}")
    name = getattr(kind, "name", None)
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError("op", f'{kind.__name__} needs a name, such as name = "my_op"')
    if name in _LAYERS or name in vars(sys.modules["workbench.ops"]):
        raise InputError("op", f"the name {name} is taken; choose another")
    if inspect.isabstract(kind):
        raise InputError("op", f"{name} must define {', '.join(sorted(kind.__abstractmethods__))}")
    for owner in reversed(kind.__mro__):
        if "__dataclass_fields__" not in vars(owner) and (_annotate(owner) or owner is kind):
            dataclasses.dataclass(frozen=True, repr=False)(owner)
    for field in dataclasses.fields(kind):
        if "parse" not in field.metadata:
            makers = "wb.ops.tensor, number, choice or flag"
            raise InputError("op", f"declare the field {field.name} with {makers}")
    if not kind.example().inputs:
        raise InputError("op", f'{name} needs an input, such as data = wb.ops.tensor("8x512")')
    OPS[name] = kind
    return kind


def _annotate(kind: type) -> bool:
    """Whether it declares fields. A dataclass sees those only if they are annotated."""
    declared = [n for n, value in vars(kind).items() if isinstance(value, dataclasses.Field)]
    if declared:
        given = inspect.get_annotations(kind)
        given.pop("name", None)
        kind.__annotations__ = dict.fromkeys(declared, Any) | given
    return bool(declared)


def from_dict(values: Mapping[str, Any]) -> Op:
    """The inverse of `Op.to_dict`."""
    fields = dict(values)
    name = fields.pop("name", None)
    kinds = BUILT_IN if fields.pop("built_in", False) else OPS
    if name not in kinds:
        raise InputError("op", wording.unknown("op", name, kinds))
    return kinds[name](**fields)


def from_stored(values: Mapping[str, Any]) -> Op | None:
    """None for a user's op that this process does not have in that form: a run holds no code."""
    if values["name"] in _LAYERS or values.get("built_in"):
        return from_dict(values if values.get("built_in") else _upgraded(values))
    if OPS.get(values["name"]) is FUSED.get(values["name"]):
        return None
    try:
        return from_dict(values)
    except (InputError, TypeError):
        return None


def _upgraded(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """An op that was stored with no `precision` is from when "auto" summed float16 in float16."""
    types = values.get("dtype"), values.get("accumulator")
    if types == ("float16", "auto") and "precision" not in values:
        return {**values, "accumulator": "float16"}
    return values


def is_built_in(op: Op) -> bool:
    return BUILT_IN.get(op.name) is type(op)


def pack(op: Op) -> Packed:
    """The op for a worker. A user's class travels by cloudpickle, and is never stored."""
    if is_built_in(op):
        return Packed(op.to_dict())
    return Packed({"pickled": user_code.pack(op, "op", op.name)})


def unpack(packed: Packed) -> Op:
    """Only for what `pack` made in the process that started this one."""
    op: Op = user_code.unpack(packed["pickled"]) if "pickled" in packed else from_dict(packed)
    return op
