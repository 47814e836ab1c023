"""CUDA cards by name. docs/reference/cards.md says where each figure comes from."""

import re
from typing import NamedTuple


class Preset(NamedTuple):
    label: str
    arch: str
    memory_gib: int
    multiprocessors: int
    gigabytes_per_second: float
    # Peaks, in 10¹² operations a second. Tensor cores' are dense, and sum float16 in float16.
    float32: float
    tensor_float16: float
    tensor_int8: float | None
    device: str  # The driver's name for it, less any leading "NVIDIA ".
    variant: str | None = None  # Which one, where several cards are sold under the label.

    @property
    def tensor_float32_sums(self) -> float:
        """The rate for float16 that is summed in float32. On a GeForce it is halved."""
        return self.tensor_float16 / (2 if self.device.startswith("GeForce") else 1)


def _geforce(
    model: str, memory_gib: int, sms: int, bandwidth: float, mhz: int, variant: str | None = None
) -> Preset:
    """Each clock, an SM of each series does 128, 512 and 1,024 multiply-adds of the types."""
    arch = {"30": "sm_86", "40": "sm_89", "50": "sm_120"}[model[:2]]
    float32, float16, int8 = (sms * lanes * 2 * mhz / 1e6 for lanes in (128, 512, 1024))
    label, device = f"NVIDIA RTX {model}", f"GeForce RTX {model}"
    return Preset(label, arch, memory_gib, sms, bandwidth, float32, float16, int8, device, variant)


PRESETS = {
    "t4": Preset("NVIDIA T4", "sm_75", 16, 40, 320, 8.1, 65, 130, "Tesla T4"),
    "v100": Preset(
        "NVIDIA V100", "sm_70", 16, 80, 900, 15.7, 125, None, "Tesla V100-SXM2-16GB", "SXM2 16 GB"
    ),
    "a10": Preset("NVIDIA A10", "sm_86", 24, 72, 600, 31.2, 125, 250, "A10"),
    "a30": Preset("NVIDIA A30", "sm_80", 24, 56, 933, 10.3, 165, 330, "A30"),
    "a40": Preset("NVIDIA A40", "sm_86", 48, 84, 696, 37.4, 149.7, 299.3, "A40"),
    "a100": Preset(
        "NVIDIA A100", "sm_80", 80, 108, 2039, 19.5, 312, 624, "A100-SXM4-80GB", "SXM 80 GB"
    ),
    "l4": Preset("NVIDIA L4", "sm_89", 24, 58, 300, 30.3, 121, 242.5, "L4"),
    "l40": Preset("NVIDIA L40", "sm_89", 48, 142, 864, 90.5, 181.05, 362, "L40"),
    "l40s": Preset("NVIDIA L40S", "sm_89", 48, 142, 864, 91.6, 362.05, 733, "L40S"),
    "h100": Preset(
        "NVIDIA H100", "sm_90", 80, 132, 3352, 66.9, 989.4, 1978.9, "H100 80GB HBM3", "SXM 80 GB"
    ),
    "h200": Preset("NVIDIA H200", "sm_90", 141, 132, 4800, 66.9, 989.4, 1978.9, "H200", "SXM"),
    "rtx3060": _geforce("3060", 12, 28, 360, 1777, "12 GB"),
    "rtx3060ti": _geforce("3060 Ti", 8, 38, 448, 1665, "GDDR6"),
    "rtx3070": _geforce("3070", 8, 46, 448, 1725),
    "rtx3070ti": _geforce("3070 Ti", 8, 48, 608, 1770),
    "rtx3080": _geforce("3080", 10, 68, 760, 1710, "10 GB"),
    "rtx3080ti": _geforce("3080 Ti", 12, 80, 912, 1665),
    "rtx3090": _geforce("3090", 24, 82, 936, 1695),
    "rtx3090ti": _geforce("3090 Ti", 24, 84, 1008, 1860),
    "rtx4060": _geforce("4060", 8, 24, 272, 2460),
    "rtx4060ti": _geforce("4060 Ti", 16, 34, 288, 2535, "16 GB"),
    "rtx4070": _geforce("4070", 12, 46, 504, 2475, "GDDR6X"),
    "rtx4070ti": _geforce("4070 Ti", 12, 60, 504, 2610),
    "rtx4080": _geforce("4080", 16, 76, 716.8, 2505),
    "rtx4090": _geforce("4090", 24, 128, 1008, 2520),
    "rtx5090": _geforce("5090", 32, 170, 1792, 2407),
}

# Shown where the user asks for CUDA and the machine has no card.
STAND_IN = "h100"


def find(text: str) -> str | None:
    """The key of `PRESETS` that `text` means, whatever its case and spacing."""
    names = {bare(spelling): key for key, one in PRESETS.items() for spelling in (key, one.device)}
    return names.get(bare(text))


def bare(card: str) -> str:
    """A card's name without its brand and spacing: "1080ti" for "GeForce GTX 1080 Ti"."""
    brand = r"^(nvidia)?(geforce|tesla|quadro|jetson)?(gtx|rtx)?"
    return re.sub(brand, "", re.sub(r"[ _/-]", "", card.lower()))
