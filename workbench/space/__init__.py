"""Knobs, configs and config spaces, as plain data."""

from workbench.space.config import Config
from workbench.space.knob import Knob
from workbench.space.space import Space

__all__ = ["Config", "Knob", "Space"]
