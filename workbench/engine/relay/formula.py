"""What a user's compute should give: by their reference, or else with no schedule on the CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tvm
from tvm import te

from workbench import wording
from workbench.engine import opened, wire, worker
from workbench.engine.relay import functions, rounding
from workbench.errors import CodeError, UnavailableError
from workbench.ops import comparison, number_types, user_code
from workbench.ops.base import item_bytes

Compute = Callable[[Sequence[np.ndarray]], list[np.ndarray]]  # From the inputs to the outputs.

_PARALLEL_WORK = 1e8
_MOST_STORED_BYTES = 2**30  # A larger intermediate is computed where it is read.
_MARGIN_BYTES = 2**20  # Around each input, so that a stray read gives a wrong value and no crash.


@dataclass(frozen=True)
class Example:
    inputs: list[np.ndarray]  # One for each placeholder, in the order of the arguments.
    expected: list[np.ndarray]  # One for each of the other tensors.
    sum_length: int

    def mismatch(self, actual: Sequence[np.ndarray], whose: str) -> str | None:
        """Says how `actual` is wrong. `whose` names what was expected, as in "numpy's"."""
        if len(actual) != len(self.expected):
            return f"it has {wording.count(len(actual), 'output')}, not {len(self.expected)}"
        for ours, theirs in zip(actual, self.expected, strict=True):
            allowed = self.tolerance(ours.dtype.name, theirs)
            if problem := comparison.difference(ours, theirs, allowed, whose):
                return problem
        return None

    def tolerance(self, dtype: str, expected: np.ndarray) -> np.ndarray:
        """For each value: a share of its own size plus a typical one's. Integers must be equal."""
        sizes = np.where(np.isfinite(expected), np.abs(expected.astype(np.float64)), 0)
        share = comparison.rounding(dtype, self.sum_length)
        if dtype in number_types.BITS:
            halves = (
                one.dtype.name for one in self.inputs if one.dtype.name in number_types.HALVES
            )
            share = max([share, *(comparison.rounding(one, 1) for one in halves)])
        allowed: np.ndarray = share * np.maximum(sizes / 4, np.median(sizes) if sizes.size else 0)
        return np.maximum(allowed, share * sizes.mean() / 16) if sizes.size else allowed

    def save(self, path: str | Path) -> None:
        with open(path, "wb") as file:
            np.save(file, [len(self.inputs), len(self.expected)])
            np.save(file, float(self.sum_length))
            for array in (*self.inputs, *self.expected):
                np.save(file, array)

    @classmethod
    def load(cls, path: str) -> "Example":
        with open(path, "rb") as file:
            counts, terms = np.load(file), int(np.load(file))
            inputs, expected = ([_loaded(file) for _ in range(count)] for count in counts)
        return cls(inputs, expected, terms)


def _loaded(file: BinaryIO) -> np.ndarray:
    """numpy's files know bfloat16 only as two bytes."""
    values: np.ndarray = np.load(file)
    return values.view("bfloat16") if values.dtype == "V2" else values


def sum_length(tensors: Sequence[te.Tensor]) -> int:
    """The most terms that go into one output, through all of the stages.

    An extern or a scan hides its loops, and is taken to sum along the longest axis that it reads.
    """
    terms: dict[object, int] = {}
    for op in functions.operations(tensors):
        sums = getattr(op, "reduce_axis", ())
        own = math.prod(getattr(axis.dom.extent, "value", 1) for axis in sums)
        if not isinstance(op, te.ComputeOp):
            own = max((n for one in op.input_tensors for n in functions.shape_of(one)), default=1)
        terms[op] = own * max((terms[one.op] for one in op.input_tensors), default=1)
    return max(terms.values())


def sample_inputs(tensors: Sequence[te.Tensor], positive: bool = False) -> list[np.ndarray]:
    """The same values in every process. Wide integers may be indices, so they are 0 or 1."""
    rng = np.random.default_rng(0)

    def draw(shape: tuple[int, ...], name: str) -> np.ndarray:
        try:
            dtype = np.dtype(name)
        except TypeError:
            raise UnavailableError(f"numpy has no {name} to check with") from None
        if dtype.kind not in "iub":
            values = rng.random(shape, dtype=np.float32)
            return np.asarray(values + 0.25 if positive else values * 2 - 1).astype(dtype)
        if dtype.kind != "b" and dtype.itemsize == 1:
            values = number_types.whole_range(rng, shape, dtype)
            return np.asarray(np.maximum(values, 1)) if positive else values
        small = dtype.kind != "b" and dtype.itemsize < 4
        low = 1 if positive else -64 * (small and dtype.kind == "i")
        return np.asarray(rng.integers(low, 64 if small else 2, shape)).astype(dtype)

    inputs = filter(functions.is_input, tensors)
    return [draw(functions.shape_of(one), str(one.dtype)) for one in inputs]


def unscheduled(tensors: Sequence[te.Tensor]) -> Compute:
    """On this CPU. A large compute shares its outputs among the cores, which changes no sum."""
    results = functions.outputs(tensors)
    schedule = te.create_schedule([one.op for one in results])
    has_scan = any(isinstance(stage.op, te.ScanOp) for stage in schedule.stages)
    is_shared = not has_scan and rounding.Reading(tensors, {}).work > _PARALLEL_WORK
    for stage in schedule.stages:
        if _is_huge(stage) and not any(stage.op.same_as(one.op) for one in results):
            stage.compute_inline()
        elif is_shared and isinstance(stage.op, te.ComputeOp) and stage.op.axis:
            stage.parallel(stage.fuse(*list(stage.op.axis)[:2]))
    try:
        built = tvm.build(schedule, list(tensors), "llvm")
    except tvm.TVMError as error:
        raise UnavailableError(f"it does not build unscheduled ({wire.cause(error)})") from None

    def run(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        given = iter(inputs)
        made = [tvm.nd.array(np.zeros(functions.shape_of(one), str(one.dtype))) for one in results]
        blank = iter(made)
        built(
            *(_with_margins(next(given)) if functions.is_input(t) else next(blank) for t in tensors)
        )
        return list(map(opened.to_numpy, made))

    return run


def _is_huge(stage: te.Stage) -> bool:
    op = stage.op
    if not isinstance(op, te.ComputeOp) or op.reduce_axis or op.num_outputs > 1:
        return False
    size = math.prod(functions.shape_of(op.output(0))) * item_bytes(str(op.output(0).dtype))
    return size > _MOST_STORED_BYTES


def _with_margins(values: np.ndarray) -> tvm.nd.NDArray:
    if values.dtype.kind not in "fiu":
        return tvm.nd.array(values)
    room = _MARGIN_BYTES // values.itemsize
    whole = np.ones(values.size + 2 * room, values.dtype)
    start = room - whole.ctypes.data % 64 // values.itemsize  # TVM insists on this alignment.
    inner = whole[start : start + values.size].reshape(values.shape)
    inner[...] = values
    return tvm.nd.from_dlpack(inner)


def by_reference(
    tensors: Sequence[te.Tensor], inputs: Sequence[np.ndarray], reference: str
) -> list[np.ndarray]:
    size = sum(math.prod(functions.shape_of(one)) * item_bytes(str(one.dtype)) for one in tensors)
    # numpy's own sums in 16 bits are slow, or go wrong.
    copied = comparison.for_reference if rounding.Reading(tensors, {}).terms else np.copy
    try:
        with worker.memory_limit(size), np.errstate(all="ignore"):
            given = user_code.unpack(reference)(*map(copied, inputs))
    except Exception as error:
        names = ", ".join(str(one.name) for one in tensors if functions.is_input(one))
        raise CodeError("reference", f"called with ({names}), {wire.cause(error)}") from None
    several = given if isinstance(given, list | tuple) else [given]
    results = [comparison.for_reference(np.asarray(one)) for one in several]
    found = [one.shape if one.dtype.kind in "fiub" else None for one in results]
    if found != (shapes := [functions.shape_of(one) for one in functions.outputs(tensors)]):
        spelled = (" and ".join(map(_spelled, each)) for each in (found, shapes))
        raise CodeError("reference", "it returns {}, where the kernel gives {}".format(*spelled))
    for result, tensor in zip(results, functions.outputs(tensors), strict=True):
        wider = result.itemsize < item_bytes(str(tensor.dtype))
        if wider and result.dtype.kind in "iu" and sum_length(tensors) > 1:
            problem = (
                f"it sums in {result.dtype}, which overflows, and the kernel in {tensor.dtype}"
            )
            raise CodeError(
                "reference", f'{problem}; cast its inputs with .astype("{tensor.dtype}")'
            )
    return results


def _spelled(shape: tuple[int, ...] | None) -> str:
    return "no array" if shape is None else wording.shape(shape) or "a scalar"


def standard(tensors: Sequence[te.Tensor], reference: str | None) -> Compute:
    return (
        partial(by_reference, tensors, reference=reference) if reference else unscheduled(tensors)
    )


def example(tensors: Sequence[te.Tensor], expect: Compute) -> Example:
    """Where signed inputs give no finite result, as with a logarithm, they are positive."""
    for positive in (False, True):
        expected = expect(inputs := sample_inputs(tensors, positive))
        if all(np.isfinite(one).all() for one in expected):
            break
    return Example(inputs, expected, sum_length(tensors))
