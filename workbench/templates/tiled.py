"""What the CUDA templates share: the rules that rule a plan out, and a guess at its cost."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from workbench.space import Knob
from workbench.targets import Target
from workbench.targets.architectures import REGISTERS, architecture
from workbench.targets.presets import PRESETS
from workbench.templates.plan import Plan
from workbench.templates.products import ceil_div
from workbench.templates.template import ProductTemplate, Values, option

_WORKING_REGISTERS = 40  # Addresses and the like, besides what a thread holds.
_MOST_LOADS = 80  # What wgmma's smallest tile takes, where bytes are gathered one by one.
_MOST_SCRATCH = 2**26


def usual_multiprocessors(target: Target) -> int:
    """Of a card of this architecture. Only guesses use it."""
    sm = architecture(target.arch or "")
    alike = (preset for preset in PRESETS.values() if architecture(preset.arch) == sm)
    return next((preset.multiprocessors for preset in alike), 80)


def tile_knobs(rows: tuple[int, ...], columns: tuple[int, ...]) -> tuple[Knob, Knob]:
    return (
        option("block_m", rows, "rows of the output that a block computes"),
        option("block_n", columns, "columns of the output that a block computes"),
    )


SPLIT = option(
    "split",
    (1, 2, 3, 4, 6, 8, 16),
    "blocks that share one tile's sum, so that a small output still fills the card",
)


class Tiled(ProductTemplate):
    """A block computes a tile of the output, and walks along the sum through shared memory."""

    kinds = ("dense", "batch_matmul", "conv2d", "conv2d_transpose")
    families = ("cuda",)

    @abstractmethod
    def plan(self, config: Values) -> Plan: ...

    @abstractmethod
    def _misfit(self, config: Values) -> str | None:
        """Why these knobs do not go together. It is asked first, so it should be quick."""

    @abstractmethod
    def _variants(self, block_m: int, block_n: int) -> Iterable[Values]:
        """Sensible values of the other knobs, for this tile."""

    @abstractmethod
    def _multiply_cycles(self, plan: Plan) -> float:
        """What one step of one block keeps an SM's arithmetic busy for."""

    def _plan(self, config: Values, **shape: Any) -> Plan:
        common = {name: config[name] for name in ("block_m", "block_n", "stages", "split")}
        return Plan(self.product, capability=self._capability, tf32=self.tf32, **common, **shape)

    @cached_property
    def _capability(self) -> int:
        return self.target.capability or 0

    @cached_property
    def _shared_bytes(self) -> int:
        return self.target.max_shared_bytes or 0

    @cached_property
    def _multiprocessors(self) -> int:
        return usual_multiprocessors(self.target)

    def objection(self, config: Values) -> str | None:
        _, rows, columns, _ = self.product.sizes
        for knob, size, lines in zip(
            self.knobs, (rows, columns), ("rows", "columns"), strict=False
        ):
            if config[knob.name] >= 2 * size and config[knob.name] > knob.choices[0]:
                return f"half of the tile or more lies beyond the output's {size} {lines}"
        return self._misfit(config) or self._excess(self.plan(config))

    def candidates(self) -> Iterator[Values]:
        batches, rows, columns, _ = self.product.sizes
        for block_m, block_n in itertools.product(*(knob.choices for knob in self.knobs[:2])):
            tiles = batches * ceil_div(rows, block_m) * ceil_div(columns, block_n)
            splits = [n for n in SPLIT.choices if n == 1 or n * tiles <= 3 * self._multiprocessors]
            for variant, split in itertools.product(self._variants(block_m, block_n), splits):
                yield {"block_m": block_m, "block_n": block_n, "split": split, **variant}

    def _excess(self, plan: Plan) -> str | None:
        if plan.shared_bytes > self._shared_bytes:
            return (
                f"{plan.shared_bytes:,} bytes of shared memory per block; "
                f"this GPU allows {self._shared_bytes:,}"
            )
        if plan.split > 1 and plan.steps < 2 * plan.split:
            return f"the sum has only {plan.steps} steps, too few for {plan.split} blocks"
        if plan.split > 1 and plan.jobs > 16 * self._multiprocessors * plan.split:
            return "the tiles fill the card many times over, so splitting the sum only adds work"
        if plan.delivery == "kernel" and plan.jobs * plan.kept_sums > _MOST_SCRATCH:
            return "the parts of the sums would take over 256 MiB"
        if plan.held_registers + _WORKING_REGISTERS > self._most_registers(plan):
            return f"a thread would hold {plan.held_registers} values, and spill registers"
        if not plan.tma and sum(side.loads for side in plan.sides) > _MOST_LOADS:
            return f"a thread would make over {_MOST_LOADS} loads at each step"
        if not plan.tma and any(
            s.copied and plan.block_k > s.run * plan.workers for s in plan.sides
        ):
            return "too few threads to copy a row of the tile at once"
        return None

    @staticmethod
    def _most_registers(plan: Plan) -> int:
        """Each quarter of an SM has a quarter of its registers, and takes every fourth warp."""
        return min(255, REGISTERS // 128 // ceil_div(plan.threads, 128))

    def resident(self, plan: Plan) -> int:
        """About how many of these blocks an SM holds."""
        registers = (plan.held_registers + _WORKING_REGISTERS) * plan.threads
        by_memory = (self._shared_bytes + 1024) // (plan.shared_bytes + 1024)
        return max(1, min(by_memory, REGISTERS // registers, 1536 // plan.threads))

    def guess(self, config: Values) -> float:
        """Cycles for the busiest SM, whose steps wait on arithmetic, on L2, or on latency."""
        plan = self.plan(config)
        jobs = ceil_div(plan.jobs, self._multiprocessors)
        at_once = min(jobs, self.resident(plan))
        steps = ceil_div(plan.steps, plan.split)
        rows = min(plan.block_m, self.product.rows) + plan.block_n / plan.cluster
        fetching = rows * plan.depth_bytes / (32 if plan.jobs >= 96 else 48)
        issuing = 0 if plan.tma else sum(side.loads for side in plan.sides) * plan.workers / 10
        in_flight = 1 if "gatherer" in plan.loaders else plan.ahead + plan.tma
        waiting = (700 / max(in_flight, 0.7) + 60) / at_once
        costs = self._multiply_cycles(plan), fetching, issuing, waiting
        step = max(costs) + 0.15 * sum(costs)
        storing = plan.block_m * plan.block_n / 8
        start = 0 if plan.persistent else (1500 + 1500 * plan.tma) / at_once
        joining = {"cluster": 1200, "kernel": 4000}.get(plan.delivery, 0)
        return jobs * (steps * step + storing + start) + joining + 3000 * bool(plan.persistent)
