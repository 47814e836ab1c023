"""Lets this process run OpenCL. Building it needs no runtime."""

import ctypes
import os
import re
import sys
from functools import cache

import tvm

from workbench.engine.relay import setup
from workbench.engine.relay.bridge.library import TVM, Bridge
from workbench.errors import UnavailableError
from workbench.targets import host, opencl, opencl_driver

_BUILD, _POSTPROCESS = "target.build.opencl", "tvm_callback_opencl_postproc"
# TVM spells these with two underscores where it means them, so a bare one is a tensor's name.
_KEYWORDS = re.compile(r"\b(kernel|global|local|constant|private|read_only|write_only)\b")


@cache
def is_native() -> bool:
    """Whether this TVM was itself built with OpenCL, and so needs nothing from us."""
    return tvm.get_global_func("device_api.opencl", allow_missing=True) is not None


def bridge() -> Bridge:
    """It holds TVM's OpenCL runtime. See bridge/opencl.cc."""
    if not sys.platform.startswith("linux"):
        raise UnavailableError(
            "The OpenCL bridge needs Linux or WSL2. Elsewhere, build TVM with USE_OPENCL=ON, or "
            "measure on another machine with wb.remote or --tracker."
        )
    parts = ("opencl_device_api.cc", "opencl_module.cc", "texture_pool.cc")
    return Bridge("OpenCL", parts, (TVM / "3rdparty/OpenCL-Headers",))


def _load_bridge() -> None:
    library = bridge()
    try:  # This is only the loader of drivers. It loads none until it is asked for a platform.
        ctypes.CDLL(opencl_driver.LIBRARY, ctypes.RTLD_GLOBAL)
    except OSError:
        raise UnavailableError(opencl.missing(opencl_driver.NO_LIBRARY)) from None
    library.load()


@cache
def enable() -> None:
    """Starts no OpenCL platform, so the process can still fork."""
    # PoCL would keep the kernel of every trial for good, and ignore a container's share of cores.
    os.environ.setdefault("POCL_KERNEL_CACHE", "0")
    os.environ.setdefault("POCL_MAX_PTHREAD_COUNT", str(host.cores()))
    if is_native():
        return
    _load_bridge()
    build, runnable = map(tvm.get_global_func, (_BUILD, "workbench.make_opencl_runnable"))
    tvm.register_func(_BUILD, lambda *given: runnable(build(*given)), override=True)


def avoid_keywords() -> None:
    """No driver compiles a tensor called `kernel`, which Mali's NHWC conv2d has while it tunes."""
    if tvm.get_global_func(_POSTPROCESS, allow_missing=True) is None:
        tvm.register_func(_POSTPROCESS, lambda source, _: _KEYWORDS.sub(r"\1_", str(source)))


def keep_files_in(folder: str) -> None:
    """Before OpenCL's first use. PoCL leaves files even with no cache, and more when killed."""
    os.environ.setdefault("POCL_CACHE_DIR", folder)


@cache
def enable_with_children() -> None:
    enable()
    setup.apply()
    avoid_keywords()
    if not is_native():
        setup.start_children_with(enable_with_children)
