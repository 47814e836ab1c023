"""Starts the fork server, and calls into its workers."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from workbench import folders
from workbench.engine import clock, interpreters, launcher, timing, watchdog, wire
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import Drop, Engine, Event, Start
from workbench.engine.worker import OUT_OF_TIME
from workbench.errors import EngineError, StorageError, UnavailableError, WorkbenchError

if TYPE_CHECKING:
    from workbench.engine.relay.methods import Methods

OnEvent = Callable[[Event], None] | None


class WorkerDiedError(EngineError):
    def __init__(self, message: str, out_of_time: bool = False) -> None:
        super().__init__(message)
        self.out_of_time = out_of_time


class ServerDiedError(EngineError):
    """No config is to blame, and the next call starts another server."""


class CancelledError(EngineError):
    """The worker was closed from this side."""


class _Server:
    def __init__(self, engine: str, python: str | None, dead: "_Server | None") -> None:
        """It takes over the folder of a `dead` one, where builds and models may still be in use."""
        self.engine, self.python, self.owner = engine, python, os.getpid()
        watchdog.worker_bytes()  # A mistake in these settings would fail every call.
        timing.windows_for("cpu")
        try:
            self.log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the server.
            clock_file = clock.shared_file()
            if dead and dead.owner == self.owner and os.path.isdir(dead.folder):
                self.folder: str = dead.folder
            else:
                self.folder = folders.temporary()
        except OSError as error:
            raise StorageError(
                f"Cannot write temporary files: {error.strerror}. "
                "Set TMPDIR to a folder that you can write to."
            ) from error
        self.requests, theirs = socket.socketpair()
        shared = [theirs.fileno(), self.requests.fileno(), clock_file.fileno()]
        arguments = [engine, wire.PROTOCOL, self.owner, self.folder, *shared]
        try:
            with theirs:
                module = "workbench.engine.server"
                self.process = launcher.launch(module, arguments, shared, self.log, python, engine)
        except UnavailableError as error:
            shutil.rmtree(self.folder)
            raise interpreters.unusable(engine, str(error)) from None

    def death(self) -> WorkbenchError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)  # Its sockets close a moment before it has ended.
        if self.python is None or wire.SERVING in os.pread(self.log.fileno(), 2**20, 0):
            why = launcher.last_line(self.log)
            if (status := self.process.returncode or 0) < 0:
                why = f"It was ended by a signal ({signal.strsignal(-status)}). {why}"
            return ServerDiedError(f"TVM's process is not running. {why}".strip())
        shutil.rmtree(self.folder, ignore_errors=True)
        return interpreters.unusable(self.engine, launcher.why_not_started(self.python, self.log))


# Also held while this process has the far end of a socket. A fork of the user's would keep that
# end open, and a worker's death would then never be seen.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_servers: dict[str, _Server] = {}
_attached: socket.socket | None = None


def attach(requests: socket.socket) -> None:
    """Lets workers ask the server that forked them for workers of their own."""
    global _attached
    _attached = requests


def start(engine: str) -> socket.socket:
    """Starts the engine's server unless it is running, without waiting for it.

    A worker's workers are of its own engine, whichever is named.
    """
    with _lock:
        if _attached:
            return _attached
        if engine not in _servers or _servers[engine].process.poll() is not None:
            python = interpreters.python_for(engine) if engine in interpreters.ENGINES else None
            _servers[engine] = _Server(engine, python, _servers.get(engine))
        return _servers[engine].requests


def scratch(engine: str = RELAY) -> str:
    """A folder that the server removes when this process ends, however it ends."""
    start(engine)
    return _servers[engine].folder if _servers else tempfile.gettempdir()


def shared_file(engine: str, data: bytes, digest: str) -> str:
    """For what is too large to send with each config."""
    if not (file := Path(scratch(engine), digest)).exists():
        (partial := file.with_suffix(f".{threading.get_ident()}")).write_bytes(data)
        partial.replace(file)
    return str(file)


def _request(engine: str, kind: bytes, *descriptors: int) -> socket.socket:
    with _lock:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        # Should the server be gone, the caller finds out on reading from `ours`.
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(start(engine), [kind], [theirs.fileno(), *descriptors])
    return ours


@contextlib.contextmanager
def others_paused() -> Iterator[None]:
    """Stops every worker but the runners, so that a CPU kernel has the processor to itself."""
    with _request(RELAY, wire.PAUSE_WORKERS) as line:
        line.recv(1)
        yield


class Worker:
    """A process with TVM loaded. `kill` may be called from any thread; the rest from one."""

    def __init__(self, engine: str, role: bytes = wire.FORK_WORKER) -> None:
        self._role, self._engine = role, engine
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`.
        self._killed = False
        self._cause_of_death: WorkbenchError | None = None
        with _lock:
            ours, theirs = socket.socketpair()
            with theirs:
                self._lifeline = _request(engine, role, theirs.fileno(), self._log.fileno())
        self._channel = wire.Channel(ours)
        self._server = _servers.get(engine)  # Should it die, another soon takes its place.

    def call(self, call: wire.Call, on_event: OnEvent = None) -> Any:
        self._log.truncate(0)
        self._log.seek(0)
        self.tell(call)
        try:
            return self._channel.result(on_event)
        except (EOFError, OSError):
            self._cause_of_death = self._cause_of_death or self._death()
            raise self._cause_of_death from None

    @property
    def usable(self) -> bool:
        """An idle worker says nothing, so anything to read means that it has died."""
        return not self._killed and not self._channel.waiting()

    def tell(self, message: wire.Call | Drop | Start) -> None:
        with contextlib.suppress(OSError):  # The reader finds out how it died.
            self._channel.send(message)

    def _death(self) -> WorkbenchError:
        if self._killed:
            return CancelledError("The job was cancelled.")
        self.kill()
        status = verdict = ""
        with contextlib.suppress(OSError):
            status, _, verdict = self._lifeline.recv(1024).decode().partition(" ")
        if not status:
            server = self._server
            return server.death() if server else EngineError("TVM's process is not running.")
        if -int(status) in OUT_OF_TIME or verdict == watchdog.OUT_OF_TIME:
            return WorkerDiedError(watchdog.OUT_OF_TIME, out_of_time=True)
        if verdict:
            return WorkerDiedError(verdict)
        how = signal.strsignal(-int(status)) if int(status) < 0 else f"exit code {int(status)}"
        return WorkerDiedError(f"The process died ({how}). {launcher.last_line(self._log)}".strip())

    def kill(self) -> None:
        self._killed = True
        with contextlib.suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)
        if self._role == wire.FORK_GUEST:
            with contextlib.suppress(OSError):
                self._channel.hang_up()

    def close(self) -> None:
        self.kill()
        for held in (self._lifeline, self._channel, self._log):
            held.close()


class Scope:
    """The workers of one job, so that another thread can cancel it.

    With no `engine`, each call names its own.
    """

    def __init__(self, engine: str | None = None) -> None:
        self._engine = engine
        self._workers: set[Worker] = set()
        self._lock = threading.Lock()
        self.cancelled = False

    def open(self, role: bytes = wire.FORK_WORKER, engine: str | None = None) -> Worker:
        engine = engine or self._engine
        assert engine is not None
        with self._lock:
            if self.cancelled:
                raise CancelledError("The job was cancelled.")
            worker = Worker(engine, role)
            self._workers.add(worker)
            return worker

    def close(self, worker: Worker) -> None:
        with self._lock:
            self._workers.discard(worker)
            worker.close()

    def call(self, engine: str, call: wire.Call, on_event: OnEvent = None) -> Any:
        worker = self.open(engine=engine)
        try:
            return worker.call(call, on_event)
        finally:
            self.close(worker)

    def lend(self, worker: Worker, call: wire.Call, on_event: OnEvent) -> Any:
        """A call in a worker that the caller keeps. Cancelling kills it all the same."""
        with self._lock:
            self._workers.add(worker)
            if self.cancelled:
                worker.kill()
        try:
            return worker.call(call, on_event)
        finally:
            with self._lock:
                self._workers.discard(worker)

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            for worker in self._workers:
                worker.kill()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Within this block, `engine` and `relay` use this scope."""
        token = _scope.set(self)
        try:
            yield
        finally:
            _scope.reset(token)


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope:
    return _scope.get() or Scope()


class _Sender:
    """Stands for an engine's `Methods`, so that the type checker holds each call to its method."""

    def __init__(self, send: Callable[[wire.Call], Any]) -> None:
        self._send = send

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments, **named: self._send(wire.Call(name, list(arguments), named))


def methods(send: Callable[[wire.Call], Any]) -> "type[Engine]":
    return cast("type[Engine]", _Sender(send))


def relay_methods(send: Callable[[wire.Call], Any]) -> "type[Methods]":
    return cast("type[Methods]", _Sender(send))


def engine(name: str, scope: Scope | None = None) -> "type[Engine]":
    """Each call gets a fresh worker, so that nothing it does to TVM's global state lasts."""
    return methods(lambda call: (scope or current_scope()).call(name, call))


relay = relay_methods(lambda call: current_scope().call(RELAY, call))


class Standby:
    """Keeps a worker between calls. A fresh one first has to copy the memory that it touches."""

    def __init__(self, most_calls: int) -> None:
        self._most_calls = most_calls
        self._idle: dict[str, list[tuple[Worker, int]]] = defaultdict(list)
        # Forks of the user's that shared a worker would get each other's answers.
        os.register_at_fork(after_in_child=self._idle.clear)

    def call(self, engine: str, call: wire.Call, on_event: OnEvent) -> Any:
        worker, calls = self._take(engine)
        try:
            result = current_scope().lend(worker, call, on_event)
        except BaseException:
            worker.close()
            raise
        if calls + 1 < self._most_calls and not self._idle[engine]:
            self._idle[engine].append((worker, calls + 1))
        else:
            worker.close()
        return result

    def _take(self, engine: str) -> tuple[Worker, int]:
        with contextlib.suppress(IndexError):
            worker, calls = self._idle[engine].pop()
            if worker.usable:
                return worker, calls
            worker.close()
        return Worker(engine), 0
