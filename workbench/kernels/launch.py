"""One launch of a GPU kernel, and its figures."""

import math
from dataclasses import dataclass

from workbench import wording
from workbench.kernels.occupancy import Occupancy, occupancy
from workbench.targets.architectures import MAX_STATIC_SHARED_BYTES


@dataclass(frozen=True)
class Launch:
    """One GPU kernel launch. The compiler's figures are None where nothing compiled it."""

    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int | None = None
    shared_bytes: int | None = None  # Static and dynamic together.
    spill_bytes: int | None = None
    arch: str | None = None
    kind: str = "cuda"  # The target's. In OpenCL a block is a work-group, and shared memory local.
    dynamic_shared_bytes: int = 0  # The part that is asked for at the launch.

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def global_size(self) -> tuple[int, ...]:
        """The threads along each axis of the whole launch, as OpenCL is given them."""
        return tuple(groups * items for groups, items in zip(self.grid, self.block, strict=True))

    @property
    def occupancy(self) -> Occupancy | None:
        """How much of a multiprocessor its blocks can fill."""
        if self.arch is None or self.registers is None or self.shared_bytes is None:
            return None
        if self.shared_bytes - self.dynamic_shared_bytes > MAX_STATIC_SHARED_BYTES:
            return None  # It compiles for sm_90a, and cannot be launched.
        return occupancy(self.arch, self.threads, self.registers, self.shared_bytes)

    def figures(self) -> dict[str, str]:
        if self.kind == "opencl":
            groups = wording.count(self.blocks, "work-group")
            items = wording.count(self.threads, "work-item")
            return {
                "global size": f"{wording.shape(self.global_size)} in {groups}",
                "local size": f"{wording.shape(self.block)} = {items}",
                "local memory": f"{wording.size(self.shared_bytes or 0)} per work-group",
            }
        figures = {
            "grid": f"{wording.shape(self.grid)} = {wording.count(self.blocks, 'block')}",
            "block": f"{wording.shape(self.block)} = {wording.count(self.threads, 'thread')}",
        }
        if self.registers is not None:
            figures["registers"] = f"{self.registers} per thread"
        if self.shared_bytes is not None:
            figures["shared"] = f"{wording.size(self.shared_bytes)} per block"
        if self.spill_bytes:
            figures["spills"] = f"{wording.size(self.spill_bytes)} per thread"
        if fill := self.occupancy:
            figures["occupancy"] = fill.summary
        return figures

    @property
    def summary(self) -> str:
        return " · ".join(f"{name} {value}" for name, value in self.figures().items())
