"""How processes talk: JSON over sockets, and one-byte requests to the fork server."""

import base64
import dataclasses
import json
import os
import socket
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from workbench import errors, notices
from workbench.cuda.nvrtc import Compiled
from workbench.kernels import Kernel, Launch, Stage
from workbench.kernels.tiling import Tiling
from workbench.ops import user_code
from workbench.space import Config, Knob
from workbench.space.knob import frozen
from workbench.targets.device import Device
from workbench.targets.remote import Remote

PROTOCOL = 4

# Requests to the fork server are one byte each, sent with file descriptors.
FORK_WORKER = b"W"
FORK_RUNNER = b"R"  # A worker that times kernels: it sees the GPUs, and is never paused.
# A runner of a remote device. It is hung up on, never killed, so that it leaves between two calls.
FORK_GUEST = b"G"
PAUSE_WORKERS = b"P"

# What a server writes to its log once its engine has loaded. Indented, it is never quoted.
SERVING = b" The engine has loaded.\n"

_Class = TypeVar("_Class", bound=type)
_CARRIED: dict[str, Any] = {
    one.__name__: one for one in (Compiled, Device, Kernel, Knob, Launch, Remote, Stage, Tiling)
}


def carried(kind: _Class) -> _Class:
    """Lets a dataclass cross to another process. It must be plain data, with a name of its own."""
    assert _CARRIED.setdefault(kind.__name__, kind) is kind
    return kind


def _encoded(value: Any) -> dict[str, Any]:
    if isinstance(value, bytes):
        return {"$": "bytes", "text": base64.b64encode(value).decode()}
    if isinstance(value, Config):
        return {"$": "Config", **value.to_dict()}
    if (name := type(value).__name__) not in _CARRIED:
        raise TypeError(f"a {name} cannot be sent to another process")
    return {"$": name} | {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}


def _decoded(sent: dict[str, Any]) -> Any:
    if (name := sent.pop("$", None)) is None:
        return sent
    if name not in _CARRIED:
        return base64.b64decode(sent["text"]) if name == "bytes" else Config.from_dict(sent)
    for one in dataclasses.fields(_CARRIED[name]):
        if str(one.type).startswith("tuple"):
            sent[one.name] = frozen(sent[one.name])
        elif isinstance(one.type, type) and issubclass(one.type, Enum):
            sent[one.name] = one.type(sent[one.name])
    return _CARRIED[name](**sent)


def dumps(message: object) -> str:
    return json.dumps(message, default=_encoded)


def loads(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_decoded)


@carried
@dataclass
class Call:
    method: str
    arguments: list[Any]
    named: dict[str, Any]


@carried
@dataclass
class Reply:
    """A call's notices and events come first. Its result or its error ends it."""

    kind: str
    value: Any


class Channel:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(True)
        self._connection = Connection(sock.detach())
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            self._connection.send_bytes(dumps(message).encode())

    def receive(self) -> Any:
        return loads(self._connection.recv_bytes())

    def result(self, on_event: Callable[[Any], None] | None = None) -> Any:
        """Of the call that was sent last. Raises its error."""
        while (reply := self.receive()).kind != "result":
            if reply.kind == "error":
                raise decode_error(reply.value)
            if reply.kind == "notice":
                notices.notify(reply.value)
            elif on_event:
                on_event(reply.value)
        return reply.value

    def waiting(self) -> bool:
        return self._connection.poll()

    def hang_up(self) -> None:
        """Also wakes a thread that is receiving."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as same:
            same.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()


def encode_error(error: Exception) -> list[Any]:
    if isinstance(error, errors.WorkbenchError):
        public = next(one for one in type(error).__mro__ if one.__module__ == errors.__name__)
        return [public.__name__, *error.args]
    return ["EngineError", cause(error)]


def decode_error(sent: list[Any]) -> errors.WorkbenchError:
    error: errors.WorkbenchError = getattr(errors, sent[0])(*sent[1:])
    return error


def cause(error: BaseException) -> str:
    """What happened, and at which line if that is in the user's own code."""
    line = user_code.users_line(error)
    return f"{line} raised {_message(error)}" if line else _message(error)


def _message(error: BaseException) -> str:
    """Without TVM's stack or the kernel's source."""
    text = str(error).split("// func_name=")[0].strip()
    if not text and (frames := traceback.extract_tb(error.__traceback__)):
        text = f"`{frames[-1].line}` in {Path(frames[-1].filename).name}"  # A bare assert.
    lines = text.splitlines() or [""]
    if "Traceback (most recent call last)" not in text:
        return f"{type(error).__name__}: {' '.join(text.split())}".rstrip(": ")[:400]
    unindented = [i for i, line in enumerate(lines) if "Error" in line and line[0] != " "]
    return " ".join(" ".join(lines[(unindented or [-1])[-1] :]).split())[:400]
