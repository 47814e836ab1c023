"""The devices on this machine that kernels can be timed on."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from workbench.cuda import cards, toolkit
from workbench.errors import InputError, UnavailableError
from workbench.targets import host, limits, opencl
from workbench.targets.remote import Remote
from workbench.targets.target import Target

_Gpu = TypeVar("_Gpu", cards.Card, opencl.OpenCLDevice)


@dataclass(frozen=True)
class Device:
    kind: str  # "cpu", "cuda", "opencl" or "recording"
    ordinal: int
    name: str
    memory_bytes: int
    remote: Remote | None = None
    emulated: bool = False  # An OpenCL device that is really this machine's processor.
    cold_cache: bool = False  # Whether a card's L2 is emptied before each call that is timed.


def local_devices(target: Target, gpus: Sequence[int] | None = None) -> list[Device]:
    """The devices that will time `target`'s kernels. Says what is missing where there is none."""
    if target.kind == "cuda":
        _check_machine(target)
        return _cards(target, cards.installed(), gpus)
    if target.kind == "opencl":
        _check_machine(target)
        return _opencl_devices(target, opencl.installed(), gpus)
    if gpus is not None:
        raise InputError(
            "gpus", f"applies to CUDA and OpenCL targets, and this one is {target.kind}"
        )
    if target.kind != "llvm":
        raise UnavailableError(
            f"The workbench cannot run {target.kind} kernels. {_instead(target)}"
        )
    _check_machine(target)
    if missing := host.lacking(target.features):
        raise UnavailableError(
            f"This target uses {', '.join(missing)}, which this processor lacks. "
            + _instead(target)
        )
    return [Device("cpu", 0, host.device_name(), host.memory_bytes())]


def check_dtype(device: Device, dtype: str) -> None:
    """Said at once, since every trial would fail alike."""
    is_here = device.kind == "opencl" and not device.remote
    if is_here and dtype == "float16" and not opencl.installed()[device.ordinal].has_float16:
        raise InputError("dtype", f"float16 needs cl_khr_fp16, which the {device.name} lacks")


def _instead(target: Target) -> str:
    elsewhere = (
        ", and build a file for the device. To tune on the device itself, name it with "
        "wb.remote(tracker=…, key=…), or with --tracker HOST:PORT --key KEY, under the relay engine"
    ) * (target.kind in ("llvm", "cuda", "opencl"))
    here = 'the target "cpu", or "gpu" with an NVIDIA card'
    if target.kind == "opencl":
        device = f" -device={name}" if (name := target.option("device")) else ""
        here = f'"opencl{device}", which runs the same templates on this machine\'s OpenCL device'
    return (
        f"You can still explore its spaces and read each config's kernel{elsewhere}. "
        f"To tune here, choose {here}."
    )


def _check_machine(target: Target) -> None:
    if not target.is_native:
        here = f"{platform.machine()} {platform.system()}"
        raise UnavailableError(
            f"This target is for {target.triple}, and this machine is {here}. {_instead(target)}"
        )


def _cards(target: Target, driver: cards.Driver, gpus: Sequence[int] | None) -> list[Device]:
    if not driver.cards:
        raise UnavailableError(
            f"Timing CUDA kernels needs an NVIDIA GPU, and {driver.problem or 'none was found'}."
        )
    capability = toolkit.capability_of(target.arch or "")
    fitting = [card for card in driver.cards if card.runs(capability)]
    chosen = (fitting or driver.cards)[:1] if gpus is None else _named(driver.cards, gpus)
    for card in chosen:
        if card not in fitting:
            raise UnavailableError(
                f"The {card.name} here is sm_{card.capability}, and cannot run kernels "
                f'built for {target.arch}. The target "gpu" fits it.'
            )
    if problem := toolkit.obstacle(toolkit.discover(), driver, capability):
        raise UnavailableError(problem)
    return [Device("cuda", card.ordinal, card.name, card.memory_bytes) for card in chosen]


def _opencl_devices(
    target: Target, present: Sequence[opencl.OpenCLDevice], gpus: Sequence[int] | None
) -> list[Device]:
    if not present:
        raise UnavailableError(opencl.missing())
    chosen = present[:1] if gpus is None else _named(present, gpus)
    asked, model = limits.of(target), chosen[0]
    if asked and (
        asked.threads > model.work_group or (asked.shared_bytes or 0) > model.local_bytes
    ):
        raise UnavailableError(
            f"This target allows larger work-groups than the {model.name} does. Give it "
            f"-max_num_threads={model.work_group} "
            f"-max_shared_memory_per_block={model.local_bytes}."
        )
    return [
        Device("opencl", one.ordinal, one.label, one.memory_bytes, emulated=one.is_cpu)
        for one in chosen
    ]


def _named(present: Sequence[_Gpu], gpus: Sequence[int]) -> list[_Gpu]:
    if not gpus or not all(0 <= ordinal < len(present) for ordinal in gpus):
        listed = ", ".join(f"{card.ordinal} ({card.name})" for card in present)
        raise InputError("gpus", f"name one or more of this machine's GPUs: {listed}")
    chosen = [present[ordinal] for ordinal in dict.fromkeys(gpus)]
    if len(models := {card.name for card in chosen}) > 1:
        listed = " and ".join(sorted(models))
        raise InputError("gpus", f"times from different models cannot be compared: {listed}")
    return chosen
