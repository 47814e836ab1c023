"""The one place where lower packages reach higher ones, and only when a user calls on them.

`task.tune()`, `run.export()` and the notebook displays are shortcuts to work that is done above
their own package. They name its module here, and it is imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench import backends, exporting, widgets
    from workbench.tuning import (
        by_hand,
        model_session,
        observers,
        own_searchers,
        resumption,
        session,
        surveys,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        is_package = name in ("backends", "exporting", "widgets")
        return importlib.import_module(f"workbench.{name if is_package else f'tuning.{name}'}")


__all__ = [
    "backends",
    "by_hand",
    "exporting",
    "model_session",
    "observers",
    "own_searchers",
    "resumption",
    "session",
    "surveys",
    "widgets",
]
