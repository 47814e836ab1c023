"""What the built-in ops share: sums of products, then a bias and an activation."""

from __future__ import annotations

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.ops.base import DTYPES, Op, Shape
from workbench.ops.fields import by_name, choice, flag

if TYPE_CHECKING:
    import numpy as np

AUTO = "auto"
SMOOTH = ("gelu", "silu")  # These are computed in float32, whatever the type of the sums.
ACTIVATIONS = ("relu", *SMOOTH)
OPTIONS = ("dtype", "accumulator", "bias", *ACTIVATIONS, "precision")
# The first is what "auto" sums in.
_ACCUMULATORS = {
    "float32": ("float32",),
    "float16": ("float32", "float16"),
    "bfloat16": ("float32",),
    "int8": ("int32",),
}
_FLOP_A_THREAD = 1e8  # Less of a reference's work is not worth starting one for.

# The fields that every layer declares, each under its name in `OPTIONS`.
DTYPE = choice(DTYPES, "type of the data and the weight")
ACCUMULATOR = choice(
    (AUTO, "float32", "float16", "int32"),
    "type of the sums and the output; "
    "auto sums floats in float32 and gives the dtype, and is int32 for int8",
)
BIAS = flag(help="add a bias to each output channel, in the same kernel")
RELU = flag(help="end with a ReLU, in the same kernel")
GELU = by_name(flag(help="end with the exact GELU, in the same kernel"))
SILU = by_name(flag(help="end with a SiLU, in the same kernel"))
PRECISION = by_name(
    choice(("full", "tf32"), "tf32 lets tensor cores cut float32 inputs to 10 bits")
)


def activated(name: str | None, x: np.ndarray) -> np.ndarray:
    if name not in SMOOTH:
        return x.clip(min=0) if name else x
    from scipy import special

    from workbench.ops import blocks

    gate = special.ndtr if name == "gelu" else special.expit
    return blocks.mapped(lambda block: block * gate(block), x, x.dtype)


def _activated_in_relay(relay: Any, name: str | None, x: Any) -> Any:
    if name == "gelu":
        half = relay.const(0.5)
        return x * (relay.erf(x * relay.const(math.sqrt(0.5))) * half + half)
    if name == "silu":
        return x * relay.sigmoid(x)
    return relay.nn.relu(x) if name else x


def _activated_in_torch(torch: Any, name: str | None, x: Any) -> Any:
    if name == "gelu":
        return torch.nn.functional.gelu(x)
    return getattr(torch.nn.functional, name)(x, inplace=True) if name else x


class Layer(Op):
    data: Shape
    weight: Shape
    accumulator: str
    bias: bool
    relu: bool
    gelu: bool
    silu: bool
    precision: str

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_types()
        self._check_activation()
        # So that two ways to say one thing are equal.
        if self.accumulator == super().output_dtype == _ACCUMULATORS[self.dtype][0]:
            object.__setattr__(self, "accumulator", AUTO)

    def _check_types(self) -> None:
        allowed = _ACCUMULATORS[self.dtype]
        if self.accumulator not in (AUTO, *allowed):
            problem = f"{self.dtype} sums into {' or '.join(allowed)}, not {self.accumulator}"
            raise InputError("accumulator", problem, dataclasses.replace(self, accumulator=AUTO))
        if self.precision == "tf32" and self.dtype != "float32":
            problem = f"tf32 is a way to multiply float32, not {self.dtype}"
            raise InputError("precision", problem, dataclasses.replace(self, precision="full"))

    def _check_activation(self) -> None:
        chosen = [name for name in ACTIVATIONS if getattr(self, name)]
        if len(chosen) > 1:
            problem = f"an op ends with one activation, not {' and '.join(chosen)}"
            meant = dataclasses.replace(self, **dict.fromkeys(chosen[:-1], False))
            raise InputError(chosen[-1], problem, meant)
        if self.dtype == "int8" and self.activation in SMOOTH:
            meant = dataclasses.replace(self, gelu=False, silu=False)
            raise InputError(chosen[0], "needs floats, and int8 sums into int32", meant)

    @property
    def activation(self) -> str | None:
        return next((name for name in ACTIVATIONS if getattr(self, name)), None)

    @property
    def channel_axis(self) -> int:
        return len(self.output_shape) - 1

    @property
    def depth_axes(self) -> tuple[int, int] | None:
        """An axis of the data, and the weight's match for it, along which every output sums."""
        return None

    @abstractmethod
    def _sums_in_relay(self, relay: Any, data: Any, weight: Any) -> Any: ...

    @abstractmethod
    def _sums_in_relax(self, relax: Any, data: Any, weight: Any) -> Any: ...

    @abstractmethod
    def _sums(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _sums_in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        """PyTorch's functions take the bias themselves."""

    @property
    def output_dtype(self) -> str:
        return super().output_dtype if self.accumulator == AUTO else self.accumulator

    @property
    def sum_dtype(self) -> str:
        return _ACCUMULATORS[self.dtype][0] if self.accumulator == AUTO else self.accumulator

    @property
    def inputs(self) -> dict[str, tuple[Shape, str]]:
        bias = (self.output_shape[self.channel_axis],), self.output_dtype
        return super().inputs | ({"bias": bias} if self.bias else {})

    @property
    def _epilogue(self) -> dict[str, Any] | None:
        if not (self.bias or self.activation or self.sum_dtype != self.output_dtype):
            return None
        return {
            "rank": len(self.output_shape),
            "bias_axis": self.channel_axis if self.bias else None,
            "activation": self.activation,
            "dtype": self.output_dtype,
        }

    @property
    def _activation_dtype(self) -> str:
        return "float32" if self.activation in SMOOTH else self.sum_dtype

    def in_relay(self, relay: Any, data: Any, weight: Any, bias: Any = None) -> Any:
        def cast(tensor: Any, source: str, wanted: str) -> Any:
            return tensor if source == wanted else relay.cast(tensor, wanted)

        output = self._sums_in_relay(relay, data, weight)
        if self.bias:
            bias = cast(bias, self.output_dtype, self.sum_dtype)
            output = relay.nn.bias_add(output, bias, self.channel_axis)
        output = cast(output, self.sum_dtype, self._activation_dtype)
        output = _activated_in_relay(relay, self.activation, output)
        return cast(output, self._activation_dtype, self.output_dtype)

    def in_relax(self, relax: Any, data: Any, weight: Any, bias: Any = None) -> Any:
        def cast(tensor: Any, source: str, wanted: str) -> Any:
            return tensor if source == wanted else relax.op.astype(tensor, wanted)

        output = self._sums_in_relax(relax, data, weight)
        if self.bias:
            trailing = len(self.output_shape) - 1 - self.channel_axis
            lined_up = relax.op.reshape(bias, (-1, *[1] * trailing)) if trailing else bias
            output = relax.op.add(output, cast(lined_up, self.output_dtype, self.sum_dtype))
        output = cast(output, self.sum_dtype, self._activation_dtype)
        if self.activation:
            output = getattr(relax.op.nn, self.activation)(output)
        return cast(output, self._activation_dtype, self.output_dtype)

    def reference(
        self, data: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None
    ) -> np.ndarray:
        """The result in float64, by numpy alone."""
        return self.finished(self.sums(data, weight), bias)

    def sums(self, data: np.ndarray, weight: np.ndarray, dtype: str = "float64") -> np.ndarray:
        """The sums of products alone. Both factors may be cut short along `depth_axes`."""
        import numpy as np

        from workbench.ops import blocks

        data, weight = blocks.converted(data, dtype), blocks.converted(weight, dtype)
        step = max(-(-len(data) // blocks.threads()), int(len(data) * _FLOP_A_THREAD / self.flop))
        parts = blocks.each(lambda rows: self._sums_of(rows, data, weight), len(data), step)
        return np.concatenate(parts)

    def _sums_of(self, batch: slice, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self._sums(data[batch], weight)

    def finished(self, sums: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
        """After the bias and the activation."""
        if self.bias:
            if bias is None:
                raise InputError("bias", "this op has a bias, so its reference needs one")
            trailing = sums.ndim - 1 - self.channel_axis
            sums = sums + bias.astype(sums.dtype).reshape(-1, *[1] * trailing)
        return activated(self.activation, sums)

    def in_torch(self, torch: Any, data: Any, weight: Any, bias: Any = None) -> Callable[[], Any]:
        if bias is not None and self.dtype != "int8":
            bias = bias.to(data.dtype)
        sums = self._sums_in_torch(torch, data, weight, bias)
        return lambda: _activated_in_torch(torch, self.activation, sums())

    def _relatives(self) -> dict[str, Op]:
        plain = dataclasses.replace(self, accumulator=AUTO)
        found: dict[str, Op] = {"with accumulator auto": plain}
        if self.dtype == "float16":
            found["with accumulator float16"] = dataclasses.replace(self, accumulator="float16")
        found["in float32"] = dataclasses.replace(plain, dtype="float32")
        return {words: op for words, op in found.items() if op != self}
