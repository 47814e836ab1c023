"""Every trial a dot, the best so far a line, and failures along the top."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from workbench import wording
from workbench.charts import progress_data as data
from workbench.charts import style
from workbench.charts.style import Spec
from workbench.engine.outcome import State
from workbench.runs import Run, Trial, filters

_MOST_DESCRIBED = 20_000
_SYMBOLS = {
    State.INVALID: "x-thin-open",
    State.BUILD_ERROR: "square-open",
    State.BUILD_TIMEOUT: "hourglass-open",
    State.RUN_ERROR: "triangle-up-open",
    State.RUN_TIMEOUT: "bowtie-open",
    State.WRONG: "diamond",
}


def progress(
    run: Run, x: str = "trial", *, selected: Iterable[Trial | int] | None = None
) -> style.Figure:
    """The run's trials, by "trial" or by "elapsed" time. Those not `selected` are faded."""
    lit = None if selected is None else filters.numbers_of(selected, "selected")
    return style.figure(spec(run, x, lit=lit), style.caption(run))


def _trace(name: str, points: data.Points, **looks: Any) -> Spec:
    kind = style.scatter_type(len(points.x))
    values = {"x": points.x, "y": points.y, "customdata": points.trials}
    return {"type": kind, "mode": "markers", "name": style.text(name), **values, **looks}


def _failures(run: Run, state: State, points: data.Points) -> Spec:
    trials = run.history.trials
    wrapped = cache(lambda reason: style.text(reason or "", 60))
    return _trace(
        f"{state.label} ({len(points.x):,})",
        points,
        uid=state.value,
        yaxis="y2",
        marker={"color": style.FAILED_COLOUR, "symbol": _SYMBOLS[state], "size": 7},
        text=[wrapped(trials[number].reason) for number in points.trials],
        hovertemplate=f"trial %{{customdata}}: {state.label}<br>%{{text}}<extra></extra>",
    )


def _too_slow(run: Run, chart: data.Progress) -> Spec:
    points, limit = chart.too_slow, wording.duration(chart.ceiling / chart.scale)
    return _trace(
        f"over {limit}, off the scale ({len(points.x):,})",
        points,
        uid="slow",
        yaxis="y2",
        marker={"color": style.BLUE, "symbol": "triangle-up", "size": 8, "opacity": 0.75},
        text=[style.text(_described(run.history.trials[number])) for number in points.trials],
        hovertemplate="trial %{customdata}: %{text}<extra></extra>",
    )


def _selection(chart: data.Progress, selected: int | None) -> list[Spec]:
    along_the_top = [chart.too_slow, *chart.failed.values()]
    for axis, groups in (("y2", along_the_top), ("y", chart.measured.values())):
        for points in groups:
            if selected in points.trials:
                at = points.trials.index(selected)
                one = data.Points([points.x[at]], [points.y[at]], [selected])
                return [_trace("selected", one, yaxis=axis, **style.RING)]
    return []


def spec(
    run: Run, x: str = "trial", selected: int | None = None, lit: np.ndarray | None = None
) -> Spec:
    """`selected` gets a ring. With `lit`, all other trials are faded."""
    chart = data.collect(run, x)
    hover = f"trial %{{customdata}}: %{{y:,.4~r}} {chart.unit}<extra></extra>"
    colours = dict(zip(chart.measured, style.TASK_COLOURS, strict=False))
    colours[data.OTHER_TASKS] = style.UNTUNED_COLOUR
    traces = [
        _trace(
            name,
            points,
            uid=f"task{place}",
            marker={"color": colours[name], "size": 7, "opacity": 0.75},
            hovertemplate=hover,
        )
        for place, (name, points) in enumerate(chart.measured.items())
    ]
    line = {"mode": "lines", "hoverinfo": "skip"}
    best = {"color": style.BEST_COLOUR, "width": 2, "shape": "hv"}
    traces.append(_trace(chart.best_name, chart.best, uid="best", line=best, **line))
    if chart.untuned:
        level = data.Points([0, max(chart.last_x, 1)], [chart.untuned] * 2)
        dashes = {"color": style.UNTUNED_COLOUR, "width": 1.5, "dash": "dash"}
        traces.append(_trace("untuned", level, uid="untuned", line=dashes, **line))
    if optimum := run.tasks[0].optimum:
        level = data.Points([0, max(chart.last_x, 1)], [optimum * chart.scale] * 2)
        leader = run.history.leader
        gap = f"; the best {above_optimum(leader.seconds or 0, optimum)}" if leader else ""
        traces.append(_trace(f"optimum{gap}", level, uid="optimum", line=style.OPTIMUM, **line))
    if chart.after:
        level = data.Points([0, max(chart.last_x, 1)], [chart.after] * 2)
        dots = {"color": style.TASK_COLOURS[1], "width": 2, "dash": "dot"}
        traces.append(_trace("tuned, measured end to end", level, uid="after", line=dots, **line))
    trials = run.history.trials
    if run.model or (run.source and len(run.tasks) > 1 and len(trials) <= _MOST_DESCRIBED):
        for dots_of_task in traces[: len(chart.measured)]:
            numbers = dots_of_task["customdata"]
            dots_of_task["text"] = [style.text(_described(trials[n])) for n in numbers]
            dots_of_task["hovertemplate"] = "trial %{customdata}: %{text}<extra></extra>"
    traces += [_too_slow(run, chart)] if chart.too_slow.x else []
    traces += [_failures(run, state, points) for state, points in chart.failed.items()]
    if lit is not None:
        for trace in (trace for trace in traces if trace["mode"] == "markers"):
            trace["selectedpoints"] = np.flatnonzero(np.isin(trace["customdata"], lit))
    return {"data": traces + _selection(chart, selected), "layout": _layout(run, chart)}


def above_optimum(seconds: float, optimum: float) -> str:
    return "has reached it" if seconds <= optimum else f"is {seconds / optimum - 1:,.1%} above it"


def _described(trial: Trial) -> str:
    return f"{trial.result} for {trial.task.label}"


def _labels(chart: data.Progress) -> dict[str, str]:
    """The data keep one unit, so that a zoom lasts, and each round tick is spelled in its own.

    plotly puts the suffix on some ticks only.
    """
    if not chart.times:
        return {}
    low, high = (math.floor(math.log10(end(chart.times))) for end in (min, max))
    ticks = (digit * 10.0**power for power in range(low - 1, high + 2) for digit in range(1, 10))
    return {
        f"{tick:,.12f}".rstrip("0").rstrip(".") + suffix: wording.duration(tick / chart.scale)
        for tick in ticks
        for suffix in ("", f" {chart.unit}")
    }


def _time_axis(chart: data.Progress) -> Spec:
    suffix = f" {chart.unit}"
    axis: Spec = style.log_axis(chart.times) | {"ticksuffix": suffix, "labelalias": _labels(chart)}
    if chart.ceiling == math.inf:
        return axis
    low, high = math.log10(min(chart.times) / 1.2), math.log10(chart.ceiling)
    return axis | {"range": [low, high], "nticks": max(axis["nticks"], 5)}


def _layout(run: Run, chart: data.Progress) -> Spec:
    along_the_top = {"slower": chart.too_slow.x, "failed": chart.failed}
    above = " or<br>".join(word for word, marks in along_the_top.items() if marks)
    return {
        "uirevision": f"{id(run)} {chart.x_title}",  # Zoom lasts for as long as this is the same.
        "xaxis": {
            "title": {"text": chart.x_title, "standoff": 6},
            "zeroline": False,
            "showticklabels": bool(run.history.trials),
            "dtick": 1 if chart.last_x < 8 else None,
        },
        "yaxis": {
            "title": {"text": chart.y_title, "standoff": 8},
            **_time_axis(chart),
            "showticklabels": bool(chart.times),
            "domain": [0, 0.9 if above else 1],
            "automargin": True,
        },
        "yaxis2": {
            "domain": [0.92, 1],
            "range": [-1, 1],
            "fixedrange": True,
            "tickvals": [0],
            "ticktext": [above],
            "zeroline": False,
        },
        "showlegend": True,
        "legend": style.LEGEND,
        "hovermode": "closest",
        "margin": {"l": 60, "r": 10, "t": 26, "b": 42},
    }
