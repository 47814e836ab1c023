"""The panel. Widgets hold the selection and call the layers below; they decide nothing else."""

from workbench.widgets.comparison import show_comparison
from workbench.widgets.panel import Workbench
from workbench.widgets.standalone import show_race, show_run, show_sweep

__all__ = ["Workbench", "show_comparison", "show_race", "show_run", "show_sweep"]
