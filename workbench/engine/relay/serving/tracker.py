"""TVM's own tracker, made safe from stray connections and quick to answer."""

import heapq
import json
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

from tvm.rpc import base
from tvm.rpc import tracker as stock

from workbench.engine.relay.serving import accounts, processes, streams

_MAGIC = streams.integer(base.RPC_TRACKER_MAGIC)
_MOST_BYTES = 2**16
_MOST_OFFERS = 64


class _Request(NamedTuple):
    """A request's callback, which knows whose it is."""

    asker: object
    callback: Callable[[Any], bool]

    def __call__(self, device: Any) -> bool:
        return self.callback(device)


class _Connection(stock.TCPEventHandler):
    put_values: list[Any]
    _greeting = b""

    def on_message(self, message: bytes) -> None:
        """TVM's own keeps a peer that talks nonsense, and all that it sends."""
        streams.acknowledge(self._sock)
        if self._init_req_nbytes:
            self._greeting += message
            if not _MAGIC.startswith(self._greeting[:4]):
                self.close()
            if not self._greeting.startswith(_MAGIC):
                return
            self._init_conn(_MAGIC)
            message = self._greeting[4:]
        try:
            super().on_message(message)
        except Exception:
            self.close()
        if len(self._data) >= 4 and not 0 < self._msg_size <= _MOST_BYTES:
            self.close()

    def ret_value(self, data: object) -> None:
        self.write_message(streams.text(json.dumps(data)))  # In one packet.

    def call_handler(self, args: list[Any]) -> None:
        self._tracker.caller = self
        super().call_handler(args)
        if len(self.put_values) > _MOST_OFFERS:  # TVM's own keeps one for every session ever.
            self.put_values = [one for one in self.put_values if one[-1] in self.pending_matchkeys]


class _Tracker(stock.TrackerServerHandler):
    caller: _Connection

    def __init__(self, listener: socket.socket) -> None:
        super().__init__(listener, base.random_key("tracker"))
        # `track` accepts instead: TVM's own loop never ends once it is out of descriptors.
        self._ioloop.remove_handler(listener.fileno())

    def request(self, key: str, user: str, priority: int, callback: Callable[[Any], bool]) -> None:
        super().request(key, user, priority, _Request(self.caller, callback))

    def close(self, conn: _Connection) -> None:
        """Also drops its requests, which TVM's own would go on counting as waiting."""
        self._connections.discard(conn)
        for queue in self._scheduler_map.values():
            queue._values[:] = [one for one in queue._values if one[0] is not conn]
            queue._requests[:] = [one for one in queue._requests if one[-1].asker is not conn]
            heapq.heapify(queue._requests)


async def track(
    listener: socket.socket, settings: processes.Settings, ready: processes.Ready
) -> None:
    tracker, door = _Tracker(listener), accounts.Door(settings["guests"])
    ready()
    while True:
        _Connection(tracker, *await streams.accept(listener, door))


if __name__ == "__main__":
    processes.live(track)
