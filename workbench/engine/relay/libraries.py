"""Builds an op to hand over, for this machine or another, and reads how it is called."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import relay, tir

from workbench import ops
from workbench.cuda import compiler
from workbench.engine import graphs, wire, worker
from workbench.engine.messages import CudaParts, Host, HostKernel, LibraryTensor, TaskSpec, Written
from workbench.engine.relay import (
    cuda_backend,
    extraction,
    formula,
    functions,
    gpu_launches,
    kernel_builds,
    module_files,
    op_builds,
    opencl_backend,
    prepared_weights,
    schedules,
    templates,
)
from workbench.errors import EngineError, InvalidConfigError, UnavailableError, WorkbenchError
from workbench.ops import comparison
from workbench.ops.registry import Packed
from workbench.space import Config


class _Built(NamedTuple):
    module: tvm.runtime.Module
    generated: cuda_backend.Generated
    factory: Any = None  # For an op, what `relay.build` returned.


def write_objects(
    task: TaskSpec, config: Config | None, op: Packed | None, folder: str
) -> list[str]:
    path = Path(folder, "kernel.o")
    with worker.work_limit(worker.patient_seconds(task["flop"])):
        module_files.save_object(_build(task, config, op).module, path)
    return [str(path)]


def _build(
    task: TaskSpec,
    config: Config | None,
    op: Packed | None,
    instruments: Sequence[Any] = (),
) -> _Built:
    """With an op, the graph module that `relay.build` makes; with none, the template's function."""
    target = tvm.target.Target(task["target"])
    if not op_builds.is_relays_choice(task, config) and (
        problem := schedules.schedule(task, config).problem
    ):
        raise InvalidConfigError(problem)
    try:
        with kernel_builds.generating(target) as made:
            if op:
                whole = ops.unpack(op)
                factory = _whole_op(task, config, whole, instruments)
                module = prepared_weights.with_three_entries(factory, next(iter(whole.inputs)))
            else:
                factory, module = None, _template_alone(task, config, instruments)
    except WorkbenchError:
        raise
    except Exception as error:
        raise InvalidConfigError(f"TVM could not build it. {wire.cause(error)}") from None
    if target.kind.name == "cuda" and not (made.compiled or cuda_backend.is_native()):
        compiler.compile_source(made.source or "", target.arch)  # Says what is missing.
    return _Built(module, made, factory)


def _whole_op(task: TaskSpec, config: Config | None, op: ops.Op, instruments: Sequence[Any]) -> Any:
    """With the passes of the build that a run checks, and so with the same kernels."""
    module, target = extraction.relay_module(op), tvm.target.Target(task["target"])
    instruments = [prepared_weights.KeptApart(), *instruments]
    prepared_weights.schedule_transforms_for_gpus()
    with op_builds.applying(task, config, instruments):
        return relay.build(module, target)


def _template_alone(
    task: TaskSpec, config: Config | None, instruments: Sequence[Any]
) -> tvm.runtime.Module:
    with tvm.target.Target(task["target"]) as target:
        plan, tensors = schedules.whole(task, config)
        with tvm.transform.PassContext(instruments=instruments):
            return tvm.build(plan, tensors, target, name="kernel")


class _NotPlainError(Exception):
    """The host does more than allocate and launch."""


@tvm.instrument.pass_instrument
class _Hosts:
    """Keeps the host's functions from the last moment when they name their kernels and buffers."""

    def __init__(self) -> None:
        self.functions: dict[str, tir.PrimFunc] = {}

    def run_before_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name == "tir.MakePackedAPI":
            self.functions |= {str(name.name_hint): f for name, f in module.functions.items()}


def write_library(task: TaskSpec, config: Config | None, op: Packed | None, folder: str) -> Written:
    """Writes library.o. The library's calls take `tensors` by their places."""
    hosts = _Hosts()
    with worker.work_limit(worker.patient_seconds(task["flop"])):
        built = _build(task, config, op, [hosts])
        module_files.save_object(built.module, Path(folder, "library.o"))
    found = _graph(built.factory, Path(folder)) if op else _template(task, config, Path(folder))
    found |= {"tvm": tvm.__version__, "tvm_folder": str(_tvm_folder()), "cuda": None}
    if tvm.target.Target(task["target"]).kind.name == "cuda":
        names = {name for name, _ in found["calls"]}
        found["cuda"] = _cuda(built.generated, {name: hosts.functions[name] for name in names})
    return found


def _tvm_folder() -> Path:
    """The wheel keeps its headers in the package, and a checkout two folders above it."""
    package = Path(tvm.__file__).parent
    return package if (package / "include").is_dir() else package.parents[1]


def _graph(factory: Any, folder: Path) -> Written:
    """Relay's own plan of memory is left aside: it puts larger tensors where the output will be."""
    (tensors, calls, (last,), _), constants = (
        graphs.read(factory.get_graph_json()),
        factory.get_params(),
    )
    for one in tensors:
        if one.role == "input" and one.name in constants:
            one.role, one.value = "constant", constants[one.name].numpy().tobytes()
    if constants:
        tvm.runtime.save_param_dict_to_file(constants, str(folder / "weights.params"))
    tensors[last].name = tensors[last].role = "output"
    return {"form": "graph", "tensors": tensors, "calls": calls}


def _template(task: TaskSpec, config: Config | None, folder: Path) -> Written:
    """Writes each argument's sample or expected value as N.npy."""
    arguments = schedules.whole(task, config)[1]
    roles = ["input" if functions.is_input(one) else "output" for one in arguments]
    tensors = [
        LibraryTensor(str(one.name), templates.plain(one.shape), str(one.dtype), roles[at], at)
        for at, one in enumerate(arguments)
    ]
    try:
        with worker.work_limit(10 * worker.patient_seconds(task["flop"])):
            example = formula.example(arguments, formula.standard(arguments, task["reference"]))
    except UnavailableError as error:
        raise EngineError(f"Nothing could check an export of {task['name']}: {error}") from None
    values = {"input": iter(example.inputs), "output": iter(example.expected)}
    tolerances = [0.0]
    for place, tensor in enumerate(tensors):
        value = comparison.for_reference(next(values[tensor.role]))
        np.save(folder / f"{place}.npy", value)
        if tensor.role == "output":
            tolerances.append(float(example.tolerance(tensor.dtype, value).max(initial=0)))
    calls = [("kernel", list(range(len(tensors))))]
    return {"form": "kernel", "tensors": tensors, "calls": calls, "tolerance": max(tolerances)}


def runtime_files(kind: str) -> list[tuple[str, str]]:
    """The name and the path of each library that this TVM must load to run `kind`, in order."""
    if kind == "cuda" and not cuda_backend.is_native():
        toolkit = cuda_backend.bridge_toolkit()
        cudart = Path(str(toolkit.cudart))
        bridge = cuda_backend.bridge(toolkit).ensure()
        return [(cudart.name, str(cudart)), ("tvm_cuda.so", str(bridge))]
    if kind == "opencl" and not opencl_backend.is_native():
        with contextlib.suppress(UnavailableError):  # The export then says which TVM it needs.
            return [("tvm_opencl.so", str(opencl_backend.bridge().ensure()))]
    return []


def _cuda(made: cuda_backend.Generated, hosts: dict[str, tir.PrimFunc]) -> CudaParts:
    source, launches = made.source or "", gpu_launches.launches(made)
    found = CudaParts(
        source=source, launches=launches, hosts={}, problem=None, compiled=made.compiled
    )
    try:
        found["hosts"] = {name: _host(function) for name, function in hosts.items()}
    except _NotPlainError as error:
        found["problem"] = str(error)
    return found


def _host(function: tir.PrimFunc) -> Host:
    buffers = [function.buffer_map[param].data for param in function.params]
    allocations, kernels = [], []
    for step in _steps(function.body):
        if isinstance(step, tir.Allocate):
            size = math.prod(map(int, step.extents)) * tvm.DataType(step.dtype).itemsize()
            buffers.append(step.buffer_var)
            allocations.append((str(step.buffer_var.name), size))
        elif isinstance(step.op, tvm.ir.GlobalVar):
            places = [i for one in step.args for i, b in enumerate(buffers) if b.same_as(one)]
            if len(places) != len(step.args):
                raise _NotPlainError("a kernel takes values that the host computes")
            kernels.append(HostKernel(name=str(step.op.name_hint), buffers=places))
        else:
            raise _NotPlainError("the host calls functions besides the kernels")
    return {"allocations": allocations, "kernels": kernels}


def _steps(statement: tir.Stmt) -> Iterator[tir.Allocate | tir.Call]:
    if isinstance(statement, tir.SeqStmt):
        for one in statement.seq:
            yield from _steps(one)
    elif isinstance(statement, tir.Allocate | tir.AttrStmt | tir.DeclBuffer):
        if isinstance(statement, tir.Allocate):
            yield statement
        yield from _steps(statement.body)
    elif not isinstance(statement, tir.Evaluate):
        raise _NotPlainError("the host computes or loops between the kernels")
    elif isinstance(statement.value, tir.Call):
        yield statement.value
