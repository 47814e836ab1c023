"""One knob, or any other column, against time."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from workbench.charts import style
from workbench.charts.view import View
from workbench.runs import Run, Trial
from workbench.tasks import Task


def scatter(
    run: Run,
    x: str | None = None,
    *,
    task: Task | str | None = None,
    selected: Iterable[Trial | int] | None = None,
    measure: str | None = None,
    log: bool = True,
) -> style.Figure:
    """A dot for each trial that has both `x` and `measure`. Those not selected are grey."""
    view = View.of(run, task, selected, measure, log)
    return style.figure(spec(view, x or view.default_dials()[0]), view.title)


def inside(view: View, x: str, xs: Sequence[float], ys: Sequence[float]) -> np.ndarray:
    """Which trials lie within an outline on the chart, those too that are not drawn."""
    across, up = view.axis(x), view.axis(view.measure.name)
    px, py = across.place(across.cartesian()[0]), up.place(up.cartesian()[0])
    corners = list(zip(across.place(np.array(xs)), up.place(np.array(ys)), strict=True))
    within = np.zeros(len(px), dtype=bool)
    for (x0, y0), (x1, y1) in itertools.pairwise([*corners, corners[0]]):
        if y0 != y1:  # A point is inside where a ray from it crosses an odd number of edges.
            within ^= ((y0 > py) != (y1 > py)) & (px < x0 + (py - y0) * (x1 - x0) / (y1 - y0))
    return within


def _thinned(view: View, x: str, rows: np.ndarray, most: int) -> np.ndarray:
    """Of the dots that would lie on top of each other, the best."""
    if len(rows) <= most:
        return rows
    spots = []
    for axis in (view.axis(x), view.axis(view.measure.name)):
        along = axis.place(axis.cartesian()[0][rows])
        spots.append((along - along.min()) / (np.ptp(along) or 1))
    rows_by_merit = np.argsort(-view.goodness[rows])
    for cells in (160, 96, 64, 48, 36, 28, 23, 19):
        keys = (spots[0] * cells).astype(int) * (cells + 1) + (spots[1] * cells).astype(int)
        kept = rows_by_merit[np.unique(keys[rows_by_merit], return_index=True)[1]]
        if len(kept) <= most:
            break
    return np.sort(rows[kept])


def spec(view: View, x: str, most_dots: int = 5000) -> style.Spec:
    xs, x_axis = view.axis(x, "x").cartesian()
    ys, y_axis = view.axis(view.measure.name).cartesian()
    shown = ~np.isnan(xs) & ~np.isnan(ys)
    if not shown.any():
        return style.blank("No trial has both." if len(view.frame) else "No trials yet.")

    def dots(mask: np.ndarray, **looks: object) -> style.Spec:
        rows = _thinned(view, x, np.flatnonzero(mask & shown), most_dots)
        values = {"x": xs[rows], "y": ys[rows], "customdata": view.frame.numbers[rows]}
        figure = "" if view.measure.levels else ": %{y:,.4~r}"
        hover = {"hovertemplate": f"trial %{{customdata}}{figure}<extra></extra>"}
        return {"type": "scatter", "mode": "markers", **values, **hover, **looks}

    ringed = dots(view.frame.numbers == view.trial, **style.RING)
    del ringed["hovertemplate"]
    data = [
        dots(~view.mask, marker={"color": style.FADED, "size": 5}),
        dots(view.mask, marker={"color": "rgba(43, 143, 208, 0.7)", "size": 6}),
        ringed,
    ]
    layout = {
        "xaxis": x_axis,
        "yaxis": y_axis,
        "showlegend": False,
        "dragmode": "lasso",
        "hovermode": "closest",
        "margin": style.margin(22),
        "uirevision": f"{id(view.run)} {x} {view.measure.name} {view.log}",
    }
    return {"data": data, "layout": layout}
