"""Parallel coordinates: a line for each trial, through its knobs, its figures and its time."""

from collections.abc import Iterable, Sequence

import numpy as np

from workbench import wording
from workbench.charts import style
from workbench.charts.view import View
from workbench.runs import Run, Trial
from workbench.runs.columns import Column
from workbench.runs.metrics import METRICS
from workbench.tasks import Task

_MOST_DIALS, _MOST_DECISIONS = 14, 10
_LETTERS = 9  # As many as fit above an axis.
_SHORT = {one.name: one.short for one in METRICS.values()} | {
    "occupancy": "\u200b<br>occupancy",  # Too wide to stand beside its neighbour's name.
    "virtual thread": "virtual",
    "auto_unroll_max_step": "unroll<br>step",
    "unroll_explicit": "unroll<br>explicit",
}


def parallel(
    run: Run,
    columns: Sequence[str] | None = None,
    *,
    task: Task | str | None = None,
    selected: Iterable[Trial | int] | None = None,
    measure: str | None = None,
    log: bool = True,
) -> style.Figure:
    """By default the columns are the knobs, threads per block, shared memory and `measure`."""
    view = View.of(run, task, selected, measure, log)
    names = default_columns(view) if columns is None else wording.listed(columns)
    return style.figure(spec(view, names, key=True), view.title)


def _is_sketched(view: View) -> bool:
    return bool(view.frame.task and view.frame.task.space.is_sampled)


def default_columns(view: View) -> list[str]:
    figures = [one.name for one in view.frame.figures() if one.name in ("threads", "shared_bytes")]
    dials = [column.name for column in view.frame.dials()]
    sketched = _is_sketched(view)
    if view.run.source or sketched:  # A sketched schedule has dozens.
        kept = view.default_dials()[: _MOST_DECISIONS if sketched else _MOST_DIALS]
        dials = [name for name in dials if name in kept]
    names = [*dials, *figures]
    return [*(name for name in names if name != view.measure.name), view.measure.name]


def _ending(name: str) -> str:
    """A sketch's names begin with their stage's, so it is their ends that differ."""
    last = name if len(name) <= _LETTERS else name.rpartition(".")[2]
    return style.text(last if len(last) <= _LETTERS else f"{last[: _LETTERS - 1]}…")


def _label(column: Column, sketched: bool) -> str:
    if column.knob and column.part is not None:
        part, shown = column.knob.parts[column.part], _ending if sketched else style.text
        return f"{shown(column.knob.name)}<br>{_SHORT.get(part) or style.text(part)}"
    if column.knob and sketched and "." in column.name:
        return "<br>".join(map(_ending, column.name.rsplit(".", 1)))
    return _SHORT.get(column.name) or style.text(column.label)


def drawn(view: View, names: Sequence[str], most: int) -> tuple[np.ndarray, int]:
    """The rows to draw, and how many there would be with no limit.

    Lines outside this chart's own brushes stay, in grey, so that a brush can be widened again.
    """
    rows = np.flatnonzero(view.mask_without(*names))
    if len(rows) <= most:
        return rows, len(rows)
    ranked = rows[np.argsort(-view.goodness[rows])]
    best = most // 5
    spread = np.linspace(best, len(rows) - 1, most - best).astype(int)
    return np.union1d(ranked[:best], ranked[spread]), len(rows)


def spec(
    view: View, names: Sequence[str], most_lines: int = 10_000, key: bool = False
) -> style.Spec:
    axes = [view.axis(name, "columns") for name in dict.fromkeys(names)]
    rows, wanted = drawn(view, names, most_lines)
    if not len(rows) or not axes:
        return style.blank("No trial is selected." if len(view.frame) else "No trials yet.")
    where = view.filter.where
    dimensions = [
        axis.dimension(rows, [where[axis.column.name]] if axis.column.name in where else [])
        | {"label": _label(axis.column, _is_sketched(view))}
        for axis in axes
    ]
    colours = np.nan_to_num(view.goodness[rows], nan=-0.05).astype(np.float32)
    scale = [[0, style.UNTUNED_COLOUR], *([(at + 0.05) / 1.05, c] for at, c in style.WORST_TO_BEST)]
    line = {"color": colours, "colorscale": scale, "cmin": -0.05, "cmax": 1}
    trace = {
        "type": "parcoords",
        "dimensions": dimensions,
        "line": line | {"showscale": key, "colorbar": style.KEY},
        "unselected": {"line": {"color": style.UNTUNED_COLOUR, "opacity": 0.12}},
        "labelfont": {"size": 11},
        "tickfont": {"size": 10},
    }
    note = style.heading(f"{len(rows):,} of {wanted:,} lines drawn, the best among them", 0, 0)
    notes = [note | {"yanchor": "top", "yshift": -4, "opacity": 0.7}] * (len(rows) < wanted)
    layout = {"margin": {"l": 30, "r": 32, "t": 50, "b": 22}, "annotations": notes}
    return {"data": [trace], "layout": layout}
