"""An RPC server for one device. It lets callers in, one at a time and in the order they came."""

import asyncio
import contextlib
import logging
import math
import socket
from collections.abc import Callable

from tvm.rpc import base

from workbench.engine.relay.serving import accounts, device, endpoints, processes, session, streams
from workbench.engine.relay.serving.registration import Registration
from workbench.rpc.address import Address

_GREETING_SECONDS = 10.0
_MOST_CALLERS = 200  # Each takes a descriptor. More wait in the listener's backlog.


class _Server:
    def __init__(
        self, key: str, registration: Registration | None, prepare: Callable[[], None]
    ) -> None:
        self._key = key
        self._registration = registration
        self._prepare = prepare
        self._device = asyncio.Lock()

    async def listen(self, listener: socket.socket, door: accounts.Door) -> None:
        callers: set[asyncio.Task[None]] = set()
        while True:
            connection, _ = await streams.accept(listener, door)
            callers.add(caller := asyncio.create_task(self._attend(connection)))
            caller.add_done_callback(callers.discard)
            if len(callers) >= _MOST_CALLERS:
                await asyncio.wait(callers, return_when=asyncio.FIRST_COMPLETED)

    async def _attend(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError, asyncio.TimeoutError):
            name, seconds = await asyncio.wait_for(_greeting(connection), _GREETING_SECONDS)
            if not self._admit(name):
                await streams.send(connection, streams.integer(base.RPC_CODE_MISMATCH))
                return
            try:
                async with self._device:
                    await self._lend(connection, seconds)
            finally:
                if self._registration:
                    self._registration.release()

    def _admit(self, name: str) -> bool:
        return self._registration.admit(name) if self._registration else name == self._key

    async def _lend(self, connection: socket.socket, seconds: float) -> None:
        if not session.has_left(connection):
            welcome = streams.integer(base.RPC_CODE_SUCCESS) + streams.text(f"server:{self._key}")
            await streams.send(connection, welcome)
            await session.run(connection, seconds, self._prepare)


async def _greeting(connection: socket.socket) -> tuple[str, float]:
    """The key that a caller gives, and how long a session it asks for."""
    if await streams.read_integer(connection) != base.RPC_MAGIC:
        raise ConnectionError
    name, *options = (await streams.read_text(connection)).split()
    limits = [float(one.partition("=")[2]) for one in options if one.startswith("-timeout=")]
    return name.removeprefix("client:"), min(limits, default=math.inf)


async def serve(
    listener: socket.socket, settings: processes.Settings, ready: processes.Ready
) -> None:
    logging.getLogger("RPCServer").setLevel(logging.WARNING)  # Or a line for every trial.
    prepare = device.offer(settings["device"])
    key, registration, jobs = settings["key"], None, []
    if settings["tracker"]:
        port = endpoints.bound(listener).port
        registration = Registration(Address(*settings["tracker"]), key, settings["host"], port)
        jobs.append(asyncio.create_task(registration.keep()))
        await registration.tried.wait()
    ready()
    door = accounts.Door(settings["guests"])
    await asyncio.gather(_Server(key, registration, prepare).listen(listener, door), *jobs)


if __name__ == "__main__":
    processes.live(serve)
