"""What all charts share. A chart is first plain data, a spec, which the panel draws as it is."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from workbench.runs import Run, summary

if TYPE_CHECKING:
    import plotly.graph_objects as go

Spec = dict[str, Any]
Figure: TypeAlias = "go.Figure"  # plotly is imported only once a figure is made.

_MOST_SVG_POINTS = 2000

# The first of each are from Okabe and Ito's palette for colour-blind readers. All are in shades
# that suit light and dark pages.
TASK_COLOURS = (
    *("#2b8fd0", "#009e73", "#cc79a7", "#9a4fd0"),
    *("#9aa81e", "#a0693c", "#e0304f", "#22c4c4"),
)
BEST_COLOUR, FAILED_COLOUR, UNTUNED_COLOUR = "#d55e00", "#c98a00", "#8a8a8a"
RUN_COLOURS = ("#2b8fd0", "#d55e00", "#009e73", "#cc79a7", "#c98a00", *TASK_COLOURS[3:])
BLUE, FADED = TASK_COLOURS[0], "rgba(138, 138, 138, 0.3)"
WORST_TO_BEST = [(0.0, "#2b7fc0"), (0.45, "#8fb8d4"), (0.75, "#f0c070"), (1.0, "#e05a00")]

OPTIMUM = {"color": TASK_COLOURS[3], "width": 1.5, "dash": "dot"}
DASHES = ("solid", "dash", "dot", "dashdot")

NO_POINT = [None]  # plotly leaves an empty line out of the legend.
LEGEND = {"orientation": "h", "y": 1.01, "yanchor": "bottom", "x": 0, "tracegroupgap": 0}
KEY = {"tickvals": [0, 1], "ticktext": ["worst", "best"], "thickness": 8, "outlinewidth": 0}
# Bars that lie flat, each with its text at its end, and the axis that names them.
BARS = {"type": "bar", "orientation": "h", "textposition": "outside", "cliponaxis": False}
BESIDE_BARS = {"showgrid": False, "ticksuffix": " ", "automargin": True}
RING = {
    "marker": {"symbol": "circle-open", "size": 16, "color": BEST_COLOUR, "line": {"width": 2}},
    "hoverinfo": "skip",
    "showlegend": False,
    "cliponaxis": False,
}


def text(words: object, width: int | None = None) -> str:
    """plotly reads tags and placeholders in its labels."""
    lines = textwrap.wrap(str(words), width) if width else [str(words)]
    return "<br>".join(html.escape(line, quote=False).replace("%{", "%\u200b{") for line in lines)


def ending(words: str, letters: int) -> str:
    """A sketch's names begin with their stage's, so it is their ends that differ."""
    return words if len(words) <= letters else f"…{words[1 - letters :]}"


def scatter_type(points: int) -> str:
    return "scattergl" if points > _MOST_SVG_POINTS else "scatter"


def titled(words: str, **axis: Any) -> Spec:
    title = {"text": text(words), "standoff": 6}
    return {"title": title, "automargin": True, "zeroline": False, **axis}


def log_axis(values: Sequence[float] | np.ndarray, most: int = 16) -> Spec:
    """Three a decade are at 1, 2 and 5. Any more, and 8, 9 and 10 print over each other."""
    decades = math.log10(np.max(values) / np.min(values)) if len(values) else 0
    ticks = max(3, int(3 * decades) if 3 * decades <= most else math.ceil(1.1 * decades))
    return {"type": "log", "minorloglabels": "complete", "tickformat": ",~r", "nticks": ticks}


def round_values(low: float, high: float) -> list[float]:
    """For the ticks of a log axis: the roundest of which it holds three."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1,), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)):
        values = [v for d in decades for step in steps if low <= (v := step * 10.0**d) <= high]
        if len(values) >= 3:
            break
    return values


def round_step(least: float) -> float:
    """For the ticks of a linear axis: 1, 2 or 5 times a power of ten, and no less than `least`."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= least)


def margin(top: int = 26, right: int = 10) -> Spec:
    return {"l": 10, "r": right, "t": top, "b": 10}


def heading(words: str, x: float = 0, y: float = 1) -> Spec:
    """An annotation above the subplot whose top left corner is at `x` and `y`."""
    place = {"x": x, "y": y, "xref": "paper", "yref": "paper", "xanchor": "left"}
    return {"text": text(words), "showarrow": False, "yanchor": "bottom", **place}


def blank(why: str) -> Spec:
    note = {"text": text(why, 28), "showarrow": False, "xref": "paper", "yref": "paper"}
    hidden = {"visible": False}
    layout = {"xaxis": hidden, "yaxis": dict(hidden), "margin": margin(10)}
    return {"data": [], "layout": layout | {"annotations": [note | {"opacity": 0.7}]}}


def time_unit(run: Run | None, longest: float = 0) -> tuple[str, float]:
    """For every axis of times. A run's follows from its work, so it never changes under a zoom."""
    if run:
        flop = sum({task.layer: task.flop * task.count for task in run.tasks}.values())
        longest = flop / (1e13 if run.tasks[0].target.kind == "cuda" else 1e10)
    return ("µs", 1e6) if longest < 5e-3 else ("ms", 1e3)


def caption(run: Run) -> str:
    return ("Recording · " if run.is_recording else "") + summary.caption(run)


def figure(spec: Spec, title: str) -> Figure:
    import plotly.graph_objects as go

    heading = {"text": text(title), "font": {"size": 13}, "y": 1, "yanchor": "top", "pad_t": 10}
    top = spec["layout"].get("margin", {}).get("t", 0) + 56
    return go.Figure(spec).update_layout(template="plotly_white", title=heading, margin_t=top)
