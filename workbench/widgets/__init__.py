"""The panel. Widgets hold the selection and call the layers below; they decide nothing else."""

from workbench.widgets.panel import Workbench
from workbench.widgets.standalone import show_race, show_run, show_sweep

__all__ = ["Workbench", "show_race", "show_run", "show_sweep"]
