"""One connection to a TVM RPC server, which serves nobody else while it lasts."""

import contextlib
import itertools
import json
import math
import time
from pathlib import Path
from typing import Any

import tvm
from tvm import rpc

from workbench.engine import wire
from workbench.engine.messages import DeviceReport
from workbench.errors import UnavailableError
from workbench.rpc.address import Address

# A server's loader would take a name that it has seen for the library that it has already.
_numbers = itertools.count()


class Session:
    def __init__(self, server: Address, key: str, seconds: float) -> None:
        """Waits for as long as the server is busy. It ends the session after `seconds`."""
        self.server = server
        self.seconds = math.ceil(seconds)  # TVM's C++ server reads a whole number.
        try:
            self.rpc = rpc.connect(server.host, server.port, key, self.seconds)
        except tvm.TVMError as error:
            raise UnavailableError(_refusal(server, key, wire.cause(error))) from None
        self.opened = time.monotonic()

    @property
    def seconds_left(self) -> float:
        return self.opened + self.seconds - time.monotonic()

    def function(self, name: str) -> Any:
        """None where the server has no such function."""
        try:
            return self.rpc.get_function(name)
        except AttributeError:
            return None

    def description(self) -> DeviceReport | None:
        """What `tvm-workbench serve` says of its device. TVM's own servers say nothing."""
        describe = self.function("workbench.describe")
        return json.loads(describe()) if describe else None

    def load(self, path: str) -> tvm.runtime.Module:
        name = f"kernel{next(_numbers)}{Path(path).suffix}"
        self.rpc.upload(path, name)
        module = self.rpc.load_module(name)
        self.rpc.remove(name)
        return module

    def answers(self) -> bool:
        try:
            return self.function("tvm.rpc.server.upload") is not None
        except Exception:  # TVM raises whichever class the server's last words name.
            return False

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self.rpc.get_function("CloseRPCConnection")()


def _refusal(server: Address, key: str, cause: str) -> str:
    if "matches key" in cause:
        given = f"the key {key!r}" if key else "a client with no key"
        return (
            f"The server at {server} refuses {given}. If it is registered with a tracker, "
            "name that tracker instead; otherwise give the key that it was started with."
        )
    if "Connect to" in cause or "resolve" in cause:
        return (
            f"Cannot reach the server at {server}. It must listen where this machine can reach "
            "it: see its --host, or forward its port too through the SSH tunnel."
        )
    return (
        f"The server at {server} hung up before a session began. "
        "If it is another account's, its owner must start it with --share."
    )
