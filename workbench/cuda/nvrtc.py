"""Compiles CUDA source to machine code with NVRTC, and reads the compiler's report."""

import ctypes
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from workbench.cuda.toolkit import Toolkit, compiled_arch

FILE_NAME = "/kernel.cu"  # A relative one would put the current folder into the code.
# TVM writes its PTX instructions with GCC's spellings, which nvcc knows and NVRTC does not.
_DEFINES = ("-D__asm__=asm", "-D__volatile__=volatile")
_MANY_KERNELS = 12


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str
    log: str

    @property
    def release(self) -> str:
        """Of the CUDA that compiled it, such as "13"."""
        return str(re.findall(r"release (\d+)", self.ptx)[0])


@cache
def _load(path: Path) -> ctypes.CDLL:
    # NVRTC opens its companion by name, which fails outside the loader's search path.
    for builtins in sorted(path.parent.glob("libnvrtc-builtins.so.*"))[:1]:
        ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(path))


def _release(library: ctypes.CDLL) -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _output(library: ctypes.CDLL, program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(library, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def compile_source(toolkit: Toolkit, source: str, arch: str, with_lines: bool = False) -> Compiled:
    library = _load(toolkit.nvrtc)
    options = [f"-arch={compiled_arch(arch)}", "--ptxas-options=-v", *_DEFINES]
    options += [f"-I{folder}" for folder in toolkit.includes]
    if with_lines:
        options.append("-lineinfo")
    if _release(library) >= (12, 9):
        options.append("--no-cache")  # A cached compilation comes with no report.
        if source.count("__global__") > _MANY_KERNELS:
            options.append("--split-compile=0")  # A model's kernels, on every core.
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    program = ctypes.c_void_p()
    library.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), FILE_NAME.encode(), 0, None, None
    )
    try:
        status = library.nvrtcCompileProgram(program, len(options), encoded)
        log = _output(library, program, "ProgramLog").replace(b"\0", b"").decode(errors="replace")
        if status:
            errors = [line for line in log.splitlines() if "error" in line.lower()]
            raise CompileError(
                " ".join((errors or [log])[0].split()).replace(FILE_NAME, FILE_NAME[1:])
            )
        ptx = _output(library, program, "PTX").rstrip(b"\0").decode()
        return Compiled(_output(library, program, "CUBIN"), ptx, log)
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def resources(log: str) -> dict[str, list[int]]:
    """Each kernel's registers, and bytes of static shared memory and of spills, from ptxas."""
    patterns = r"Used (\d+) registers", r"(\d+) bytes smem", r"(\d+) bytes spill stores"
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        name: [int(found[1]) if (found := re.search(one, text)) else 0 for one in patterns]
        for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
