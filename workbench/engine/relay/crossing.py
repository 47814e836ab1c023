"""Builds for machines other than this one."""

from collections.abc import Callable
from typing import Any

METHODS: list[Callable[..., Any]] = []
