"""What the workbench adds to TVM in a process: its repairs, then its own templates."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tvm.contrib import popen_pool

from workbench.engine.relay import our_templates, repairs


def apply() -> None:
    repairs.apply()
    our_templates.register()


@cache
def apply_with_children() -> None:
    """Also covers the worker processes that stock builders, runners and RPC servers start."""
    apply()
    start_children_with(apply_with_children)


def start_children_with(set_up: Callable[[], None]) -> None:
    """`set_up` crosses by name, so it must be at the top level of a module."""
    start = popen_pool.PopenWorker._start

    def start_and_set_up(worker: Any) -> None:
        if worker._proc is None:
            start(worker)
            worker.send(set_up)
            worker.recv()

    popen_pool.PopenWorker._start = start_and_set_up
