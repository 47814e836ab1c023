"""Attention for CUDA, with and without tensor cores. See cuda/attention.cu."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

from workbench.kernels.stages import Stage
from workbench.ops.fused import Attention
from workbench.space import Knob
from workbench.targets import Target
from workbench.targets.architectures import WARP
from workbench.templates import source
from workbench.templates.fused_cuda import Written
from workbench.templates.mma import Mma
from workbench.templates.products import ITEM_BYTES, ceil_div
from workbench.templates.template import Values, option, up_to
from workbench.templates.tiled import usual_multiprocessors
from workbench.templates.wgmma import Wgmma

_MOST_SUMS = 200  # Scores and outputs, by a thread.
_JOINING_THREADS = 128


class FlashAttention(Written[Attention]):
    """A block takes some queries, and walks over the keys with a running maximum and sum."""

    kinds = ("attention",)
    file = "attention.cu"
    most_warps = 8

    @property
    def _split(self) -> Knob:
        most = self.op.sum_length // 128
        return option(
            "split",
            [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= max(most, 1)],
            "blocks that share the keys, so that a few queries still fill the card",
        )

    @abstractmethod
    def _shared_bytes(self, config: Values) -> int: ...

    @abstractmethod
    def _step_cycles(self, config: Values) -> float:
        """What a block's step over `block_k` keys keeps an SM busy for."""

    def _warp_q(self, config: Values) -> int:
        return int(config["warp_q"])

    def _threads(self, config: Values) -> int:
        return int(config["block_q"] // self._warp_q(config) * WARP)

    def _tiles(self, config: Values) -> int:
        return math.prod(self.op.key[:2]) * ceil_div(self.op.rows, config["block_q"])

    def scratch(self, config: Values) -> int:
        *lines, depth = self.op.query
        return config["split"] * math.prod(lines) * (depth + 2) if config["split"] > 1 else 0

    def objection(self, config: Values) -> str | None:
        if not 1 <= (warps := self._threads(config) // WARP) <= self.most_warps:
            return f"{warps} warps in a block, where it takes 1 to {self.most_warps}"
        if (needed := self._shared_bytes(config)) > (most := self.target.max_shared_bytes or 0):
            return f"{needed:,} bytes of shared memory per block; this GPU allows {most:,}"
        if config["split"] > 1 and self._tiles(config) > 4 * usual_multiprocessors(self.target):
            return "the queries fill the card many times over, so splitting the keys only adds work"
        return None

    def guess(self, config: Values) -> float:
        """Cycles for the busiest SM, whose steps wait on arithmetic, on L2, or on latency."""
        op, split = self.op, config["split"]
        jobs = ceil_div(self._tiles(config) * split, usual_multiprocessors(self.target))
        at_once = min(jobs, (self.target.max_shared_bytes or 0) // self._shared_bytes(config))
        fetching = 2 * config["block_k"] * op.key[3] * ITEM_BYTES[op.dtype] / 32
        warps = at_once * self._threads(config) // WARP
        costs = self._step_cycles(config) * (8 / min(warps, 8)) ** 0.5, fetching, 800 / at_once
        steps = ceil_div(ceil_div(op.sum_length, config["block_k"]), split)
        return float(jobs * (steps * (max(costs) + 0.15 * sum(costs)) + 500) + 4000 * (split > 1))

    def launches(self, config: Values) -> list[source.Launch]:
        shape = self._tiles(config) * config["split"], self._threads(config)
        more = {"warp_q": self._warp_q(config), "band": math.gcd(math.prod(self.op.key[:2]), 8)}
        found = [self._launch(config, *shape, self._shared_bytes(config), core=self.name, **more)]
        if config["split"] > 1:
            blocks = ceil_div(math.prod(self.op.query), _JOINING_THREADS)
            found.append(self._launch(config, blocks, _JOINING_THREADS, core="join"))
        return found

    def _inner_stages(self, config: Values) -> Iterator[Stage]:
        op, at = self.op, ("output", "step")
        read, rows = ("query", "key", "value"), self._warp_q(config)
        how = f"{config['block_q']} queries stay, and {config['block_k']} keys come at each step."
        whole = sum(op.tensor_bytes[name] for name in read)
        yield Stage("tiles", "attached", at, "shared", self._shared_bytes(config), whole, read, how)
        held = 4 * rows * config["block_k"] // WARP
        whole, reads = 4 * math.prod(op.query[:3]) * op.sum_length, ("tiles", *[*op.inputs][3:])
        how = "They stay in registers, and each step's replace the last."
        yield Stage("scores", "attached", at, "local", held, whole, reads, how)
        held, whole = 4 * rows * op.query[3] // WARP, 4 * math.prod(op.query)
        how = "They are scaled down whenever a larger score turns up."
        yield Stage("sums", "attached", at, "local", held, whole, ("scores", "tiles"), how)
        if size := 4 * self.scratch(config):
            how = f"{config['split']} blocks each store a part, and a second kernel joins them."
            yield Stage("parts", "stored", None, "global", size, size, ("sums",), how)


def _query_knobs(rows: int, blocks: tuple[int, ...], warps: tuple[int, ...]) -> tuple[Knob, Knob]:
    return (
        option("block_q", up_to(rows, blocks), "queries that a block takes"),
        option("warp_q", up_to(rows, warps), "queries that a warp takes"),
    )


class TensorCoreAttention(FlashAttention):
    """See cuda/attention_tensor.cuh."""

    @property
    def _depth(self) -> int:
        return 16 * ceil_div(self.op.query[3], 16)

    @property
    def _stages(self) -> Knob:
        return option("stages", (2, 3), "steps in shared memory: one in use, the rest loading")

    @abstractmethod
    def _pitch(self, config: Values) -> int:
        """The bytes that a row of a tile takes."""

    @abstractmethod
    def _spills(self, config: Values) -> bool: ...

    def _shared_bytes(self, config: Values) -> int:
        rows = config["block_q"] + 2 * config["stages"] * config["block_k"]
        return int(rows * self._pitch(config))

    def objection(self, config: Values) -> str | None:
        if self.op.query[3] % 8:
            return f"needs a depth that is a multiple of 8, not {self.op.query[3]}"
        if self._spills(config):
            return "a thread would hold more scores and sums than it has registers for"
        return super().objection(config)


class MmaAttention(TensorCoreAttention):
    name = "mma"

    @classmethod
    def unmet(cls, dtype: str, target: Target) -> str | None:
        if dtype == "float32":
            return "needs float16 or bfloat16"
        return Mma.unmet(dtype, target)

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        return (
            *_query_knobs(self.op.rows, (16, 32, 64, 128, 256), (16, 32)),
            option("block_k", up_to(self.op.sum_length, (16, 32, 64, 128)), "keys in one step"),
            self._stages,
            option("padding", (16, 0), "bytes after each row of a tile, against bank conflicts"),
            self._split,
        )

    def _pitch(self, config: Values) -> int:
        return int(2 * self._depth + config["padding"])

    def _held(self, config: Values) -> int:
        return int(config["warp_q"] * (self._depth + config["block_k"]) // WARP)

    def _spills(self, config: Values) -> bool:
        return self._held(config) > _MOST_SUMS

    def _step_cycles(self, config: Values) -> float:
        scores = config["block_q"] * config["block_k"]
        reads = scores / config["warp_q"] * self._depth / 32 * (1 if config["padding"] else 8)
        cycles = max(scores * self._depth / 600, reads) + scores / 12 + config["block_q"]
        return float(cycles * (1.2 if self._held(config) > 160 else 1))  # A few may spill.


class WgmmaAttention(TensorCoreAttention):
    name = "wgmma"
    most_warps = 20

    @classmethod
    def unmet(cls, dtype: str, target: Target) -> str | None:
        return Wgmma.unmet(dtype, target) or MmaAttention.unmet(dtype, target)

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        return (
            option(
                "block_q", up_to(self.op.rows, (64, 128, 192, 256)), "queries that a block takes"
            ),
            option("block_k", up_to(self.op.sum_length, (32, 64, 96, 128)), "keys in one step"),
            self._stages,
            option(
                "stagger", (1, 0), "1 lets half of the warps do the softmax while the rest multiply"
            ),
            option("loaders", (128, 64, 32), "extra threads that only fill shared memory"),
            option("resident", (1, 2, 3, 4), "blocks that must fit on an SM, which caps registers"),
            self._split,
        )

    def _warp_q(self, config: Values) -> int:
        return 16

    def _threads(self, config: Values) -> int:
        return int(super()._threads(config) + config["loaders"])

    def _pitch(self, config: Values) -> int:
        return 128 * ceil_div(self._depth, 64)

    def _spills(self, config: Values) -> bool:
        sharing = ceil_div(self._threads(config) * config["resident"], 4 * WARP)  # On a scheduler.
        return bool((self._depth + config["block_k"]) / 2 + 32 > min(512 / sharing, 255))

    def objection(self, config: Values) -> str | None:
        room = (self.target.max_shared_bytes or 0) // self._shared_bytes(config)
        if config["resident"] > max(room, 1):
            return f"shared memory has no room for {config['resident']} of these blocks"
        if config["block_q"] == 64 and not config["stagger"]:
            return "64 queries take one group of warps, so there is nothing to stagger"
        return super().objection(config)

    def _step_cycles(self, config: Values) -> float:
        scores = config["block_q"] * config["block_k"]
        both = scores * self._depth / 1024, scores / 14
        return float((max(both) if config["stagger"] else sum(both)) + 2 * config["block_q"])


class FmaAttention(FlashAttention):
    name = "fma"

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        return (
            *_query_knobs(self.op.rows, (1, 2, 4, 8, 16, 32, 64), (1, 2, 4, 8)),
            option("block_k", up_to(self.op.sum_length, (32, 64, 128)), "keys in one step"),
            option("padding", (4, 0), "floats after each row of a tile, against bank conflicts"),
            self._split,
        )

    def _shared_bytes(self, config: Values) -> int:
        pitch = 4 * ceil_div(self.op.query[3], 4) + config["padding"]
        return int(4 * (config["block_q"] + 2 * config["block_k"]) * pitch)

    def _step_cycles(self, config: Values) -> float:
        terms = config["block_k"] * self.op.query[3] / WARP
        reads = terms * config["block_q"] / config["warp_q"] * (2 if config["padding"] else 9)
        return float(
            terms * config["block_q"] + reads + 80 * terms / (self._threads(config) / WARP)
        )
