"""How fast an op is, with no tuning: each implementation, beside saved runs and PyTorch."""

from workbench.benching.calls import bench, sweep
from workbench.benching.results import Bench, Row, Sweep

__all__ = ["Bench", "Row", "Sweep", "bench", "sweep"]
