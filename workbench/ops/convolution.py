from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.ops import fields
from workbench.ops.base import Op, Shape, declare, declare_choice, declare_dtype

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, repr=False)
class Conv2d(Op):
    """A two-dimensional convolution, as `relay.nn.conv2d` computes it."""

    name = "conv2d"

    data: Shape = declare(fields.shape("1x3x224x224"), "batch × channels × height × width")
    weight: Shape = declare(fields.shape("64x3x7x7"), "out × in channels × height × width")
    strides: Shape = declare(fields.pair, "one number, or height and width", 1)
    padding: Shape = declare(fields.padding, "one number, two, or top, left, bottom, right", 0)
    dilation: Shape = declare(fields.pair, "one number, or height and width", 1)
    groups: int = declare(fields.positive, "channel groups; as many as channels is depthwise", 1)
    layout: str = declare_choice(("NCHW",), "order of the data's axes")
    dtype: str = declare_dtype()

    def _check(self) -> None:
        channels, (filters, depth) = self.data[1], self.weight[:2]
        if channels % self.groups or filters % self.groups:
            raise InputError(
                "groups",
                f"{self.groups} groups must divide both the data's {channels} channels "
                f"and the weight's {filters} output channels",
            )
        if depth * self.groups != channels:
            each = f", so {channels // self.groups} in each group" if self.groups > 1 else ""
            raise InputError(
                "weight",
                f"the weight has {depth} input channels (its second size), "
                f"but the data has {channels}{each}",
            )
        if min(self.output_shape) < 1:
            raise InputError(
                "weight",
                "the {}×{} kernel is larger than the {}×{} padded image".format(
                    *self._window, *self._padded
                ),
            )

    @property
    def _window(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.weight[2:], self.dilation, strict=True))

    @property
    def _padded(self) -> Shape:
        top, left, bottom, right = self.padding
        return self.data[2] + top + bottom, self.data[3] + left + right

    @property
    def output_shape(self) -> Shape:
        axes = zip(self._padded, self._window, self.strides, strict=True)
        return (self.data[0], self.weight[0], *((n - k) // step + 1 for n, k, step in axes))

    @property
    def sum_length(self) -> int:
        return self.weight[1] * self.weight[2] * self.weight[3]

    def relay_call(self) -> tuple[str, dict[str, Any]]:
        return "conv2d", {
            "strides": self.strides,
            "padding": self.padding,
            "dilation": self.dilation,
            "groups": self.groups,
            "channels": self.weight[0],
            "kernel_size": self.weight[2:],
            "out_dtype": self.output_dtype,
        }

    def reference(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        import numpy as np

        top, left, bottom, right = self.padding
        padded = np.pad(data.astype(np.float64), ((0, 0), (0, 0), (top, bottom), (left, right)))
        batch, filters, height, width = self.output_shape
        total = np.zeros((batch, self.groups, filters // self.groups, height * width))
        for y, x in np.ndindex(*self.weight[2:]):
            shifted = padded[:, :, y * self.dilation[0] :, x * self.dilation[1] :]
            seen = shifted[:, :, :: self.strides[0], :: self.strides[1]][:, :, :height, :width]
            taps = weight[:, :, y, x].astype(np.float64).reshape(self.groups, -1, self.weight[1])
            total += taps @ seen.reshape(batch, self.groups, -1, height * width)
        return total.reshape(self.output_shape)
