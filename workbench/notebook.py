"""The little that the lower layers need to know about IPython, without importing it."""

import sys
import weakref
from collections.abc import Callable
from typing import Any


def shell() -> Any:
    """The Jupyter kernel's shell, or None in a script or a terminal."""
    ipython = sys.modules.get("IPython")
    found = ipython.get_ipython() if ipython else None
    return found if hasattr(found, "kernel") else None


def after_each_cell(method: Callable[[bool], None]) -> None:
    """Calls `method` with whether each cell succeeded, for as long as its object lives."""
    reference = weakref.WeakMethod(method)

    def relay(result: Any) -> None:
        if alive := reference():
            alive(result is not None and result.success)
        else:
            shell().events.unregister("post_run_cell", relay)

    shell().events.register("post_run_cell", relay)


def name_for(value: object, stem: str) -> str:
    """What the notebook calls it. One that has no name there is given one."""
    variables = vars(sys.modules["__main__"])
    names = (name for name, one in list(variables.items()) if one is value and name[0] != "_")
    variables.setdefault(name := next(names, f"{stem}_{id(value):x}"), value)
    return name
