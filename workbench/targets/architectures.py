"""What a streaming multiprocessor (SM) of each architecture holds. See docs/reference/cards.md."""

from typing import NamedTuple

from workbench.cuda import toolkit

WARP = 32
REGISTERS = 64 * 1024  # Per SM, on every architecture here.
REGISTER_UNIT = 256  # A warp gets its registers in multiples of this.
MAX_REGISTERS_PER_THREAD = 255
MAX_STATIC_SHARED_BYTES = 48 * 1024


class Architecture(NamedTuple):
    capability: int
    warps: int
    blocks: int
    shared_kib: int
    # Multiply-adds a clock, without tensor cores. None where no figure is known.
    float32_lanes: int | None
    float16_lanes: int | None

    @property
    def shared_bytes(self) -> int:
        return self.shared_kib * 1024

    @property
    def shared_bytes_per_block(self) -> int:
        """The most that a block may ask for. Past 48 KiB, it has to be dynamic."""
        if self.capability < 70:
            return MAX_STATIC_SHARED_BYTES
        return self.shared_bytes - self.reserved_shared_bytes

    @property
    def shared_unit(self) -> int:
        """A block gets its shared memory in multiples of this."""
        return 128 if self.capability >= 80 else 256

    @property
    def reserved_shared_bytes(self) -> int:
        """What the driver adds to each block's shared memory. ptxas's report leaves it out."""
        return 1024 if self.capability >= 80 else 0

    @property
    def partitions(self) -> int:
        """The registers are split evenly between these, and a warp lives in one of them."""
        return 2 if self.capability == 60 else 4

    @property
    def registers_per_block(self) -> int:
        return REGISTERS // 2 if self.capability in (53, 62) else REGISTERS


ARCHITECTURES = {
    row.capability: row
    for row in (
        Architecture(50, 64, 32, 64, 128, None),
        Architecture(52, 64, 32, 96, 128, None),
        Architecture(53, 64, 32, 64, 128, 256),
        Architecture(60, 64, 32, 64, 64, 128),
        Architecture(61, 64, 32, 96, 128, 2),
        Architecture(62, 64, 32, 64, 128, 256),
        Architecture(70, 64, 32, 96, 64, 128),
        Architecture(72, 64, 32, 96, 64, 128),
        Architecture(75, 32, 16, 64, 64, 128),
        Architecture(80, 64, 32, 164, 64, 256),
        Architecture(86, 48, 16, 100, 128, 128),
        Architecture(87, 48, 16, 164, 128, None),
        Architecture(88, 48, 16, 100, None, None),
        Architecture(89, 48, 24, 100, 128, 128),
        Architecture(90, 64, 32, 228, 128, 256),
        Architecture(100, 64, 32, 228, 128, None),
        Architecture(101, 48, 24, 228, 128, None),  # CUDA 12's name for sm_110.
        Architecture(103, 64, 32, 228, 128, None),
        Architecture(110, 48, 24, 228, 128, None),
        Architecture(120, 48, 24, 100, 128, 128),
        Architecture(121, 48, 24, 100, 128, 128),
    )
}


def architecture(arch: str) -> Architecture | None:
    """The SM of "sm_90" or "sm_90a"; None for a name that is not in the table."""
    try:
        return ARCHITECTURES.get(toolkit.capability_of(arch))
    except ValueError:
        return None
