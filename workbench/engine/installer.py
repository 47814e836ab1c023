"""Makes and removes the relax engine's environment.

An environment counts only once it holds the file `PROVEN`, and changes only under a lock. So any
other folder that the lock's holder finds is a leftover.
"""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from workbench import folders, wording
from workbench.engine import client, guard, interpreters, launcher, pins, pip_output
from workbench.engine.interpreters import PROVEN, RELAX
from workbench.errors import InputError, UnavailableError

OnProgress = Callable[[str, float | None], None]

RETRY = (
    "Nothing was left behind. To try again, run `tvm-workbench engine install relax`, "
    'or in Python `wb.install_engine("relax")`.'
)
_NAME = re.compile(rf"{RELAX}-py.+-[0-9a-f]{{12}}")
_PIP_INSTALL = (
    "install --require-hashes --only-binary :all: --no-deps --no-user --no-compile --no-input "
    "--progress-bar off --no-color --disable-pip-version-check --no-warn-script-location"
)
# These would put the packages elsewhere, or let pip take another environment's for installed.
_MISLEADING = ("PYTHONPATH", "PYTHONHOME", "PIP_ROOT", "PIP_PYTHON")
_BAR = 20


def _failure(cause: str) -> UnavailableError:
    return UnavailableError(f"The relax engine was not installed: {cause}. {RETRY}")


def _check_name(engine: str) -> None:
    if interpreters.engine_named(engine) != RELAX:
        raise InputError("engine", f"{engine} is part of the workbench; only relax is installed")


@contextlib.contextmanager
def _locked(while_waiting: Callable[[], None]) -> Iterator[int]:
    folders.engines().mkdir(parents=True, exist_ok=True)
    with folders.open_lock(folders.engines() / f"{RELAX}.lock") as file:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            while_waiting()
            time.sleep(0.2)
        yield file.fileno()


def _environments() -> list[Path]:
    return sorted(one for one in folders.engines().glob("*") if _NAME.fullmatch(one.name))


def _discard(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        (folder / PROVEN).unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _has_pip_for_others() -> bool:
    """From 22.3 pip can fill another environment, which then needs no ensurepip."""
    try:
        return tuple(map(int, re.findall(r"\d+", metadata.version("pip"))[:2])) >= (22, 3)
    except metadata.PackageNotFoundError:
        return False


@dataclass
class _Install:
    folder: Path
    lock: int
    report: OnProgress  # Raises once the install is cancelled.

    def make(self) -> None:
        self._check_room()
        scratch, python = self.folder / "scratch", str(self.folder / "bin/python")
        scratch.mkdir(parents=True)
        variables = {name: value for name, value in os.environ.items() if name not in _MISLEADING}
        variables |= {"TMPDIR": str(scratch), "PYTHONUNBUFFERED": "1", "PIP_QUIET": "0"}

        lends_pip = _has_pip_for_others()
        venv = [sys.executable, "-m", "venv", *["--without-pip"] * lends_pip, str(self.folder)]
        self._run(venv, variables, lambda _: ("Making an environment", 0.0))
        with contextlib.suppress(FileNotFoundError):  # What `pip config --site` wrote.
            shutil.copy(Path(sys.prefix, "pip.conf"), self.folder)

        def downloaded(output: str) -> tuple[str, float]:
            text, share = pip_output.progress(output, scratch, self.folder / "lib")
            return text, 0.9 * share

        pip = [sys.executable, "-m", "pip", "--python", python] if lends_pip else None
        pip = [*(pip or [python, "-m", "pip"]), *_PIP_INSTALL.split(), "-r", str(pins.LOCK)]
        # These overrule a pip.conf that installs elsewhere. An empty prefix would mean "/".
        self._run([*pip, "--target=", f"--prefix={self.folder}"], variables, downloaded)

        # This also compiles the modules that the engine uses, which are a fraction of them all.
        proof = launcher.command("workbench.engine.self_test", [RELAX, 1], RELAX, python)
        variables = launcher.environment(python) | {"PYTHONDONTWRITEBYTECODE": ""}
        self._run(proof, variables, lambda _: ("Loading TVM", 0.9), "it does not load: ")
        shutil.rmtree(scratch)
        (self.folder / PROVEN).touch()

    def _check_room(self) -> None:
        free = shutil.disk_usage(self.folder.parent).free
        needed = pins.DOWNLOAD_BYTES + pins.DISK_BYTES
        if free < needed:
            raise _failure(
                f"it needs {wording.size(needed)} in {self.folder.parent}, which has "
                f"{wording.size(free)} free. Make room, or set TVM_WORKBENCH_ENGINES to a folder "
                "on another disk"
            )

    def _run(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        progress: Callable[[str], tuple[str, float]],
        prefix: str = "",
    ) -> None:
        guarded = [sys.executable, "-I", "-S", guard.__file__, str(os.getpid()), str(self.folder)]
        # Leaving the block closes the guard's lifeline, and waits until it has ended the step.
        with (
            (self.folder / "scratch/log").open("w+b") as log,
            subprocess.Popen(
                [*guarded, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self.folder / "scratch",
                env=variables,
                pass_fds=[self.lock],  # The next install waits for the guard too.
                start_new_session=True,
            ) as process,
        ):
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
                output = os.pread(log.fileno(), 2**24, 0).decode(errors="replace")
                self.report(*progress(output))
                if process.returncode is not None:
                    break
        if process.returncode:
            # A full disk also keeps the step from saying so.
            is_full = shutil.disk_usage(self.folder.parent).free < 2**20
            raise _failure("the disk is full" if is_full else prefix + pip_output.cause(output))


def install(
    engine: str, on_progress: OnProgress | None = None, cancelled: Callable[[], bool] | None = None
) -> Path:
    """Blocks until the engine is installed, and returns its environment's folder.

    Raises `client.CancelledError` once `cancelled()` is true, and UnavailableError on a failure.
    """
    _check_name(engine)
    folder = interpreters.environment()
    if interpreters.installed():
        return folder
    pins.check_platform()

    def report(text: str, share: float | None) -> None:
        if cancelled and cancelled():
            raise client.CancelledError(f"The install was cancelled. {RETRY}")
        if on_progress:
            on_progress(text, share)

    try:
        with _locked(lambda: report("Waiting for another install", None)) as lock:
            if not interpreters.installed():
                _replace(_Install(folder, lock, report))
    except OSError as error:
        raise _failure(str(folders.unwritable_engines(error)).rstrip(".")) from error
    if on_progress:
        on_progress("Installed", 1.0)
    return folder


def _replace(job: _Install) -> None:
    for one in _environments():
        if one == job.folder or not (one / PROVEN).exists():
            _discard(one)
    try:
        job.make()
    except BaseException:
        _discard(job.folder)
        raise
    for one in _environments():
        if not one.name.endswith(pins.digest()):
            _discard(one)


def remove(engine: str, on_wait: Callable[[], None] = lambda: None) -> list[Path]:
    """Removes the engine's environments, those of other pins and Pythons too."""
    _check_name(engine)
    if not _environments():
        return []
    try:
        with _locked(on_wait):
            for one in (found := _environments()):
                (one / PROVEN).unlink(missing_ok=True)
                shutil.rmtree(one)
    except OSError as error:
        raise folders.unwritable_engines(error) from error
    return found


class ProgressLine:
    """On standard error: redrawn on a terminal or in a notebook, and a line a stage in a log."""

    def __init__(self) -> None:
        self._redraws = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self._stage = self._drawn = ""

    def show(self, text: str, share: float | None) -> None:
        stage = text.partition(":")[0]
        if share is not None and self._redraws:
            bar = ("█" * round(share * _BAR)).ljust(_BAR, "░")
            line = f"{bar} {share:4.0%}  {text}"[: shutil.get_terminal_size().columns - 1]
            if line != self._drawn:
                print(f"\r{line.ljust(len(self._drawn))}", end="", file=sys.stderr, flush=True)
            self._drawn = line
        elif stage != self._stage:
            self.close()
            print(text if share is None else f"{share:4.0%}  {stage}", file=sys.stderr, flush=True)
        self._stage = stage

    def close(self) -> None:
        if self._drawn:
            print(file=sys.stderr, flush=True)
        self._drawn = ""


def install_engine(engine: str = RELAX) -> Path:
    """Installs the relax engine, unless it is there, and returns its environment's folder.

    It downloads about 160 MB, and shows its progress on standard error.
    """
    with contextlib.closing(ProgressLine()) as line:
        try:
            return install(engine, line.show)
        except KeyboardInterrupt:
            if not interpreters.installed():
                line.show(f"The install was interrupted. {RETRY}", None)
            raise
