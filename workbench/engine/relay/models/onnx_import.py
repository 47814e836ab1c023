"""ONNX to Relay, by TVM's own frontend, with errors that name the operator."""

import sys
import types
import warnings
from collections import Counter
from functools import cache
from typing import Any
from unittest import mock

import tvm
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench import wording
from workbench.engine import wire
from workbench.engine.relay.models import folding, onnx_files
from workbench.errors import InputError

NEWEST_OPSET = 18  # That TVM 0.19 was written for.
_OTHER_DOMAINS = ("com.microsoft", "org.pytorch.aten")
_NAMESAKES = ("Attention",)  # TVM's is Microsoft's operator, and ONNX's own is another.


def opset_remark(model: Any) -> str | None:
    opset = onnx_files.opset(model)
    if opset <= NEWEST_OPSET:
        return None
    return f"The model uses opset {opset}, and TVM reads it by the rules of opset {NEWEST_OPSET}."


def check_operators(model: Any, name: str) -> None:
    known = {*frontend._get_convert_map(NEWEST_OPSET), *frontend._identity_list, "Constant"}
    unknown: Counter[str] = Counter()
    for node in onnx_files.nodes(model.graph):
        standard = node.domain in onnx_files.DEFAULT_DOMAINS
        namesake = node.op_type in _NAMESAKES if standard else node.domain not in _OTHER_DOMAINS
        if namesake or node.op_type not in known:
            unknown[node.op_type if standard else f"{node.domain}.{node.op_type}"] += 1
    if unknown:
        named = ", ".join(f"{op} ({wording.count(n, 'node')})" for op, n in unknown.items())
        advice = f" Exporting it with opset {NEWEST_OPSET} may help." if opset_remark(model) else ""
        raise InputError("model", f"{name} uses operators that TVM cannot import: {named}.{advice}")


def _supply_mapping() -> None:
    """TVM imports `onnx.mapping`, which onnx has dropped."""
    helper = onnx_files.package("onnx").helper
    mapping = types.ModuleType("onnx.mapping")
    vars(mapping)["TENSOR_TYPE_TO_NP_TYPE"] = {
        kind: helper.tensor_dtype_to_np_dtype(kind) for kind in helper.get_all_tensor_dtypes()
    }
    sys.modules.setdefault(mapping.__name__, mapping)


def _as_tvm_knows_it(op: str, inputs: Any, attributes: dict[str, Any]) -> tuple[str, Any]:
    """Respells the newer forms that TVM would import wrongly, without a word."""
    if op == "Gelu" and attributes.get("approximate") == b"tanh":
        return "FastGelu", inputs
    # Of the axes that are given as an input, TVM takes only the first.
    given = op.startswith("Reduce") and isinstance(inputs[1], relay.Constant)
    if given and (axes := inputs[1].data.numpy().ravel().tolist()):
        attributes["axes"] = tuple(axes)
        return op, frontend.onnx_input([inputs[0]])
    return op, inputs


def convert(model: Any, name: str) -> tvm.IRModule:
    """The weights become constants."""
    _supply_mapping()
    convert_operator = frontend.GraphProto._convert_operator
    at = [""]

    def noting(graph: Any, op: str, inputs: Any, attributes: Any, opset: int) -> Any:
        node = attributes["tvm_custom"]["name"]
        at[0] = f", at the operator {op}" + (f" (node {node})" if node else "")
        return convert_operator(graph, *_as_tvm_knows_it(op, inputs, attributes), attributes, opset)

    fold = frontend.fold_constant
    if len(list(onnx_files.nodes(model.graph))) == len(model.graph.node):  # It has no branches.
        fold = folding.Folder(fold).visit
    with (
        mock.patch.object(frontend.GraphProto, "_convert_operator", noting),
        mock.patch.object(frontend, "fold_constant", fold),
        mock.patch.object(frontend, "_get_convert_map", cache(frontend._get_convert_map)),
        tvm.transform.PassContext(config={"relay.frontend.fill_span": False}),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        try:
            return relay.frontend.from_onnx(model, dtype={})[0]
        except Exception as error:
            problem = f"TVM cannot import {name}{at[0]}. {wire.cause(error)}"
            raise InputError("model", f"{problem} {opset_remark(model) or ''}".strip()) from None
