from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench import wording
from workbench.errors import InputError
from workbench.ops import fields, layer, windowed
from workbench.ops.base import Shape
from workbench.ops.fields import per_axis, tensor
from workbench.ops.windowed import order, permuted, transposed

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, repr=False)
class Conv2dTranspose(windowed.Windowed):
    """A transposed convolution: each input spreads over a window of the output."""

    name = "conv2d_transpose"
    axes = "HW"

    data: Shape = tensor("1x128x32x32", "batch × channels × height × width, in NCHW")
    weight: Shape = tensor("128x64x3x3", "in × out channels × height × width, in IOHW")
    strides: Shape = per_axis(2, "steps between windows")
    padding: Shape | str = fields.padding(2)
    output_padding: Shape = per_axis(2, "rows and columns added at the end", default=0)
    groups: int = windowed.GROUPS
    layout: str = windowed.declare_layout(axes)
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION
    weight_layout: str = fields.choice(
        (layer.AUTO, "IOHW", "HWOI", "OIHW", "HWIO"),
        "order of the weight's axes; auto is IOHW, or HWOI with channels last",
    )

    @property
    def _usual_weight_layout(self) -> str:
        return "HWOI" if self.channels_last else "IOHW"

    @property
    def filters(self) -> int:
        return self._size_of("O") * self.groups

    def _weight_channels(self, channels: int, filters: int, groups: int) -> dict[str, int]:
        return {"I": channels, "O": filters // groups}

    @property
    def pads(self) -> Shape:
        if not isinstance(self.padding, str):
            return self.padding
        return fields.halves(max(k - s, 0) for k, s in zip(self.window, self.strides, strict=True))

    @property
    def _extra(self) -> Shape:
        """The output padding. With "same", the output is the input times the strides."""
        if self.padding != fields.SAME:
            return self.output_padding
        return tuple(max(s - k, 0) for k, s in zip(self.window, self.strides, strict=True))

    @property
    def _uncropped(self) -> Shape:
        axes = zip(self.image, self.strides, self.window, self._extra, strict=True)
        return tuple((n - 1) * step + k + extra for n, step, k, extra in axes)

    @property
    def _output_image(self) -> Shape:
        return tuple(n - sum(self.pads[i::2]) for i, n in enumerate(self._uncropped))

    @property
    def flop(self) -> int:
        return 2 * math.prod(self.data) * self._size_of("O") * math.prod(self.window)

    @property
    def _epilogue(self) -> dict[str, Any] | None:
        found = super()._epilogue  # The templates work in NCHW, whatever the op's layout.
        return found | {"bias_axis": 1} if found and self.bias else found

    def check(self) -> None:
        if (depth := self._size_of("I")) != self.channels:
            raise InputError(
                "weight",
                f"the weight has {wording.count(depth, 'input channel')} "
                f"(its {self._place_of('I')} size), but the data has {self.channels}",
            )
        if self.channels % self.groups:
            problem = f"{self.groups} groups must divide the data's {self.channels} channels"
            raise InputError("groups", problem)
        if any(self.output_padding) and self.padding == fields.SAME:
            raise InputError("output_padding", "must be 0 with same padding, which sets the size")
        if any(extra >= step for extra, step in zip(self._extra, self.strides, strict=True)):
            raise InputError("output_padding", "must be less than the strides")
        if any(pad >= k for pad, k in zip(self.pads, self.window * 2, strict=True)):
            problem = f"must be less than the size of the {wording.shape(self.window)} kernel"
            raise InputError("padding", problem)
        if min(self._output_image) < 1:
            problem = f"leaves nothing of the {wording.shape(self._uncropped)} output"
            raise InputError("padding", problem)

    def _sums_in_relay(self, relay: Any, data: Any, weight: Any) -> Any:
        output = relay.nn.conv2d_transpose(
            transposed(relay, data, self.layout, "NCHW"),
            transposed(relay, weight, self.weight_order, "IOHW"),
            strides=self.strides,
            padding=self.pads,
            groups=self.groups,
            channels=self.filters,
            kernel_size=self.window,
            output_padding=self._extra,
            out_dtype=self.sum_dtype,
        )
        return transposed(relay, output, "NCHW", self.layout)

    def in_relax(self, relax: Any, data: Any, weight: Any, bias: Any = None) -> Any:
        """TVM lowers only NCHW and IOHW, and fuses no bias that follows a transposition."""
        data = permuted(relax, data, self.layout, "NCHW")
        weight = permuted(relax, weight, self.weight_order, "IOHW")
        output = layer.Layer.in_relax(self.in_layout("NCHW"), relax, data, weight, bias)
        return permuted(relax, output, "NCHW", self.layout)

    def _sums_in_relax(self, relax: Any, data: Any, weight: Any) -> Any:
        return relax.op.nn.conv2d_transpose(
            data,
            weight,
            strides=self.strides,
            padding=self.pads,
            output_padding=self._extra,
            groups=self.groups,
            out_dtype=self.sum_dtype,
        )

    def _cropped(self, whole: Any) -> Any:
        (top, left, *_), (height, width) = self.pads, self._output_image
        return whole[:, :, top : top + height, left : left + width]

    def _sums(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        import numpy as np

        batch, depth = len(data), data.shape[self.channel_axis] // self.groups
        data = data.transpose(order(self.layout, "NCHW")).reshape(batch, self.groups, depth, -1)
        weight = weight.transpose(order(self.weight_order, "IOHW"))
        (height, width), (down, across) = self.image, self.strides
        total = np.zeros((batch, self.filters, *self._uncropped), data.dtype)
        for y, x in np.ndindex(*self.window):
            taps = weight[:, :, y, x].reshape(self.groups, depth, -1).swapaxes(1, 2)
            spread = total[:, :, y : y + height * down : down, x : x + width * across : across]
            spread += (taps @ data).reshape(spread.shape)
        output: np.ndarray = self._cropped(total).transpose(order("NCHW", self.layout))
        return output

    def _sums_in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        if self.dtype == "int8":
            raise NotImplementedError("PyTorch has no int8 convolution that sums into int32")
        data = data.permute(order(self.layout, "NCHW"))
        memory = torch.channels_last if self.channels_last else torch.contiguous_format
        weight = weight.permute(order(self.weight_order, "IOHW")).contiguous(memory_format=memory)
        even = self.pads[:2] == self.pads[2:]
        options = self.strides, self.pads[:2] if even else 0, self._extra, self.groups

        def call() -> Any:
            output = torch.nn.functional.conv_transpose2d(data, weight, bias, *options)
            return (output if even else self._cropped(output)).permute(order("NCHW", self.layout))

        return call
