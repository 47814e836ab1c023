"""The loops of `templates.fused_cpu`, written out, since a schedule has no running maximum."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tvm import tir, topi

from workbench.ops.fused import LayerNorm, RmsNorm
from workbench.templates.fused_cpu import VectorAttention, VectorRows
from workbench.templates.products import ceil_div
from workbench.templates.template import Values

Buffers = Mapping[str, tir.Buffer]  # The op's tensors, by name.

# Less than any score that counts. Being finite, it turns a row of -inf into zeros.
_LEAST = -3.4028234663852886e38
_UNDERFLOW = -87.0


def _exp(x: Any) -> Any:
    """For x ≤ 0, as 2ⁿ times a short series. LLVM's own would call libm for each lane."""
    n = tir.floor(x * math.log2(math.e) + 0.5)
    rest = x - n * 0.693359375 + n * 2.12194440e-4  # ln 2 in two parts, the first exact.
    series: Any = 1 / math.factorial(6)
    for order in reversed(range(6)):
        series = series * rest + 1 / math.factorial(order)
    power = tir.reinterpret("float32", (tir.max(n, -127.0).astype("int32") + 127) << 23)
    return tir.Select(x < _UNDERFLOW, tir.const(0, "float32"), series * power)


def _larger(a: Any, b: Any) -> Any:
    """One instruction. `tir.max` would also test for a NaN, which `_exp` passes on anyway."""
    return tir.Select(a > b, a, b)


def _share(total: Any) -> Any:
    return tir.Select(total == 0, tir.const(0, "float32"), 1 / total)


class _Loops:
    """A thin layer over TVM's statement builder, in which every value is float32."""

    def __init__(self, buffers: Buffers) -> None:
        self.builder = tir.ir_builder.create()
        self._buffers = buffers

    def read(self, name: str, *index: Any) -> Any:
        return self._buffers[name][index].astype("float32")

    def write(self, index: tuple[Any, ...], value: Any) -> None:
        output = self._buffers["output"]
        self.builder.emit(tir.BufferStore(output, value.astype(output.dtype), index))

    def array(self, name: str, length: int) -> Any:
        """LLVM keeps a small one in registers."""
        return self.builder.allocate("float32", (length,), name, scope="global")

    @contextlib.contextmanager
    def loop(self, name: str, length: Any, kind: str = "serial") -> Iterator[Any]:
        if kind == "vectorize" and 4 <= (width := length & -length) < length:
            # LLVM keeps a vector in registers only if its length is a power of two.
            with (
                self.loop("part", length // width, "unroll") as part,
                self.loop(name, width, kind) as lane,
            ):
                yield part * width + lane
        else:
            kind = "serial" if kind == "vectorize" and length == 1 else kind
            with self.builder.for_range(0, length, name, kind=kind) as index:
                yield index

    def in_vectors(self, length: int, width: int, body: Callable[[Any, Any], None]) -> None:
        """Calls `body` with each place and its lane. What is left over gets a shorter vector."""
        whole, rest = divmod(length, width)
        if whole:
            with (
                self.loop("vector", whole) as vector,
                self.loop("lane", width, "vectorize") as lane,
            ):
                body(vector * width + lane, lane)
        if rest:
            with self.loop("lane", rest, "vectorize") as lane:
                body(whole * width + lane, lane)

    def assign(self, array: Any, length: int, value: Callable[[Any], Any]) -> None:
        with self.loop("lane", length, "vectorize") as lane:
            array[lane] = value(lane)

    def reduced(self, partial: Any, width: int, combine: Callable[[Any, Any], Any]) -> Any:
        """All lanes of `partial`, combined by halves into its first."""
        while width := width // 2:
            self.assign(partial, width, lambda at, by=width: combine(partial[at], partial[at + by]))  # type: ignore[misc]
        return partial[0]

    def named(self, name: str, value: Any) -> Any:
        held = self.array(name, 1)
        held[0] = value
        return held[0]


def rows(template: VectorRows, config: Values, buffers: Buffers) -> tir.Stmt:
    op, loops, width = template.op, _Loops(buffers), config["width"]
    columns = op.sum_length
    with loops.loop("row", op.rows, "parallel" if config["parallel"] else "serial") as row:
        outer = topi.utils.unravel_index(row, op.data[:-1])
        partial = loops.array("partial", width)
        kept = loops.array("kept", columns) if config["keep"] else None

        def data(column: Any) -> Any:
            return loops.read("data", *outer, column)

        def keeping(term: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def keep(column: Any) -> Any:
                assert kept is not None
                kept[column] = term(column)
                return kept[column]

            return term if kept is None else keep

        def again(term: Callable[[Any], Any], column: Any) -> Any:
            return term(column) if kept is None else kept[column]

        def total(term: Callable[[Any], Any], combine: Any = operator.add, start: float = 0) -> Any:
            def add(column: Any, lane: Any) -> None:
                partial[lane] = combine(partial[lane], term(column))

            loops.assign(partial, width, lambda _: float(start))
            loops.in_vectors(columns, width, add)
            return loops.reduced(partial, width, combine)

        def squared(value: Any) -> Any:
            return value * value

        if isinstance(op, LayerNorm):
            # Two passes. The mean of the squares less the square of the mean would cancel.
            mean = loops.named("mean", total(keeping(data)) / columns)
            variance = total(lambda at: squared(again(data, at) - mean)) / columns
            scale = loops.named("scale", 1 / tir.sqrt(variance + op.epsilon))

            def result(at: Any) -> Any:
                normal = (again(data, at) - mean) * scale
                return normal * loops.read("weight", at) + loops.read("bias", at)
        elif isinstance(op, RmsNorm):
            mean_square = total(lambda at: squared(keeping(data)(at))) / columns
            scale = loops.named("scale", 1 / tir.sqrt(mean_square + op.epsilon))

            def result(at: Any) -> Any:
                return again(data, at) * scale * loops.read("weight", at)
        else:
            top = loops.named("top", total(data, _larger, _LEAST))

            def weight(at: Any) -> Any:
                return _exp(data(at) - top)

            scale = loops.named("scale", _share(total(keeping(weight))))

            def result(at: Any) -> Any:
                return again(weight, at) * scale

        loops.in_vectors(columns, width, lambda at, _: loops.write((*outer, at), result(at)))
    return loops.builder.get()


def attention(template: VectorAttention, config: Values, buffers: Buffers) -> tir.Stmt:
    loops, (batches, heads, _, _) = _Loops(buffers), template.op.key
    tiles = ceil_div(template.op.rows, config["block_q"])
    kind = "parallel" if config["parallel"] else "serial"
    with loops.loop("job", batches * heads * tiles, kind) as job:
        batch, head, tile = topi.utils.unravel_index(job, (batches, heads, tiles))
        _Queries(template, config, loops, batch, head, tile * config["block_q"]).attend()
    return loops.builder.get()


class _Queries:
    """`block_q` queries of one key head, position by position. Each array has them innermost."""

    def __init__(
        self,
        template: VectorAttention,
        config: Values,
        loops: _Loops,
        batch: Any,
        head: Any,
        first: Any,
    ) -> None:
        self._op, self._loops, self._rows = template.op, loops, template.op.rows
        self._batch, self._head, self._first = batch, head, first
        self._height, self._length, self._tile = (config[n] for n in ("block_q", "block_k", "tile"))
        self._lanes, (_, _, self._keys, self._depth) = template.vectors.lanes, template.op.key
        self._columns = self._tile * ceil_div(self._depth, self._tile)
        self._queries = loops.array("queries", self._depth * self._height)
        self._scores = loops.array("scores", self._length * self._height)
        self._sums = loops.array("sums", self._columns * self._height)
        self._tops, self._totals, self._fading, self._positions = (
            loops.array(name, self._height) for name in ("tops", "totals", "fading", "positions")
        )

    def _place(self, row: Any) -> tuple[Any, Any, Any]:
        """A row past the end stands for the last."""
        group, row = self._op.group, tir.min(self._first + row, self._rows - 1)
        return self._batch, self._head * group + row % group, row // group

    def _key(self, name: str, key: Any, column: Any) -> Any:
        key = tir.min(key, self._keys - 1) if self._keys % self._length else key
        return self._loops.read(name, self._batch, self._head, key, column)

    def attend(self) -> None:
        loops, height = self._loops, self._height
        with loops.loop("row", height) as row:
            self._tops[row], self._totals[row] = _LEAST, 0.0
            self._positions[row] = self._place(row)[2].astype("float32")
        # Each transposition is one loop. LLVM would spend seconds unrolling a nest of two.
        with loops.loop("at", height * self._depth) as at:
            row, d = at // self._depth, at % self._depth
            self._queries[d * height + row] = loops.read("query", *self._place(row), d)
        with loops.loop("column", self._columns * height) as at:
            self._sums[at] = 0.0
        seen = self._keys
        if self._op.causal:
            seen = tir.min(seen, self._place(height - 1)[2] + 1)
        with loops.loop("step", (seen + self._length - 1) // self._length) as step:
            start = step * self._length
            (self._score_one if height == 1 else self._score_many)(start)
            self._weigh(start)
            (self._mix_one if height == 1 else self._mix_many)(start)
        loops.assign(self._totals, height, lambda row: _share(self._totals[row]))
        real = tir.min(height, self._rows - self._first)
        with loops.loop("at", real * self._depth) as at:
            row, d = at // self._depth, at % self._depth
            loops.write((*self._place(row), d), self._sums[d * height + row] * self._totals[row])

    def _product(
        self, factors: Any, terms: int, number: Callable[[Any, int], Any], start: Any
    ) -> list[Any]:
        """For each of `tile` lines, its start plus the sum of its numbers times `factors`' rows."""
        loops, height = self._loops, self._height
        held = [loops.array("held", height) for _ in range(self._tile)]
        for line, sums in enumerate(held):
            loops.assign(sums, height, lambda row, line=line: start(line, row))  # type: ignore[misc]
        with loops.loop("term", terms) as term:
            for line, sums in enumerate(held):
                with loops.loop("row", height, "vectorize") as row:
                    sums[row] += number(term, line) * factors[term * height + row]
        return held

    def _store(self, held: list[Any], array: Any, first: Any) -> None:
        for line, sums in enumerate(held):
            with self._loops.loop("row", self._height, "vectorize") as row:
                array[(first + line) * self._height + row] = sums[row]

    def _score_many(self, start: Any) -> None:
        with self._loops.loop("keys", self._length // self._tile) as keys:
            first = keys * self._tile
            held = self._product(
                self._queries,
                self._depth,
                lambda d, line: self._key("key", start + first + line, d),
                lambda *_: 0.0,
            )
            self._store(held, self._scores, first)

    def _mix_many(self, start: Any) -> None:
        with self._loops.loop("columns", self._columns // self._tile) as columns:
            first, last = columns * self._tile, self._depth - 1
            held = self._product(
                self._scores,
                self._length,
                lambda key, line: self._key("value", start + key, tir.min(first + line, last)),
                lambda line, row: (
                    self._sums[(first + line) * self._height + row] * self._fading[row]
                ),
            )
            self._store(held, self._sums, first)

    def _score_one(self, start: Any) -> None:
        loops, width = self._loops, 2 * self._lanes
        partial = loops.array("partial", width)
        with loops.loop("key", self._length) as key:

            def add(d: Any, lane: Any) -> None:
                partial[lane] += self._queries[d] * self._key("key", start + key, d)

            loops.assign(partial, width, lambda _: 0.0)
            loops.in_vectors(self._depth, width, add)
            self._scores[key] = loops.reduced(partial, width, operator.add)

    def _mix_one(self, start: Any) -> None:
        loops = self._loops
        with loops.loop("d", self._depth) as d:
            self._sums[d] *= self._fading[0]
        with loops.loop("keys", self._length // self._tile) as keys:

            def add(d: Any, _: Any) -> None:
                own = (keys * self._tile + line for line in range(self._tile))
                terms = (self._scores[key] * self._key("value", start + key, d) for key in own)
                self._sums[d] = sum(terms, self._sums[d])

            loops.in_vectors(self._depth, self._lanes, add)

    def _adjusted(self, product: Any, row: Any, key: Any) -> Any:
        op, score = self._op, product * self._depth**-0.5
        if op.mask != "none":
            place = zip(self._place(row), op.mask_shape, strict=False)
            index = (at if size > 1 else 0 for at, size in place)
            score += self._loops.read("mask", *index, tir.min(key, self._keys - 1))
        hidden = tir.const(-math.inf, "float32")
        if op.causal:
            score = tir.Select(key.astype("float32") > self._positions[row], hidden, score)
        return tir.Select(key >= self._keys, hidden, score) if self._keys % self._length else score

    def _weigh(self, start: Any) -> None:
        """Turns the step's products into weights, on the scale of the largest score so far."""
        loops, height, scores = self._loops, self._height, self._scores
        tops, totals, fading = self._tops, self._totals, self._fading
        loops.assign(fading, height, lambda row: tops[row])
        with loops.loop("key", self._length) as key, loops.loop("row", height, "vectorize") as row:
            at = key * height + row
            scores[at] = self._adjusted(scores[at], row, start + key)
            tops[row] = _larger(tops[row], scores[at])
        loops.assign(fading, height, lambda row: _exp(fading[row] - tops[row]))
        loops.assign(totals, height, lambda row: totals[row] * fading[row])
        with loops.loop("key", self._length) as key, loops.loop("row", height, "vectorize") as row:
            at = key * height + row
            scores[at] = _exp(scores[at] - tops[row])
            totals[row] += scores[at]
