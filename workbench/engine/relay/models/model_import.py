"""From a user's model to a Relay module with fixed shapes, in a scratch folder."""

import hashlib
import re
from pathlib import Path
from typing import Any, TypedDict

import tvm
from tvm import relay

from workbench import notices
from workbench.engine import wire, worker
from workbench.engine.agreement import ONNX_COPY, Fed
from workbench.engine.relay import folding
from workbench.engine.relay.models import scratch_files
from workbench.engine.relay.onnx import files, importer, weights
from workbench.errors import InputError

_SECONDS = 900


class Findings(TypedDict, total=False):
    dtypes: list[str]  # Those that its sums of products take.
    made: list[str]  # The types of its steps' results.
    digest: str


def onnx_versions() -> dict[str, str]:
    return {name: files.package(name).__version__ for name in ("onnx", "onnxruntime")}


def inspect_onnx(path: str, name: str) -> tuple[list[Fed], list[str]]:
    """The model's inputs and its weights' files. What needs no sizes to refuse is refused here."""
    model = files.read(path, name)
    importer.check_operators(model, name)
    inputs = files.inputs(model)
    importer.check_types(model, name)
    return inputs, weights.paths(model, path)


def import_onnx(path: str, name: str, shapes: dict[str, list[int]], folder: str) -> Findings:
    model = files.read(path, name)
    weights.load(model, path, name)
    files.fix_shapes(model, shapes)
    if remark := importer.opset_remark(model):
        notices.notify(remark)
    with worker.work_limit(_SECONDS):
        module = _static(importer.convert(model, name), name)
    scratch_files.save(module, {}, folder)
    Path(folder, ONNX_COPY).write_bytes(whole := model.SerializeToString())
    return _precision(module) | {"digest": hashlib.sha256(whole).hexdigest()}


def import_relay(path: str, name: str, shapes: dict[str, list[int]], folder: str) -> Findings:
    module, params = scratch_files.load(path)
    main = module["main"]
    fixed = {
        var: relay.var(var.name_hint, shape=shapes[var.name_hint], dtype=var.type_annotation.dtype)
        for var in main.params
        if var.name_hint in shapes
    }
    inputs = [fixed.get(var, var) for var in main.params]
    with worker.work_limit(_SECONDS):
        module["main"] = relay.Function(inputs, relay.bind(main.body, fixed))
        module = _static(module, name)
    scratch_files.save(module, params, folder)
    return _precision(module) | {"digest": scratch_files.digest(folder)}


def _precision(module: tvm.IRModule) -> Findings:
    summed, made = set(), set()
    for call in folding.calls_in(module["main"].body):
        if isinstance(call.checked_type, relay.TensorType):
            made.add(str(call.checked_type.dtype))
            if re.search("conv|dense|matmul", getattr(call.op, "name", "")):
                summed.add(str(call.args[0].checked_type.dtype))
    return {"dtypes": sorted(summed), "made": sorted(made)}


def _static(module: tvm.IRModule, name: str) -> tvm.IRModule:
    """AutoTVM tunes fixed shapes, and the graph executor runs straight lines."""
    try:
        module = relay.transform.InferType()(module)
        if _obstacles(module):
            module = relay.transform.InferType()(relay.transform.DynamicToStatic()(module))
    except tvm.TVMError as error:
        raise InputError("model", f"the shapes in {name} do not fit. {wire.cause(error)}") from None
    if found := _obstacles(module):
        problem = f"{name} has {found[0]}, and tuning needs fixed shapes and no control flow"
        raise InputError("model", problem)
    return module


def _obstacles(module: tvm.IRModule) -> list[str]:
    found: list[str] = []

    def look(node: Any) -> None:
        if isinstance(node, relay.If):
            found.insert(0, "a branch or a loop (If, Loop or Scan)")
        elif isinstance(node, relay.Call) and relay.ty.is_dynamic(node.checked_type):
            op = getattr(node.op, "name", "call")
            found.append(f"an operator whose output's shape depends on the data (Relay's {op})")

    relay.analysis.post_order_visit(module["main"].body, look)
    return found
