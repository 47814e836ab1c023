"""Converters for what ONNX Runtime's quantisers write.

TVM's own refuse uint8 data with int8 weights, and round halves away from zero.
"""

from typing import Any

import numpy as np
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench.engine.relay.onnx.values import dtype_of, number, rank_of

_SHIFT = 128


def to_even(value: Any) -> Any:
    """The nearest whole number, and of two the even one."""
    half, two = number(0.5, value), number(2, value)
    is_tie = relay.equal(relay.abs(value - relay.trunc(value)), half)
    return relay.where(is_tie, two * relay.round(value / two), relay.round(value))


def dynamic_quantize_linear(inputs: Any, _attributes: dict[str, Any]) -> Any:
    data, zero = inputs[0], relay.const(0.0)
    least, most = relay.minimum(relay.min(data), zero), relay.maximum(relay.max(data), zero)
    step = (most - least) / relay.const(255.0)
    scale = relay.where(relay.equal(most, least), relay.const(1.0), step)
    point = to_even(relay.clip(zero - least / scale, 0, 255))
    values = relay.clip(to_even(data / scale) + point, 0, 255)
    outputs = [relay.cast(values, "uint8"), scale, relay.cast(point, "uint8")]
    return relay.TupleWrapper(relay.Tuple(outputs), len(outputs))


def _signed(values: Any, point: Any) -> tuple[Any, Any]:
    """The values as int8, which every target has templates for, and their zero point as int32."""
    point = relay.const(0) if point is None else relay.cast(point, "int32")
    if dtype_of(values) == "uint8":
        shift = relay.const(_SHIFT)
        values, point = relay.cast(relay.cast(values, "int32") - shift, "int8"), point - shift
    return values, frontend.fold_constant(point)


def with_signed_weights(inputs: Any, weight: int, point: int) -> list[Any]:
    """TVM takes a zero point for each filter, or each column, only where the weights are int8."""
    changed = list(inputs)
    if inputs[point] is not None and rank_of(inputs[point]):
        changed[weight], wide = _signed(inputs[weight], inputs[point])
        changed[point] = frontend.fold_constant(relay.cast(wide, "int8"))
    return changed


def _is_zero(value: Any) -> bool:
    return isinstance(value, relay.Constant) and not np.any(value.data.numpy())


def matmul_integer(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """(a - p)(b - q) is ab, less p times b's column sums, less q times (a - p)'s row sums."""
    (a, p), (b, q) = _signed(inputs[0], inputs[2]), _signed(inputs[1], inputs[3])
    added = []
    if rank_of(a) == 1:
        a, added = relay.expand_dims(a, 0), [-2]
    if rank_of(b) == 1:
        b, added = relay.expand_dims(b, 1), [*added, -1]
    if rank_of(p) == 1:  # One for each row.
        p = relay.expand_dims(p, 1)
    result = frontend.matmul_out_dtype([a, b], "int32")
    if not _is_zero(p):
        result -= p * relay.sum(relay.cast(b, "int32"), -2, keepdims=True)
    if not _is_zero(q):
        result -= q * relay.sum(relay.cast(a, "int32") - p, -1, keepdims=True)
    return relay.squeeze(result, added) if added else result
