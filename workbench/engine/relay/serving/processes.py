"""Starts trackers and servers as children, and the children's side of that.

A child's standard input is its lifeline: it ends when that closes, however its owner went.
"""

import asyncio
import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn, TypedDict

from workbench.engine import interpreters, launcher, wire
from workbench.engine.messages import DeviceReport
from workbench.errors import EngineError, WorkbenchError

Ready = Callable[[], None]

_GRACE = 3.0


class Settings(TypedDict, total=False):
    """Of a server. A tracker has only the last."""

    device: DeviceReport
    key: str
    tracker: Any  # Its host and its port.
    host: str | None
    guests: Any  # As `accounts.Door` takes them.


class Child:
    def __init__(self, module: str, listener: socket.socket, settings: Settings) -> None:
        python = interpreters.python_for(interpreters.RELAY)
        self._line, theirs = socket.socketpair()
        self._folder = tempfile.mkdtemp(prefix="tvm-workbench-")
        self._name = module
        self._ready = False
        shared = [listener.fileno(), theirs.fileno()]
        with theirs:
            arguments = [*shared, self._folder, json.dumps(settings)]
            # Its output joins our errors, so that a kernel's prints cannot spoil --json.
            self._process = launcher.launch(f"{__package__}.{module}", arguments, shared, 2, python)

    def fileno(self) -> int:
        return self._line.fileno()

    def wait_until_ready(self) -> None:
        with self._line.makefile() as lines:
            if not (said := lines.readline()):
                raise self.death()
        if error := json.loads(said):
            raise wire.decode_error(error)
        self._ready = True

    def death(self) -> WorkbenchError:
        if said := self._line.recv(4096):
            return wire.decode_error(json.loads(said))
        return EngineError(f"The {self._name}'s process ended, with code {self._process.wait()}.")

    def close(self) -> None:
        if self._ready:  # Until then it is importing TVM, and does not look at its lifeline.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=_GRACE)
        self._process.kill()
        self._process.wait()
        self._line.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def watch(children: Sequence[Child]) -> NoReturn:
    ended, _, _ = select.select(children, [], [])
    raise ended[0].death()


def live(work: Callable[[socket.socket, Settings, Ready], Awaitable[None]]) -> NoReturn:
    """The whole of a child's life. `work` calls its last argument once clients may come."""
    listener, line = (socket.socket(fileno=int(number)) for number in sys.argv[1:3])
    folder, settings = sys.argv[3], json.loads(sys.argv[4])
    os.environ["TMPDIR"] = tempfile.tempdir = folder
    for one in (listener, line):
        one.set_inheritable(False)
    listener.setblocking(False)
    launcher.end_imports()

    def say(message: object) -> None:
        with contextlib.suppress(OSError):
            line.sendall(json.dumps(message).encode() + b"\n")

    async def until_abandoned() -> None:
        asyncio.get_running_loop().add_reader(sys.stdin, abandon)
        await work(listener, settings, lambda: say(None))

    def abandon() -> None:
        """Called again and again, since `wait_for` can swallow a cancellation."""
        for task in asyncio.all_tasks():
            task.cancel()

    try:
        asyncio.run(until_abandoned())
    except Exception as error:
        say(wire.encode_error(error))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # Tearing TVM down takes time and gains nothing.
