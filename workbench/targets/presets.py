"""CUDA cards by name. Where a card is sold with several amounts of memory, this is the largest."""

from typing import NamedTuple


class Preset(NamedTuple):
    label: str
    arch: str
    memory_gib: int


PRESETS = {
    "t4": Preset("NVIDIA T4", "sm_75", 16),
    "a100": Preset("NVIDIA A100", "sm_80", 80),
    "rtx3090": Preset("NVIDIA RTX 3090", "sm_86", 24),
    "rtx4090": Preset("NVIDIA RTX 4090", "sm_89", 24),
    "h100": Preset("NVIDIA H100", "sm_90", 80),
    "h200": Preset("NVIDIA H200", "sm_90", 141),
}

# Shown where the user asks for CUDA and the machine has no card.
STAND_IN = "h100"
