"""From a tracker's or a server's address to a target whose kernels run there."""

import dataclasses
import re

from workbench import notices, wording
from workbench.engine import client, wire
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import DeviceReport
from workbench.errors import InputError, UnavailableError
from workbench.rpc import server as rpc_server
from workbench.rpc import tracker as rpc_tracker
from workbench.rpc.address import Address
from workbench.targets import Target, host, limits, spelling
from workbench.targets.remote import Remote
from workbench.tasks import target_resolver, target_strings

_BUSY_SECONDS = {True: 120.0, False: 10.0}  # By whether a tracker vouches for the device.
_KINDS = {"llvm": "cpu", "cuda": "cuda", "opencl": "opencl"}


def remote(
    tracker: str | tuple[str, int] | None = None,
    key: str | None = None,
    *,
    server: str | tuple[str, int] | None = None,
    target: object = None,
) -> Target:
    """A target that is timed on the devices under a TVM tracker's `key`, or on one `server`.

    Addresses are "HOST:PORT". The device is asked what it is, and that gives the target, unless
    `target` names another for it. There, "cpu" and "gpu" mean that machine's.
    """
    client.start(RELAY)
    where = locate(tracker, key, server)
    word = target.strip().lower() if isinstance(target, str) else None
    kind = {"cpu": "cpu", "native": "cpu", "gpu": "gpu"}.get(word or "")
    named = None if kind or target is None or word == "" else _named(target)
    about = _ask(where, _KINDS[named.kind] if named else kind, named.triple if named else None)
    fitted = _fitted(named, about) if named else _proposed(about)
    return dataclasses.replace(
        target_strings.parsed(fitted),
        label=about["name"],
        memory_bytes=about["memory_bytes"],
        remote=dataclasses.replace(where, device=about["name"]),
    )


def locate(tracker: object, key: object, server: object) -> Remote:
    """Checks that something is there."""
    if key is not None and not (isinstance(key, str) and re.fullmatch(r"\s*\S{0,200}\s*", key)):
        raise InputError("key", f"needs one word, such as rasp4, not {wording.quoted(key)}")
    if tracker is not None and server is not None:
        raise InputError("server", "name a tracker or one server, not both")
    if tracker is None and server is None:
        raise InputError("tracker", "name a tracker and a key, or one server, as HOST:PORT")
    key = (key or "").strip()
    if server is not None:
        address = Address.of(server, "server")
        rpc_server.knock(address)
        return Remote(str(address), key, tracked=False)
    address = Address.of(tracker)
    return Remote(str(address), rpc_tracker.queue_for(address, key).key, tracked=True)


def placed(target: Target, on: object) -> Target:
    """`target`, which is settled already, to be run where `on` is. With no `on`, as it is."""
    if on is None:
        return target
    if not isinstance(on, Target) or on.remote is None:
        raise InputError("on", f"needs what wb.remote(…) returns, not {wording.quoted(on)}")
    if (target.kind, target.machine) != (on.kind, on.machine):
        problem = (
            f"the {on.label} needs a target such as {on.tvm!r}, and this one is {target.tvm!r}"
        )
        raise InputError("on", problem)
    return dataclasses.replace(target, remote=on.remote, memory_bytes=on.memory_bytes)


def _named(target: object) -> Target:
    """With only what the user wrote of its limits and its card. The rest is the device's to say."""
    with notices.muted():  # What resolving assumes of this machine does not hold there.
        named = target_resolver.resolve(target)
    if named.kind not in _KINDS:
        raise InputError("target", f"remote devices run llvm, cuda and opencl, not {named.kind}")
    if isinstance(target, Target):
        return named
    written, resolved = spelling.text_of(target), spelling.parse(named.tvm)
    for option in ("max_num_threads", "max_threads_per_block", "max_shared_memory_per_block"):
        resolved.options.pop(option, None)
        if given := re.search(rf"{option}\W+(\d+)", written.replace("-", "_")):
            resolved.options[option] = given[1]
    if written.split()[0] == "cuda" and "sm_" not in written:
        resolved.options.pop("arch")
    return dataclasses.replace(named, tvm=str(resolved))


def _ask(where: Remote, kind: str | None, triple: str | None) -> DeviceReport:
    scope = client.current_scope()
    guest = scope.open(wire.FORK_GUEST, RELAY)
    try:
        asking = client.relay_methods(guest.call)
        return asking.ask_device(where, kind, triple, _BUSY_SECONDS[where.tracked])
    except client.WorkerDiedError as death:
        problem = "It stopped answering." if death.out_of_time else death
        raise UnavailableError(f"Cannot ask the device of {where} what it is. {problem}") from None
    finally:
        scope.close(guest)


def _proposed(about: DeviceReport) -> str:
    if about["kind"] == "cpu":
        return str(about["processor"])
    family = " -device=mali" * ("mali" in about["name"].lower())
    return _fitted(Target(about["kind"] + family, about["kind"], ""), about)


def _fitted(named: Target, about: DeviceReport) -> str:
    """`named`, with the device's own host and limits. Raises where it could not run there."""
    processor = target_strings.parsed(about["processor"])
    if named.kind == "llvm":
        _check_processor(named, processor, about["name"])
        return named.tvm
    text = spelling.parse(named.tvm)
    if named.host and named.machine != processor.machine:
        notices.notify(f"Building for the device's own host, which is {processor.machine}.")
    if not (named.host and named.machine == processor.machine):
        text.options.pop("host", None)
        if not processor.is_native:
            text.options["host"] = processor.tvm
    if named.kind == "opencl":
        return limits.within(str(text), about["threads"], about["shared_bytes"])
    own = "sm_" + about["version"].replace(".", "")
    arch = text.options.setdefault("arch", own)
    wanted, had = (int(re.sub(r"\D", "", one)) for one in (arch, own))
    if wanted // 10 != had // 10 or wanted > had:
        problem = f"the {about['name']} is {own}, and cannot run kernels built for {arch}"
        raise InputError("target", problem)
    return str(text)


def _check_processor(named: Target, processor: Target, name: str) -> None:
    missing = sorted(host.VECTOR_SETS & {*named.features} - {*processor.features})
    if named.machine != processor.machine:
        problem = f"it is for {named.machine}, and the device is {processor.machine}"
    elif missing:
        problem = f"it uses {', '.join(missing)}, which the {name} is not known to have"
    else:
        return
    raise InputError("target", f'{problem}. The device\'s own target is "{processor.tvm}".')
