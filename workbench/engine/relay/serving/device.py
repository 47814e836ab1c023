"""Readies this process to fork sessions for one device, without opening that device."""

import json
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import tvm
from tvm.contrib import cc
from tvm.target import codegen

from workbench.cuda.timer import GraphTimer, graph_timer
from workbench.engine.messages import DeviceReport
from workbench.engine.opened import start_kernel_threads
from workbench.engine.relay import cuda_backend, opencl_backend, overheads
from workbench.errors import UnavailableError
from workbench.targets import host


def offer(device: DeviceReport) -> Callable[[], None]:
    """Returns what a session calls first. `device` has the fields that only the caller knows."""
    if cc.get_cc() is None:
        raise UnavailableError(
            "A server links the kernels that it is sent, and there is no compiler on PATH. "
            "Install g++."
        )
    overheads.drop_stack_traces()
    described = device | {"processor": _processor(), "machine_id": host.machine_id()}
    functions: dict[str, Callable[..., str]] = {"describe": lambda: json.dumps(described)}
    if device["kind"] == "cuda":
        _show_only(device["ordinal"])
        cuda_backend.enable()
        described["ordinal"] = 0
        functions["sample"] = partial(_sample_cuda, False)
        functions["sample_cold"] = partial(_sample_cuda, True)
    elif device["kind"] == "opencl":
        opencl_backend.enable()

    def prepare() -> None:
        opencl_backend.keep_files_in(tempfile.gettempdir())  # The session's own folder.
        if device["kind"] == "cpu":
            start_kernel_threads(tvm.runtime)
        for name, function in functions.items():
            tvm.register_func(f"workbench.{name}", function, override=True)

    return prepare


def _processor() -> str:
    """What "cpu" means here. A virtual machine can hide instruction sets that its model has."""
    triple, mcpu = codegen.llvm_get_system_triple(), codegen.llvm_get_system_cpu()
    for name in (mcpu, "haswell", "x86-64"):
        text = f"llvm -mtriple={triple} -mcpu={name}"
        if not host.lacking(map(str, codegen.llvm_get_cpu_features(tvm.target.Target(text)))):
            break
    return text


def _show_only(ordinal: int) -> None:
    """Stock clients ask for device 0. `ordinal` counts among the cards that are visible now."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[ordinal] if visible else str(ordinal)


# Times CUDA kernels for a client, as a local runner does.


@cache
def _stream_and_timer(cold_cache: bool) -> tuple[Any, GraphTimer]:
    stream = tvm.cuda(0).create_raw_stream()  # This also makes the context that the timer needs.
    return stream, graph_timer(stream.value, cold_cache)


def _sample_cuda(
    cold_cache: bool, name: str, calls: int, repeats: int, n_modules: int, *given: Any
) -> str:
    """Seconds a call for each repeat, as JSON. With no calls, it runs the functions once."""
    functions, arrays = [module[name] for module in given[:n_modules]], given[n_modules:]
    card, (stream, timer) = tvm.cuda(0), _stream_and_timer(cold_cache)

    def launch() -> None:
        for function in functions:
            function(*arrays)

    # The client's copies and plain calls use the default stream, and neither stream waits for the
    # other. So ours starts after that one has finished, and the timer returns when ours has.
    card.sync()
    card.set_raw_stream(stream)
    try:
        if calls:
            return json.dumps(timer.sample(launch, calls, repeats))
        timer.warm_up(launch)
        return "[]"
    finally:
        card.set_raw_stream(None)
