"""The devices that this machine can offer, as their servers will describe them."""

from collections.abc import Sequence

from workbench.cuda import cards
from workbench.engine.messages import DeviceReport
from workbench.errors import InputError, UnavailableError
from workbench.targets import host, opencl

KINDS = ("cpu", "gpu", "opencl")


def devices(kind: str, gpus: Sequence[int] | None) -> list[DeviceReport]:
    if kind == "cpu":
        if gpus is not None:
            raise InputError("gpus", "applies to CUDA and OpenCL devices, and --device is cpu")
        return [_offer("cpu", 0, host.device_name(), host.memory_bytes(), is_processor=True)]
    present = _cards() if kind == "gpu" else _opencl_devices()
    if gpus is None:  # OpenCL's devices are seldom alike, so they should not share a key unasked.
        return present if kind == "gpu" else present[:1]
    if not gpus or max(gpus) >= len(present):
        listed = ", ".join(f"{one['ordinal']} ({one['name']})" for one in present)
        raise InputError("gpus", f"name one or more of this machine's GPUs: {listed}")
    return [present[ordinal] for ordinal in dict.fromkeys(gpus)]


def _offer(
    kind: str, ordinal: int, name: str, memory_bytes: int, is_processor: bool = False
) -> DeviceReport:
    return DeviceReport(
        kind=kind, ordinal=ordinal, name=name, memory_bytes=memory_bytes, is_processor=is_processor
    )


def _cards() -> list[DeviceReport]:
    driver = cards.installed()
    if not driver.cards:
        raise UnavailableError(
            f"There is no GPU to offer: {driver.problem or 'none was found'}. `tvm-workbench "
            "doctor` says what is missing; --device cpu offers the processor."
        )
    return [_offer("cuda", one.ordinal, one.name, one.memory_bytes) for one in driver.cards]


def _opencl_devices() -> list[DeviceReport]:
    if not (found := opencl.installed()):
        raise UnavailableError(opencl.missing())
    return [_offer("opencl", one.ordinal, one.label, one.memory_bytes, one.is_cpu) for one in found]
