"""Runs as plotly figures. Nothing here needs a notebook."""

from workbench.charts.progress_figure import progress

__all__ = ["progress"]
