from collections.abc import Callable
from typing import Any

METHODS: list[Callable[..., Any]] = []
