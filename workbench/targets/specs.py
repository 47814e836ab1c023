"""What a whole CUDA card can do at best: its SMs, its bandwidth, its peak rates, its roofline."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from workbench.cuda import cards, toolkit
from workbench.targets.architectures import architecture
from workbench.targets.presets import PRESETS, Preset
from workbench.targets.target import Target

_Peaks = dict[tuple[str, bool], float]
_WIDENED = "float16 summed in float32"


@dataclass(frozen=True)
class Spec:
    name: str
    arch: str
    multiprocessors: int
    bytes_per_second: float
    origin: str  # Completes "These come from …".
    _peaks: Mapping[tuple[str, bool], float] = field(repr=False, hash=False)

    def peak(self, dtype: str, tensor_cores: bool, sums: str | None = None) -> float | None:
        """Operations a second, where a multiply-add is two; None where no figure is known.

        `dtype` may also be "tf32". `sums` is the accumulator, which only float16 has a choice of.
        """
        widened = dtype == "float16" and sums == "float32"
        return self._peaks.get((_WIDENED if widened else dtype, tensor_cores))


def spec_for(target: Target, device: str | None = None) -> Spec | None:
    """The card that the driver calls `device`, or with no device, the one that `target` means."""
    if target.kind != "cuda":
        return None
    if device is not None:
        return _of_device(re.sub(r" #\d+$| \(recorded\)$", "", device))
    if target.label.startswith("cuda"):  # A TVM target string, which names no card.
        sm, local = architecture(target.arch or ""), cards.installed().cards
        names = (card.name for card in local if sm and card.capability == sm.capability)
        return _of_device(next(names, ""))
    labelled = (of_preset(preset) for preset in PRESETS.values() if preset.label == target.label)
    return _of_device(target.label) or next(labelled, None)


def _of_device(name: str) -> Spec | None:
    # Only the whole name will do: "H100 PCIe" and "RTX 4090 Laptop GPU" are other cards.
    preset = next((p for p in PRESETS.values() if p.device == name.removeprefix("NVIDIA ")), None)
    card = next((card for card in cards.installed().cards if card.name == name), None)
    return (card and _of_card(card, preset)) or (preset and of_preset(preset))


def of_preset(preset: Preset) -> Spec:
    return Spec(
        preset.label,
        preset.arch,
        preset.multiprocessors,
        preset.gigabytes_per_second * 1e9,
        "published figures" + (f" for the {preset.variant} model" if preset.variant else ""),
        _plain_peaks(preset.arch, preset.float32 * 1e12) | _tensor_peaks(preset),
    )


def _of_card(card: cards.Card, preset: Preset | None) -> Spec | None:
    if not (card.multiprocessors and card.clock_khz and card.memory_clock_khz and card.bus_bits):
        return None
    arch, origin = f"sm_{card.capability}", "the device"
    peaks: _Peaks = {}
    if (sm := architecture(arch)) and sm.float32_lanes:
        lanes = card.multiprocessors * sm.float32_lanes
        peaks = _plain_peaks(arch, 2 * lanes * card.clock_khz * 1e3)
    # Tensor cores' rates differ within an architecture, and the driver does not tell them.
    if preset and preset.multiprocessors == card.multiprocessors:
        peaks |= _tensor_peaks(preset)
        origin = "the device, and published figures for its tensor cores"
    transfers = 2 * card.memory_clock_khz * 1e3  # One on each edge of the clock.
    return Spec(card.name, arch, card.multiprocessors, transfers * card.bus_bits / 8, origin, peaks)


def _plain_peaks(arch: str, float32: float) -> _Peaks:
    # Without tensor cores, whatever is summed in float32 is also multiplied in it.
    peaks = {(dtype, False): float32 for dtype in ("float32", "tf32", "bfloat16", _WIDENED)}
    if (sm := architecture(arch)) and sm.float32_lanes and sm.float16_lanes:
        peaks["float16", False] = float32 * sm.float16_lanes / sm.float32_lanes
    return peaks


def _tensor_peaks(preset: Preset) -> _Peaks:
    rates = {"float16": preset.tensor_float16, "int8": preset.tensor_int8}
    rates[_WIDENED] = widened = preset.tensor_float32_sums
    if toolkit.capability_of(preset.arch) >= 80:
        # A product at float32's accuracy takes three of TF32.
        rates |= {"bfloat16": widened, "tf32": widened / 2, "float32": widened / 6}
    return {(dtype, True): rate * 1e12 for dtype, rate in rates.items() if rate}


@dataclass(frozen=True)
class Roofline:
    """The fastest that an op could run, given its arithmetic and the bytes it must move."""

    peak: float  # Operations a second.
    bytes_per_second: float
    intensity: float  # Operations for each byte moved.

    @property
    def ridge(self) -> float:
        """The intensity from which memory keeps up with the arithmetic."""
        return self.peak / self.bytes_per_second

    @property
    def ceiling(self) -> float:
        """The operations a second that can be reached at this intensity."""
        return min(self.peak, self.intensity * self.bytes_per_second)

    @property
    def bound(self) -> Literal["memory", "compute"]:
        return "memory" if self.intensity < self.ridge else "compute"


def roofline(
    spec: Spec,
    flop: float,
    least_bytes: float,
    dtype: str,
    tensor_cores: bool,
    sums: str | None = None,
) -> Roofline | None:
    """`least_bytes` counts each tensor once. None where the peak or the work is unknown."""
    peak = spec.peak(dtype, tensor_cores, sums)
    if peak is None or flop <= 0 or least_bytes <= 0:
        return None
    return Roofline(peak, spec.bytes_per_second, flop / least_bytes)
