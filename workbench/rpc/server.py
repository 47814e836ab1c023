"""Finds out whether an RPC server is there, without taking its device."""

import contextlib
import struct

from workbench.errors import UnavailableError
from workbench.rpc.address import Address
from workbench.rpc.tracker import PATIENCE

_MAGIC = 0xFF271
_NO_SUCH_KEY = b"client:is-anyone-there"


def knock(address: Address) -> None:
    """A server refuses the key at once, or says nothing while it is busy."""
    connection = address.connect("server", "serve", PATIENCE)
    with connection, contextlib.suppress(ConnectionError):
        connection.settimeout(1)
        connection.sendall(struct.pack("<ii", _MAGIC, len(_NO_SUCH_KEY)) + _NO_SUCH_KEY)
        try:
            reply = connection.recv(4)
        except TimeoutError:
            return
        if len(reply) == 4 and 0 <= struct.unpack("<i", reply)[0] - _MAGIC <= 2:
            return
    raise UnavailableError(
        f"What listens at {address} does not answer as TVM's RPC server does. If it is a tracker, "
        "name it as the tracker; if it is a tunnel, check its far end. "
        "If it is another account's, its owner must start it with --share."
    )
