"""`wb.template`, for a cell that is run again and again. This runs in the user's process."""

from collections.abc import Callable
from typing import Any

from tvm import autotvm
from tvm.autotvm.task.task import TASK_TABLE

from workbench import wording
from workbench.errors import InputError
from workbench.ops import functions


def template(name: Any = None, *, reference: Callable[..., Any] | None = None) -> Any:
    """`@autotvm.template`, except that it replaces an earlier template of the same name.

    The name is by default the function's. `reference` computes the outputs from numpy inputs.
    """
    if callable(name):
        return template(reference=reference)(name)
    if not isinstance(name, str | None):
        raise InputError("name", f"needs a string, not {wording.quoted(name)}")

    def register(function: Callable[..., Any]) -> Any:
        _forget(chosen := name or function.__name__)
        registered = autotvm.template(chosen)(function)
        setattr(registered, functions.REFERENCE, reference)
        return registered

    return register


def _forget(name: str) -> None:
    if (earlier := TASK_TABLE.get(name)) is None:
        return
    owner = getattr(earlier.fcustomized or earlier.fcompute, "__module__", "")
    if owner and owner.startswith("tvm."):
        raise InputError("name", f"{name} is one of TVM's own templates; choose another name")
    del TASK_TABLE[name]
    # An untuned build remembers its fallback config, which has the old knobs.
    context = autotvm.DispatchContext.current
    while context is not None:
        memory = getattr(context, "memory", {})
        for key in [key for key in memory if key[1][0] == name]:
            del memory[key]
        context = getattr(context, "_old_ctx", None)
