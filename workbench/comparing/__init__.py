"""Several ways to write one computation, side by side."""

from workbench.comparing.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
