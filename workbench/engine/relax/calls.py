"""Reads from a build which functions `main` calls, and which kernels those launch."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import tvm
from tvm import relax, tirx

from workbench.engine.messages import Host, HostKernel, LibraryTensor, Written
from workbench.engine.relax import modules

_DYNAMIC_SHARED = "tirx.use_dyn_shared_memory"


class _NotPlainError(Exception):
    """The host does more than allocate and launch."""


def of_main(main: relax.Function) -> Written:
    """Its tensors, and its calls, which take them by their places."""
    tensors: list[LibraryTensor] = []
    places: dict[Any, int] = {}

    def add(tensor: Any, role: str, name: str = "inner", value: bytes = b"") -> int:
        places[tensor] = len(tensors)
        shape, dtype = tuple(map(int, tensor.ty.shape)), str(tensor.ty.dtype)
        tensors.append(LibraryTensor(name, shape, dtype, role, len(tensors), value))
        return places[tensor]

    def place(tensor: Any) -> int:
        if tensor not in places:
            return add(tensor, "constant", "constant", tensor.value.numpy().tobytes())
        return places[tensor]

    for parameter in main.params:
        add(parameter, "input", str(parameter.name))
    calls = []
    for binding in (one for block in main.body.blocks for one in block.bindings):
        value, function = binding.value, modules.function_called(binding.value)
        if function is not None and isinstance(value.ty, relax.TensorType):
            given = [*map(place, value.args[1].fields), add(binding.var, "inner")]
            calls.append((str(function.name_hint), given))
        elif (viewed := _viewed(value)) is not None:
            tensors[add(binding.var, "inner")].storage = tensors[place(viewed)].storage
        else:  # The library works all the same. Only its insides go untold.
            del tensors[len(main.params) :]
            add(main.body.body, "output", "output")
            return {"tensors": tensors, "calls": []}
    last = tensors[place(main.body.body)]
    last.name = last.role = "output"
    return {"tensors": tensors, "calls": calls}


def _viewed(value: Any) -> Any:
    """The tensor whose memory a reshape or another name shares."""
    if isinstance(value, tvm.ir.Call):
        return value.args[0] if getattr(value.op, "name", None) == "relax.reshape" else None
    return value if isinstance(value, tvm.ir.Var) else None


def of_hosts(module: tvm.IRModule, names: Iterable[str]) -> tuple[dict[str, Host], str | None]:
    try:
        if not (hosts := {name: _host(module[name]) for name in names}):
            raise _NotPlainError("main does more than call kernels with one output each")
    except _NotPlainError as error:
        return {}, str(error)
    return hosts, None


def _host(function: tirx.PrimFunc) -> Host:
    places = {buffer: i for i, buffer in enumerate(function.params)}
    allocations: list[tuple[str, int]] = []
    kernels = []
    for step in _steps(function.body):
        if isinstance(step, tirx.AllocBuffer):
            places[step.buffer] = len(function.params) + len(allocations)
            size = math.prod(map(int, step.buffer.shape))
            size *= tvm.DataType(str(step.buffer.dtype)).itemsize
            allocations.append((str(step.buffer.name), size))
        elif isinstance(step, tirx.DeclBuffer):
            places[step.buffer] = _place_of(step.data, places)
        else:
            kernels.append(_kernel(step.value, places))
    return {"allocations": allocations, "kernels": kernels}


def _kernel(call: Any, places: dict[Any, int]) -> HostKernel:
    if getattr(getattr(call, "op", None), "name", None) != "tirx.call_ffi_kernel":
        raise _NotPlainError("the host calls functions besides the kernels")
    name, *values = call.args
    tags = list(map(str, call.attrs.launch_params))
    pointers, sizes = values[: -len(tags)], dict(zip(tags, values[-len(tags) :], strict=True))
    return {
        "name": str(name.value),
        "buffers": [_place_of(one, places) for one in pointers],
        "dynamic_shared_bytes": int(sizes.get(_DYNAMIC_SHARED, 0)),
    }


def _place_of(pointer: Any, places: dict[Any, int]) -> int:
    """`pointer` is a buffer's `data`."""
    buffers = list(getattr(pointer, "args", ()))
    if len(buffers) != 1 or buffers[0] not in places:
        raise _NotPlainError("a kernel takes values that the host computes")
    return places[buffers[0]]


def _steps(statement: tirx.Stmt) -> Iterator[Any]:
    if isinstance(statement, tirx.SeqStmt):
        for one in statement.seq:
            yield from _steps(one)
    elif isinstance(statement, tirx.AttrStmt):
        yield from _steps(statement.body)
    elif isinstance(statement, tirx.AllocBuffer | tirx.DeclBuffer | tirx.Evaluate):
        yield statement
    else:
        raise _NotPlainError("the host computes or loops between the kernels")
