"""Compiles CUDA with the workbench's NVRTC, and records what a build generates."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tvm
from tvm import tirx

from workbench.cuda import cards, compiler, nvrtc
from workbench.engine import launches
from workbench.errors import InvalidConfigError
from workbench.kernels import Launch
from workbench.targets import Target, limits

_BUILD = "target.build.cuda"
_build = tvm.get_global_func(_BUILD)
# TVM takes its integers from NVIDIA's C++ library, whose headers NVRTC's package does not bring.
_LIBRARY_TYPES = re.compile(r" *#include <cuda/std/cstdint>.*?namespace std \{.*?\}\n", re.DOTALL)
_PLAIN_TYPES = "".join(
    f"  typedef signed {kind} int{bits}_t; typedef unsigned {kind} uint{bits}_t;\n"
    for bits, kind in {8: "char", 16: "short", 32: "int", 64: "long long"}.items()
)
_NO_PIPELINE = "its sketch pipelines the loads, which TVM cannot do with these tiles; try sketch 0"


@dataclass
class Generated:
    """What one build produced, as far as it got."""

    arch: str | None = None
    launches: list[Launch] = field(default_factory=list)
    source: str | None = None
    compiled: nvrtc.Compiled | None = None
    error: Exception | None = None  # TVM would turn it into one of its own.
    checks: bool = True  # Whether the build ends at a launch that breaks a limit.

    @property
    def allowed(self) -> limits.Limits:
        return limits.of(Target(f"cuda -arch={self.arch}", "cuda", "")) or limits.CUDA


_made = Generated()


@contextlib.contextmanager
def recording(target: tvm.target.Target, check: bool = True) -> Iterator[Generated]:
    """Surrounds a build. Raises InvalidConfigError where its kernels could not be launched."""
    global _made
    _made = made = Generated(target.attrs.get("arch"), checks=check)
    try:
        yield made
    except Exception as error:
        if "pipeline_stages.size()" in str(error):
            raise InvalidConfigError(_NO_PIPELINE) from None
        raise made.error or error from None
    finally:
        _made = Generated()


def _observed(kernels: tvm.IRModule, target: tvm.target.Target) -> Any:
    try:
        found = (_launch(name.name_hint, one) for name, one in kernels.functions.items())
        _made.launches = sorted(found, key=lambda launch: launches.launch_order(launch.name))
        if _made.checks and (problem := exceeded(_made)):
            raise InvalidConfigError(problem)
        module = _build(kernels, target)
        if _made.source is None:  # With no driver, TVM keeps the source and compiles nothing.
            _compile(module.inspect_source("cuda"))
    except Exception as error:
        _made.error = _made.error or error
        raise
    return module


def _compile(source: str) -> bytearray:
    """TVM also calls this as it loads a module that holds only source."""
    _made.source = _LIBRARY_TYPES.sub(_PLAIN_TYPES, str(source), count=1)
    try:
        arch = _made.arch or f"sm_{cards.installed().cards[0].capability}"
        _made.compiled = compiler.compile_source(_made.source, str(arch))
    except Exception as error:
        _made.launches = launches.with_refusal(_made.launches, error)
        problem = exceeded(_made)
        _made.error = InvalidConfigError(problem) if problem else error
        raise
    _made.launches = launches.with_report(_made.launches, _made.compiled)
    return bytearray(_made.compiled.cubin)


def exceeded(made: Generated) -> str | None:
    return launches.exceeded(made.launches, made.allowed)


def _launch(name: str, kernel: tirx.PrimFunc) -> Launch:
    """Threads and shared memory are declared outside every loop, and a body can be very long."""
    extents, shared, dynamic, statements = {}, 0, 0, [kernel.body]
    while statements:
        statement = statements.pop()
        if isinstance(statement, tirx.SeqStmt):
            statements.extend(statement.seq)
        elif isinstance(statement, tirx.AllocBuffer) and "shared" in statement.buffer.scope():
            size = tvm.DataType(str(statement.buffer.dtype)).itemsize
            size *= math.prod(map(int, statement.buffer.shape))
            shared += size
            dynamic += size if statement.buffer.scope() == "shared.dyn" else 0
        elif isinstance(statement, tirx.AttrStmt):
            if statement.attr_key == "thread_extent":
                extents[str(statement.node.thread_tag)] = int(statement.value)
            statements.append(statement.body)
    grid, block = map(tuple, limits.grid_and_block(extents))
    return Launch(str(name), grid, block, shared_bytes=shared, dynamic_shared_bytes=dynamic)


tvm.register_global_func(_BUILD, _observed, override=True)
tvm.register_global_func("tvm_callback_cuda_compile", _compile, override=True)
