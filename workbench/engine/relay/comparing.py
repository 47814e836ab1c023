"""Whether several formulations compute the same thing."""

from collections.abc import Callable
from typing import Any

METHODS: list[Callable[..., Any]] = []
