"""Runs a module of ours in a new interpreter: this Python, or an engine's own."""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from workbench import folders
from workbench.cuda import toolkit
from workbench.errors import UnavailableError
from workbench.targets import host

# The current folder must not come first on the child's path. Another Python gets this package
# alone, since the TVM beside it would hide that Python's own.
_BOOT = """
import sys
sys.path[:1] = filter(None, sys.path[:1])
if sys.version_info < (3,): sys.exit(sys.executable + " is Python 2, not 3.10 or later")
import gc, importlib.util, runpy
gc.disable()
%s
spec = importlib.util.spec_from_file_location("workbench", %r)
sys.modules["workbench"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
runpy.run_module(%r, run_name="__main__")
"""
_VET = "runpy.run_path(%r)['vet'](%r)"
_TO_LOAD = 300  # Seconds.
# How long a kernel's threads wait for the next launch before they sleep: a few milliseconds. TVM's
# own 300,000 would keep them from the builders for a tenth of a second after every trial.
_SPINS = 20_000
_PACKAGE = Path(__file__).parents[1]


def end_imports() -> None:
    """For a launched module, which starts with no garbage collection, since that slows imports."""
    gc.freeze()  # A fork's collections would otherwise touch, and so copy, all of these pages.
    gc.enable()


def last_line(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    tail = os.pread(log.fileno(), 4000, max(size - 4000, 0)).decode(errors="replace")
    lines = [line for line in tail.splitlines() if line.strip() and line[0] != " "]
    return lines[-1][:300] if lines else ""


def environment(python: str | None) -> dict[str, str]:
    path = [entry for entry in sys.path if entry and Path(entry) != Path.cwd()]
    ours = os.pathsep.join(dict.fromkeys([*path, str(_PACKAGE.parent)]))
    unfit = ["PYTHONPATH"]
    if python and Path(python).is_relative_to(folders.engines()):
        unfit += ["PYTHONHOME", "TVM_LIBRARY_PATH"]  # Meant for some other Python and TVM.
    inherited = {name: value for name, value in os.environ.items() if name not in unfit}
    return inherited | {
        toolkit.OWNERS_PATH if python else "PYTHONPATH": ours,
        "TOPHUB_LOCATION": "NONE",  # Or TVM downloads other people's configs as its "untuned".
        "TVM_NUM_THREADS": str(host.kernel_threads()),
        "TVM_THREAD_POOL_SPIN_COUNT": str(_SPINS),
        "OPENBLAS_NUM_THREADS": "1",  # A process that forks must have no threads.
    }


def command(module: str, arguments: Sequence[object], engine: str, python: str | None) -> list[str]:
    """Another Python first checks that it has what `engine` needs."""
    vet = _VET % (str(_PACKAGE / "engine/preflight.py"), engine) if python else ""
    boot = _BOOT % (vet, str(_PACKAGE / "__init__.py"), module)
    return [python or sys.executable, "-c", boot, *map(str, arguments)]


def launch(
    module: str,
    arguments: Sequence[object],
    shared: Sequence[int],
    log: IO[bytes] | int,
    python: str | None = None,
    engine: str = "",
) -> "subprocess.Popen[bytes]":
    """Runs one of our modules in a new interpreter, which inherits the descriptors `shared`."""
    try:
        return subprocess.Popen(
            command(module, arguments, engine, python),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=shared,
            env=environment(python),
            start_new_session=True,  # Ctrl-C is for the user's code, not for ours.
        )
    except OSError as error:
        if python is None:
            raise
        raise UnavailableError(f"{python} cannot be run: {error.strerror}.") from error


def try_out(engine: str, python: str) -> dict[str, str]:
    """The versions of "tvm" and "python" there. Raises UnavailableError with what it lacks."""
    with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as answer:
        shared = [answer.fileno()]
        process = launch(
            "workbench.engine.self_test", [engine, *shared], shared, log, python, engine
        )
        try:
            process.communicate(timeout=_TO_LOAD)
        except subprocess.TimeoutExpired:
            raise UnavailableError(f"{python} did not load TVM in {_TO_LOAD} s.") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if not (said := os.pread(answer.fileno(), 2**16, 0)):
            raise UnavailableError(why_not_started(python, log))
    return dict(json.loads(said))


def why_not_started(python: str, log: IO[bytes]) -> str:
    said = last_line(log)
    if said.startswith(f"{python} "):
        return said
    return (
        f"{python} said: {said}"
        if said
        else f"{python} ended with no output. Is it a Python interpreter?"
    )
