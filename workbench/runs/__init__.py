"""Runs and their trials: live, reopened or replayed."""

from workbench.runs.run import Run
from workbench.runs.trial import Trial

__all__ = ["Run", "Trial"]
