"""Builds for machines other than this one."""

from collections.abc import Callable
from typing import Any

from workbench.engine.relay import targeting

METHODS: list[Callable[..., Any]] = [
    targeting.this_processor,
    targeting.target_names,
    targeting.parse_target,
]
