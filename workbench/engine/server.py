"""The fork server: imports an engine once, then forks a worker for each request.

Every worker has a lifeline, a socket whose other end its owner holds. When that end closes, for
whatever reason, the server kills the worker and all that it started. The server's own lifeline is
its standard input. No process therefore outlives the one that asked for it, except that a
guest first finishes its call to the remote device. While the owner is suspended, so is the work.
"""

import contextlib
import ctypes
import importlib
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import psutil

from workbench.cuda import cards
from workbench.engine import client, clock, launcher, watchdog, wire, worker
from workbench.engine.messages import Engine

_PR_SET_PDEATHSIG = 1


@dataclass
class _Child:
    pid: int
    lifeline: socket.socket
    folder: str
    role: bytes
    watch: watchdog.Watch

    def signal(self, number: int) -> None:
        if self.role == wire.FORK_GUEST:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)


class Server:
    def __init__(
        self, engine: type[Engine], requests: socket.socket, owner: int, folder: str
    ) -> None:
        self._engine = engine
        self._requests = requests
        self._owner = owner
        self._is_owners_child = os.getppid() == owner  # A wrapper script may stand between.
        self._folder = folder
        self._living: list[_Child] = []
        self._dying: list[_Child] = []
        self._pauses: list[socket.socket] = []
        self._owner_is_suspended = False
        self._watchdog = watchdog.Watchdog()

    def serve(self) -> None:
        try:
            # A fork of the owner would keep our input open, so look for the owner too.
            while self._owner_lives() and self._step():
                self._follow_owner()
                self._enforce_limits()
                self._reap()
        finally:
            for child in self._living:
                child.signal(signal.SIGKILL)

    def _owner_lives(self) -> bool:
        if self._is_owners_child:
            return os.getppid() == self._owner
        return bool(psutil.pid_exists(self._owner))

    @cached_property
    def _owners_process(self) -> psutil.Process:
        return psutil.Process(self._owner)

    def _follow_owner(self) -> None:
        with contextlib.suppress(psutil.Error):
            suspended = self._owners_process.status() == psutil.STATUS_STOPPED
            clock.set_stopped(suspended)
            if suspended != self._owner_is_suspended:
                self._owner_is_suspended = suspended
                self._apply_pauses()

    @property
    def _paused(self) -> bool:
        return bool(self._pauses) or self._owner_is_suspended

    def _enforce_limits(self) -> None:
        awake = [c for c in self._living if not (self._paused and c.role == wire.FORK_WORKER)]
        self._watchdog.look({c.pid: c.watch for c in awake if c.role != wire.FORK_GUEST})
        for child in awake:
            if child.watch.verdict:
                child.signal(signal.SIGKILL)  # Its owner then hangs up, and is told why.

    def _step(self) -> bool:
        poll = select.poll()
        for source in (sys.stdin, self._requests, *self._pauses, *self._lifelines()):
            poll.register(source, select.POLLIN)
        seconds = 0.005 if self._dying else watchdog.LOOK_SECONDS if self._living else 0.5
        ready = {descriptor for descriptor, _ in poll.poll(1000 * seconds)}
        for child in [c for c in self._living if c.lifeline.fileno() in ready]:
            child.signal(signal.SIGKILL)
            self._living.remove(child)
            self._dying.append(child)
        for pause in [p for p in self._pauses if p.fileno() in ready]:
            self._pauses.remove(pause)
            pause.close()
            self._apply_pauses()
        if self._requests.fileno() in ready:
            self._accept()
        return sys.stdin.fileno() not in ready

    def _lifelines(self) -> list[socket.socket]:
        return [child.lifeline for child in self._living]

    def _accept(self) -> None:
        request, descriptors, _, _ = socket.recv_fds(self._requests, 1, 3)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        line = socket.socket(fileno=descriptors[0])
        if request == wire.PAUSE_WORKERS:
            self._pauses.append(line)
            self._apply_pauses()
            with contextlib.suppress(OSError):
                line.send(b"!")
        else:
            self._fork(line, *descriptors[1:], role=request)
            if self._paused:
                self._apply_pauses()

    def _apply_pauses(self) -> None:
        for child in self._living:
            if child.role == wire.FORK_WORKER:
                child.signal(signal.SIGSTOP if self._paused else signal.SIGCONT)

    def _fork(self, lifeline: socket.socket, channel: int, log: int, *, role: bytes) -> None:
        folder, watch = tempfile.mkdtemp(dir=self._folder), watchdog.Watch()
        if pid := os.fork():
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            self._living.append(_Child(pid, lifeline, folder, role, watch))
            os.close(channel)
            os.close(log)
            return
        try:
            dying = (child.lifeline for child in self._dying)
            for line in (lifeline, self._requests, *self._pauses, *self._lifelines(), *dying):
                line.close()
            _become_worker(folder, log, role)
            worker.watched_through(watch.allowance)
            worker.serve(wire.Channel(socket.socket(fileno=channel)), self._engine)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        for child in list(self._dying):
            pid, status = os.waitpid(child.pid, os.WNOHANG)
            if pid:
                self._dying.remove(child)
                ending = f"{os.waitstatus_to_exitcode(status)} {child.watch.verdict or ''}"
                with contextlib.suppress(OSError), child.lifeline:
                    child.lifeline.send(ending.encode())
                shutil.rmtree(child.folder, ignore_errors=True)


def _become_worker(folder: str, log: int, role: bytes) -> None:
    os.setpgid(0, 0)
    # Covers the server itself being killed.
    if sys.platform == "linux" and role != wire.FORK_GUEST:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    # What is compiled must follow from the target, not from the local card.
    if role != wire.FORK_RUNNER:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def inherited(descriptor: str) -> int:
    try:
        os.fstat(int(descriptor))
    except OSError:
        sys.exit("open files were not passed on to Python, as `conda run` and `sudo` fail to")
    return int(descriptor)


def import_quickly(engine: str) -> type[Engine]:
    """Wherever they are installed, XGBoost would import scikit-learn, and today's TVM PyTorch.

    That would also start CUDA, after which no fork can use it.
    """
    unwanted = "sklearn", "torch"
    sys.modules |= dict.fromkeys(unwanted)  # type: ignore[arg-type]
    try:
        package = engine if "." in engine else f"workbench.engine.{engine}"
        return cast(type[Engine], importlib.import_module(f"{package}.methods").Methods)
    finally:
        for name in unwanted:
            del sys.modules[name]


def main() -> None:
    if int(sys.argv[2]) != wire.PROTOCOL:
        sys.exit("The workbench was updated while it was running. Restart the kernel.")
    engine_name, _, owner, folder, requests, reply, clock_file = sys.argv[1:]
    del sys.argv[1:]  # A user's code may parse them.
    server_end, client_end = (socket.socket(fileno=inherited(fd)) for fd in (requests, reply))
    for end in (server_end, client_end):
        end.set_inheritable(False)
    client.attach(client_end)
    clock.attach(inherited(clock_file))
    try:
        with ThreadPoolExecutor() as pool:  # Its thread is gone before the first fork.
            pool.submit(cards.installed)  # Asked once, here, because most workers see no GPU.
            engine = import_quickly(engine_name)
        engine.before_forks()
        launcher.end_imports()
        os.write(2, wire.SERVING)
        Server(engine, server_end, int(owner), folder).serve()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
    os._exit(0)  # Tearing TVM down takes time and gains nothing.
