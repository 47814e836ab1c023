"""Makes an Ansor task of a compute: a user's own, or the one that Relay gives an op."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, TypedDict

import tvm
from tvm import auto_scheduler, te

from workbench import ops
from workbench.engine import wire, worker
from workbench.engine.relay import extraction, functions, gpu_launches, templates
from workbench.engine.relay.ansor import sketch_reader, states
from workbench.errors import CodeError, InputError
from workbench.ops import comparison, registry
from workbench.ops.functions import FunctionSpec
from workbench.ops.registry import Packed
from workbench.space import Knob
from workbench.targets import host

SECONDS = 120


def _hardware(target: tvm.target.Target) -> list[int]:
    """Stock Ansor asks the device for these, which would need one."""
    if (allowed := gpu_launches.limits_of(target)) is None:
        if target.kind.name != "llvm":
            raise InputError("target", f"Ansor has no rules for {target.kind.name}")
        return [host.kernel_threads(), 64, 64, 0, 0, 0, 0, 0]
    warp = 1 if "mali" in target.keys else max(int(target.attrs.get("thread_warp_size", 1)), 8)
    shared = allowed.shared_bytes or 2**15
    return [-1, 16, 64, shared, 2**31 - 1, allowed.threads, max(warp // 4, 1), warp]


def compute_of(
    tensors: Sequence[te.Tensor], key: str, target: str, in_relay: bool
) -> dict[str, Any]:
    """All that a worker needs to build a schedule from its steps."""
    machine = tvm.target.Target(target)
    for op in functions.operations(tensors):
        if not isinstance(op, te.ComputeOp | te.PlaceholderOp):
            raise CodeError("function", f"Ansor schedules only te.compute, and {op.name} is none")
        functions.shape_of(op.output(0))
    try:
        dag = auto_scheduler.ComputeDAG(list(tensors))
    except tvm.TVMError as error:
        raise CodeError("function", f"Ansor rejects it: {wire.cause(error)}") from None
    printed = auto_scheduler._ffi_api.ComputeDAGPrintDAG(dag, False)
    shapes = [(templates.plain(one.shape), str(one.dtype)) for one in tensors]
    rewrite = auto_scheduler.LayoutRewriteOption.get_target_default(machine, in_relay)
    return {
        "dag": tvm.ir.save_json(tvm.runtime.convert(list(tensors))),
        "digest": hashlib.sha256(f"{printed}{shapes}".encode()).hexdigest()[:16],
        "key": key,
        "hardware": _hardware(machine),
        "rewrite": rewrite if _can_rewrite_layout(dag) else 0,
        "plain": list(states.one_thread_a_value(dag)) if "gpu" in machine.keys else [],
        "flop": max(float(dag.flop_ct), 0),
    }


def _can_rewrite_layout(dag: auto_scheduler.ComputeDAG) -> bool:
    """TVM spells a layout as sizes and axes, and misreads it where an axis's name has a digit."""
    return not any(
        re.search(r"\d", axis.var.name)
        for op in dag.ops
        if "layout_free_placeholders" in (op.attrs or ())
        for axis in (*op.axis, *op.reduce_axis)
    )


class Sketched(TypedDict):
    compute: dict[str, Any]  # With its sketches.
    knobs: Sequence[Knob]


def with_space(compute: dict[str, Any], target: str) -> Sketched:
    # With no limit on virtual threads, far more samples survive to show their sketch.
    relaxed = list(compute["hardware"])
    relaxed[states.VIRTUAL_THREADS] = 2**30
    task = states.restore({"target": target, "ansor": compute | {"hardware": relaxed}})
    with worker.work_limit(SECONDS):
        try:
            space = sketch_reader.space_of(task)
        except tvm.TVMError as error:
            raise CodeError("function", f"Ansor cannot sketch it: {wire.cause(error)}") from None
    return Sketched(compute=compute | {"sketches": space.stored_sketches()}, knobs=space.knobs)


def ansor_compute_of_op(op: Packed, target: str) -> dict[str, Any]:
    """The heaviest task that stock Ansor extracts from the op, with its weights as constants."""
    whole, machine = ops.unpack(op), tvm.target.Target(target)
    weights = dict(list(zip(whole.inputs, comparison.sample_inputs(whole), strict=True))[1:])
    hardware = auto_scheduler.HardwareParams(*_hardware(machine))

    def extract(simple: bool) -> Any:
        options = {"hardware_params": hardware, "include_simple_tasks": simple}
        module = extraction.relay_module(whole)
        return auto_scheduler.extract_tasks(module, weights, machine, **options)[0]

    with worker.work_limit(SECONDS):
        found = extract(False) or extract(True)
    if not found:
        raise InputError("op", f"Relay gives Ansor nothing to schedule for {whole}")
    task = max(found, key=lambda one: one.compute_dag.flop_ct)
    compute = compute_of(list(task.compute_dag.tensors), str(task.workload_key), target, True)
    if registry.is_built_in(whole):  # Another may read them in any order.
        compute["dag"] = _with_inputs_named(compute["dag"], list(whole.inputs))
    return compute


def _with_inputs_named(dag: str, names: Sequence[str]) -> str:
    """Relay calls them p0, p1 and so on. Logs and runs know the compute as Relay names it."""
    graph = json.loads(dag)
    inputs = [node["attrs"] for node in graph["nodes"] if node["type_key"] == "PlaceholderOp"]
    # Relay may add constants of its own after the data and the weight, as it does for int8 on x86.
    certain = names if len(inputs) == len(names) else names[:2]
    ours = {f"p{place}": name for place, name in enumerate(certain)}
    for one in inputs:
        one["name"] = ours.get(one["name"], one["name"])
    return json.dumps(graph)


def ansor_task_of_op(op: Packed, target: str) -> Sketched:
    return with_space(ansor_compute_of_op(op, target), target)


def key_of(function: FunctionSpec) -> str:
    return json.dumps([function["name"], *function["args"]])
