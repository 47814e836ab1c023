"""Any chart's spec as SVG, for notebooks that are read with no kernel and run no scripts.

plotly itself makes pictures only with a browser.
"""

import math
from collections.abc import Iterator

import numpy as np

from workbench.charts import picture_marks as marks
from workbench.charts.picture_marks import GREY, LINE, Axis, label, path, width_of
from workbench.charts.style import Spec
from workbench.markup import Html, tag

_KEY_WIDTH, _LEGEND_ROW = 26, 16


def svg(spec: Spec, width: int = 760, height: int = 300) -> Html:
    """`height` is what is left for the chart, under its legend."""
    traces, layout = _stacked(spec), spec["layout"]
    legend, above = _legend(traces if "legend" in layout else [], width)
    height += above
    if traces and traces[0]["type"] == "parcoords":
        box = 50.0, width - 36.0, 62.0, height - 26.0
        drawn = list(marks.parallel(traces[0], *box))
    else:
        axes = _axes(traces, layout)
        box = _lay_out(axes, layout, width, above, height)
        drawn = [*_scales(axes), *_traces(traces, axes)]
    notes = (_note(note, *box) for note in layout.get("annotations", ()))
    frame = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    font = {"font_family": "sans-serif", "font_size": 11, "fill": GREY}
    return tag("svg", *drawn, *notes, *legend, xmlns="http://www.w3.org/2000/svg", **frame, **font)


def _stacked(spec: Spec) -> list[Spec]:
    """A bar that stands on another gets that one's top as its `base`."""
    if spec["layout"].get("barmode") != "stack":
        return list(spec["data"])
    traces: list[Spec] = []
    for trace in spec["data"]:
        if traces and traces[-1].get("yaxis") == trace.get("yaxis"):
            trace = trace | {"base": traces[-1]["y"], "y": np.add(traces[-1]["y"], trace["y"])}
        traces.append(trace)
    return traces


def _legend(traces: list[Spec], width: int) -> tuple[list[Html], int]:
    """With the height that it takes."""
    drawn, x, y = [], math.inf, -_LEGEND_ROW // 2
    for trace in traces:
        if "name" in trace and trace.get("showlegend", True) and len(trace["x"]):
            needed = _KEY_WIDTH + width_of(trace["name"]) + 12
            if x + needed > width:
                x, y = 8, y + _LEGEND_ROW
            drawn += [marks.key(trace, x, y), label(x + _KEY_WIDTH, y, trace["name"], "start")]
            x += needed
    return drawn, y + _LEGEND_ROW // 2


def _axes(traces: list[Spec], layout: Spec) -> dict[str, Axis]:
    """By plotly's names for them, such as x and y2."""
    axes = {}
    for side in "xy":
        for name in dict.fromkeys(trace.get(f"{side}axis", side) for trace in traces):
            own = [trace for trace in traces if trace.get(f"{side}axis", side) == name]
            values = [trace[side] for trace in own if side in trace]
            bars = any(trace["type"] == "bar" for trace in own)
            axes[name] = Axis(layout[f"{side}axis{name[1:]}"], values, bars)
    return axes


def _labels_width(axis: Axis) -> float:
    return max((width_of(text) for _, text in axis.ticks()), default=0)


def _lay_out(
    axes: dict[str, Axis], layout: Spec, width: int, above: int, height: int
) -> tuple[float, float, float, float]:
    """Gives each axis its pixels. Returns the left, right, top and bottom of them all."""
    outer = [one for name, one in axes.items() if name[0] == "y" and _anchor(name, one) == "x"]
    room = (_labels_width(one) + 18 * ("title" in one.layout) for one in outer)
    left, right = 10 + max(room, default=0), width - max(layout["margin"]["r"], 18)
    top, bottom = above + (22 if layout.get("annotations") else 8), height - 38
    for name, axis in axes.items():
        start, end = (left, right) if name[0] == "x" else (bottom, top)
        low, high = axis.layout.get("domain", (0, 1))
        axis.pixels = start + (end - start) * low, start + (end - start) * high
    return left, right, top, bottom


def _anchor(name: str, axis: Axis) -> str:
    return str(axis.layout.get("anchor", "y" if name[0] == "x" else "x"))


def _scales(axes: dict[str, Axis]) -> Iterator[Html]:
    for name, axis in axes.items():
        (near, far), upright = axes[_anchor(name, axis)].pixels, name[0] == "y"
        spacing, last = LINE if upright else _labels_width(axis) + 6, math.inf
        for value, text in axis.ticks():
            at = axis.place([value])[0]
            if not axis.holds(at) or abs(at - last) < spacing:
                continue
            last = at
            yield label(near - 5, at, text, "end") if upright else label(at, near + 11, text)
            if axis.layout.get("showgrid", True):
                grid = f"M{near:.0f} {at:.0f}H" if upright else f"M{at:.0f} {near:.0f}V"
                yield path(f"{grid}{far:.0f}", GREY, opacity=0.22)
        title, middle = axis.layout.get("title", {}).get("text", ""), sum(axis.pixels) / 2
        if upright:
            yield label(-middle, near - _labels_width(axis) - 17, title, transform="rotate(-90)")
        else:
            yield label(middle, near + 28, title)


def _traces(traces: list[Spec], axes: dict[str, Axis]) -> Iterator[Html]:
    for number, trace in enumerate(traces):
        x, y = axes[trace.get("xaxis", "x")], axes[trace.get("yaxis", "y")]
        if trace["type"] == "bar":
            yield from marks.bars(trace, x, y)
        elif trace["type"] == "heatmap":
            yield from marks.cells(trace, x, y)
        if "lines" in trace.get("mode", ""):
            yield _clipped(marks.line(trace, x, y, traces[number - 1]), x, y)
        if "markers" in trace.get("mode", ""):
            yield marks.dots(trace, x, y)


def _clipped(drawn: Html, x: Axis, y: Axis) -> Html:
    (left, right), (bottom, top) = np.round(x.pixels), np.round(y.pixels)
    box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
    return tag("svg", drawn, viewBox=" ".join(map(str, box.values())), **box)


def _note(note: Spec, left: float, right: float, top: float, bottom: float) -> Html:
    x = left + (right - left) * note.get("x", 0.5) + note.get("xshift", 0)
    y = bottom + (top - bottom) * note.get("y", 0.5) - note.get("yshift", 0)
    y += {"bottom": -10, "top": 10}.get(note.get("yanchor", ""), 0)
    anchor = {"left": "start", "right": "end"}.get(note.get("xanchor", ""), "middle")
    return label(x, y, note["text"], anchor)
