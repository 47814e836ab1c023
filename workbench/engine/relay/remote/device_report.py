"""Asks a server what its device is."""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import tvm
from tvm import te, tir

from workbench import notices, wording
from workbench.engine import wire, worker
from workbench.engine.messages import DeviceReport
from workbench.engine.relay import module_files
from workbench.engine.relay.remote.lease import Lease
from workbench.engine.relay.remote.session import Session
from workbench.errors import InputError, UnavailableError
from workbench.targets import Target, linkers, processors
from workbench.targets.remote import Remote

_ASKING_SECONDS = 20.0
_FAULT_SECONDS = 1.0  # A tracker may offer a server that has only just died.
_MOST_TEXT = 2**18
_KINDS = {"cuda": "CUDA", "opencl": "OpenCL", "cpu": "CPU"}
_FLAGS = {"cuda": "gpu", "opencl": "opencl", "cpu": "cpu"}


def ask_device(
    where: Remote, kind: str | None, triple: str | None, patience: float
) -> DeviceReport:
    """`kind` and `triple` are the user's, if they named a target. "gpu" is either kind of GPU."""
    started, said = time.monotonic(), False
    lease = Lease(where)
    while True:
        with lease.use(_ASKING_SECONDS, 0.25) as session:
            if session:
                with worker.time_limit(wall_seconds=_ASKING_SECONDS):
                    about = _proven(session, kind, triple)
                lease.give_back()
                return about
        waited = time.monotonic() - started
        if not lease.wait.busy and waited > _FAULT_SECONDS:
            raise UnavailableError(lease.wait.reason)
        if waited > patience:
            raise UnavailableError(_still_busy(where, patience))
        if waited > _FAULT_SECONDS and not said:
            notices.notify(lease.wait.reason)
            said = True


def _still_busy(remote: Remote, seconds: float) -> str:
    if remote.tracked:
        return f"Every device under {remote} has been busy for {seconds:.0f} s. Try again later."
    return (
        f"What listens at {remote} has not answered for {seconds:.0f} s. Either it is no RPC "
        "server, or another client has it; a tracker lets many take turns."
    )


def _proven(session: Session, kind: str | None, triple: str | None) -> DeviceReport:
    """Once the server has loaded a library of ours, so that no trial will fail on that."""
    try:
        about = describe(session, kind, triple)
        if about["machine_id"]:
            _reader(session, Target(about["processor"], "llvm", "").triple or "")
    except (tvm.TVMError, RuntimeError) as error:
        problem = wire.cause(error) if session.answers() else "It hung up."
        raise UnavailableError(f"The server at {session.server} failed. {problem}") from None
    return about


def describe(session: Session, kind: str | None, triple: str | None = None) -> DeviceReport:
    if about := session.description():
        if about["kind"] not in _kinds_meant(kind):
            raise InputError(
                "target",
                f"the server at {session.server} offers its {about['name']}, and no "
                f"{_named(kind)}. Leave the target out, or start one there with "
                f"`tvm-workbench serve --device {_FLAGS[_kinds_meant(kind)[0]]}`.",
            )
    else:
        about = _work_out(session, kind, triple)
    if about["kind"] == "cpu":
        return about
    handle = session.rpc.device(about["kind"], about["ordinal"])
    return {
        **about,
        "version": handle.compute_version,
        "threads": handle.max_threads_per_block,
        "shared_bytes": handle.max_shared_memory_per_block,
    }


def _kinds_meant(kind: str | None) -> list[str]:
    return list(_KINDS) if kind is None else ["cuda", "opencl"] if kind == "gpu" else [kind]


def _named(kind: str | None) -> str:
    return f"{_KINDS[kind]} device" if kind in ("cuda", "opencl") else str(kind).upper()


def _work_out(session: Session, kind: str | None, triple: str | None) -> DeviceReport:
    """What `serve` would say, for one of TVM's own servers."""
    present = (one for one in _kinds_meant(kind) if one == "cpu" or session.rpc.device(one).exist)
    if (found := next(present, None)) is None:
        option = "USE_OPENCL=ON" if kind == "opencl" else "USE_CUDA=ON"
        raise UnavailableError(
            f"The server at {session.server} has no {_named(kind)}: its TVM runtime lacks it, or "
            f"its machine the driver. Build that runtime with {option}, or run "
            '`tvm-workbench serve` there. The target "cpu" tunes for its processor.'
        )
    triple, read = _loadable(session, triple)
    texts = [tvm.nd.array(np.zeros(_MOST_TEXT, "uint8"), session.rpc.cpu()) for _ in range(2)]
    read(*texts)
    cpuinfo, meminfo = (
        one.numpy().tobytes().rstrip(b"\0").decode(errors="replace") for one in texts
    )
    processor = processors.recognise(triple, cpuinfo)
    name, memory = processor.name, processors.memory_bytes(meminfo)
    if found != "cpu":
        name, memory = " ".join(session.rpc.device(found).device_name.split()), None
        with contextlib.suppress(tvm.TVMError):  # Older runtimes do not say.
            memory = session.rpc.device(found).total_global_memory
    elif threads := session.function("runtime.NumThreads"):
        name = f"{name}, {wording.count(threads(), 'thread')}"
    about: DeviceReport = {"kind": found, "ordinal": 0, "name": name, "memory_bytes": memory}
    return about | {"processor": processor.tvm, "machine_id": None, "is_processor": found == "cpu"}


def _loadable(session: Session, named: str | None) -> tuple[str, tvm.runtime.Module]:
    """The server's triple, going by programs there, and a library for it that it has loaded."""
    refusal = None
    # The second is the larger download, and differs where the server is emulated or 32-bit.
    for program in ("/bin/sh", "/proc/self/exe", None):
        triple = named
        if program:
            try:
                triple = processors.triple_of(bytes(session.rpc.download(program)))
            except (tvm.TVMError, RuntimeError):
                continue
        if triple and (program or refusal is None):
            try:
                return triple, _reader(session, triple)
            except UnavailableError as error:
                refusal = error
    raise refusal or UnavailableError(
        f"Cannot tell what processor the server at {session.server} has: it does not run "
        "Linux on x86-64 or Arm. Name a target with its -mtriple."
    )


def _reader(session: Session, triple: str) -> tvm.runtime.Module:
    """Copies two of Linux's files into arrays. TVM's `download` takes them for empty."""
    size = "int64" if "64" in triple.split("-")[0] else "int32"

    def copy(_: object, buffers: list[tir.Buffer]) -> tir.Stmt:
        code = tir.ir_builder.create()
        for name, buffer in zip(("cpuinfo", "meminfo"), buffers, strict=True):
            file = code.let(name, tir.call_extern("handle", "fopen", f"/proc/{name}", "r"))
            with code.if_scope(tir.Not(tir.isnullptr(file))):
                amounts = tir.const(1, size), tir.const(_MOST_TEXT, size)
                code.emit(tir.call_extern(size, "fread", buffer.data, *amounts, file))
                code.emit(tir.call_extern("int32", "fclose", file))
        return code.get()

    texts = te.extern([(_MOST_TEXT,)] * 2, [], copy, dtype=["uint8"] * 2)
    target = Target(f"llvm -mtriple={triple}", "llvm", "")
    module = tvm.build(te.create_schedule(texts[0].op), texts, target.tvm)
    with tempfile.TemporaryDirectory() as folder:
        library = module_files.export(module, Path(folder, "reader"))
        try:
            return session.load(library)
        except (tvm.TVMError, RuntimeError) as error:
            if not session.answers():
                raise
            if library.endswith(".so"):
                problem = f"It cannot load a library for {triple}. {wire.cause(error)}"
            else:
                problem = (
                    f"It cannot link code for itself, and nothing here links for {triple}. "
                    f"{linkers.remedy(target)} here, or g++ there."
                )
    raise UnavailableError(f"The server at {session.server} cannot run our kernels. {problem}")
