"""A workload's arguments as named fields, so that two can be compared field by field."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench import ops, wording
from workbench.errors import InputError
from workbench.ignoring.verdict import Finding
from workbench.ops import base
from workbench.ops.windowed import Windowed

Parameters = Mapping[str, Sequence[str]]  # For each template, the names of its arguments.

_SYNONYMS = {"input": "data", "x": "data", "data_a": "data", "stride": "strides"}
_SYNONYMS |= dict.fromkeys(["kernel", "filter", "y", "data_b"], "weight")
_WINDOWED = ("data", "weight", "strides", "padding")
# TOPI's templates before format 0.2, by name and number of arguments.
_OLD = {
    ("topi_nn_conv2d", 6): (*_WINDOWED, "layout", "out_dtype"),
    ("topi_nn_conv2d", 7): (*_WINDOWED, "dilation", "layout", "out_dtype"),
    ("topi_nn_depthwise_conv2d_nchw", 5): (*_WINDOWED, "out_dtype"),
    ("topi_nn_depthwise_conv2d_nchw", 6): (*_WINDOWED, "dilation", "out_dtype"),
    ("topi_nn_group_conv2d_nchw", 7): (*_WINDOWED, "dilation", "groups", "out_dtype"),
    ("topi_nn_conv2d_transpose_nchw", 5): (*_WINDOWED, "out_dtype"),
    ("topi_x86_conv2d_NCHWc", 7): (*_WINDOWED, "dilation", "layout", "out_dtype"),
    ("topi_nn_dense", 4): ("data", "weight", "bias", "out_dtype"),
}
_LAYOUTS = "NCDHW|NDHWC|NCHW|NHWC|HWCN|HWNC|NCW|NWC"
_AXES = {"N": "batch", "C": "channels", "D": "depth", "H": "height", "W": "width", "O": "filters"}
_AXES |= {"I": "channels", "K": "features", "M": "rows", "U": "outputs"}
_OPERATORS = "conv[123]d_transpose|conv[123]d|dense|batch_matmul"


def is_old_topi(name: str) -> bool:
    return name.startswith(("topi_nn_", "topi_x86_"))


def _is_tensor(value: Any) -> bool:
    shaped = isinstance(value, tuple) and len(value) == 3 and isinstance(value[1], tuple)
    return shaped and value[0] == "TENSOR"


class Difference(NamedTuple):
    field: str
    text: str
    spelling: bool = False  # The two mean the same, and are written differently.


@dataclass(frozen=True)
class Workload:
    name: str
    args: tuple[Any, ...]
    fields: Mapping[str, Any]
    layout: str | None  # The data's, for a convolution.

    @classmethod
    def of(cls, name: str, args: tuple[Any, ...], parameters: Parameters) -> Workload:
        given = parameters.get(name) or _OLD.get((name, len(args)), ())
        tensors = sum(map(_is_tensor, args[:2])) == 2
        names = [_SYNONYMS.get(one.lower(), one) if tensors else one for one in given]
        names = names or ["data", "weight"] * tensors
        fields: dict[str, Any] = {}
        for place, value in enumerate(args):
            named = place < len(names) and names[place] not in ("_", *fields)
            fields[names[place] if named else f"argument {place + 1}"] = value
        stated = re.search(_LAYOUTS, f"{fields.get('layout')} {name}".upper())
        return cls(name, args, fields, stated[0] if stated else None)

    @property
    def operator(self) -> str | None:
        found = re.search(_OPERATORS, self.name)
        return found[0] if found else None

    def shape(self, field: str) -> tuple[Any, ...] | None:
        value = self.fields.get(field)
        return tuple(value[1]) if value and _is_tensor(value) else None

    def axes(self, field: str) -> dict[str, Any] | None:
        """A tensor's sizes by the letters of its axes, where its layout is known."""
        orders = {"dense": ("NK", "UK"), "batch_matmul": ("NMK", "NUK")}.get(self.operator or "")
        if self.layout and self.layout.startswith("N"):
            window, first = re.sub("[NC]", "", self.layout), self.layout[1] == "C"
            swapped = "transpose" in self.name if first else "depthwise" in self.name
            channels = "OI" if first != swapped else "IO"
            orders = self.layout, (channels + window if first else window + channels)
        if orders is None or field not in ("data", "weight"):
            return None
        order, shape = orders[field == "weight"], self.shape(field) or ()
        return dict(zip(order, shape, strict=True)) if len(order) == len(shape) else None

    def meaning(self, field: str) -> Any:
        """A field's value, spelled as Relay spells it."""
        value, weight = self.fields[field], self.axes("weight") or {}
        window = [size for axis, size in weight.items() if axis in "DHW" and type(size) is int]
        if field == "out_dtype" and not value and self.shape("data"):
            return self.fields["data"][2]
        if not window or field not in ("strides", "dilation", "padding"):
            return value
        if field == "padding" and value == "SAME":
            return *(k // 2 for k in window), *((k - 1) // 2 for k in window)
        value = 0 if value == "VALID" else value
        value = value if isinstance(value, tuple) else (value,) * len(window)
        return value * 2 if field == "padding" and len(value) == len(window) else value

    def __str__(self) -> str:
        shapes = [self.shape("data"), self.shape("weight")]
        told = " by ".join(wording.shape(shape) for shape in shapes if shape)
        return f"{self.name} {told or wording.quoted(self.args, 80)}"


def _shown(value: Any) -> str:
    if _is_tensor(value):
        return f"{wording.shape(value[1])} {value[2]}"
    return wording.quoted(value)


def _differs(field: str, logged: Any, wanted: Any) -> str:
    return f"{field} is {_shown(logged)} in the log and {_shown(wanted)} here"


def _tensor_differences(field: str, logged: Workload, wanted: Workload) -> list[Difference]:
    (_, shape, dtype), (_, other, other_dtype) = logged.fields[field], wanted.fields[field]
    found = [Difference("dtype", _differs("dtype", dtype, other_dtype))] * (dtype != other_dtype)
    mine, theirs = logged.axes(field), wanted.axes(field)
    if mine and theirs and mine.keys() == theirs.keys():
        for axis in (axis for axis in mine if mine[axis] != theirs[axis]):
            window = field == "weight" and axis in "DHW"
            name = f"window {_AXES[axis]}" if window else _AXES[axis]
            found.append(Difference(name, _differs(name, mine[axis], theirs[axis])))
    elif shape != other:
        text = f"{field} is {wording.shape(shape)} in the log and {wording.shape(other)} here"
        found.append(Difference(field, text))
    return found


def differences(logged: Workload, wanted: Workload) -> list[Difference] | None:
    """None where the two have no field in common, or are of different operators."""
    same = logged.name == wanted.name
    shared = [name for name in logged.fields if name in wanted.fields]
    shared = shared if same else [n for n in shared if not re.match("argument |.*layout", n)]
    if not same and (not shared or len({logged.operator, wanted.operator} - {None}) > 1):
        return None
    found = []
    for field in shared:
        mine, theirs = logged.fields[field], wanted.fields[field]
        if _is_tensor(mine) and _is_tensor(theirs):
            found += _tensor_differences(field, logged, wanted)
        elif mine != theirs:
            spelling = logged.meaning(field) == wanted.meaning(field)
            found.append(Difference(field, _differs(field, mine, theirs), spelling))
    if same and len(logged.args) != len(wanted.args):
        text = f"the log has {len(logged.args)} arguments where this has {len(wanted.args)}"
        found.append(Difference("arguments", text))
    return list(dict.fromkeys(found))


# Shapes that were written in one layout and passed as another.

_OTHER = {"NCHW": "NHWC", "NCW": "NWC", "NCDHW": "NDHWC"}
_OTHER |= {last: first for first, last in _OTHER.items()}
# These take weights that were transformed or packed, and follow no layout.
_UNREADABLE = re.compile("transpose|without_weight|tensorcore|bitserial|gemm")


def _plausible(workload: Workload, layout: str) -> Windowed | None:
    """The convolution that the shapes make in this layout, if they make a likely one."""
    read = dataclasses.replace(workload, layout=layout)
    data, weight = read.axes("data"), read.axes("weight")
    if not (data and weight):
        return None
    groups = workload.fields.get("groups", 1)
    if "depthwise" in workload.name:  # TOPI's weight is channels × filters for each.
        groups, weight = data["C"], weight | {"O": weight["O"] * weight["I"], "I": 1}
    try:
        op = ops.OPS[f"conv{len(layout) - 2}d"](
            data=tuple(data.values()),
            weight=tuple(weight.values()),
            padding="same",
            groups=groups,
            layout=layout,
            weight_layout="".join(weight),
        )
    except InputError:
        return None
    return op if isinstance(op, Windowed) and not base.doubt(op) else None


def as_meant(workload: Workload) -> Workload:
    """`workload`, in the other layout if its shapes fit only that."""
    stated = workload.layout
    if stated not in _OTHER or _UNREADABLE.search(workload.name):
        return workload
    shapes = (*(workload.shape("data") or ()), *(workload.shape("weight") or ()))
    if not all(type(size) is int for size in shapes) or _plausible(workload, stated):
        return workload
    meant = _plausible(workload, _OTHER[stated])
    return dataclasses.replace(workload, layout=meant.layout) if meant else workload


def layout_slip(workload: Workload, whose: str = "log") -> list[Finding]:
    if (meant := as_meant(workload)) is workload:
        return []
    data, weight = (wording.shape(workload.shape(name) or ()) for name in ("data", "weight"))
    channels, window = (workload.axes("data") or {})["C"], workload.axes("weight") or {}
    size = wording.shape(n for axis, n in window.items() if axis in "DHW")
    text = (
        f"The {whose}'s data {data} and weight {weight} look like {meant.layout} and "
        f"{''.join(meant.axes('weight') or ())}, but {workload.name} was given them as "
        f"{workload.layout}: an image of {wording.count(channels, 'channel')} and a {size} window."
    )
    remedy = f"Tune it again with layout {meant.layout}, or transpose the shapes."
    return [Finding("layout", text, remedy, ("layout",))]
