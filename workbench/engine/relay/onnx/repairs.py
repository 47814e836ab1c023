"""Mends TVM's ONNX importer, for the workers and for a user's own `relay.frontend.from_onnx`.

Both then make the same layers, so a run's log fits the user's build.
"""

import sys
import types
from functools import cache, partial
from typing import Any

from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench.engine import agreement
from workbench.engine.relay.onnx import files, halves, operators, patterns, resizes, spellings


@cache
def apply() -> None:
    """It does not import onnx, which need not be installed."""
    stock_graph, stock_node = frontend.GraphProto.from_onnx, frontend.GraphProto._convert_operator

    def convert_graph(importer: Any, graph: Any, opset: int, *more: Any, **named: Any) -> Any:
        _supply_mapping()
        importer.has_halves = halves.are_in(graph)
        importer.is_pytorch = graph.name == agreement.PYTORCH
        importer.finder = patterns.Finder(graph, partial(value_of, importer), opset)
        return stock_graph(importer, graph, opset, *more, **named)

    def value_of(importer: Any, name: str) -> Any:
        return importer._nodes[importer._renames.get(name, name)]

    def convert_node(importer: Any, op: str, inputs: Any, attributes: Any, opset: int) -> Any:
        def by_tvm(given: Any) -> Any:
            known = spellings.respelled(op, given, attributes, opset)
            return stock_node(importer, *known, attributes, opset)

        def convert(given: Any) -> Any:
            if (made := operators.by_ourselves(op, given, attributes)) is not None:
                return made
            if op in ("Resize", "Upsample"):
                return resizes.convert(given, attributes, by_tvm, importer.is_pytorch)
            return operators.with_edges_mended(op, given, attributes, by_tvm)

        if (fused := importer.finder.next_node(attributes)) is not None:
            return fused
        return halves.convert(op, inputs, convert) if importer.has_halves else convert(inputs)

    # TVM does not know these, and would not let them reach `convert_node`.
    frontend._identity_list += ["RMSNormalization", "GroupNormalization"]
    frontend.LogSoftmax.run_calculation = staticmethod(operators.log_softmax)
    frontend.NegativeLogLikelihoodLoss.run_calculation = staticmethod(operators.losses)
    relay.op.logsumexp = operators.log_sum_exp
    frontend.GraphProto.from_onnx = convert_graph
    frontend.GraphProto._convert_operator = convert_node


@cache
def _supply_mapping() -> None:
    """TVM imports `onnx.mapping`, which onnx has dropped."""
    helper = files.package("onnx").helper
    mapping = types.ModuleType("onnx.mapping")
    vars(mapping)["TENSOR_TYPE_TO_NP_TYPE"] = {
        kind: helper.tensor_dtype_to_np_dtype(kind) for kind in helper.get_all_tensor_dtypes()
    }
    sys.modules.setdefault(mapping.__name__, mapping)
