"""Cuts what TVM spends on its own plumbing, in our processes only. No result changes."""

import contextlib
import ctypes
import resource
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import tvm
from tvm._ffi._ctypes.types import RETURN_SWITCH, TVMValue
from tvm._ffi.base import _LIB, raise_last_ffi_error
from tvm._ffi.runtime_ctypes import ArgTypeCode


def drop_stack_traces() -> None:
    """No message shows TVM's C++ frames, and reading their names takes 0.2 s and 40 MB.

    TVM tries that at its first error, and never again if it cannot open a file. So no other
    thread may be at work.
    """
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with contextlib.suppress(tvm.TVMError, ValueError):
            tvm.tir.IntImm("float32", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def read_nodes_directly() -> None:
    """The wheel has no compiled bindings, and works out each argument's type in Python.

    Most calls read a node's field or an array's item, where the types are known.
    """
    if "_ctypes" not in tvm.Object.__base__.__module__:
        return
    field = _reader("node.NodeGetAttr", ArgTypeCode.STR)
    item = _reader("runtime.ArrayGetItem", ArgTypeCode.INT)
    length = _reader("runtime.ArraySize")
    texts = cache(lambda name: ctypes.create_string_buffer(name.encode()))

    def attribute(node: tvm.Object, name: str) -> Any:
        if name != "handle":  # Which a node lacks until it is made.
            try:
                return field(node, ctypes.addressof(texts(name)))
            except AttributeError:
                pass
        raise AttributeError(f"{type(node)} has no attribute {name}")

    tvm.Object.__getattr__ = attribute
    tvm.ir.Array.__len__ = length
    tvm.ir.Array.__iter__ = lambda array: map(partial(item, array), range(length(array)))


def _reader(name: str, *more: int) -> Callable[..., Any]:
    """Calls TVM's function with a node, and with a second value if `more` has its type."""
    function, kinds = tvm.get_global_func(name), (ArgTypeCode.OBJECT_HANDLE, *more)
    codes, count = struct.pack(f"{len(kinds)}i", *kinds), len(kinds)
    pack, call, at = struct.Struct("Qq").pack, _LIB.TVMFuncCall, ctypes.byref

    def read(node: tvm.Object, second: int = 0) -> Any:
        values, result, kind = pack(node.handle.value, second), TVMValue(), ctypes.c_int()
        if call(function.handle, values, codes, count, at(result), at(kind)):
            raise_last_ffi_error()
        return RETURN_SWITCH[kind.value](result)

    return read
