"""Attention and the row ops for processors.

This has the knobs and the rules. The loops are in `engine/relay/our_templates/fused_loops.py`.
"""

from functools import cached_property

from workbench.ops.fused import Attention, RowOp
from workbench.space import Knob
from workbench.targets import Target
from workbench.templates.packed import Vectors, vectors_of
from workbench.templates.products import ceil_div
from workbench.templates.template import FusedTemplate, Values, option, up_to

_PARALLEL = option("parallel", (1, 0), "1 shares the work among the threads")
_WORTH_THREADS = 100_000  # Operations. Fewer are done before a second thread has woken.


def _vectors(target: Target) -> Vectors:
    return vectors_of(target) or Vectors(4, 16)


def _sharing(flop: int, config: Values) -> float:
    return 1 if config["parallel"] == (flop > _WORTH_THREADS) else 1.5


class VectorRows(FusedTemplate[RowOp]):
    """A thread takes whole rows, and keeps a partial sum in each lane of a few vectors."""

    name = "vectors"
    kinds = ("softmax", "layer_norm", "rms_norm")
    families = ("x86", "arm")

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        widths = [count * _vectors(self.target).lanes for count in (1, 2, 4, 8)]
        return (
            option(
                "width",
                up_to(self.op.sum_length, widths),
                "partial sums in flight; with several vectors, no addition waits for the last",
            ),
            option("keep", (0, 1), "1 keeps a float32 copy of a row between its passes"),
            _PARALLEL,
        )

    def guess(self, config: Values) -> float:
        width, best = config["width"], min(4 * _vectors(self.target).lanes, self.op.sum_length)
        keeping = config["keep"] == (self.op.name == "softmax")
        return float(width / best + best / width + 0.2 * (not keeping)) * _sharing(
            self.flop, config
        )


class VectorAttention(FusedTemplate[Attention]):
    """Each lane of a vector has a query of its own, so no step of the softmax crosses lanes."""

    name = "vectors"
    kinds = ("attention",)
    families = ("x86", "arm")

    @cached_property
    def vectors(self) -> Vectors:
        return _vectors(self.target)

    @cached_property
    def knobs(self) -> tuple[Knob, ...]:
        heights = 1, *(count * self.vectors.lanes for count in (1, 2, 3, 4))
        return (
            option(
                "block_q",
                up_to(self.op.rows, heights),
                "queries that share each pass over the keys; with 1, vectors lie along the depth",
            ),
            option(
                "block_k",
                up_to(self.op.sum_length, (24, 48, 72, 144, 288)),
                "keys whose scores exist at once",
            ),
            option("tile", (2, 3, 4, 6, 8), "keys, or columns of the values, summed in registers"),
            _PARALLEL,
        )

    def objection(self, config: Values) -> str | None:
        needed = config["tile"] * ceil_div(config["block_q"], self.vectors.lanes)
        if needed >= self.vectors.registers:
            return f"{needed} vectors of sums leave none of {self.vectors.registers} registers free"
        return None

    def guess(self, config: Values) -> float:
        block_q, block_k, tile = config["block_q"], config["block_k"], config["tile"]
        wide = ceil_div(block_q, self.vectors.lanes)
        spills = max((tile + 1) * wide + 1 - self.vectors.registers, 0)
        step = max(tile * wide / 2, (tile + wide) / 2, 4) + (tile + wide) / 8 + 2 * spills
        each = 1.5 / self.vectors.lanes if block_q == 1 else step / tile
        keys = ceil_div(self.op.sum_length, block_k) * (block_k + 4)
        return float(ceil_div(self.op.rows, block_q) * keys * each) * _sharing(self.flop, config)
