"""A model's distinct layers, how often each occurs, and their tasks.

AutoTVM's own extraction lowers every operator, and counts none. This asks each call's strategy.
"""

from collections import Counter
from typing import Any, TypedDict

import tvm
from tvm import autotvm, relay, te
from tvm.relay.backend import te_compiler
from tvm.topi.x86.dense_alter_op import check_int8_applicable

from workbench import ops, wording
from workbench.engine import wire, worker
from workbench.engine.relay import extraction, folding, loops
from workbench.engine.relay.models import scratch_files
from workbench.engine.relay.our_templates import fused_calls
from workbench.engine.relay.templates import plain
from workbench.errors import InputError

_SECONDS = 900
_PACKED = "NC16n4c"

Workloads = tuple[tuple[str, Any], ...]


def _may_have_templates(call: Any) -> bool:
    if not isinstance(call.op, tvm.ir.Op):
        return False
    tensors = all(isinstance(one.checked_type, relay.TensorType) for one in call.args)
    heavy = (call.op.get_attr("TOpPattern") or 0) >= relay.op.OpPattern.OUT_ELEMWISE_FUSABLE
    return bool(tensors and heavy and call.op.get_attr("FTVMStrategy"))


def _calls(function: Any) -> list[Any]:
    """The calls that may have templates, in the order that they run."""
    return list(filter(_may_have_templates, folding.calls_in(function.body)))


def _fused_calls(main: Any) -> list[Any]:
    """A walk meets a fused function before its arguments, and a shared one only once."""
    fused = (one.op for one in folding.calls_in(main.body) if isinstance(one.op, relay.Function))
    return [call for function in fused for call in _calls(function)]


def _as_built(call: Any, target: tvm.target.Target) -> Any:
    """With AVX-512, every build repacks an integer dense for another template than it had."""
    if call.op.name != "nn.dense" or target.kind.name != "llvm":
        return call
    data, weight = (argument.checked_type for argument in call.args)
    with target:
        if data.dtype != "uint8" or not check_int8_applicable(data, weight):
            return call
    packed = relay.layout_transform(relay.var("weight", weight), "NC", _PACKED)
    dtype = call.checked_type.dtype
    product = relay.nn.contrib_dense_pack(relay.var("data", data), packed, _PACKED, None, dtype)
    return relay.transform.InferType()(tvm.IRModule.from_expr(product))["main"].body


def _workloads(call: Any, target: tvm.target.Target) -> tuple[Workloads, Workloads]:
    """Those of all of its implementations, and of the one that an untuned build uses."""
    call = _as_built(call, target)
    kinds = (argument.checked_type for argument in call.args)
    inputs = [te.placeholder(plain(kind.shape), kind.dtype) for kind in kinds]
    arguments = call.attrs, inputs, call.checked_type
    tracer = autotvm.task.TaskExtractEnv.get()
    every: list[tuple[str, Any]] = []
    default: list[tuple[str, Any]] = []
    with target:
        offered = te_compiler.get_valid_implementations(call.op, *arguments, target)
        untuned = max(offered, key=lambda one: one.plevel, default=None)
        for implementation in offered:
            with tracer:
                implementation.compute(*arguments)
            every += tracer.get_tasks()
            default += tracer.get_tasks() if implementation is untuned else []
    return tuple(dict.fromkeys(every)), () if fused_calls.op_of(call) else tuple(default)


def _op_with(workloads: Workloads, call: Any, target: tvm.target.Target) -> ops.Op | None:
    """An op can check a layer's kernels only if a build of it asks for the same configs."""
    if (op := op_of(call)) is None:
        return None
    alone = _calls(relay.transform.InferType()(extraction.relay_module(op))["main"])
    return op if [_workloads(one, target)[0] for one in alone] == [workloads] else None


class FoundLayer(TypedDict, total=False):
    op: dict[str, Any] | None
    description: str
    tasks: list[tuple[loops.Explained, bool]]  # And whether an untuned build uses it.
    count: int


def _layer(call: Any, every: Workloads, default: Workloads, target: Any) -> FoundLayer:
    op = _op_with(every, call, target)
    tasks = [(autotvm.task.create(*one, target), one in default) for one in every]
    return {
        "op": op.to_dict() if op else None,
        "description": str(op or describe(call)),
        "tasks": [(loops.explained(task), untuned) for task, untuned in tasks],
    }


def model_layers(folder: str, name: str, target: str) -> list[FoundLayer]:
    module, params = scratch_files.load(folder)
    for_target, at = tvm.target.Target(target), name
    seen: dict[tuple[Any, ...], Workloads] = {}
    layers: dict[Workloads, FoundLayer] = {}
    counts: Counter[Workloads] = Counter()
    # Templates are tuned on the layouts that they have before this pass, as in AutoTVM.
    passes = tvm.transform.PassContext(
        opt_level=3, disabled_pass=["AlterOpLayout"], instruments=folding.shortcuts()
    )
    try:
        with worker.work_limit(_SECONDS), passes, fused_calls.kept():
            for call in _fused_calls(relay.optimize(module, for_target, params)[0]["main"]):
                at = describe(call) if call.args else call.op.name
                parts = call.attrs, *(argument.checked_type for argument in call.args)
                key = call.op.name, *(tvm.ir.structural_hash(one) for one in parts if one)
                if key not in seen:
                    seen[key], default = _workloads(call, for_target)
                    if seen[key] and seen[key] not in layers:
                        layers[seen[key]] = _layer(call, seen[key], default, for_target)
                counts[seen[key]] += 1
    except Exception as error:
        raise InputError(
            "model", f"TVM cannot build {at} for {target}. {wire.cause(error)}"
        ) from None
    return [layer | {"count": counts[workloads]} for workloads, layer in layers.items()]


# The workbench's op for a call in Relay.


def _fields(name: str, attrs: Any) -> dict[str, Any]:
    if name == "dense":
        return {}
    if name == "batch_matmul":
        return {"transpose_a": bool(attrs.transpose_a), "transpose_b": bool(attrs.transpose_b)}
    own = "output_padding" if name == "conv2d_transpose" else "dilation"
    shared = {field: plain(attrs[field]) for field in ("strides", "padding", "groups", own)}
    return shared | {"layout": str(attrs.data_layout), "weight_layout": str(attrs.kernel_layout)}


def op_of(call: Any) -> ops.Op | None:
    name = call.op.name.removeprefix("nn.")
    if name not in ops.OPS or len(call.args) != 2:
        return fused_calls.op_of(call)
    data, weight = (argument.checked_type for argument in call.args)
    try:
        return ops.from_dict(
            {"name": name, "data": plain(data.shape), "weight": plain(weight.shape)}
            | {"dtype": str(data.dtype), "accumulator": str(call.checked_type.dtype)}
            | _fields(name, call.attrs)
        )
    except InputError:
        return None


def describe(call: Any) -> str:
    """For a call that no op fits."""
    kinds = [argument.checked_type for argument in call.args]
    shapes = " by ".join(wording.shape(plain(kind.shape)) for kind in kinds[:2])
    return f"{call.op.name.removeprefix('nn.')} {shapes}, {kinds[0].dtype}"
