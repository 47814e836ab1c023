"""Two columns against each other, and the best that was found for each pairing."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import wording
from workbench.charts import style
from workbench.charts.axes import Bins
from workbench.charts.view import View
from workbench.runs import Run, Trial
from workbench.tasks import Task


def heatmap(
    run: Run,
    x: str | None = None,
    y: str | None = None,
    *,
    task: Task | str | None = None,
    selected: Iterable[Trial | int] | None = None,
    measure: str | None = None,
    log: bool = True,
) -> style.Figure:
    """Each cell has its best `measure`, or for "valid" its valid share. × is where all failed."""
    view = View.of(run, task, selected, measure, log)
    first, second = view.default_dials()[:2]
    return style.figure(spec(view, x or first, y or second), view.title)


@dataclass(frozen=True)
class Grid:
    """A cell's number counts across, then up."""

    across: Bins
    up: Bins

    @classmethod
    def of(cls, view: View, x: str, y: str) -> "Grid":
        return cls(view.axis(x, "x").bins(), view.axis(y, "y").bins())

    @property
    def cells(self) -> np.ndarray:
        """Each trial's cell, or -1."""
        placed = (self.across.places >= 0) & (self.up.places >= 0)
        return np.where(placed, self.up.places * len(self.across) + self.across.places, -1)

    def conditions(self, cell: int) -> dict[str, Any]:
        row, place = divmod(cell, len(self.across))
        pairs = (self.across, place), (self.up, row)
        return {bins.column.name: bins.conditions[at] for bins, at in pairs}

    def rows(self, cells: Sequence[int]) -> np.ndarray:
        return np.isin(self.cells, cells)


def _summary(view: View, rows: np.ndarray) -> tuple[float, str]:
    """A cell's colour, and its figure in words."""
    measure, values = view.measure, view.measure.values[rows]
    if measure.name == "valid":
        return float(values.mean()), f"{values.mean():.0%} valid"
    if np.isnan(values).all():
        return np.nan, "all failed"
    best = view.best_of(values[~np.isnan(values)])
    spelled = measure.spell(measure.levels[int(best)] if measure.levels else best)
    return float(np.nanmax(view.goodness[rows])), f"best {measure.label} {spelled}"


def spec(view: View, x: str, y: str, key: bool = True) -> style.Spec:
    grid = Grid.of(view, x, y)
    # Cells outside this chart's own conditions stay, faded, so that another can be chosen.
    context = view.mask_without(x, y)
    cells = grid.cells
    rows = np.flatnonzero(context & (cells >= 0))
    if not len(rows):
        return style.blank("No selected trial has both." if len(view.frame) else "No trials yet.")
    rows = rows[np.argsort(cells[rows], kind="stable")]
    filled, starts = np.unique(cells[rows], return_index=True)
    groups = [rows[a:b] for a, b in itertools.pairwise([*starts, len(rows)])]
    colours, figures = zip(*(_summary(view, group) for group in groups), strict=True)
    chosen = np.array([view.mask[group].any() for group in groups])
    ups, acrosses = np.divmod(filled, len(grid.across))

    def layer(shown: np.ndarray, opacity: float) -> style.Spec:
        z = np.full((len(grid.up), len(grid.across)), None)
        shown = shown & ~np.isnan(colours)
        z[ups[shown], acrosses[shown]] = np.round(colours, 3)[shown]
        looks = {"colorscale": style.WORST_TO_BEST, "zmin": 0, "zmax": 1, "opacity": opacity}
        quiet = {"showscale": False, "hoverinfo": "skip", "xgap": 1, "ygap": 1}
        return {"type": "heatmap", "z": z.tolist(), **looks, **quiet}

    across, up = ([bins.words(i) for i in range(len(bins))] for bins in (grid.across, grid.up))
    hovers = [
        f"{style.text(grid.across.column.label)} {style.text(across[i])}<br>"
        f"{style.text(grid.up.column.label)} {style.text(up[j])}<br>"
        f"{style.text(figure)}, of {wording.count(len(group), 'trial')}"
        for i, j, figure, group in zip(acrosses, ups, figures, groups, strict=True)
    ]
    # A heat map cannot be lassoed, but a marker on each cell can.
    crosses = {"symbol": "x-thin", "size": 7, "line": {"width": 1.5, "color": style.FAILED_COLOUR}}
    markers = {
        "type": "scatter",
        "mode": "markers",
        "x": acrosses.tolist(),
        "y": ups.tolist(),
        "customdata": filled.tolist(),
        "marker": crosses | {"opacity": np.isnan(colours).astype(int).tolist()},
        "text": hovers,
        "hovertemplate": "%{text}<extra></extra>",
    }

    def axis(bins: Bins) -> style.Spec:
        return style.titled(bins.column.label, range=[-0.5, len(bins) - 0.5], **bins.ticks())

    layout: style.Spec = {
        "xaxis": axis(grid.across),
        "yaxis": axis(grid.up),
        "showlegend": False,
        "dragmode": "select",
        "hovermode": "closest",
        "margin": style.margin(22),
    }
    if np.isnan(colours).any():
        layout["annotations"] = [style.heading("× where every trial failed") | {"opacity": 0.7}]
    front = layer(chosen, 1) | {"showscale": key, "colorbar": style.KEY | {"xpad": 2}}
    return {"data": [layer(~chosen, 0.2), front, markers], "layout": layout}
