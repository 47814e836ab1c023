"""Compiles CUDA with whichever toolkit here suits the card."""

import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from workbench.cuda import cards, nvrtc, toolkit
from workbench.errors import UnavailableError

_with_lines = ContextVar("with_lines", default=False)


@contextlib.contextmanager
def keeping_lines() -> Iterator[None]:
    """What is compiled in this block knows its lines of source. Its machine code is the same."""
    token = _with_lines.set(True)
    try:
        yield
    finally:
        _with_lines.reset(token)


@cache
def toolkits() -> list[toolkit.Toolkit]:
    return toolkit.discover()


def compile_source(source: str, arch: str, headers: str | None = None) -> nvrtc.Compiled:
    found = toolkit_for(arch)
    if headers:
        found = dataclasses.replace(found, includes=(*found.includes, Path(headers)))
    return nvrtc.compile_source(found, source, arch, _with_lines.get())


def toolkit_for(arch: str) -> toolkit.Toolkit:
    driver, capability = cards.installed(), toolkit.capability_of(arch)
    if found := toolkit.for_compiling(toolkits(), driver, capability):
        return found
    known = sorted({one for each in toolkits() for one in each.capabilities})
    if known and capability > known[0]:
        advice = f"It knows {', '.join(f'sm_{one}' for one in known)}."
    else:
        advice = toolkit.remedy(driver, capability)
    raise UnavailableError(f"No NVRTC here compiles for {arch}. {advice}")
