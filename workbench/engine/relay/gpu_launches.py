"""How the kernels of a GPU build are launched, read from the code that TVM generates them from."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import tvm
from tvm.target import codegen

from workbench.engine.launches import launch_order, with_refusal, with_report
from workbench.engine.relay import cuda_backend
from workbench.errors import UnavailableError
from workbench.kernels import Launch
from workbench.targets import Target, limits

_DYNAMIC = "tir.use_dyn_shared_memory"


def limits_of(target: tvm.target.Target) -> limits.Limits | None:
    return limits.of(Target(str(target), target.kind.name, ""))


def _obstacle(kind: str) -> str | None:
    """Why TVM's generator must not be called. Two are there, yet would end the process."""
    if kind == "nvptx":
        return "TVM's nvptx generator aborts inside this LLVM. A cuda target gives PTX."
    lacks_machine = kind == "rocm" and "amdgcn" not in codegen.llvm_get_targets()
    if lacks_machine or not tvm.get_global_func(f"target.build.{kind}", allow_missing=True):
        return f"This TVM was built without a code generator for {kind}."
    return None


@contextlib.contextmanager
def recording(kind: str) -> Iterator[cuda_backend.Generated]:
    """As `cuda_backend.recording`, for the other kinds of GPU."""
    name, made = f"target.build.{kind}", cuda_backend.Generated()
    build, obstacle = tvm.get_global_func(name, allow_missing=True), _obstacle(kind)

    def observed(kernels: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
        made.kernels = kernels
        if obstacle:
            raise UnavailableError(obstacle)
        if kind == "webgpu" and any(map(_has_depth, kernels.functions.values())):
            raise UnavailableError("TVM writes no WGSL for a kernel that uses blockIdx.z.")
        module = build(kernels, target)
        made.source = module.get_source()
        return module

    tvm.register_func(name, observed, override=True)
    try:
        yield made
    finally:
        if build is None:
            tvm._ffi.registry.remove_global_func(name)
        else:
            tvm.register_func(name, build, override=True)


def launches(made: cuda_backend.Generated) -> list[Launch]:
    kernels, found = made.kernels.functions.items() if made.kernels is not None else (), []
    for name, kernel in kernels:
        shared, dynamic = None, 0
        if kernel.attrs["target"].kind.name != "cuda":  # There, the compiler says how much.
            shared = allocated(kernel.body, "shared", "shared.dyn")
        elif _DYNAMIC in map(str, kernel.attrs["tir.kernel_launch_params"]):
            dynamic = allocated(kernel.body, "shared.dyn")
        grid, block = map(tuple, limits.grid_and_block(_thread_extents(kernel)))
        name = str(name.name_hint)
        found.append(Launch(name, grid, block, shared_bytes=shared, dynamic_shared_bytes=dynamic))
    found.sort(key=lambda launch: launch_order(launch.name))
    return with_refusal(with_report(found, made.compiled), made.error)


def _has_depth(kernel: tvm.tir.PrimFunc) -> bool:
    return "blockIdx.z" in _thread_extents(kernel)


def outside_in(body: tvm.tir.Stmt, into_loops: bool = True) -> Iterator[Any]:
    statements = [body]
    while statements:
        yield (statement := statements.pop())
        if isinstance(statement, tvm.tir.SeqStmt):
            statements.extend(reversed(list(statement.seq)))
        elif isinstance(statement, tvm.tir.IfThenElse):
            branches = statement.else_case, statement.then_case
            statements.extend(one for one in branches if one is not None)
        elif isinstance(statement, tvm.tir.BufferStore | tvm.tir.Evaluate):
            continue  # Most statements are these, and TVM is slow to say that it has no `body`.
        elif (into_loops or not isinstance(statement, tvm.tir.For)) and hasattr(statement, "body"):
            statements.append(statement.body)


def _thread_extents(kernel: tvm.tir.PrimFunc) -> dict[str, int]:
    """Stops early, because an unrolled body is very long."""
    wanted = {str(tag) for tag in kernel.attrs["tir.kernel_launch_params"] if "Idx." in str(tag)}
    extents: dict[str, int] = {}
    for statement in outside_in(kernel.body):
        if len(extents) >= len(wanted):
            break
        if isinstance(statement, tvm.tir.AttrStmt) and statement.attr_key == "thread_extent":
            # That of a sort or a running sum is worked out as it runs, and counts as 1.
            extent = int(statement.value) if isinstance(statement.value, tvm.tir.IntImm) else 1
            extents.setdefault(str(statement.node.thread_tag), extent)
    return extents


def allocated(body: tvm.tir.Stmt, *scopes: str) -> int:
    """Bytes, outside every loop. Lowering lifts all of shared memory to there."""
    statements = outside_in(body, into_loops=False)
    return sum(bytes_of(statement) for statement in statements if scope_of(statement) in scopes)


def scope_of(statement: tvm.tir.Stmt) -> str:
    """Of the memory that it allocates; empty for any other statement."""
    if not isinstance(statement, tvm.tir.Allocate):
        return ""
    return str(statement.buffer_var.type_annotation.storage_scope)


def bytes_of(allocation: tvm.tir.Allocate) -> int:
    """A length that is no constant counts as 1."""
    lengths = (int(one) for one in allocation.extents if isinstance(one, tvm.tir.IntImm))
    return int(math.prod(lengths) * tvm.DataType(allocation.dtype).itemsize())
