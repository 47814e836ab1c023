"""Makes `tvm.build` work for CUDA in this process, and records what it generates."""

import contextlib
import ctypes
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import tvm

from workbench.cuda import cards, compiler, driver, nvrtc, toolkit
from workbench.engine.launches import launch_order
from workbench.engine.relay import nan_keeping, our_templates, setup
from workbench.engine.relay.bridge.library import Bridge
from workbench.errors import UnavailableError

_BUILD = "target.build.cuda"
_POSTPROCESS = "tvm_callback_cuda_postproc"


@dataclass
class Generated:
    """What one build produced, as far as it got."""

    kernels: tvm.IRModule | None = None
    source: str | None = None
    compiled: nvrtc.Compiled | None = None
    error: nvrtc.CompileError | None = None
    on_source: Callable[[str], None] | None = None  # Hears of the source before it is compiled.


_recording: Generated | None = None


@cache
def is_native() -> bool:
    """Whether this TVM was itself built with CUDA, and so needs nothing from us."""
    return tvm.get_global_func(_BUILD, allow_missing=True) is not None


def bridge_toolkit() -> toolkit.Toolkit:
    installed = cards.installed()
    if found := toolkit.for_bridge(compiler.toolkits(), installed):
        return found
    remedy = toolkit.remedy(installed)
    raise UnavailableError(f"CUDA's headers and runtime were not found. {remedy}")


def bridge(found: toolkit.Toolkit) -> Bridge:
    """It joins TVM's CUDA code generator to its CUDA runtime. See bridge/cuda.cc."""
    if not sys.platform.startswith("linux"):
        raise UnavailableError("CUDA needs Linux or WSL2.")
    parts = ("cuda_module.cc", "cuda_device_api.cc")
    linked = (found.cudart,) if found.cudart else ()
    return Bridge("CUDA", parts, tuple(found.includes), linked, found.major)


def load_bridge() -> None:
    library = bridge(found := bridge_toolkit())
    with contextlib.suppress(OSError):  # With no driver, everything but running still works.
        ctypes.CDLL(driver.LIBRARY, ctypes.RTLD_GLOBAL)
    ctypes.CDLL(str(found.cudart))
    library.load()


@cache
def enable() -> None:
    if not is_native():
        load_bridge()
        tvm.register_func(_BUILD, _build, override=True)
    else:
        nan_keeping.before_generator("cuda")
        theirs = tvm.get_global_func(_POSTPROCESS, allow_missing=True) or (lambda text, _: text)
        tvm.register_func(
            _POSTPROCESS, lambda text, target: theirs(our_templates.spliced(text), target), True
        )


def _build(kernels: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    made = _recording or Generated()
    functions = nan_keeping.kept(kernels, "cuda").functions
    in_order = sorted(functions.items(), key=lambda item: launch_order(item[0].name_hint))
    written = tvm.get_global_func("workbench.write_cuda_source")(in_order)
    made.source = our_templates.spliced(written)
    if postprocess := tvm.get_global_func(_POSTPROCESS, allow_missing=True):
        made.source = str(postprocess(made.source, target))
    if made.on_source:
        made.on_source(made.source)
    make_module = tvm.get_global_func("workbench.make_cuda_module")
    try:
        made.compiled = compiler.compile_source(made.source, target.arch)
    except UnavailableError as error:
        warnings.warn(f"This module holds CUDA source only, and cannot run. {error}", stacklevel=1)
        return make_module(kernels, made.source, "cu", made.source)
    return make_module(kernels, made.source, "cubin", bytearray(made.compiled.cubin))


@cache
def _observe_builds() -> None:
    enable()
    build = tvm.get_global_func(_BUILD)

    def observed(kernels: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
        made = _recording or Generated()
        made.kernels = kernels
        if not is_native():
            return _build(kernels, target)
        module = build(kernels, target)
        made.source = module.get_source()
        if made.on_source:
            made.on_source(made.source)
        return module

    tvm.register_func(_BUILD, observed, override=True)


@contextlib.contextmanager
def recording() -> Iterator[Generated]:
    """For the workbench's own workers: fills in what the builds in this block generate."""
    global _recording
    _observe_builds()
    _recording = Generated()
    try:
        yield _recording
    finally:
        _recording = None


@cache
def enable_with_children() -> None:
    """Also covers the worker processes that stock builders, runners and RPC servers start."""
    enable()
    setup.apply()
    setup.start_children_with(enable_with_children)
