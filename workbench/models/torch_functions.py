"""ONNX for the functions that PyTorch's exporter gets wrong, most only for extreme values.

A check on random inputs would not see those. The exporter calls these with ONNX's values.
"""

import math
from collections.abc import Callable
from typing import Any

import onnxscript

op: Any = onnxscript.opset18  # Its hints leave out the plain numbers that it takes.


def _exact(value: Any) -> Any:
    """Left to itself, a Python float would pass through float32."""
    if not isinstance(value, float):
        return value
    return op.Constant(value=onnxscript.ir.tensor(value, onnxscript.ir.DataType.DOUBLE))


def _number(value: Any, like: Any) -> Any:
    return op.CastLike(_exact(value), like)


def scalar_tensor(value: Any, dtype: int = -1, **_placement: Any) -> Any:
    """What the exporter makes of the 0.1 in `x * 0.1`."""
    return op.Cast(_exact(value), to=onnxscript.ir.DataType.FLOAT if dtype == -1 else dtype)


def _is_small(x: Any) -> Any:
    return op.Less(op.Abs(x), _number(0.5, x))


def log1p(x: Any) -> Any:
    """1 + x would round a small x away."""
    two = _number(2.0, x)
    near_zero = op.Mul(two, op.Atanh(op.Div(x, op.Add(x, two))))
    return op.Where(_is_small(x), near_zero, op.Log(op.Add(x, _number(1.0, x))))


def expm1(x: Any) -> Any:
    """It adds back what rounding took from exp(x)."""
    plain = op.Sub(rounded := op.Exp(x), _number(1.0, x))
    lost = op.Mul(op.Sub(x, op.Log(rounded)), rounded)
    return op.Where(_is_small(x), op.Add(plain, lost), plain)


def log_sigmoid(x: Any) -> Any:
    """The exporter's own is log(sigmoid(x)), which is infinite far below 0."""
    return op.Neg(op.Softplus(op.Neg(x)))


def _add_powers(a: Any, b: Any, base: float) -> Any:
    """No power is formed, since it may overflow. Equal infinities are no distance apart."""
    apart = op.Where(op.Equal(a, b), _number(0.0, a), op.Abs(op.Sub(a, b)))
    gain = op.Softplus(op.Mul(apart, _number(-math.log(base), a)))
    return op.Add(op.Max(a, b), op.Div(gain, _number(math.log(base), a)))


def logaddexp(a: Any, b: Any) -> Any:
    return _add_powers(a, b, math.e)


def logaddexp2(a: Any, b: Any) -> Any:
    return _add_powers(a, b, 2)


def logcumsumexp(x: Any, dim: int) -> Any:
    """In steps that double. The exporter's own loses what comes before a far larger value."""
    for doubling in range((x.shape[dim] - 1).bit_length() if len(x.shape) else 0):
        step, end = 2**doubling, 2**62
        first, later = op.Slice(x, [0], [step], [dim]), op.Slice(x, [step], [end], [dim])
        x = op.Concat(first, logaddexp(later, op.Slice(x, [0], [-step], [dim])), axis=dim)
    return x


def _has_minus(x: Any) -> Any:
    """Also true of -0."""
    return op.Less(op.Add(x, op.Reciprocal(x)), _number(0.0, x))


def atan2(y: Any, x: Any) -> Any:
    """The exporter's own gives -π for π, where y is 0. Two zeros or infinities have an angle."""
    diagonal = op.Mul(op.Sign(y), op.Sign(x))
    angle = op.Atan(op.Where(op.Equal(op.Abs(y), op.Abs(x)), diagonal, op.Div(y, x)))
    half_turn = op.Where(_has_minus(y), _number(-math.pi, y), _number(math.pi, y))
    return op.Where(_has_minus(x), op.Add(angle, half_turn), angle)


def _left_over(a: Any, b: Any) -> tuple[Any, Any]:
    """C's remainder of floats, which is exact, and where Python's is `b` more than that."""
    left = op.Mod(a, b, fmod=1)
    return left, op.Less(op.Mul(op.Sign(left), op.Sign(b)), _number(0.0, a))


def remainder(a: Any, b: Any) -> Any:
    """The exporter's own multiplies a rounded quotient back."""
    tensor = b if isinstance(a, int | float) else a
    a, b = _number(a, tensor), _number(b, tensor)
    if tensor.dtype.is_integer():
        return op.Mod(a, b)
    left, is_short = _left_over(a, b)
    return op.Where(is_short, op.Add(left, b), left)


def floor_divide(a: Any, b: Any) -> Any:
    """The exporter's own rounds the quotient first, so that 1 // 0.1 is 10."""
    b = _number(b, a)
    if a.dtype.is_integer():  # ONNX rounds a quotient towards 0, and a remainder as Python does.
        return op.Div(op.Sub(a, op.Mod(a, b)), b)
    left, is_short = _left_over(a, b)
    whole = op.Sub(op.Round(op.Div(op.Sub(a, left), b)), op.CastLike(is_short, a))
    return op.Where(op.Equal(b, _number(0.0, b)), op.Div(a, b), whole)


def div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    """The exporter's own divides integers as float32."""
    if rounding_mode == "floor":
        return floor_divide(a, b)
    if a.dtype.is_integer() and rounding_mode is None:
        a = op.Cast(a, to=onnxscript.ir.DataType.FLOAT)
    quotient = op.Div(a, _number(b, a))
    if rounding_mode is None or a.dtype.is_integer():
        return quotient
    return op.Where(_has_minus(quotient), op.Ceil(quotient), op.Floor(quotient))


def table(aten: Any) -> dict[Any, Callable[..., Any]]:
    plain = log1p, expm1, log_sigmoid, logaddexp, logaddexp2, logcumsumexp, atan2, scalar_tensor
    overloads: dict[Any, str] = dict.fromkeys(plain, "default")
    overloads |= {
        div: "Tensor_mode Scalar_mode",
        floor_divide: "default Scalar",
        remainder: "Tensor Scalar Scalar_Tensor",
    }
    return {
        getattr(getattr(aten, ours.__name__), name): ours
        for ours, names in overloads.items()
        for name in names.split()
    }
