"""Where a kernel runs: targets, presets, and the limits of devices."""

from workbench.targets.target import Target

__all__ = ["Target"]
