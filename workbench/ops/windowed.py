"""What all convolutions share: layouts, groups, and telling a user which layout they meant."""

from __future__ import annotations

import dataclasses
import math
from abc import abstractmethod
from typing import Any, ClassVar

from workbench import wording
from workbench.errors import InputError
from workbench.ops import fields, layer
from workbench.ops.base import Op, Shape, changed

GROUPS = fields.number(1, "channel groups; as many as channels is depthwise")


def order(source: str, wanted: str) -> Shape:
    """The transposition from one layout to another."""
    return tuple(source.index(axis) for axis in wanted)


def rearranged(shape: Shape, source: str, wanted: str) -> Shape:
    return tuple(shape[axis] for axis in order(source, wanted))


def transposed(relay: Any, tensor: Any, source: str, wanted: str) -> Any:
    return tensor if source == wanted else relay.transpose(tensor, order(source, wanted))


def permuted(relax: Any, tensor: Any, source: str, wanted: str) -> Any:
    return tensor if source == wanted else relax.op.permute_dims(tensor, order(source, wanted))


def declare_layout(axes: str) -> Any:
    return fields.choice((f"NC{axes}", f"N{axes}C"), "order of the data's axes")


class Windowed(layer.Layer):
    axes: ClassVar[str]  # The spatial ones, such as "HW".
    strides: Shape
    padding: Shape | str
    groups: int
    layout: str
    weight_layout: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weight_layout == self._usual_weight_layout:
            object.__setattr__(self, "weight_layout", layer.AUTO)

    @property
    @abstractmethod
    def _usual_weight_layout(self) -> str: ...

    @property
    @abstractmethod
    def filters(self) -> int:
        """The number of output channels."""

    @property
    @abstractmethod
    def pads(self) -> Shape:
        """The padding before each spatial axis, then after each, with "same" worked out."""

    @property
    @abstractmethod
    def _output_image(self) -> Shape: ...

    @abstractmethod
    def _weight_channels(self, channels: int, filters: int, groups: int) -> dict[str, int]:
        """The sizes of the weight's O and I axes."""

    @property
    def weight_order(self) -> str:
        """The weight's layout, with "auto" worked out."""
        automatic = self.weight_layout == layer.AUTO
        return self._usual_weight_layout if automatic else self.weight_layout

    @property
    def channels_last(self) -> bool:
        return self.layout.endswith("C")

    @property
    def channels(self) -> int:
        return self.data[self.channel_axis]

    @property
    def channel_axis(self) -> int:
        return self.layout.index("C")

    @property
    def image(self) -> Shape:
        return rearranged(self.data, self.layout, self.axes)

    @property
    def window(self) -> Shape:
        return rearranged(self.weight, self.weight_order, self.axes)

    @property
    def is_depthwise(self) -> bool:
        return 1 < self.groups == self.channels

    @property
    def output_shape(self) -> Shape:
        channels_first = self.data[0], self.filters, *self._output_image
        return rearranged(channels_first, f"NC{self.axes}", self.layout)

    @property
    def sum_length(self) -> int:
        return self.channels // self.groups * math.prod(self.window)

    @property
    def depth_axes(self) -> tuple[int, int] | None:
        return (self.channel_axis, self.weight_order.index("I")) if self.groups == 1 else None

    def _size_of(self, axis: str) -> int:
        return self.weight[self.weight_order.index(axis)]

    def _place_of(self, axis: str) -> str:
        return ("first", "second", "third", "fourth", "fifth")[self.weight_order.index(axis)]

    def _likeliest_reading(self) -> Windowed | None:
        """In a wrong layout, an image's side or the filters are taken for the window's size."""
        options = {field.name: field.options for field in self.fields()}
        layouts = sorted(options["layout"], key=lambda layout: layout != self.layout)
        readings = (
            self._variant(layout=layout, weight_layout=weight_layout)
            for weight_layout in options["weight_layout"]
            for layout in layouts
        )
        largest = max(self.window)
        likely = (r for r in readings if r and max(r.window) <= min(max(*r.image, 3), largest))
        return min(likely, key=lambda one: max(one.window), default=None)

    def _advice(self, meant: Windowed) -> str:
        names = (n for n in ("layout", "weight_layout") if getattr(self, n) != getattr(meant, n))
        changes = " and ".join(f"{name} to {getattr(meant, name)}" for name in names)
        return f"These look like {meant.layout} and {meant.weight_order}: set {changes}"

    def _doubt(self) -> str | None:
        lopsided = max(self.window) >= 5 * min(self.window) > 5
        meant = self._likeliest_reading() if lopsided else None
        if meant is None or len(set(meant.window)) > 1:
            return None
        return f"Is the window really {wording.shape(self.window)}? {self._advice(meant)}."

    def _with_hint(self, error: InputError) -> InputError:
        if meant := self._likeliest_reading():
            return InputError(error.field, f"{error.problem}. {self._advice(meant)}", meant)
        if self.groups == 1 and (meant := self._variant(groups=self.channels)):
            hint = f"For a depthwise convolution, set groups to {self.channels}"
            return InputError(error.field, f"{error.problem}. {hint}", meant)
        return error

    @property
    def sizes(self) -> dict[str, int]:
        named = {"batch": self.data[0], "channels": self.channels, "filters": self.filters}
        return named | {"size": self.image[-1], "kernel": self.window[-1]} | self._numbers()

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        if size not in ("batch", "channels", "filters", "size", "kernel", "groups"):
            return {size: value}
        new = self.sizes | {size: value}
        if size == "channels" and self.is_depthwise:
            new |= {"groups": value, "filters": self.filters // self.groups * value}
        if new["channels"] % new["groups"] or new["filters"] % new["groups"]:
            counts = f"{new['channels']} channels and {new['filters']} output channels"
            raise InputError("groups", f"{new['groups']} groups must divide {counts}")
        data = {"N": new["batch"], "C": new["channels"]}
        weight = self._weight_channels(new["channels"], new["filters"], new["groups"])
        data |= dict.fromkeys(self.axes, value) if size == "size" else {}
        weight |= dict.fromkeys(self.axes, value) if size == "kernel" else {}
        return {
            "data": changed(self.data, {self.layout.index(a): n for a, n in data.items()}),
            "weight": changed(
                self.weight, {self.weight_order.index(a): n for a, n in weight.items()}
            ),
            "weight_layout": self.weight_order,
            "groups": new["groups"],
        }

    def in_layout(self, layout: str) -> Windowed:
        """The same convolution, with its shapes rearranged."""
        moved = dataclasses.replace(
            self,
            data=rearranged(self.data, self.layout, layout),
            layout=layout,
            weight_layout=self.weight_order,
        )
        usual = moved._usual_weight_layout
        sizes = self._weight_channels(self.channels, self.filters, self.groups)
        sizes |= dict(zip(self.axes, self.window, strict=True))
        weight = tuple(sizes[axis] for axis in usual)
        return dataclasses.replace(moved, weight=weight, weight_layout=usual)

    def _relatives(self) -> dict[str, Op]:
        other = f"NC{self.axes}" if self.channels_last else f"N{self.axes}C"
        return {f"in {other}": self.in_layout(other), **super()._relatives()}
