"""PyTorch in a child process. It and TVM each bring an LLVM and a thread pool."""

import contextlib
import importlib.util
import socket
import subprocess
from typing import Any, cast

from workbench import folders, ops
from workbench.engine import client, launcher, measurer, wire
from workbench.engine.outcome import Outcome, State
from workbench.errors import EngineError, WorkbenchError
from workbench.targets.device import Device

_SEARCH_SECONDS = 60  # For cuDNN to load, and to try its algorithms.


def installed() -> bool:
    with contextlib.suppress(ImportError, ValueError):
        return importlib.util.find_spec("torch") is not None
    return False


class PyTorch:
    """It starts importing at once. `close` may be called from any thread."""

    def __init__(self, device: Device) -> None:
        self.version: str | None = None
        self._device = device
        ours, theirs = socket.socketpair()
        self._channel = wire.Channel(ours)
        with theirs:
            self._process = launcher.launch(
                "workbench.engine.pytorch_worker",
                [theirs.fileno()],
                [theirs.fileno()],
                subprocess.DEVNULL,
            )
        self._problem: str | None = None
        self._send("load")

    def time(self, op: ops.Op) -> Outcome:
        kind, ordinal = self._device.kind, self._device.ordinal
        try:
            if self._problem is None:
                self.version = self.version or self._receive()
                limit = _SEARCH_SECONDS + measurer.run_seconds(op.flop, kind)
                with (
                    folders.exclusive(f"{kind}{ordinal}"),
                    client.others_paused() if kind == "cpu" else contextlib.nullcontext(),
                ):
                    self._send("time_op", ops.pack(op), limit)
                    return cast(Outcome, self._receive())
        except WorkbenchError as error:
            self._problem = str(error)
        return Outcome(State.INVALID, self._problem)

    def _send(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # The reader finds out.
            self._channel.send(wire.Call(method, [self._device, *arguments], {}))

    def _receive(self) -> Any:
        try:
            return self._channel.result()
        except (EOFError, OSError):
            raise EngineError("PyTorch's process died, or ran out of time") from None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
