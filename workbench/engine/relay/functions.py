"""Calls a user's function, and tells of a mistake in it by their own line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import tvm
from tvm import autotvm, te
from tvm.autotvm.task.task import deserialize_args

from workbench import wording
from workbench.engine import wire, worker
from workbench.errors import CodeError, WorkbenchError
from workbench.ops import user_code
from workbench.ops.functions import FunctionSpec
from workbench.space.knob import frozen

SECONDS = 60


class Returned(NamedTuple):
    tensors: list[te.Tensor]  # A kernel's arguments, in order.
    schedule: te.Schedule | None  # Only a template has one.


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:
        said = wire.cause(error)
        raise CodeError(
            "function", said if user_code.users_line(error) else f"{name}: {said}"
        ) from None


def call(function: FunctionSpec, target: str = "llvm") -> Returned:
    """A template is called as AutoTVM first calls it, with each knob at its first choice."""
    name = function["name"]
    with (
        worker.work_limit(SECONDS),
        worker.memory_limit(),
        blaming(name),
        tvm.target.Target(target),
        autotvm.task.ApplyConfig(autotvm.ConfigSpace()),
    ):
        result = user_code.unpack(function["packed"])(*deserialize_args(frozen(function["args"])))
    return _understood(name, result)


def _understood(name: str, result: Any) -> Returned:
    schedule = None
    if isinstance(result, list | tuple) and len(result) == 2 and isinstance(result[0], te.Schedule):
        schedule, result = result
    listed = isinstance(result, list | tuple | tvm.ir.container.Array)
    tensors = list(result) if listed else [result]
    if not all(isinstance(one, te.Tensor) for one in tensors) or not outputs(tensors):
        raise CodeError(
            "function",
            f"{name} must return its tensors, as in `return [A, B, C]`, or as a template "
            f"`return s, [A, B, C]`; it returned {_described(result)}",
        )
    missing = [one for one in placeholders(tensors) if not any(one == t for t in tensors)]
    if missing and schedule is not None:
        names = ", ".join(str(one.name) for one in missing)
        raise CodeError("function", f"{name} reads {names}, and leaves it out of its tensors")
    return Returned([*missing, *tensors], schedule)


def _described(result: Any) -> str:
    if isinstance(result, list | tuple) and result:
        if all(isinstance(one, te.Tensor) for one in result):
            return "only placeholders"
        return f"[{', '.join(type(one).__name__ for one in result[:8])}]"
    return "None" if result is None else f"a {type(result).__name__}"


def is_input(tensor: te.Tensor) -> bool:
    return isinstance(tensor.op, te.PlaceholderOp)


def outputs(tensors: Sequence[te.Tensor]) -> list[te.Tensor]:
    return [one for one in tensors if not is_input(one)]


def operations(tensors: Sequence[te.Tensor]) -> list[Any]:
    """All that lead to these tensors, each after those that it reads."""
    found: dict[Any, None] = {}

    def visit(op: Any) -> None:
        if op not in found:
            for tensor in op.input_tensors:
                visit(tensor.op)
            found[op] = None

    for tensor in tensors:
        visit(tensor.op)
    return list(found)


def placeholders(tensors: Sequence[te.Tensor]) -> list[te.Tensor]:
    return [op.output(0) for op in operations(tensors) if isinstance(op, te.PlaceholderOp)]


def shape_of(tensor: te.Tensor) -> tuple[int, ...]:
    if not all(isinstance(size, tvm.tir.IntImm) for size in tensor.shape):
        problem = f"{tensor.name} has the shape {wording.shape(tensor.shape)}"
        raise CodeError("function", f"{problem}, and tuning needs fixed sizes")
    return tuple(int(size) for size in tensor.shape)
