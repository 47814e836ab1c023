"""Processors and OpenCL devices by name. CUDA cards are in `presets`."""

import re
from typing import NamedTuple


class Named(NamedTuple):
    label: str
    tvm: str
    aliases: tuple[str, ...] = ()
    memory_gib: int | None = None  # Of the largest model, where the name stands for a board.


def _arm(triple: str, mcpu: str, model: str) -> str:
    """As `tvm.target.arm_cpu` spells it. A log's records are matched by keys and model."""
    machine = f"-mtriple={triple} -mcpu={mcpu} -mattr=+neon"
    return f"llvm -keys=arm_cpu,cpu -device=arm_cpu -model={model} {machine}"


X86, ARM32, ARM64 = "x86_64-linux-gnu", "armv7l-linux-gnueabihf", "aarch64-linux-gnu"

NAMED = {
    "avx2": Named("x86 with AVX2", f"llvm -mtriple={X86} -mcpu=core-avx2", ("x86avx2",)),
    "avx512": Named(
        "x86 with AVX-512", f"llvm -mtriple={X86} -mcpu=skylake-avx512", ("x86avx512", "avx512f")
    ),
    # TVM's "rasp3b", which lacks the last option and so gets the wrong calling convention.
    "raspberry-pi-3": Named(
        "Raspberry Pi 3 (32-bit)",
        f"llvm -keys=arm_cpu,cpu -device=arm_cpu -model=bcm2837 -mtriple={ARM32} -mattr=+neon"
        " -mfloat-abi=hard",
        ("armv7", "armv7l", "armhf", "arm32"),
        1,
    ),
    "raspberry-pi-4": Named(
        "Raspberry Pi 4",
        _arm(ARM64, "cortex-a72", "bcm2711"),
        ("raspberrypi", "rasp4b64", "arm", "arm64", "aarch64"),
        8,
    ),
    "raspberry-pi-5": Named("Raspberry Pi 5", _arm(ARM64, "cortex-a76", "bcm2712"), (), 16),
    "graviton2": Named("AWS Graviton2", _arm(ARM64, "neoverse-n1", "graviton2"), ("graviton",)),
    "graviton3": Named("AWS Graviton3", _arm(ARM64, "neoverse-v1", "graviton3")),
    "mali": Named(
        "Arm Mali GPU",
        f"opencl -device=mali -host='llvm -mtriple={ARM64} -mattr=+neon'",
        ("armmali", "maligpu"),
    ),
    "opencl": Named("Generic OpenCL", "opencl"),
}


def _key(text: str) -> str:
    squeezed = re.sub(r"^aws|[\s_()-]", "", text.lower())
    return re.sub(
        r"^(?:raspberrypi|raspi|rasp|rpi|pi)(\d?)(?:(?:model)?b\+?)?$", r"raspberrypi\1", squeezed
    )


_NAMES = {
    _key(spelling): name
    for name, entry in NAMED.items()
    for spelling in (name, entry.label, *entry.aliases)
}


def find(text: str) -> str | None:
    """The key of `NAMED` that `text` means, whatever its case and spacing."""
    return _NAMES.get(_key(text))
