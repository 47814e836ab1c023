from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench import wording
from workbench.errors import InputError
from workbench.ops import layer
from workbench.ops.base import Op, Shape, changed
from workbench.ops.fields import flag, tensor
from workbench.ops.windowed import permuted

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, repr=False)
class Dense(layer.Layer):
    """A fully connected layer: the data times the transposed weight."""

    name = "dense"

    data: Shape = tensor("8x512", "M × K: rows × input features")
    weight: Shape = tensor("128x512", "N × K: output × input features")
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION

    def check(self) -> None:
        if self.weight[1] != self.data[1]:
            raise InputError(
                "weight",
                f"the weight has {self.weight[1]} input features (its second size), "
                f"but the data has {self.data[1]}",
            )

    def _with_hint(self, error: InputError) -> InputError:
        if meant := self._variant(weight=self.weight[::-1]):
            hint = f"Did you mean {wording.shape(meant.weight)}?"
            return InputError(error.field, f"{error.problem}. {hint}", meant)
        return error

    @property
    def output_shape(self) -> Shape:
        return self.data[0], self.weight[0]

    @property
    def sum_length(self) -> int:
        return self.data[1]

    @property
    def depth_axes(self) -> tuple[int, int]:
        return 1, 1

    @property
    def sizes(self) -> dict[str, int]:
        return {"batch": self.data[0], "channels": self.data[1], "filters": self.weight[0]}

    @property
    def _letters(self) -> dict[str, str]:
        return {"data": "M×K", "weight": "N×K", "batch": "M", "filters": "N", "channels": "K"}

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        rows, depth, columns = (self.sizes | {size: value}).values()
        return {"data": (rows, depth), "weight": (columns, depth)}

    def _sums_in_relay(self, relay: Any, data: Any, weight: Any) -> Any:
        return relay.nn.dense(data, weight, out_dtype=self.sum_dtype)

    def _sums_in_relax(self, relax: Any, data: Any, weight: Any) -> Any:
        return relax.op.linear(data, weight, out_dtype=self.sum_dtype)

    def _sums(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        product: np.ndarray = data @ weight.T
        return product

    def _sums_in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        if self.dtype != "int8":
            return lambda: torch.nn.functional.linear(data, weight, bias)
        if bias is None:
            return lambda: torch._int_mm(data, weight.T)
        return lambda: torch._int_mm(data, weight.T).add_(bias)


@dataclass(frozen=True, repr=False)
class BatchMatmul(layer.Layer):
    """A stack of matrix products. As in Relay, the second factor is transposed by default."""

    name = "batch_matmul"

    data: Shape = tensor("12x128x64", "batch × M × K; with transpose_a, batch × K × M")
    weight: Shape = tensor("12x128x64", "batch × N × K; without transpose_b, batch × K × N")
    transpose_a: bool = flag(False, "the data is batch × K × M")
    transpose_b: bool = flag(True, "the weight is batch × N × K")
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION

    @property
    def depth_axes(self) -> tuple[int, int]:
        return 1 if self.transpose_a else 2, 2 if self.transpose_b else 1

    def check(self) -> None:
        if self.data[0] != self.weight[0] and 1 not in (self.data[0], self.weight[0]):
            raise InputError(
                "weight",
                f"the weight's batch is {self.weight[0]} and the data's is {self.data[0]}; "
                "they must be equal, or one of them 1",
            )
        if (depth := self.weight[self.depth_axes[1]]) != self.sum_length:
            raise InputError(
                "weight",
                f"the weight has K = {depth} (its {'last' if self.transpose_b else 'second'} "
                f"size), but the data has K = {self.sum_length}",
            )

    def _with_hint(self, error: InputError) -> InputError:
        for flags in (["transpose_b"], ["transpose_a"], ["transpose_a", "transpose_b"]):
            turned = {name: not getattr(self, name) for name in flags}
            if meant := self._variant(**turned):
                words = " and ".join(f"{n} {'on' if on else 'off'}" for n, on in turned.items())
                return InputError(error.field, f"{error.problem}. These fit with {words}", meant)
        return error

    @property
    def output_shape(self) -> Shape:
        first, second = self.depth_axes
        return max(self.data[0], self.weight[0]), self.data[3 - first], self.weight[3 - second]

    @property
    def sum_length(self) -> int:
        return self.data[self.depth_axes[0]]

    @property
    def sizes(self) -> dict[str, int]:
        batch, rows, columns = self.output_shape
        return {"batch": batch, "rows": rows, "channels": self.sum_length, "filters": columns}

    @property
    def _letters(self) -> dict[str, str]:
        data = "batch×K×M" if self.transpose_a else "batch×M×K"
        weight = "batch×N×K" if self.transpose_b else "batch×K×N"
        return {"data": data, "weight": weight, "rows": "M", "filters": "N", "channels": "K"}

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        batch, rows, depth, columns = (self.sizes | {size: value}).values()
        first, second = self.depth_axes

        def shape(old: Shape, depth_axis: int, other: int) -> Shape:
            shared = old[0] < self.output_shape[0]
            return changed(
                old, {0: 1 if shared else batch, depth_axis: depth, 3 - depth_axis: other}
            )

        return {
            "data": shape(self.data, first, rows),
            "weight": shape(self.weight, second, columns),
        }

    def _relatives(self) -> dict[str, Op]:
        batch, rows, depth, columns = self.sizes.values()
        plain = self._variant(
            data=(batch, rows, depth),
            weight=(batch, columns, depth),
            transpose_a=False,
            transpose_b=True,
        )
        found: dict[str, Op] = {"as batch × M × K by batch × N × K": plain} if plain else {}
        return (found if plain != self else {}) | super()._relatives()

    def _sums_in_relay(self, relay: Any, data: Any, weight: Any) -> Any:
        flags = self.transpose_a, self.transpose_b
        return relay.nn.batch_matmul(data, weight, self.sum_dtype, *flags)

    def _sums_in_relax(self, relax: Any, data: Any, weight: Any) -> Any:
        left = permuted(relax, data, "BKM" if self.transpose_a else "BMK", "BMK")
        right = permuted(relax, weight, "BNK" if self.transpose_b else "BKN", "BKN")
        return relax.op.matmul(left, right, out_dtype=self.sum_dtype)

    def _factors(self, data: Any, weight: Any) -> tuple[Any, Any]:
        left = data.swapaxes(1, 2) if self.transpose_a else data
        return left, weight.swapaxes(1, 2) if self.transpose_b else weight

    def _sums_of(self, batch: slice, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return self._sums(data[batch], weight[batch] if len(weight) == len(data) else weight)

    def _sums(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        left, right = self._factors(data, weight)
        product: np.ndarray = left @ right
        return product

    def _sums_in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        if self.dtype == "int8":
            raise NotImplementedError("PyTorch has no batched int8 product that sums into int32")
        batch = self.output_shape[0]
        left, right = (factor.expand(batch, -1, -1) for factor in self._factors(data, weight))
        if bias is None:
            return lambda: torch.bmm(left, right)
        return lambda: torch.baddbmm(bias, left, right)
