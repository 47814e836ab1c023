"""Convolutions in one, two and three dimensions: plain, grouped, depthwise and dilated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench import wording
from workbench.errors import InputError
from workbench.ops import fields, layer, windowed
from workbench.ops.base import Op, Shape
from workbench.ops.fields import per_axis, tensor
from workbench.ops.windowed import order, transposed

if TYPE_CHECKING:
    import numpy as np


def _declare_weight_layout(axes: str) -> Any:
    options = layer.AUTO, f"OI{axes}", f"{axes}IO", f"{axes}OI", f"O{axes}I"
    help = f"order of the weight's axes; auto is {options[1]}, or {options[2]} with channels last"
    return fields.choice(options, help)


class Convolution(windowed.Windowed):
    dilation: Shape

    @property
    def _usual_weight_layout(self) -> str:
        if not self.channels_last:
            return f"OI{self.axes}"
        by_channel = self.is_depthwise and self.weight[-2] == self.channels
        return f"{self.axes}OI" if by_channel else f"{self.axes}IO"

    @property
    def _has_multiplier(self) -> bool:
        """Whether the weight ends in channels × filters for each, as in TensorFlow."""
        by_channel = self.is_depthwise and self._size_of("O") == self.channels
        return by_channel and self.weight_order == f"{self.axes}OI"

    @property
    def filters(self) -> int:
        return self._size_of("O") * (self._size_of("I") if self._has_multiplier else 1)

    def _weight_channels(self, channels: int, filters: int, groups: int) -> dict[str, int]:
        return {"O": filters, "I": channels // groups}

    @property
    def _reach(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.window, self.dilation, strict=True))

    @property
    def pads(self) -> Shape:
        if not isinstance(self.padding, str):
            return self.padding
        axes = zip(self.image, self._reach, self.strides, strict=True)
        return fields.halves(max((n - 1) // step * step + k - n, 0) for n, k, step in axes)

    @property
    def _padded(self) -> Shape:
        return tuple(n + sum(self.pads[i :: len(self.axes)]) for i, n in enumerate(self.image))

    @property
    def _output_image(self) -> Shape:
        axes = zip(self._padded, self._reach, self.strides, strict=True)
        return tuple((n - k) // step + 1 for n, k, step in axes)

    def check(self) -> None:
        channels, depth = self.channels, self._size_of("I")
        if channels % self.groups or self.filters % self.groups:
            raise InputError(
                "groups",
                f"{self.groups} groups must divide both the data's {channels} channels "
                f"and the weight's {self.filters} output channels",
            )
        if depth * self.groups != channels and not self._has_multiplier:
            if self.groups > 1 and channels % depth == 0:
                raise InputError(
                    "groups",
                    f"{self.groups} groups give each filter {channels // self.groups} of the "
                    f"data's {channels} channels, but the weight takes {depth} (its "
                    f"{self._place_of('I')} size), "
                    f"which is right for {wording.count(channels // depth, 'group')}",
                )
            each = f", so {channels // self.groups} in each group" if self.groups > 1 else ""
            raise InputError(
                "weight",
                f"the weight has {wording.count(depth, 'input channel')} "
                f"(its {self._place_of('I')} size), but the data has {channels}{each}",
            )
        window, reach, image = map(wording.shape, (self.window, self._reach, self._padded))
        if any(k > n for k, n in zip(self.window, self._padded, strict=True)):
            problem = f"the {window} kernel is larger than the {image} padded image"
            raise InputError("weight", problem)
        if min(self._output_image) < 1:
            problem = f"spreads the {window} kernel over {reach}, beyond the {image} padded image"
            raise InputError("dilation", problem)

    def _sums_in_relax(self, relax: Any, data: Any, weight: Any) -> Any:
        if self._has_multiplier:  # Relax knows only a depth of 1 for each filter.
            weight = relax.op.reshape(weight, (*self.window, self.filters, 1))
        return getattr(relax.op.nn, self.name)(
            data,
            weight,
            strides=self.strides,
            padding=self.pads,
            dilation=self.dilation,
            groups=self.groups,
            data_layout=self.layout,
            kernel_layout=self.weight_order,
            out_dtype=self.sum_dtype,
        )

    def _sums_in_relay(self, relay: Any, data: Any, weight: Any) -> Any:
        # Each of TVM's templates takes one weight layout. A constant is rearranged while building.
        wanted = f"{self.axes}IO" if self.channels_last else f"OI{self.axes}"
        if self.channels_last and self.is_depthwise:
            weight = transposed(relay, weight, self.weight_order, f"{self.axes}OI")
            if len(self.axes) == 2:
                wanted, last = "HWOI", (self.channels, self.filters // self.channels)
            else:
                last = 1, self.filters
            weight = relay.reshape(weight, (*self.window, *last))
        else:
            if self._has_multiplier:
                weight = relay.reshape(weight, (*self.window, self.filters, 1))
            weight = transposed(relay, weight, self.weight_order, wanted)
        return getattr(relay.nn, self.name)(
            data,
            weight,
            strides=self.strides,
            padding=self.pads,
            dilation=self.dilation,
            groups=self.groups,
            channels=self.filters,
            kernel_size=self.window,
            data_layout=self.layout,
            kernel_layout=wanted,
            out_dtype=self.sum_dtype,
        )

    def _sums(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        import numpy as np

        plain, rank = f"NC{self.axes}", len(self.axes)
        edges = [(0, 0), (0, 0), *zip(self.pads[:rank], self.pads[rank:], strict=True)]
        padded = np.pad(data.transpose(order(self.layout, plain)), edges)
        weight = weight.transpose(order(self.weight_order, f"OI{self.axes}"))
        batch, depth, image = len(data), padded.shape[1] // self.groups, self._output_image
        shape = batch, self.groups, self.filters // self.groups, np.prod(image)
        total = np.zeros(shape, data.dtype)
        for tap in np.ndindex(*self.window):
            axes = zip(tap, self.dilation, self.strides, image, strict=True)
            spans = [slice(at * gap, at * gap + n * step, step) for at, gap, step, n in axes]
            seen = padded[(slice(None), slice(None), *spans)].reshape(batch, self.groups, depth, -1)
            total += weight[(..., *tap)].reshape(self.groups, -1, depth) @ seen
        return total.reshape(batch, self.filters, *image).transpose(order(plain, self.layout))

    def _sums_in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        if self.dtype == "int8":
            raise NotImplementedError("PyTorch has no int8 convolution that sums into int32")
        plain, rank = f"NC{self.axes}", len(self.axes)
        data = data.permute(order(self.layout, plain))  # A view: its memory stays as it is.
        weight = weight.permute(order(self.weight_order, f"OI{self.axes}"))
        weight = weight.reshape(self.filters, -1, *self.window).contiguous()
        if self.channels_last:
            weight = weight.movedim(1, -1).contiguous().movedim(-1, 1)
        before, after = self.pads[:rank], self.pads[rank:]
        edges = [pad for pair in zip(before[::-1], after[::-1], strict=True) for pad in pair]
        convolve = getattr(torch.nn.functional, self.name)

        def call() -> Any:
            even = before == after  # PyTorch's convolutions pad both ends alike.
            given = data if even else torch.nn.functional.pad(data, edges)
            options = self.strides, before if even else 0, self.dilation, self.groups
            return convolve(given, weight, bias, *options).permute(order(plain, self.layout))

        return call


@dataclass(frozen=True, repr=False)
class Conv2d(Convolution):
    """A two-dimensional convolution: plain, grouped, depthwise or dilated."""

    name = "conv2d"
    axes = "HW"

    data: Shape = tensor("1x3x224x224", "batch × channels × height × width, in NCHW")
    weight: Shape = tensor("64x3x7x7", "out × in channels × height × width, in OIHW")
    strides: Shape = per_axis(2, "steps between windows")
    padding: Shape | str = fields.padding(2)
    dilation: Shape = per_axis(2, "steps within a window")
    groups: int = windowed.GROUPS
    layout: str = windowed.declare_layout(axes)
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION
    weight_layout: str = _declare_weight_layout(axes)


@dataclass(frozen=True, repr=False)
class Conv1d(Convolution):
    """A one-dimensional convolution."""

    name = "conv1d"
    axes = "W"

    data: Shape = tensor("1x80x3000", "batch × channels × width, in NCW")
    weight: Shape = tensor("384x80x3", "out × in channels × width, in OIW")
    strides: Shape = per_axis(1, "steps between windows")
    padding: Shape | str = fields.padding(1)
    dilation: Shape = per_axis(1, "steps within a window")
    groups: int = windowed.GROUPS
    layout: str = windowed.declare_layout(axes)
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION
    weight_layout: str = _declare_weight_layout(axes)

    def _relatives(self) -> dict[str, Op]:
        flat = Conv2d(
            (self.data[0], self.channels, 1, *self.image),
            (self.filters, self.channels // self.groups, 1, *self.window),
            (1, *self.strides),
            (0, self.pads[0], 0, self.pads[1]),
            (1, *self.dilation),
            self.groups,
            **{name: getattr(self, name) for name in layer.OPTIONS},
        )
        return {"as a conv2d of height 1": flat, **super()._relatives()}


@dataclass(frozen=True, repr=False)
class Conv3d(Convolution):
    """A three-dimensional convolution."""

    name = "conv3d"
    axes = "DHW"

    data: Shape = tensor("1x64x16x56x56", "batch × channels × depth × height × width, in NCDHW")
    weight: Shape = tensor("64x64x3x3x3", "out × in channels × depth × height × width, in OIDHW")
    strides: Shape = per_axis(3, "steps between windows")
    padding: Shape | str = fields.padding(3)
    dilation: Shape = per_axis(3, "steps within a window")
    groups: int = windowed.GROUPS
    layout: str = windowed.declare_layout(axes)
    dtype: str = layer.DTYPE
    accumulator: str = layer.ACCUMULATOR
    bias: bool = layer.BIAS
    relu: bool = layer.RELU
    gelu: bool = layer.GELU
    silu: bool = layer.SILU
    precision: str = layer.PRECISION
    weight_layout: str = _declare_weight_layout(axes)
