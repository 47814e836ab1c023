"""Builds a bridge once, from the runtime sources that TVM's wheel ships, and loads it."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import tvm

from workbench import folders, notices
from workbench.engine import worker
from workbench.errors import UnavailableError
from workbench.targets.linkers import compiler

DISTRIBUTION, RELEASE = "xtc-tvm-python-bindings", "0.19.0.12"
TVM = Path(tvm.__file__).parent

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Bridge:
    title: str  # "CUDA". In lower case, it names our own source file and TVM's folder of sources.
    parts: tuple[str, ...]  # The files of that folder to compile.
    includes: tuple[Path, ...]
    linked: tuple[Path, ...] = ()
    variant: object = None  # Whatever else a built library depends on.

    @property
    def _name(self) -> str:
        return self.title.lower()

    def ensure(self) -> Path:
        """The library, built by whichever process first needs it."""
        self._check_binary()
        library = self._location()
        if library.exists():
            return library
        if (cxx := compiler()) is None:
            raise UnavailableError(
                f"The {self.title} bridge needs a C++ compiler, and there is none on PATH. "
                "Install g++."
            )
        with (
            worker.off_the_clock(),
            folders.exclusive(f"{self._name}-bridge"),
            tempfile.TemporaryDirectory() as folder,
        ):
            if not library.exists():
                notices.notify(
                    f"Building the {self.title} bridge. This happens once, and takes about 10 s."
                )
                partial = library.with_suffix(".partial")
                self._build(cxx, Path(folder), partial)
                partial.replace(library)
        return library

    def load(self) -> None:
        library = self.ensure()
        # ctypes would resolve every symbol at once, an absent driver's included.
        libc = ctypes.CDLL(None)
        libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
        if not libc.dlopen(os.fsencode(library), os.RTLD_LAZY):
            problem = libc.dlerror().decode()
            library.unlink(missing_ok=True)
            raise UnavailableError(
                f"The {self.title} bridge did not load, and will be built anew: {problem}"
            )

    def _check_binary(self) -> None:
        wheels = metadata.distributions(name=DISTRIBUTION, path=[str(TVM.parent)])
        if [wheel.version for wheel in wheels] != [RELEASE] or os.environ.get("TVM_LIBRARY_PATH"):
            raise UnavailableError(
                f"The TVM in {TVM} was built without {self.title}, and the {self.title} bridge "
                f"fits only {DISTRIBUTION} {RELEASE}. Install that, or build TVM with "
                f"USE_{self.title.upper()}=ON."
            )

    def _location(self) -> Path:
        sources = [path.read_bytes() for path in (_HERE / f"{self._name}.cc", Path(__file__))]
        identity = repr((RELEASE, os.uname().machine, self.parts, self.variant, sources))
        digest = hashlib.sha256(identity.encode()).hexdigest()[:16]
        return folders.cache() / f"{self._name}-bridge-{digest}.so"

    def _build(self, cxx: list[str], folder: Path, library: Path) -> None:
        def run(*arguments: object) -> None:
            done = subprocess.run([*cxx, *map(str, arguments)], capture_output=True, text=True)
            if done.returncode:
                problem = done.stderr[-800:].strip()
                raise UnavailableError(f"The {self.title} bridge failed to build: {problem}")

        third_party = [TVM / "3rdparty" / name / "include" for name in ("dlpack", "dmlc-core")]
        includes = [_HERE / "include", TVM / "src", TVM / "include", *third_party, *self.includes]
        flags = ["-std=c++17", "-O1", "-w", "-fPIC", *(f"-I{path}" for path in includes)]
        flags.append("-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>")
        runtime = [TVM / "src/runtime" / self._name / part for part in self.parts]
        sources = [_HERE / f"{self._name}.cc", *runtime]
        objects = {source: folder / f"{source.stem}.o" for source in sources}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda source: run(*flags, "-c", source, "-o", objects[source]), objects))
        # -Bsymbolic: our …ModuleCreate wins over libtvm's stub. lazy: it loads with no driver.
        run("-shared", "-Wl,-Bsymbolic,-z,lazy", "-o", library, *objects.values(), *self.linked)
