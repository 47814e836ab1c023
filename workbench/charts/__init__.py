"""Runs and kernels as plotly figures. Nothing here needs a notebook."""

from workbench.charts.bench_figures import bench, sweep
from workbench.charts.comparing_figures import compare, predictions
from workbench.charts.convergence_figure import convergence
from workbench.charts.device_figures import occupancy, roofline
from workbench.charts.heatmap_figure import heatmap
from workbench.charts.importance_figure import importance
from workbench.charts.landscape_figure import landscape
from workbench.charts.outcome_figures import failures, survey
from workbench.charts.parallel_figure import parallel
from workbench.charts.progress_figure import progress
from workbench.charts.scatter_figure import scatter
from workbench.charts.tiling_figure import tiling

__all__ = [
    "bench",
    "compare",
    "convergence",
    "failures",
    "heatmap",
    "importance",
    "landscape",
    "occupancy",
    "parallel",
    "predictions",
    "progress",
    "roofline",
    "scatter",
    "survey",
    "sweep",
    "tiling",
]
