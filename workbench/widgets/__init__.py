"""The panel. Widgets hold the selection and call the layers below; they decide nothing else."""

from workbench.widgets.panel import Workbench
from workbench.widgets.run_view import show_run

__all__ = ["Workbench", "show_run"]
