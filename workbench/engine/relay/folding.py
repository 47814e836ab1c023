"""Folds Relay's constants with numpy: an importer's arithmetic on shapes, and a build's on weights.

TVM compiles a function for each step. For a small transformer that is a thousand builds and a
minute to import it, and half of the time to build it.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relay


def calls_in(expression: Any) -> list[relay.Call]:
    """Each after those that give its arguments."""
    nodes: list[Any] = []
    relay.analysis.post_order_visit(expression, nodes.append)
    return [node for node in nodes if isinstance(node, relay.Call)]


def _slice(attrs: Any, data: np.ndarray) -> np.ndarray | None:
    plain = data.ndim == 1 and attrs.axes is None and attrs.slice_mode == "end"
    if not (plain and [int(step) for step in attrs.strides] == [1]):
        return None
    return data[int(attrs.begin[0]) : int(attrs.end[0])]


def _transpose(attrs: Any, data: np.ndarray) -> np.ndarray:
    return np.transpose(data, [int(axis) for axis in attrs.axes] if attrs.axes else None)


def _expand(attrs: Any, data: np.ndarray) -> np.ndarray:
    first = int(attrs.axis) % (data.ndim + 1)
    return np.expand_dims(data, tuple(range(first, first + int(attrs.num_newaxis))))


def _take(attrs: Any, data: np.ndarray, indices: np.ndarray) -> Any:
    axis = None if attrs.axis is None else int(attrs.axis)
    plain = attrs.batch_dims == 0 and attrs.mode == "clip"
    return np.take(data, indices, axis, mode="clip") if plain else None


def _in_layout(attrs: Any, data: np.ndarray) -> np.ndarray | None:
    """From a plain layout, such as OIHW, to any whose blocks divide it, such as OIHW8i8o."""
    given, wanted = str(attrs.src_layout), re.findall(r"(\d*)(\D)", str(attrs.dst_layout))
    blocks = {axis.upper(): int(size) for size, axis in wanted if size}
    sizes: dict[str, int] = {}
    for axis, size in zip(given, data.shape, strict=False):
        sizes |= (
            {axis: size // blocks[axis], axis.lower(): blocks[axis]}
            if axis in blocks
            else {axis: size}
        )
    order = [axis for _, axis in wanted]
    if (
        not given.isupper()
        or sorted(order) != sorted(sizes)
        or math.prod(sizes.values()) != data.size
    ):
        return None
    return data.reshape([*sizes.values()]).transpose([[*sizes].index(axis) for axis in order])


def _padded(attrs: Any, data: np.ndarray, value: np.ndarray) -> np.ndarray | None:
    widths = [(int(before), int(after)) for before, after in attrs.pad_width]
    is_plain = attrs.pad_mode == "constant" and min(map(min, widths)) >= 0
    return np.pad(data, widths, constant_values=value) if is_plain else None


_RESHAPES = ("reshape", "squeeze")
# A rule gives None for a case that it leaves to TVM.
_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda _, a, b: a + b,
    "multiply": lambda _, a, b: a * b,
    "subtract": lambda _, a, b: a - b,
    "divide": lambda _, a, b: a / b if a.dtype.kind == "f" else None,
    "negative": lambda _, a: -a,
    "sqrt": lambda _, a: np.sqrt(a),
    "maximum": lambda _, a, b: np.maximum(a, b),
    "less": lambda _, a, b: a < b,
    "where": lambda _, condition, a, b: np.where(condition, a, b),
    "take": _take,
    "concatenate": lambda attrs, parts: np.concatenate(parts, int(attrs.axis)),
    "strided_slice": _slice,
    "transpose": _transpose,
    "expand_dims": _expand,
    "layout_transform": _in_layout,
    "nn.pad": _padded,
    **dict.fromkeys(_RESHAPES, lambda _, data: data),
}


def _is_constant(value: Any) -> bool:
    if isinstance(value, relay.Tuple):
        return all(map(_is_constant, value.fields))
    return isinstance(value, relay.Constant)


def _has_bfloat16(value: Any) -> bool:
    """TVM would give numpy its bits."""
    if isinstance(value, relay.Tuple):
        return any(map(_has_bfloat16, value.fields))
    return bool(value.data.dtype == "bfloat16")


def _array(value: Any) -> Any:
    return list(map(_array, value.fields)) if isinstance(value, relay.Tuple) else value.data.numpy()


class Folder(relay.ExprMutator):
    """`by_tvm` folds what no rule does."""

    def __init__(self, by_tvm: Callable[[Any], Any]) -> None:
        super().__init__()
        self._by_tvm = by_tvm

    def visit(self, expression: Any) -> Any:
        folded = super().visit(expression)
        self.memo_map[folded] = folded
        return folded

    def visit_call(self, call: Any) -> Any:
        call = super().visit_call(call)
        name = getattr(call.op, "name", "")
        if not all(map(_is_constant, call.args)):
            return self._by_tvm(call) if name in ("shape_of", "ndarray_size") else call
        has_rule = name in _RULES and not any(map(_has_bfloat16, call.args))
        with np.errstate(all="ignore"):
            value = _RULES[name](call.attrs, *map(_array, call.args)) if has_rule else None
        if value is None:
            return self._by_tvm(call)
        if name in _RESHAPES:
            value = value.reshape(relay.transform.InferTypeLocal(call).concrete_shape)
        return relay.const(np.array(value, order="C"), str(value.dtype))

    def visit_tuple_getitem(self, item: Any) -> Any:
        whole = self.visit(item.tuple_value)
        if isinstance(whole, relay.Tuple):
            return whole.fields[item.index]
        return relay.TupleGetItem(whole, item.index)


def _folded(function: relay.Function) -> relay.Function | None:
    """With what the rules can fold done, and the rest left for TVM. None if there is nothing."""
    nodes: list[Any] = []
    relay.analysis.post_order_visit(function.body, nodes.append)
    calls = (node for node in nodes if isinstance(node, relay.Call))
    ruled = (call for call in calls if getattr(call.op, "name", "") in _RULES)
    if not any(all(map(_is_constant, call.args)) for call in ruled):
        return None
    folder = Folder(lambda call: call)
    for node in nodes:  # From the inputs up, so that a deep model needs no deep recursion.
        folder.visit(node)
    return relay.function.FunctionWithFields(function, body=folder.visit(function.body))


# Spares Relay's passes work. What they produce is the same.


@tvm.instrument.pass_instrument
class _FoldAhead:
    """Leaves TVM's own pass little to fold."""

    def run_before_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name != "FoldConstant" or len(module.functions) != 1:
            return
        name, main = module.functions.items()[0]
        if (folded := _folded(main)) is not None:
            module[name] = folded
            module.update(relay.transform.InferType()(module))


@tvm.instrument.pass_instrument
class TypeOnce:
    """Relay infers types about seventy times in a build, mostly with nothing changed in between."""

    def __init__(self) -> None:
        self._typed: set[Any] = set()  # Functions never change, and are told apart by identity.

    def should_run(self, module: tvm.IRModule, info: Any) -> bool:
        return info.name != "InferType" or not self._typed.issuperset(module.functions.values())

    def run_after_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name == "InferType":
            self._typed = set(module.functions.values())


def shortcuts() -> list[Any]:
    """For a `PassContext`."""
    return [_FoldAhead(), TypeOnce()]
