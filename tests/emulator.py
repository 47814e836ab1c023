"""Compiles CUDA for this processor, under emulated_cuda.h."""

import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from support import ROOT

_FOLDER = tempfile.TemporaryDirectory()
_COMPILER = "g++", "-std=c++17", "-Og", "-w", "-fno-strict-aliasing", "-fPIC"


@cache
def _header(narrow):
    """Precompiled, since reading it would be half of each compilation."""
    header = shutil.copy(ROOT / "tests/emulated_cuda.h", Path(_FOLDER.name, f"{narrow}.h"))
    subprocess.run([*_COMPILER, f"-DNARROW={narrow}", "-xc++-header", header], check=True)
    return header


def library(source, file, narrow="half"):
    options = f"-DNARROW={narrow}", "-include", _header(narrow), "-shared", "-xc++", "-", "-o", file
    subprocess.run([*_COMPILER, *options], input=source, text=True, check=True)
    return ctypes.CDLL(file)
