"""How much a user's compute can round, read from its formula, given what its inputs hold.

Small whole numbers are added and multiplied exactly, and zeros shorten a sum. Knowing where that
holds lets a check allow no more error than a right kernel can have.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tvm
from tvm import te, tir

from workbench.engine.relay import functions
from workbench.ops import number_types, probes

_STEPS = ("floor", "ceil", "round", "trunc", "nearbyint", "fmod")
_STEEP = ("exp", "exp2", "exp10", "pow", "sinh", "cosh", "sin", "cos", "tan")
_COMPARISONS = (tir.LT, tir.LE, tir.GT, tir.GE, tir.EQ, tir.NE)


@dataclass(frozen=True)
class Values:
    """What is known of the values of a tensor or an expression."""

    largest: float = math.inf  # Finite only where they are whole numbers.
    density: float = 1.0  # The share that is not 0.
    spread: float = 1.0  # A typical one, as a multiple of one term.
    centred: bool = False  # Their signs are random, so that a sum grows only with its root.
    noise: float = 0.0  # The rounding to allow, as a share of a typical one.
    summed: bool = False
    axes: frozenset[Any] = frozenset()  # The variables along which its zeros are scattered.
    inputs: frozenset[Any] = frozenset()  # The placeholders that it comes from.


class Reading:
    """One pass over a compute. `given` has the values of its placeholders, by their ops."""

    def __init__(self, tensors: Sequence[te.Tensor], given: Mapping[Any, Values]) -> None:
        self.terms: list[Values] = []  # What each sum adds up.
        self.indices: set[Any] = set()  # Placeholders that say where something is read.
        self.delicate: set[Any] = set()  # Integer ones that are not only added and multiplied.
        self.hides = False  # Whether something like a ReLU can hide a sum.
        self.overflows = False  # Whether larger values could, as in exp.
        self.has_ties = False  # Whether equal values make the result depend on the schedule.
        self.work = 0.0
        self._known: dict[Any, Values] = {}
        self._before_cast: dict[Any, float] = {}
        for op in functions.operations(tensors):
            if isinstance(op, te.PlaceholderOp):
                self._known[op] = replace(given.get(op, Values()), inputs=frozenset([op]))
            elif isinstance(op, te.ComputeOp):
                self._known[op] = self._stage(op)
            else:
                self._known[op] = self._opaque(op)

    def of(self, output: te.Tensor) -> Values:
        """Its noise leaves out a last cast, which changes each value by a known amount."""
        known = self._known[output.op]
        return replace(known, noise=self._before_cast.get(output.op, known.noise))

    def _stage(self, op: te.ComputeOp) -> Values:
        loops = [*op.axis, *op.reduce_axis]
        self.work += math.prod(_extent(axis, op) for axis in loops)
        body = op.body[0]
        if isinstance(body, tir.Reduce):
            return self._reduced(body, op)
        if op.num_outputs > 1:
            return self._unknown([self._read(one) for one in op.body], body.dtype)
        if isinstance(body, tir.Cast) and body.dtype in number_types.BITS:
            self._before_cast[op] = self._read(body.value).noise
        found = self._read(body)
        if all(axis.var in found.axes for axis in op.axis if _extent(axis, op) > 1):
            return found
        return replace(found, density=1.0)  # Its zeros are repeated along an axis.

    def _reduced(self, body: tir.Reduce, op: te.ComputeOp) -> Values:
        sources, kind = [self._read(one) for one in body.source], type(body.combiner.result[0])
        term = sources[0]
        for axis in body.axis:
            self.indices |= self._read(axis.dom.min).inputs | self._read(axis.dom.extent).inputs
        self._read(body.condition)
        if len(sources) == 1 and kind in (tir.Max, tir.Min):
            self.hides = True
            return replace(term, density=1.0, centred=False)
        count = length = float(math.prod(_extent(axis, op) for axis in body.axis))
        if len(sources) > 1 or kind is not tir.Add:
            self.has_ties = True
            term = self._unknown(sources, body.dtype)
        elif length > 1:
            self.terms.append(term)
            scattered = math.prod(_extent(a, op) for a in body.axis if a.var in term.axes)
            count *= probes.most_terms(scattered, 1 / (term.density or 1)) / max(scattered, 1)
        return _sum(term, count, body.dtype)

    def _opaque(self, op: Any) -> Values:
        """An extern or a scan is taken for one sum of products, in float32 or wider."""
        read = [self._known[tensor.op] for tensor in op.input_tensors]
        shapes = [functions.shape_of(tensor) for tensor in op.input_tensors]
        length = max((size for shape in shapes for size in shape), default=1)
        outputs = [op.output(place) for place in range(op.num_outputs)]
        self.work += length * sum(math.prod(functions.shape_of(one)) for one in outputs)
        dtype = min(
            (str(one.dtype) for one in outputs), key=lambda name: number_types.BITS.get(name, 0)
        )
        found = self._unknown(read, dtype)
        self.overflows = True
        self.has_ties |= dtype not in number_types.BITS
        self.terms.append(replace(found, density=min((one.density for one in read), default=1)))
        count = probes.most_terms(length, 1 / self.terms[-1].density)
        wide = "float32" if dtype in number_types.HALVES else dtype
        noise = max(found.noise, number_types.rounding(wide, length))
        return replace(found, noise=noise, spread=found.spread * math.sqrt(count), summed=True)

    def _read(self, node: Any) -> Values:
        if isinstance(node, tir.IntImm | tir.FloatImm):
            size = abs(float(node.value))
            return Values(size if size.is_integer() else math.inf, float(size != 0))
        if isinstance(node, tir.ProducerLoad):
            return self._loaded(node)
        if isinstance(node, tir.Cast):
            value = self._read(node.value)
            self.has_ties |= node.dtype not in number_types.BITS and value.noise > 0
            is_wider = number_types.BITS.get(node.dtype, 0) >= number_types.BITS.get(
                node.value.dtype, 64
            )
            return value if is_wider else _rounded(value, node.dtype)
        if isinstance(node, tir.Select):
            return self._chosen(node.condition, node.true_value, node.false_value)
        if isinstance(node, tir.Call):
            return self._called(node)
        if hasattr(node, "b"):
            return self._binary(node)
        parts = [getattr(node, name) for name in ("a", "value", "body") if hasattr(node, name)]
        return self._unknown([self._read(one) for one in parts], node.dtype)

    def _loaded(self, load: tir.ProducerLoad) -> Values:
        axes: set[Any] = set()
        for index in load.indices:
            self.indices |= self._read(index).inputs
            axes |= set(tir.analysis.undefined_vars(index))
        return replace(self._known[load.producer.op], axes=frozenset(axes))

    def _chosen(self, condition: Any, first: Any, second: Any) -> Values:
        self.hides |= bool(self._read(condition).inputs)
        a, b = self._read(first), self._read(second)
        return _either(a, b, max(a.largest, b.largest))

    def _called(self, call: tir.Call) -> Values:
        name = str(getattr(call.op, "name", "")).removeprefix("tir.")
        if name == "if_then_else":
            return self._chosen(*call.args)
        arguments = [self._read(one) for one in call.args if not isinstance(one, tir.StringImm)]
        if name == "fabs":
            return replace(arguments[0], centred=False)
        found = self._unknown(arguments, call.dtype)
        noise = max((one.noise for one in arguments), default=0.0)
        self.hides = True
        self.has_ties |= name in _STEPS and noise > 0
        self.overflows |= name in _STEEP
        if name in _STEEP and noise >= number_types.rounding("float16", 1):
            return replace(found, noise=16 * noise)  # Its error grows with its argument's size.
        return found

    def _binary(self, node: Any) -> Values:
        a, b = self._read(node.a), self._read(node.b)
        if isinstance(node, tir.Add | tir.Sub):
            return _rounded(_either(a, b, a.largest + b.largest), node.dtype)
        if isinstance(node, tir.Max | tir.Min):
            self.hides |= a.summed or b.summed
            return replace(_either(a, b, max(a.largest, b.largest)), centred=False)
        sparser = b if isinstance(node, tir.Mul) and b.density < a.density else a
        both = replace(_joined([a, b]), density=sparser.density, axes=sparser.axes)
        if isinstance(node, tir.Mul):
            largest = a.largest * b.largest if a.largest and b.largest else 0
            centred = (a.centred or b.centred) and not tvm.ir.structural_equal(node.a, node.b)
            product = replace(both, largest=largest, spread=a.spread * b.spread, centred=centred)
            return _rounded(product, node.dtype)
        if isinstance(node, tir.Div) and node.dtype in number_types.BITS:
            return _rounded(replace(both, centred=a.centred), node.dtype)
        self.has_ties |= isinstance(node, _COMPARISONS) and both.noise > 0
        return self._unknown([a, b], node.dtype)

    def _unknown(self, parts: Sequence[Values], dtype: str) -> Values:
        found = _joined(parts)
        self.delicate |= {op for op in found.inputs if op.dtype not in number_types.BITS}
        return _rounded(found, dtype)


def _extent(axis: Any, op: te.ComputeOp) -> int:
    """One that varies, as in a triangle, is at most that of a tensor that is read."""
    if isinstance(axis.dom.extent, tir.IntImm):
        return int(axis.dom.extent)
    return max((size for one in op.input_tensors for size in functions.shape_of(one)), default=1)


def _joined(parts: Sequence[Values]) -> Values:
    return Values(
        spread=max((one.spread for one in parts), default=1.0),
        noise=max((one.noise for one in parts), default=0.0),
        summed=any(one.summed for one in parts),
        inputs=frozenset().union(*(one.inputs for one in parts)),
    )


def _either(a: Values, b: Values, largest: float) -> Values:
    """For a result that is 0 where both are."""
    if not (a.density and b.density):
        return a if a.density else b
    density, centred = min(a.density + b.density, 1.0), a.centred and b.centred
    both = _joined([a, b])
    return replace(both, largest=largest, density=density, centred=centred, axes=a.axes & b.axes)


def _rounded(values: Values, dtype: str, terms: float = 1) -> Values:
    if dtype not in number_types.BITS or values.largest <= 2 ** number_types.BITS[dtype]:
        return values
    return replace(
        values, largest=math.inf, noise=max(values.noise, number_types.rounding(dtype, terms))
    )


def _sum(term: Values, count: float, dtype: str) -> Values:
    # Sums of rounded sums can cancel each other and leave their errors, as Winograd's do.
    gain = min(math.sqrt(count), 8) if term.summed else 1
    total = replace(
        term,
        largest=term.largest * max(count, 1),
        density=1.0,
        spread=term.spread * (math.sqrt(count) if term.centred else count),
        noise=term.noise * gain,
        summed=term.summed or count > 1,
    )
    return _rounded(total, dtype, count)
