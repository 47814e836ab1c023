"""Every trial a dot, the best so far a line, and failures along the top."""

from __future__ import annotations

import html
import itertools
import math
import textwrap
from typing import TYPE_CHECKING, Any

from workbench.charts import progress_data as data
from workbench.engine.outcome import State
from workbench.runs import Run, summary

if TYPE_CHECKING:
    import plotly.graph_objects as go

Spec = dict[str, Any]

_MOST_SVG_POINTS = 2000
_SYMBOLS = {
    State.INVALID: "x-thin-open",
    State.BUILD_ERROR: "square-open",
    State.BUILD_TIMEOUT: "hourglass-open",
    State.RUN_ERROR: "triangle-up-open",
    State.RUN_TIMEOUT: "bowtie-open",
    State.WRONG: "diamond",
}


def progress(run: Run, x: str = "trial") -> go.Figure:
    """The run's trials, by "trial" or by "elapsed" time."""
    import plotly.graph_objects as go

    title = ("Recording · " if run.is_recording else "") + summary.caption(run)
    figure = go.Figure(spec(run, x))
    return figure.update_layout(
        template="plotly_white", title={"text": _text(title), "font": {"size": 13}}, margin_t=90
    )


def _text(text: str) -> str:
    """plotly reads tags and placeholders in its labels."""
    return html.escape(text, quote=False).replace("%{", "%\u200b{")


def _trace(name: str, points: data.Points, **style: Any) -> Spec:
    kind = "scattergl" if len(points.x) > _MOST_SVG_POINTS else "scatter"
    values = {"x": points.x, "y": points.y, "customdata": points.trials}
    return {"type": kind, "mode": "markers", "name": _text(name), **values, **style}


def _failures(run: Run, state: State, points: data.Points) -> Spec:
    trials = run._history.trials
    reasons = (textwrap.wrap(trials[number].reason or "", 60) for number in points.trials)
    return _trace(
        f"{state.label} ({len(points.x):,})",
        points,
        uid=state.value,
        yaxis="y2",
        marker={"color": data.FAILED_COLOUR, "symbol": _SYMBOLS[state], "size": 7},
        text=["<br>".join(map(_text, lines)) for lines in reasons],
        hovertemplate=f"trial %{{customdata}}: {state.label}<br>%{{text}}<extra></extra>",
    )


def _selection(chart: data.Progress, selected: int | None) -> list[Spec]:
    for axis, groups in (("y", chart.measured), ("y2", chart.failed)):
        for points in groups.values():
            if selected in points.trials:
                at = points.trials.index(selected)
                one = data.Points([points.x[at]], [points.y[at]], [selected])
                ring = {"symbol": "circle-open", "size": 16, "color": data.BEST_COLOUR}
                quiet = {"hoverinfo": "skip", "showlegend": False, "cliponaxis": False}
                return [
                    _trace(
                        "selected", one, yaxis=axis, marker=ring | {"line": {"width": 2}}, **quiet
                    )
                ]
    return []


def spec(run: Run, x: str = "trial", selected: int | None = None) -> Spec:
    """The figure as plain data. The panel redraws from this, which skips plotly's validation."""
    chart = data.collect(run, x)
    hover = f"trial %{{customdata}}: %{{y:,.4~r}} {chart.unit}<extra></extra>"
    tasks = enumerate(zip(chart.measured.items(), itertools.cycle(data.TASK_COLOURS), strict=False))
    traces = [
        _trace(
            name,
            points,
            uid=f"task{place}",
            marker={"color": colour, "size": 7, "opacity": 0.75},
            hovertemplate=hover,
        )
        for place, ((name, points), colour) in tasks
    ]
    line = {"mode": "lines", "hoverinfo": "skip"}
    best = {"color": data.BEST_COLOUR, "width": 2, "shape": "hv"}
    traces.append(_trace("best so far", chart.best, uid="best", line=best, **line))
    if chart.untuned:
        level = data.Points([0, max(chart.last_x, 1)], [chart.untuned] * 2)
        dashes = {"color": data.UNTUNED_COLOUR, "width": 1.5, "dash": "dash"}
        traces.append(_trace("untuned", level, uid="untuned", line=dashes, **line))
    traces += [_failures(run, state, points) for state, points in chart.failed.items()]
    return {"data": traces + _selection(chart, selected), "layout": _layout(run, chart)}


def _layout(run: Run, chart: data.Progress) -> Spec:
    low, high = min(chart.times, default=1), max(chart.times, default=1)
    return {
        "uirevision": f"{id(run)} {chart.x_title}",  # Zoom lasts for as long as this is the same.
        "xaxis": {
            "title": {"text": chart.x_title, "standoff": 6},
            "zeroline": False,
            "showticklabels": bool(run._history.trials),
            "dtick": 1 if chart.last_x < 8 else None,
        },
        "yaxis": {
            "title": {"text": f"kernel time, {chart.unit}", "standoff": 8},
            "type": "log",
            # Three a decade, at 1, 2 and 5. Any more, and 8, 9 and 10 print over each other.
            "nticks": max(3, int(3 * math.log10(high / low))),
            "showticklabels": bool(chart.times),
            "minorloglabels": "complete",
            "tickformat": ",~r",
            "domain": [0, 0.9 if chart.failed else 1],
            "automargin": True,
        },
        "yaxis2": {
            "domain": [0.92, 1],
            "range": [-1, 1],
            "fixedrange": True,
            "tickvals": [0],
            "ticktext": ["failed"],
            "zeroline": False,
        },
        "showlegend": True,
        "legend": {"orientation": "h", "y": 1.01, "yanchor": "bottom", "x": 0},
        "hovermode": "closest",
        "margin": {"l": 60, "r": 10, "t": 26, "b": 42},
    }
