"""Asks OpenCL for its devices, and prints them as JSON. It runs as a script, by itself."""

import ctypes
import json
from typing import Any

LIBRARY = "libOpenCL.so.1"
NO_LIBRARY = f"{LIBRARY} was not found"

_CPU, _GPU = 2, 4
_NAME, _VERSION, _EXTENSIONS = 0x102B, 0x102F, 0x1030
_GLOBAL_MEMORY, _LOCAL_MEMORY = 0x101F, 0x1023
_WORK_GROUP = 0x1004


def _handles(function: Any, *arguments: Any) -> list[ctypes.c_void_p]:
    found, count = (ctypes.c_void_p * 64)(), ctypes.c_uint()
    failed = function(*arguments, len(found), found, ctypes.byref(count))
    return [] if failed else [ctypes.c_void_p(one) for one in found[: count.value]]


def _info(function: Any, handle: ctypes.c_void_p, code: int, value: Any) -> Any:
    function(handle, code, ctypes.c_size_t(ctypes.sizeof(value)), ctypes.byref(value), None)
    return value


def _text(function: Any, handle: ctypes.c_void_p, code: int) -> str:
    text = _info(function, handle, code, ctypes.create_string_buffer(2**16))
    return str(text.value.decode(errors="replace").strip())


def _devices(cl: ctypes.CDLL, kind: int) -> list[dict[str, Any]]:
    ask = cl.clGetDeviceInfo
    return [
        {
            "name": _text(ask, device, _NAME),
            "is_cpu": kind == _CPU,
            "has_float16": "cl_khr_fp16" in _text(ask, device, _EXTENSIONS),
            "memory_bytes": _info(ask, device, _GLOBAL_MEMORY, ctypes.c_uint64()).value,
            "local_bytes": _info(ask, device, _LOCAL_MEMORY, ctypes.c_uint64()).value,
            "work_group": _info(ask, device, _WORK_GROUP, ctypes.c_size_t()).value,
        }
        for platform in reversed(_handles(cl.clGetPlatformIDs))
        for device in _handles(cl.clGetDeviceIDs, platform, ctypes.c_uint64(kind))
        if not _text(ask, device, _VERSION).startswith(("OpenCL 1.0", "OpenCL 1.1"))
    ]


def describe() -> dict[str, Any]:
    """As TVM lists them: GPUs or else processors, of OpenCL 1.2 and up, last platform first."""
    try:
        cl = ctypes.CDLL(LIBRARY)
    except OSError:
        return {"problem": NO_LIBRARY}
    devices = _devices(cl, _GPU) or _devices(cl, _CPU)
    return {"devices": devices} if devices else {"problem": "no OpenCL driver offers one"}


if __name__ == "__main__":
    print(json.dumps(describe()))
