"""Asks the engine for kernels, and remembers the latest."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from workbench import wording
from workbench.engine import client
from workbench.errors import InputError, InvalidConfigError
from workbench.kernels import Kernel
from workbench.space import Config
from workbench.space.region import dials
from workbench.templates import anatomy
from workbench.templates.tiled import Tiled

if TYPE_CHECKING:
    from workbench.tasks.task import Task

_KEPT = 64
_latest: OrderedDict[Hashable, Kernel] = OrderedDict()
_lock = threading.Lock()
_reader = client.Standby(most_calls=50)  # Someone is waiting for each answer.
_most_seconds = ContextVar("most_seconds", default=0.0)


@contextlib.contextmanager
def hurried(seconds: float) -> Iterator[None]:
    """In this block, a config that takes longer to build counts as invalid."""
    token = _most_seconds.set(seconds)
    try:
        yield
    finally:
        _most_seconds.reset(token)


def _key(task: Task, config: Config | None) -> Hashable:
    """An op's task has the same kernels when it is opened again. A user's code may not."""
    is_ours = task.op and task.has_code and not task.custom
    which = (type(task), repr((task.op, task.identity))) if is_ours else task
    return which, config, config and repr((config.index, config.payload))


def remembered(task: Task, config: Config | None) -> Kernel | None:
    key = _key(task, config)
    with _lock:
        if key in _latest:
            _latest.move_to_end(key)
        return _latest.get(key)


def read(task: Task, config: Config | None, check: bool, on_early: client.OnEvent = None) -> Kernel:
    """`on_early` gets each `Part` of it, ahead of the whole."""
    if (kernel := remembered(task, config)) is None:
        kernel = _generate(task, config, check, on_early)
        with _lock:
            _latest[_key(task, config)] = kernel
            while len(_latest) > _KEPT:
                _latest.popitem(last=False)
    if check and kernel.problem:
        raise InvalidConfigError(kernel.problem)
    return kernel


def _generate(task: Task, config: Config | None, check: bool, on_early: client.OnEvent) -> Kernel:
    engine = client.methods(lambda call: _reader.call(task.engine, call, on_early))
    try:
        previews = client.scratch() if on_early else None
        described = task.for_engine()
        if seconds := _most_seconds.get():
            described = described | {"read_seconds": seconds}
        found = engine.read_kernel(described, config, check, previews)
    except client.WorkerDiedError as death:
        raise InvalidConfigError(f"TVM could not build it. {death}") from None
    arch, kind = task.target.arch, task.target.kind
    launches = tuple(dataclasses.replace(one, arch=arch, kind=kind) for one in found.launches)
    config = found.config if config is None else config
    if isinstance(template := task.our_template, Tiled):
        found = dataclasses.replace(found, tiling=anatomy.tiling(template.plan(config)))
    return dataclasses.replace(found, task=task.name, config=config, launches=launches)


def compiles_alike(task: Task, kernel: Kernel, source: str) -> bool | None:
    """Whether `source` gives the very machine code of `kernel`; None where it has none."""
    if kernel.cubin is None:
        return None
    arch = task.target.arch or kernel.launches[0].arch  # A log's target may name none.
    return client.relay.compile_alike(source, kernel.source, arch or "")


def nearest_valid(task: Task, config: Config, keep: Sequence[str]) -> Config:
    for name in keep:
        if name not in (known := dials(task.space)):
            raise InputError("keep", wording.unknown("knob", name, known))
    engine, knobs = client.engine(task.engine), list(task.space.knobs)
    try:
        index = engine.nearest_valid(task.for_engine(), knobs, config.index or 0, list(keep))
    except client.WorkerDiedError as death:
        raise InvalidConfigError(f"No valid config was found near this one. {death}") from None
    if index is None:
        raise InvalidConfigError("No valid config was found near this one.")
    return task.space[index]
