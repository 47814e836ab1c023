"""Convolutions as matrix products whose first factor is gathered from windows of the image.

That matrix is never made: a kernel works out each address as it loads.
"""

import dataclasses
import itertools
import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench import wording
from workbench.templates.products import Access, Box, Product, Shape, ceil_div, plus, times


@dataclass(frozen=True)
class Windows(Product):
    """What both kinds of convolution share. The weight is filters × height × width × channels."""

    layout: str
    strides: Shape
    padding: Shape  # Top, left, bottom, right.

    @property
    @abstractmethod
    def output_image(self) -> Shape: ...

    def _arranged(self, *nchw: object) -> tuple[Any, ...]:
        return tuple(nchw["NCHW".index(axis)] for axis in self.layout)

    @property
    def image(self) -> Shape:
        return tuple(self.data_shape[self.layout.index(axis)] for axis in "HW")

    @property
    def output_shape(self) -> Shape:
        return self._arranged(self.data_shape[0], self.weight_shape[0], *self.output_image)

    @property
    def output_along_rows(self) -> bool:
        return self.layout == "NCHW"

    @staticmethod
    def _pixel(height: int, width: int) -> str:
        return (
            f"unsigned image = row / {height * width}, "
            f"y = row / {width} % {height}, x = row % {width};"
        )

    def _data(self, lines: tuple[str, ...], tested: bool = True) -> Access:
        """`lines` find `in_y` and `in_x`. Being unsigned, they wrap round in the padding."""
        height, width = self.image
        return Access(
            self._arranged("image", "channel", "in_y", "in_x"),
            self.data_shape,
            run=self.weight_shape[3],
            step=1 if self.layout == "NHWC" else height * width,
            lines=lines,
            tests=(f"in_y < {height}", f"in_x < {width}") if tested else (),
        )

    def _taps(self, width: object) -> str:
        channels = self.weight_shape[3]
        return (
            f"unsigned tap_y = k / {channels} / {width}, tap_x = k / {channels} % {width}, "
            f"channel = k % {channels};"
        )


@dataclass(frozen=True)
class Convolution(Windows):
    """A row is a pixel of the output, a column is a filter, and the sum goes over the window."""

    dilation: Shape
    patch: Shape | None = None  # The images, height and width of a tile, where rows go by boxes.

    @cached_property
    def output_image(self) -> Shape:
        reaches = ((n - 1) * d for n, d in zip(self.weight_shape[1:3], self.dilation, strict=True))
        return tuple(
            (self.image[i] + sum(self.padding[i::2]) - reach - 1) // self.strides[i] + 1
            for i, reach in enumerate(reaches)
        )

    @property
    def _pixels(self) -> Shape:
        return self.data_shape[0], *self.output_image

    def _patches(self, patch: Shape) -> Shape:
        return tuple(map(ceil_div, self._pixels, patch))

    @cached_property
    def sizes(self) -> tuple[int, int, int, int]:
        rows = math.prod((*self._patches(self.patch), *self.patch) if self.patch else self._pixels)
        return 1, rows, self.weight_shape[0], math.prod(self.weight_shape[1:])

    @property
    def _pixel_lines(self) -> tuple[str, ...]:
        if self.patch is None:
            return (self._pixel(*self.output_image),)
        (images, high, wide), (_, down, across) = self.patch, self._patches(self.patch)
        return (
            f"unsigned patch = row / BLOCK_M, x = patch % {across} * {wide} + row % {wide};",
            f"unsigned y = patch / {across} % {down} * {high} + row / {wide} % {high};",
            f"unsigned image = patch / {across * down} * {images} + row % BLOCK_M / {wide * high};",
        )

    @cached_property
    def data(self) -> Access:
        places = (
            plus(f"in_{axis} = {times(axis, step)} + {times('tap_' + axis, gap)}", -pad)
            for axis, step, gap, pad in zip(
                "yx", self.strides, self.dilation, self.padding, strict=False
            )
        )
        lines = *self._pixel_lines, self._taps(self.weight_shape[2])
        return self._data((*lines, f"unsigned {', '.join(places)};"), any(self.padding))

    @cached_property
    def weight(self) -> Access:
        return Access(("column", "k"), (self.columns, self.depth), self.depth)

    @cached_property
    def output(self) -> Access:
        sides = zip(("image", "y", "x"), self._pixels, self.patch or (1, 1, 1), strict=True)
        return Access(
            self._arranged("image", "column", "y", "x"),
            self.output_shape,
            run=math.prod(self.output_image) if self.output_along_rows else self.columns,
            lines=self._pixel_lines,
            tests=tuple(f"{at} < {size}" for at, size, side in sides if size % side),
        )

    @property
    def summary(self) -> str:
        data, weight = map(wording.shape, (self.data_shape, self.weight_shape))
        return f"A convolution of {data} ({self.layout}) by {weight} (OHWI), a row for each pixel,"

    @property
    def _is_pointwise(self) -> bool:
        return (*self.weight_shape[1:3], *self.strides) == (1,) * 4 and not any(self.padding)

    def in_boxes(self, block_m: int) -> "Convolution":
        if self._is_pointwise:
            return self
        sides = [2**power for power in range(block_m.bit_length())]
        patches = [
            (block_m // (high * wide), high, wide)
            for wide, high in itertools.product(reversed(sides), repeat=2)
            if high * wide <= block_m and max(high * self.strides[0], wide * self.strides[1]) <= 256
        ]
        return dataclasses.replace(
            self, patch=min(patches, key=lambda patch: math.prod(self._patches(patch)))
        )

    def boxes(self, block_m: int, block_n: int, block_k: int) -> tuple[Box, Box] | None:
        if self.layout != "NHWC" or not self._rows_are_aligned:
            return None
        weight = self._matrix_box(self.columns, block_n, block_k, "column")
        if self._is_pointwise:
            return self._matrix_box(self.rows, block_m, block_k, "row"), weight
        if self.patch is None or self.weight_shape[3] % block_k or max(self.strides) > 8:
            return None
        (images, high, wide), (down, across) = self.patch, self.strides
        data = Box(
            self.data_shape[::-1],
            (block_k, wide * across, high * down, images),
            (1, across, down, 1),
            ("channel", "in_x", "in_y", "image"),
            self.data.lines,
        )
        return data, Box((*weight.sizes, 1), (*weight.box, 1), (1,) * 4, (*weight.corner, "0"))


@dataclass(frozen=True)
class TransposedConvolution(Windows):
    """Outputs that lie a stride apart meet the same taps of the window. Each such set is one
    batch, whose sum goes over those taps alone, so that no zero is multiplied."""

    output_padding: Shape

    @cached_property
    def output_image(self) -> Shape:
        return tuple(
            (self.image[i] - 1) * self.strides[i]
            + self.weight_shape[1 + i]
            - sum(self.padding[i::2])
            + self.output_padding[i]
            for i in range(2)
        )

    @property
    def _coarse(self) -> Shape:
        return tuple(map(ceil_div, self.output_image, self.strides))

    @cached_property
    def sizes(self) -> tuple[int, int, int, int]:
        filters, *window, channels = self.weight_shape
        depth = math.prod(map(ceil_div, window, self.strides)) * channels
        return math.prod(self.strides), self.data_shape[0] * math.prod(self._coarse), filters, depth

    def _phase(self, axis: int) -> str:
        return f"batch {'/%'[axis]} {self.strides[1]}"

    def _shifted(self, axis: int) -> str:
        return f"({plus(self._phase(axis), self.padding[axis])})"

    def _tap_count(self, axis: int) -> str:
        window, stride = self.weight_shape[1 + axis], self.strides[axis]
        if window % stride == 0:
            return str(window // stride)
        return f"(({window + stride - 1} - {self._shifted(axis)} % {stride}) / {stride})"

    @property
    def depth_of_batch(self) -> str:
        return f"{self._tap_count(0)} * {self._tap_count(1)} * {self.weight_shape[3]}"

    @property
    def _tap_line(self) -> str:
        narrow = self.weight_shape[2] < self.strides[1]  # Then some batches have no taps.
        return self._taps(1 if narrow else self._tap_count(1))

    @cached_property
    def data(self) -> Access:
        places = (
            f"in_{name} = {name} + {self._shifted(axis)} / {self.strides[axis]} - tap_{name}"
            for axis, name in enumerate("yx")
        )
        lines = self._pixel(*self._coarse), self._tap_line, f"unsigned {', '.join(places)};"
        return self._data(lines)

    @cached_property
    def weight(self) -> Access:
        places = (
            f"at_{name} = {self._shifted(axis)} % {stride} + {times('tap_' + name, stride)}"
            for axis, (name, stride) in enumerate(zip("yx", self.strides, strict=True))
        )
        lines = self._tap_line, f"unsigned {', '.join(places)};"
        index = "column", "at_y", "at_x", "channel"
        return Access(index, self.weight_shape, self.weight_shape[3], lines=lines)

    @cached_property
    def output(self) -> Access:
        places = (
            f"out_{name} = {times(name, self.strides[axis])} + {self._phase(axis)}"
            for axis, name in enumerate("yx")
        )
        sides = zip("yx", self.output_image, self.strides, strict=True)
        return Access(
            self._arranged("image", "column", "out_y", "out_x"),
            self.output_shape,
            run=1 if self.output_along_rows else self.columns,
            lines=(self._pixel(*self._coarse), f"unsigned {', '.join(places)};"),
            tests=tuple(f"out_{name} < {size}" for name, size, stride in sides if size % stride),
        )

    @property
    def summary(self) -> str:
        data, weight = map(wording.shape, (self.data_shape, self.weight_shape))
        return f"A transposed convolution of {data} ({self.layout}) by {weight} (OHWI),"
