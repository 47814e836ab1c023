"""Adds our templates to Relay's choices. One is used only where a log's record makes it win."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import tvm
from tvm import autotvm, relay, te, topi
from tvm.relay.backend import te_compiler
from tvm.topi.utils import get_const_tuple

from workbench import templates
from workbench.engine.relay import folding
from workbench.engine.relay.our_templates import fused_calls, packed_dense, tasks
from workbench.templates.products import ITEM_BYTES

_KINDS = "dense", "batch_matmul", "conv2d", "conv2d_transpose"
_PACKED = "OHWI"  # Our kernels read a filter as one row.
_AFTER_STOCK = 11  # An attribute of an op replaces one that was set at a lower level.
_tf32: ContextVar[bool] = ContextVar("tf32", default=False)
_registered: dict[str, tasks.Registered] = {}


@contextlib.contextmanager
def allowing_tf32(allowed: bool = True) -> Iterator[None]:
    """Otherwise, a TF32 template is offered only where the log has a record of it."""
    token = _tf32.set(allowed)
    try:
        yield
    finally:
        _tf32.reset(token)


class Implementation(NamedTuple):
    name: str
    arguments: tuple[Any, ...]

    @property
    def workload(self) -> tuple[Any, ...]:
        return tuple(autotvm.task.args_to_workload(self.arguments, self.name))


def _to_packed(layout: str) -> list[int]:
    return [layout.index(axis) for axis in _PACKED]


def _arguments(kind: str, attrs: Any, inputs: Sequence[te.Tensor], dtype: str) -> Any:
    """A workload's arguments, or None for a form of the op that no template takes."""
    data, weight = inputs
    if kind == "dense":
        return (data, weight, dtype) if len(data.shape) == 2 else None
    if kind == "batch_matmul":
        return data, weight, bool(attrs.transpose_a), bool(attrs.transpose_b), dtype
    layout, order = str(attrs.data_layout), str(attrs.kernel_layout)
    is_plain = sorted(order) == sorted(_PACKED) and attrs.out_layout in ("", layout)
    if not is_plain or attrs.groups != 1 or layout not in ("NCHW", "NHWC"):
        return None
    last = dilation = get_const_tuple(attrs.dilation)
    if kind == "conv2d_transpose":
        if layout != "NCHW" or dilation != (1, 1):
            return None
        last = get_const_tuple(attrs.output_padding)
    if order != _PACKED:
        weight = topi.transpose(weight, _to_packed(order))
    padding = topi.nn.get_pad_tuple(get_const_tuple(attrs.padding), weight.shape[1:3])
    return data, weight, layout, get_const_tuple(attrs.strides), padding, last, dtype


def implementations(
    kind: str, attrs: Any, inputs: Sequence[te.Tensor], dtype: str, target: tvm.target.Target
) -> list[Implementation]:
    """Ours for one call of a Relay op, whose result has the type `dtype`."""
    given, ours = inputs[0].dtype, tasks.target_of(target)
    offers = [offer for offer in templates.offers(kind, ours) if not offer.unmet(given, ours)]
    is_static = all(isinstance(n, tvm.tir.IntImm) for tensor in inputs for n in tensor.shape)
    results = ("int32",) if given == "int8" else (given, "float32")
    has_types = given in ITEM_BYTES and inputs[1].dtype == given and dtype in results
    if not (offers and is_static and has_types):
        return []
    if (arguments := _arguments(kind, attrs, inputs, dtype)) is None:
        return []

    def is_wanted(offer: templates.Offer) -> bool:
        if _tf32.get() and offer.template.has_tf32:
            return offer.tf32
        workload = Implementation(offer.name, arguments).workload
        return not offer.tf32 or _cost(workload, target) < math.inf

    return [Implementation(offer.name, arguments) for offer in offers if is_wanted(offer)]


def _silent() -> contextlib.AbstractContextManager[Any]:
    """Asking after a record is no fallback, so TVM must not warn of one."""
    return mock.patch.object(autotvm.GLOBAL_SCOPE, "silent", True)


def _cost(workload: Any, target: tvm.target.Target) -> float:
    """By the log in force: infinite with no record, and 0 for one that was never in a file."""
    with _silent():
        config = workload and autotvm.DispatchContext.current.query(target, workload)
    return math.inf if config is None or config.is_fallback else float(config.cost or 0)


def _is_packed(attrs: Any) -> bool:
    return getattr(attrs, "kernel_layout", None) == _PACKED


def _workloads(offered: Iterable[Any], *call: Any) -> list[Any] | None:
    """None where one of TVM's refuses the shapes. Relay asks each, so a build would fail."""
    try:
        with _silent():
            return [autotvm.task.get_workload(one.compute(*call)) for one in offered]
    except (AssertionError, tvm.TVMError):
        return None


def _add_strategy(kind: str) -> None:
    stock = relay.op.get(f"nn.{kind}").get_attr("FTVMStrategy")

    def strategy(attrs: Any, inputs: Any, result: Any, target: tvm.target.Target) -> Any:
        ours = implementations(kind, attrs, inputs, result.dtype, target)
        alone = ours and _is_packed(attrs)  # TVM's own templates refuse this order.
        found = relay.op.OpStrategy() if alone else stock(attrs, inputs, result, target)
        is_tuned = any(_cost(one.workload, target) < math.inf for one in ours)
        theirs = (one for some in found.specializations for one in some.implementations)
        if is_tuned and _workloads(theirs, attrs, inputs, result) is None:
            found = relay.op.OpStrategy()
        for name, _ in ours:
            compute, schedule = _registered[name]

            def computed(attrs: Any, inputs: Any, result: Any, compute: Any = compute) -> Any:
                return [compute(*_arguments(kind, attrs, inputs, result.dtype))]

            found.add_implementation(
                computed, relay.op.strategy.wrap_topi_schedule(schedule), name, plevel=1
            )
        return found

    generic = tasks.for_any_target(f"{kind}_strategy_with_workbench", strategy)
    relay.op.op.register_strategy(f"nn.{kind}", generic, _AFTER_STOCK)


def _placeholders(types: Sequence[Any]) -> list[te.Tensor]:
    return [te.placeholder(te_compiler.get_shape(one.shape), one.dtype) for one in types]


def _best_cost(op: Any, rewritten: Any, target: tvm.target.Target) -> float:
    """Of the call of `op` within an expression."""
    typed = relay.transform.InferType()(tvm.IRModule.from_expr(rewritten))["main"]
    call = next((one for one in folding.calls_in(typed) if one.op == op), None)
    if call is None:
        return math.inf
    given = call.attrs, _placeholders([one.checked_type for one in call.args]), call.checked_type
    offered = te_compiler.get_valid_implementations(op, *given, target)
    return min((_cost(one, target) for one in _workloads(offered, *given) or ()), default=math.inf)


def _add_rewrite(kind: str) -> None:
    """TVM pads some ops for its own templates, before it chooses. Where ours win it must not,
    and the weight is reordered instead, which a build does once for a constant."""
    op = relay.op.get(f"nn.{kind}")
    stock = op.get_attr("FTVMLegalize")

    def wins(attrs: Any, types: Sequence[Any], target: tvm.target.Target) -> bool:
        inputs, result = _placeholders(types[:2]), types[2]
        if not (ours := implementations(kind, attrs, inputs, result.dtype, target)):
            return False
        if (cost := min(_cost(one.workload, target) for one in ours)) == math.inf:
            offered = te_compiler.get_valid_implementations(op, attrs, inputs, result, target)
            return all(one.name in templates.OFFERS for one in offered)
        free = [relay.var(f"input{i}", one) for i, one in enumerate(types[:2])]
        rival = stock(attrs, free, types)
        return cost <= _best_cost(
            op, relay.Call(op, free, attrs) if rival is None else rival, target
        )

    def rewrite(attrs: Any, inputs: Sequence[Any], types: Sequence[Any]) -> Any:
        target = tvm.target.Target.current()
        with _silent():
            is_ours = target is not None and wins(attrs, list(types), target)
        if not is_ours:
            return stock(attrs, inputs, types)
        if kind == "dense" and target.kind.name == "llvm":
            data, weight = inputs
            return packed_dense.call(
                data, weight, types[1], types[2].dtype, tasks.target_of(target)
            )
        if not kind.startswith("conv2d") or _is_packed(attrs):
            return None
        weight = relay.transpose(inputs[1], _to_packed(str(attrs.kernel_layout)))
        fields = {name: attrs[name] for name in map(str, attrs.keys())}
        return getattr(relay.nn, kind)(inputs[0], weight, **fields | {"kernel_layout": _PACKED})

    relay.op.register_legalize(f"nn.{kind}", rewrite, _AFTER_STOCK)


@cache
def register() -> None:
    _registered.update({name: tasks.register(offer) for name, offer in templates.OFFERS.items()})
    for kind in _KINDS:
        _add_strategy(kind)
        _add_rewrite(kind)
    packed_dense.register(_registered[packed_dense.TEMPLATE])
    fused_calls.register(_registered, _cost)
