"""A client of TVM's tracker. TVM's own retries for a minute, and then waits for ever."""

import contextlib
import json
import select
import socket
import struct
from collections import Counter
from typing import Any, NamedTuple

from workbench import markup, wording
from workbench.errors import InputError, UnavailableError
from workbench.rpc.address import Address

PATIENCE = 3.0

_MAGIC = struct.pack("<i", 0x2F271)
_REQUEST, _SUMMARY = 4, 6
_PRIORITY = 1  # What stock AutoTVM asks with, so that neither goes ahead of the other.
_MOST_BYTES = 2**22


class Queue(NamedTuple):
    """The devices under one key, and how many requests are waiting for one."""

    key: str
    free: int
    busy: int
    waiting: int

    def __str__(self) -> str:
        waiting = f", {self.waiting} waiting" * bool(self.waiting)
        return f"{self.key} ({self.free} free, {self.busy} busy{waiting})"


class Queues(list[Queue]):
    def _repr_html_(self) -> str:
        return markup.table(self, Queue._fields) if self else markup.tag("p", "No devices.")


class Grant(NamedTuple):
    server: Address
    ticket: str  # The key that this server will take, once.


class Connection:
    """Raises UnavailableError, with the remedy, for whatever goes wrong."""

    def __init__(self, address: Address, patience: float = PATIENCE) -> None:
        self._address = address
        self._socket = address.connect("tracker", "tracker", patience)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self._socket.sendall(_MAGIC)
            if self._read(len(_MAGIC)) == _MAGIC:
                return
        except TimeoutError:
            self.close()
            raise UnavailableError(
                f"What listens at {address} does not answer. A tracker there may be starting or "
                "hung; if it is an RPC server, name it as the server."
            ) from None
        except OSError:
            pass
        self.close()
        raise UnavailableError(
            f"What listens at {address} does not answer as TVM's tracker does. If it is an RPC "
            "server, name it as the server; if it is a tunnel, check its far end. "
            "If it is another account's, its owner must start it with --share."
        )

    def queues(self) -> Queues:
        self._send([_SUMMARY])
        summary = self._receive()
        try:
            names = (one["key"].removeprefix("server:") for one in summary["server_info"])
            servers, found = Counter(names), Queues()
            # A server that was busy when it registered has no queue yet.
            empty = {key: {"free": 0, "pending": 0} for key in servers}
            for key, counts in sorted((empty | summary["queue_info"]).items()):
                free, waiting = int(counts["free"]), int(counts["pending"])
                found.append(Queue(key, free, max(servers[key] - free, 0), waiting))
        except (LookupError, TypeError, ValueError, AttributeError):
            raise self._lost() from None
        return found

    def request(self, key: str) -> None:
        """Joins the queue, until `granted` gives a server or the connection is closed."""
        self._send([_REQUEST, key, "", _PRIORITY])

    def granted(self, seconds: float) -> Grant | None:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        if not poll.poll(seconds * 1000):
            return None
        try:
            host, port, ticket = self._receive()
            server = Address(str(host), int(port))
        except (TypeError, ValueError):
            raise self._lost() from None
        # A server beside the tracker registers as 127.0.0.1, which means the tracker's machine.
        if server.is_loopback and not self._address.is_loopback:
            server = server._replace(host=self._address.host)
        return Grant(server, str(ticket))

    def close(self) -> None:
        self._socket.close()

    def _send(self, message: list[Any]) -> None:
        text = json.dumps(message).encode()
        try:
            self._socket.sendall(struct.pack("<i", len(text)) + text)
        except OSError:
            raise self._lost() from None

    def _receive(self) -> Any:
        try:
            (size,) = struct.unpack("<i", self._read(4))
            code, value = json.loads(self._read(size if 0 < size < _MOST_BYTES else 0))
        except (OSError, TypeError, ValueError):
            raise self._lost() from None
        if code != 0:
            raise self._lost()
        return value

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            # The tracker sends a reply in two parts, and the second waits until the first is
            # acknowledged, which Linux would put off for 40 ms.
            if quick := getattr(socket, "TCP_QUICKACK", None):
                self._socket.setsockopt(socket.IPPROTO_TCP, quick, 1)
            if not (part := self._socket.recv(size - len(data))):
                raise ConnectionResetError
            data += part
        return data

    def _lost(self) -> UnavailableError:
        return UnavailableError(f"The tracker at {self._address} has stopped answering.")


def queues(address: Address) -> Queues:
    with contextlib.closing(Connection(address)) as connection:
        return connection.queues()


def tracker_keys(tracker: str | tuple[str, int]) -> Queues:
    """The keys of a tracker's devices, each with its `free`, `busy` and `waiting` counts."""
    return Queues(one for one in queues(Address.of(tracker)) if one.free or one.busy)


def queue_for(address: Address, key: str | None) -> Queue:
    """That of `key`, provided that it has a device. With no key, the tracker's only one."""
    known = queues(address)
    served = [one for one in known if one.free or one.busy]
    chosen = [one for one in served if one.key == key or not key]
    if len(chosen) == 1:
        return chosen[0]
    listed = f"Its keys: {', '.join(map(str, served))}." if served else ""
    if served and not key:
        raise InputError("key", f"the tracker at {address} has several; name one. {listed}")
    if served and all(one.key != key for one in known):
        guess = wording.unknown("key", key, [one.key for one in served]).split(" Choose from")[0]
        raise InputError("key", f"for the tracker at {address}, {guess} {listed}")
    raise UnavailableError(
        f"The tracker at {address} has no device{f' under the key {key!r}' * bool(key)}. On the "
        f"device, run `tvm-workbench serve --tracker {address} --key {key or 'KEY'}`, or TVM's "
        f"own rpc_server. {listed}".strip()
    )
