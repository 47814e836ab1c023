"""A chart's dots, lines, bars, cells and words as SVG, and the axes that place them."""

import html
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from workbench.charts import style
from workbench.charts.style import Spec
from workbench.markup import Html, join, tag

GREY = "#808080"  # Readable on light and dark pages.
LETTER, LINE = 6.2, 12  # About how wide and how high text is.
_PADDING = 0.05  # Of the data's span, at each end that the spec leaves open.
_DASHES = {"dash": "7 4", "dot": "2 3", "dashdot": "7 3 2 3"}
# Each is drawn from its middle.
_SYMBOLS = {
    "square": "m-3-3h6v6h-6z",
    "diamond": "m0-4l4 4-4 4-4-4z",
    "triangle-up": "m0-4l4 7h-8z",
    "x-thin": "m-3-3l6 6m0-6l-6 6",
    "x": "m-3-3l6 6m0-6l-6 6",
    "cross": "m-4 0h8m-4-4v8",
    "hourglass": "m-3-3h6l-6 6h6z",
    "bowtie": "m-3-3v6l6-6v6z",
}


class Axis:
    """`layout` is a plotly axis, and `values` are all that is drawn against it."""

    def __init__(self, layout: Spec, values: Sequence[Sequence[Any]], bars: bool) -> None:
        self.layout, self._log = layout, layout.get("type") == "log"
        named = [one for some in values if len(some) and isinstance(some[0], str) for one in some]
        self._names = list(dict.fromkeys([*layout.get("categoryarray", ()), *named]))
        self._from_zero = bars or layout.get("rangemode") in ("tozero", "nonnegative")
        self._ends = layout.get("range") or self._fitted(values)
        self.pixels = 0.0, 1.0  # Where those ends are drawn.

    def _fitted(self, values: Sequence[Sequence[Any]]) -> tuple[float, float]:
        known = np.concatenate([[], *map(self._scaled, values)])
        known = known[np.isfinite(known)]
        low, high = (known.min(), known.max()) if len(known) else (0, 1)
        if self._names:
            low, high = -0.5, len(self._names) - 0.5
        elif self._from_zero:
            low, high = 0, high * (1 + _PADDING) or 1
        else:
            padding = max(_PADDING * (high - low), 0.08 if self._log else 0) or 1
            low, high = low - padding, high + padding
        return (high, low) if self.layout.get("autorange") == "reversed" else (low, high)

    def _scaled(self, values: Sequence[Any]) -> np.ndarray:
        numbers = np.array(list(map(self._names.index, values)) if self._names else values, float)
        return np.log10(np.where(numbers > 0, numbers, np.nan)) if self._log else numbers

    @property
    def unit(self) -> float:
        """The pixels from one category or cell to the next."""
        return float(abs((self.pixels[1] - self.pixels[0]) / (self._ends[1] - self._ends[0])))

    def place(self, values: Sequence[Any]) -> np.ndarray:
        """In pixels, and NaN for a value that is missing."""
        (low, high), (start, end) = self._ends, self.pixels
        return np.asarray(start + (end - start) * (self._scaled(values) - low) / (high - low))

    def holds(self, places: np.ndarray) -> np.ndarray:
        return np.asarray((places >= min(self.pixels) - 1) & (places <= max(self.pixels) + 1))

    def ticks(self) -> list[tuple[Any, str]]:
        """Each value with its label, which may hold plotly's line breaks."""
        layout = self.layout
        if not layout.get("visible", True) or not layout.get("showticklabels", True):
            return []
        values = layout.get("tickvals", self._names or self._round_values())
        labels = layout.get("ticktext") or [self._spelled(value) for value in values]
        return list(zip(values, labels, strict=True))

    def _round_values(self) -> list[float]:
        low, high = sorted(self._ends)
        if self._log:
            return style.round_values(10**low, 10**high)
        rough = max((high - low) / self.layout.get("nticks", 7), self.layout.get("dtick") or 0)
        step = style.round_step(rough)
        return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]

    def _spelled(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        number = f"{value:,.9f}".rstrip("0").rstrip(".")
        suffixed = number + self.layout.get("ticksuffix", "")
        return str(self.layout.get("labelalias", {}).get(number, suffixed))


def lines_of(text: object) -> list[str]:
    """Undoes `style.text`. XML has no way to write a control character."""
    lines = (html.unescape(line) for line in str(text).split("<br>"))
    return ["".join(filter(str.isprintable, line)).strip() for line in lines]


def width_of(text: object) -> float:
    return LETTER * max(map(len, lines_of(text)))


def label(x: float, y: float, text: object, anchor: str = "middle", **looks: object) -> Html:
    """Its lines are centred on `y`."""
    lines = lines_of(text)
    top = y + 4 - LINE * (len(lines) - 1) / 2
    return join(
        *(
            tag("text", line, x=round(x), y=round(top + LINE * row), text_anchor=anchor, **looks)
            for row, line in enumerate(lines)
            if line
        )
    )


def path(outline: str, colour: str, **looks: Any) -> Html:
    return tag("path", d=outline, stroke=colour, **{"fill": "none"} | looks)


def _colour(trace: Spec) -> str:
    return str(trace.get("marker", {}).get("color") or trace.get("line", {}).get("color") or GREY)


def _stroke(trace: Spec, outline: str) -> Html:
    line = trace.get("line", {})
    dashes = _DASHES.get(line.get("dash"))
    return path(outline, _colour(trace), stroke_width=line.get("width", 2), stroke_dasharray=dashes)


def _markers(trace: Spec, places: Any, opacity: float = 1) -> Html:
    marker = trace.get("marker", {})
    symbol, size = marker.get("symbol", "circle"), np.max(marker.get("size", 6))
    colour = marker.get("line", {}).get("color") or _colour(trace)
    looks: Spec = {"stroke_width": 1.5, "fill": "none" if "-open" in symbol else colour}
    if symbol == "circle":  # A line of no length with round ends, which takes the fewest bytes.
        shape, looks = "h0", {"stroke_width": size, "stroke_linecap": "round"}
    else:
        ring = f"m0 {-size / 2}a{size / 2} {size / 2} 0 1 0 .1 0z"
        shape = _SYMBOLS.get(symbol.removesuffix("-open"), ring)
    spots = np.unique(np.round(places).astype(int), axis=0).tolist()
    return path("".join(f"M{x} {y}{shape}" for x, y in spots), colour, opacity=opacity, **looks)


def key(trace: Spec, x: float, y: float) -> Html:
    """What stands before its name in the legend."""
    mode = trace.get("mode", "")
    if trace["type"] == "bar":
        return path(f"M{x + 5:.0f} {y}h10", _colour(trace), stroke_width=10)
    return join(
        _stroke(trace, f"M{x:.0f} {y}h20") if "lines" in mode else None,
        _markers(trace, [(x + 10, y)]) if "markers" in mode else None,
    )


def _outline(trace: Spec, x: Axis, y: Axis) -> str:
    onward = "H{}V{}" if trace.get("line", {}).get("shape") == "hv" else "L{} {}"
    parts = []
    before: tuple[str, str] | None = None
    for across, up in zip(x.place(trace["x"]), y.place(trace["y"]), strict=True):
        point = None if np.isnan(across + up) else (f"{across:.0f}", f"{up:.0f}")
        if point and point != before:
            parts.append((onward if before else "M{} {}").format(*point))
        before = point
    return "".join(parts)


def line(trace: Spec, x: Axis, y: Axis, previous: Spec) -> Html:
    """A band is filled as far as the `previous` trace."""
    outline = _outline(trace, x, y)
    if trace.get("fill") != "tonexty":
        return _stroke(trace, outline)
    floor = f"V{max(y.pixels):.0f}H{x.place(trace['x'])[0]:.0f}z"
    between = outline + floor + _outline(previous, x, y) + floor
    return path(between, "none", fill=trace["fillcolor"], fill_rule="evenodd")


def dots(trace: Spec, x: Axis, y: Axis) -> Html:
    marker = trace.get("marker", {})
    places = np.column_stack([x.place(trace["x"]), y.place(trace["y"])])
    opacity = np.asarray(marker.get("opacity", 1))
    shown = x.holds(places[:, 0]) & y.holds(places[:, 1])
    if not shown.any():
        return Html("")
    shown &= (opacity > 0) & (np.asarray(marker.get("size", 1)) > 0)
    numbers = np.arange(len(places))
    lit = np.isin(numbers, trace.get("selectedpoints", numbers))
    groups = (shown & ~lit, 0.15), (shown & lit, float(opacity.max()))
    return join(*(_markers(trace, places[some], faded) for some, faded in groups if some.any()))


def bars(trace: Spec, x: Axis, y: Axis) -> Iterator[Html]:
    """Each reaches from the trace's `base` to its value."""
    lying = trace.get("orientation") == "h"
    (along, lengths), (beside, names) = [(x, trace["x"]), (y, trace["y"])][:: 1 if lying else -1]
    starts = along.place(trace.get("base", [0] * len(lengths)))
    colours = np.broadcast_to(trace["marker"]["color"], len(lengths))
    texts = trace.get("text") or [f"{one:.0%}" for one in lengths if "texttemplate" in trace]
    each = zip(starts, along.place(lengths), beside.place(names), colours, strict=True)
    for number, (start, end, at, colour) in enumerate(each):
        outline = (
            f"M{start:.0f} {at:.0f}H{end:.0f}" if lying else f"M{at:.0f} {start:.0f}V{end:.0f}"
        )
        yield path(outline, str(colour), stroke_width=round(min(0.75 * beside.unit, 32), 1))
        if texts:
            yield label(end + 4, at, texts[number], "start")


def _shade(scale: list[Any], share: float) -> str:
    stops = [at for at, _ in scale]
    channels = np.array([list(bytes.fromhex(colour[1:])) for _, colour in scale]).T
    return "#" + bytes(round(np.interp(share, stops, one)) for one in channels).hex()


def cells(trace: Spec, x: Axis, y: Axis) -> Iterator[Html]:
    rows, by_value, numbers = trace["z"], defaultdict(list), []
    across = x.place(trace.get("x0", 0) + trace.get("dx", 1) * np.arange(len(rows[0])))
    up = y.place(trace.get("y0", 0) + trace.get("dy", 1) * np.arange(len(rows)))
    wide = x.unit * trace.get("dx", 1) - trace.get("xgap", 0)
    high = y.unit * trace.get("dy", 1) - trace.get("ygap", 0)
    for (row, middle), (column, centre) in itertools.product(enumerate(up), enumerate(across)):
        if (value := rows[row][column]) is not None:
            by_value[value].append(f"M{centre - wide / 2:.1f} {middle:.1f}h{wide:.1f}")
        if "texttemplate" in trace:  # Without one, its text is only for hovering.
            numbers.append(label(centre, middle, trace["text"][row][column], fill="#000"))
    for value, outlines in by_value.items():
        colour = _shade(trace["colorscale"], value / trace["zmax"])
        looks = {"stroke_width": round(high, 1), "opacity": trace.get("opacity")}
        yield path("".join(outlines), colour, **looks)
    yield tag("g", *numbers, font_size=9)


def parallel(trace: Spec, left: float, right: float, top: float, bottom: float) -> Iterator[Html]:
    """The best lines are drawn last, and those outside a brush in grey."""
    dimensions, looks = trace["dimensions"], trace["line"]
    columns = np.linspace(left, right, len(dimensions)).round()
    shares = (looks["color"] - looks["cmin"]) / (looks["cmax"] - looks["cmin"])
    heights, scales = [], []
    for number, (across, one) in enumerate(zip(columns, dimensions, strict=True)):
        axis = Axis(one, [], bars=False)
        axis.pixels = bottom, top
        heights.append(axis.place(one["values"]))
        scales.append(path(f"M{across} {top}V{bottom}", GREY))
        scales.append(label(across, top - 20 - 2 * LINE * (number % 2), one["label"]))
        for value, text in axis.ticks():
            scales.append(label(across - 3, axis.place([value])[0], text, "end", font_size=10))
        if spans := one.get("constraintrange"):
            inside = [(one["values"] >= low) & (one["values"] <= high) for low, high in spans]
            shares = np.where(np.any(inside, axis=0), shares, -1)
            brushes = (f"M{across} {a:.0f}V{b:.0f}" for a, b in map(axis.place, spans))
            scales.append(path("".join(brushes), style.BEST_COLOUR, stroke_width=4))
    by_share = defaultdict(list)
    for share, *row in zip(shares, *heights, strict=True):
        corners = (f"{across:.0f} {up:.0f}" for across, up in zip(columns, row, strict=True))
        by_share[round(float(share), 1)].append("M" + " ".join(corners))
    for share, outlines in sorted(by_share.items()):
        colour = _shade(looks["colorscale"], share)
        yield path("".join(outlines), colour, opacity=0.12 if share < 0 else 0.5)
    yield from scales
