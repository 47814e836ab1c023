from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.ops import fields
from workbench.ops.base import Op, Shape, declare, declare_dtype

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, repr=False)
class Dense(Op):
    """`data @ weight.T`, as `relay.nn.dense` computes it."""

    name = "dense"

    data: Shape = declare(fields.shape("8x512"), "rows × input features")
    weight: Shape = declare(fields.shape("128x512"), "output × input features")
    dtype: str = declare_dtype()

    def _check(self) -> None:
        if self.weight[1] != self.data[1]:
            swapped = self.weight[0] == self.data[1]
            hint = f". Did you mean {self.weight[1]}×{self.weight[0]}?" if swapped else ""
            raise InputError(
                "weight",
                f"the weight has {self.weight[1]} input features (its second size), "
                f"but the data has {self.data[1]}{hint}",
            )

    @property
    def output_shape(self) -> Shape:
        return self.data[0], self.weight[0]

    @property
    def sum_length(self) -> int:
        return self.data[1]

    def relay_call(self) -> tuple[str, dict[str, Any]]:
        return "dense", {"out_dtype": self.output_dtype}

    def reference(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        product: np.ndarray = data.astype("float64") @ weight.astype("float64").T
        return product
