"""`tracker` and `serve`: this machine's end of tuning on other machines."""

import argparse
import contextlib
import json
import shlex
import signal
import socket
import time
from collections.abc import Iterator
from typing import Any, NoReturn

from workbench import notices, wording
from workbench.cli import devices
from workbench.cuda import cards
from workbench.engine.relay.serving import endpoints, offers, processes
from workbench.errors import InputError, UnavailableError
from workbench.rpc import tracker as tracking
from workbench.rpc.address import SERVER_PORT, TRACKER_PORT, Address

# A script may start a tracker and a server together, and the tracker has TVM to import.
_TO_LISTEN, _TO_ANSWER = 2.0, 8.0


def tracker(options: argparse.Namespace) -> int:
    """Run TVM's RPC tracker, which lends devices to those who tune."""
    with _until_stopped() as stack:
        listener = stack.enter_context(endpoints.listen(options.host, options.port, TRACKER_PORT))
        settings: processes.Settings = {"guests": _guests(listener, options.share, tracker=True)}
        child = processes.Child("tracker", listener, settings)
        stack.callback(child.close)
        child.wait_until_ready()
        own = endpoints.bound(listener)
        flags = ["--tracker", str(endpoints.public(own))]
        line = f"Tracking at {own}. Give `serve` and `tune`: {shlex.join(flags)} --key KEY"
        _announce(options, _placed(own) | {"flags": flags}, line)
        processes.watch([child])
    return 0


def serve(options: argparse.Namespace) -> int:
    """Offer this machine's CPU, GPUs or OpenCL device through TVM's RPC."""
    address, key = _tracker_and_key(options)
    advertised = _advertised(options.advertise)
    gpus = devices.gpus(options)
    with _until_stopped() as stack:
        kind = options.device or ("gpu" if gpus is not None or cards.installed().cards else "cpu")
        offered = offers.devices(kind, gpus)
        if address and len(models := sorted({one["name"] for one in offered})) > 1:
            problem = f"times from {' and '.join(models)} cannot be compared"
            raise InputError("gpus", f"{problem}; serve each model under a key of its own")
        listeners = [
            stack.enter_context(endpoints.listen(options.host, port, SERVER_PORT))
            for port in _ports(options.port, len(offered))
        ]
        if address:
            endpoints.check_reachable(endpoints.bound(listeners[0]), address, advertised)
            _check_tracker(address)
        children, servers = [], []
        for device, listener in zip(offered, listeners, strict=True):
            own = endpoints.bound(listener)
            host = endpoints.host_for_tracker(own, advertised)
            settings: processes.Settings = {
                "device": device,
                "key": key,
                "tracker": address,
                "host": host,
                "guests": _guests(listener, options.share, tracker=False),
            }
            children.append(processes.Child("server", listener, settings))
            stack.callback(children[-1].close)
            way = ["--tracker", address] if address else ["--server", endpoints.public(own, host)]
            flags = [*map(str, way), *(["--key", key] if key else [])]
            servers.append(_placed(own) | {"device": device["name"], "flags": flags})
        for child in children:
            child.wait_until_ready()
        whole = {
            "kind": offered[0]["kind"],
            "tracker": address and str(address),
            "key": key or None,
        }
        _announce(options, servers[0] | whole | {"servers": servers}, _serving(servers))
        processes.watch(children)
    return 0


def _tracker_and_key(options: argparse.Namespace) -> tuple[Address | None, str]:
    address = None if options.tracker is None else Address.of(options.tracker)
    if address and not options.key:
        raise InputError("key", "is needed with --tracker: the name that clients will ask for")
    if any(letter.isspace() for letter in options.key):
        raise InputError("key", f"TVM's RPC takes no spaces, as in {wording.quoted(options.key)}")
    return address, options.key


def _advertised(host: str | None) -> str | None:
    if host is None:
        return None
    try:
        return Address.of((host.strip("[]"), SERVER_PORT)).host
    except InputError:
        problem = f"needs a host's name or address, with no port, not {wording.quoted(host)}"
        raise InputError("advertise", problem) from None


def _ports(first: int | None, count: int) -> list[int | None]:
    return [first + step if first else first for step in range(count)]


def _check_tracker(address: Address) -> None:
    deadline = time.monotonic() + _TO_LISTEN
    while True:
        try:
            return tracking.Connection(address, _TO_ANSWER).close()
        except UnavailableError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _guests(listener: socket.socket, share: str | None, *, tracker: bool) -> list[int] | None:
    """Who is admitted besides the owner, with a warning where anybody is."""
    address = endpoints.bound(listener)
    guests = endpoints.guests(address, share)
    if text := endpoints.warning(address, tracker=tracker, share=share):
        notices.notify(f"tvm-workbench: warning: {text}")
    return guests


def _placed(address: Address) -> dict[str, Any]:
    return {"address": str(address), "host": address.host, "port": address.port}


def _serving(servers: list[dict[str, Any]]) -> str:
    what = "; ".join(f"{one['device']} at {one['address']}" for one in servers)
    ways = " or ".join(dict.fromkeys(shlex.join(one["flags"]) for one in servers))
    return f"Serving {what}. Tune with: {ways}"


def _announce(options: argparse.Namespace, document: dict[str, Any], line: str) -> None:
    """On one line, since the command goes on and its reader cannot wait for the end."""
    print(json.dumps(document) if options.json else line, flush=True)


@contextlib.contextmanager
def _until_stopped() -> Iterator[contextlib.ExitStack]:
    """Ctrl-C and SIGTERM are how these commands are meant to end."""

    def stop(*_: object) -> NoReturn:
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
            yield stack
    finally:
        signal.signal(signal.SIGTERM, before)
