"""Builds and loads the small library that gives TVM's wheel its CUDA back. See bridge.cc."""

import contextlib
import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import tvm

from workbench import folders, notices
from workbench.cuda import driver
from workbench.cuda.toolkit import Toolkit
from workbench.errors import UnavailableError

DISTRIBUTION, RELEASE = "xtc-tvm-python-bindings", "0.19.0.12"

_HERE = Path(__file__).parent
_TVM = Path(tvm.__file__).parent


def compiler() -> list[str] | None:
    for command in (os.environ.get("CXX", ""), "g++", "c++"):
        if (words := shlex.split(command)) and shutil.which(words[0]):
            return words
    return None


def _check_binary() -> None:
    if not sys.platform.startswith("linux"):
        raise UnavailableError("CUDA needs Linux or WSL2.")
    wheels = metadata.distributions(name=DISTRIBUTION, path=[str(_TVM.parent)])
    if [wheel.version for wheel in wheels] != [RELEASE] or os.environ.get("TVM_LIBRARY_PATH"):
        raise UnavailableError(
            f"The TVM in {_TVM} was built without CUDA, and the CUDA bridge fits only "
            f"{DISTRIBUTION} {RELEASE}. Install that, or build TVM with USE_CUDA=ON."
        )


def location(toolkit: Toolkit) -> Path:
    sources = [path.read_bytes() for path in (_HERE / "bridge.cc", Path(__file__))]
    identity = repr((RELEASE, os.uname().machine, toolkit.major, sources))
    return folders.cache() / f"cuda-bridge-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.so"


def ensure(toolkit: Toolkit) -> Path:
    """The library, built by whichever process first needs it."""
    _check_binary()
    library = location(toolkit)
    if library.exists():
        return library
    if (cxx := compiler()) is None:
        raise UnavailableError(
            "The CUDA bridge needs a C++ compiler, and there is none on PATH. Install g++."
        )
    notices.notify("Building the CUDA bridge. This happens once, and takes about 10 s.")
    with folders.exclusive("cuda-bridge"), tempfile.TemporaryDirectory() as folder:
        if not library.exists():
            partial = library.with_suffix(".partial")
            _build(cxx, toolkit, Path(folder), partial)
            partial.replace(library)
    return library


def _build(cxx: list[str], toolkit: Toolkit, folder: Path, library: Path) -> None:
    def run(*arguments: object) -> None:
        done = subprocess.run([*cxx, *map(str, arguments)], capture_output=True, text=True)
        if done.returncode:
            raise UnavailableError(f"The CUDA bridge failed to build: {done.stderr[-800:].strip()}")

    third_party = [_TVM / "3rdparty" / name / "include" for name in ("dlpack", "dmlc-core")]
    includes = [_HERE / "include", _TVM / "src", _TVM / "include", *third_party, *toolkit.includes]
    flags = ["-std=c++17", "-O1", "-w", "-fPIC", *(f"-I{path}" for path in includes)]
    flags.append("-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>")
    runtime = [_TVM / f"src/runtime/cuda/cuda_{part}.cc" for part in ("module", "device_api")]
    objects = {source: folder / f"{source.stem}.o" for source in (_HERE / "bridge.cc", *runtime)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda source: run(*flags, "-c", source, "-o", objects[source]), objects))
    # -Bsymbolic: our CUDAModuleCreate wins over libtvm's stub. lazy: it loads with no driver.
    run("-shared", "-Wl,-Bsymbolic,-z,lazy", "-o", library, *objects.values(), toolkit.cudart)


def load(toolkit: Toolkit) -> None:
    library = ensure(toolkit)
    with contextlib.suppress(OSError):  # With no driver, everything but running still works.
        ctypes.CDLL(driver.LIBRARY, ctypes.RTLD_GLOBAL)
    ctypes.CDLL(str(toolkit.cudart))
    # ctypes would resolve every symbol at once, the absent driver's included.
    libc = ctypes.CDLL(None)
    libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    if not libc.dlopen(os.fsencode(library), os.RTLD_LAZY):
        problem = libc.dlerror().decode()
        library.unlink(missing_ok=True)
        raise UnavailableError(f"The CUDA bridge did not load, and will be built anew: {problem}")
