"""Writes a built module as object files, whose CUDA is machine code even where there is no GPU."""

import io
import struct
from pathlib import Path
from typing import Any

import tvm


def save(module: tvm.runtime.Module, cubin: bytes | None, folder: Path) -> list[str]:
    """The host's code, then the VM's program with any kernels. They link into one library."""
    (code,) = module._collect_dso_modules()
    packed = tvm.get_global_func("runtime.ModulePackImportsToTensor")(module).numpy().tobytes()
    if cubin is not None:
        packed = _with_cubin(packed, cubin)
    host = code.get_function("_get_target_string")()
    blob = tvm.get_global_func("codegen.codegen_blob")(packed, False, host, "")
    paths = [str(folder / name) for name in ("library.o", "packed.o")]
    code.write_to_file(paths[0])
    blob.write_to_file(paths[1])
    return paths


def _with_cubin(packed: bytes, cubin: bytes) -> bytes:
    """With no driver TVM packs source, which only its Python can compile as the library loads.

    The layout is that of `ProcessLibraryBin` in tvm-ffi: a length, two arrays, and the modules.
    """
    stream = io.BytesIO(packed[8:])
    for _ in range(2):
        stream.read(8 * _length(stream))
    made = packed[8 : 8 + stream.tell()]
    while stream.tell() < len(packed) - 8:
        made += _sized(kind := _string(stream))
        if kind != b"_lib":
            module = _string(stream)
            made += _sized(_compiled(module, cubin) if kind == b"cuda" else module)
    return _sized(made)


def _compiled(module: bytes, cubin: bytes) -> bytes:
    """A CUDA module is its format, a table of its kernels, and its code."""
    stream = io.BytesIO(module)
    if _string(stream) != b"cuda":
        return module
    rest = stream.read()
    code_at = next(i for i in range(len(rest)) if _is_last_string(rest, i))
    return _sized(b"cubin") + rest[:code_at] + _sized(cubin)


def _is_last_string(data: bytes, at: int) -> bool:
    return data[at : at + 8] == struct.pack("<Q", len(data) - at - 8)


def _length(stream: io.BytesIO) -> Any:
    return struct.unpack("<Q", stream.read(8))[0]


def _string(stream: io.BytesIO) -> bytes:
    return stream.read(_length(stream))


def _sized(data: bytes) -> bytes:
    return struct.pack("<Q", len(data)) + data
