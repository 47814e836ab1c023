"""An ONNX model's outputs by programs that share nothing with TVM's import of it."""

import contextlib
import itertools
from functools import partial
from typing import Any

import numpy as np

from workbench.engine.relay.onnx import files

Arrays = dict[str, np.ndarray]

_VERSIONS_BACK = 12
# Which inputs of an integer product are its data's zero point, its weights and their zero point.
_FACTORS = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), (2, 1, 3)),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), (2, 3, 5)),
    "QAttention": (6, 1, 7),
}


def by_onnx_runtime(model: Any, inputs: Arrays) -> list[np.ndarray]:
    _without_bfloat16(model)
    _with_unsigned_factors(model)
    return list(_session(_old_enough(model)).run(None, inputs))


def by_reference_evaluator(model: Any, inputs: Arrays) -> list[np.ndarray]:
    """ONNX's own, in numpy: slow, but it knows the newest operators."""
    _without_bfloat16(model)
    evaluator = files.package("onnx.reference").ReferenceEvaluator(model)
    return list(map(np.asarray, evaluator.run(None, inputs)))


def _session(model: Any) -> Any:
    runtime = files.package("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _old_enough(model: Any) -> Any:
    """onnx stamps a model with versions that ONNX Runtime learns only a release later."""
    opset, form = files.opset(model), model.ir_version
    opsets = (n for n in _downwards(opset) if n <= 13 or _is_known(n, 7))
    if (newest := next(opsets, opset)) < opset:
        model = files.package("onnx.version_converter").convert_version(model, newest)
    model.ir_version = next((n for n in _downwards(form) if n <= 7 or _is_known(13, n)), form)
    return model


def _downwards(version: int) -> range:
    return range(version, version - _VERSIONS_BACK, -1)


def _is_known(opset: int, ir_version: int) -> bool:
    """ONNX Runtime does not tell, so it is tried."""
    helper = files.package("onnx").helper
    x, y = ([helper.make_tensor_value_info(name, 1, [1])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "probe", x, y)
    imports = [helper.make_opsetid("", opset)]
    with contextlib.suppress(Exception):  # Its errors share no other class.
        return bool(
            _session(helper.make_model(graph, opset_imports=imports, ir_version=ir_version))
        )
    return False


def _without_bfloat16(model: Any) -> None:
    """ONNX Runtime has few kernels for it, and numpy would sum in it. float32 holds each value."""
    onnx = files.package("onnx")
    narrow, wide = onnx.TensorProto.BFLOAT16, onnx.TensorProto.FLOAT
    if narrow not in files.element_types(model.graph):
        return
    typed = files.graphs(onnx.shape_inference.infer_shapes(model).graph)
    values = (one for graph in typed for one in (*graph.value_info, *graph.output))
    results = {one.name for one in values if one.type.tensor_type.elem_type == narrow}
    for tensor in files.tensors(model.graph):
        if tensor.data_type == narrow:
            widened = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(widened, tensor.name))
    for attribute in files.type_attributes(model.graph):
        if attribute.i == narrow:
            attribute.i = wide
    for graph in files.graphs(model.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == narrow:
                value.type.tensor_type.elem_type = wide
    for graph in list(files.graphs(model.graph)):
        _round_to_bfloat16(graph, results)


def _round_to_bfloat16(graph: Any, results: set[str]) -> None:
    """Casts each of these to it and back, since the model's later steps see it rounded."""
    onnx = files.package("onnx")
    cast, kinds = partial(onnx.helper.make_node, "Cast"), onnx.TensorProto
    for place, node in reversed(list(enumerate(graph.node, 1))):
        for at, name in enumerate(node.output):
            if name in results:
                exact, rounded = f"workbench.exact.{name}", f"workbench.rounded.{name}"
                node.output[at] = exact
                graph.node.insert(place, cast([rounded], [name], to=kinds.FLOAT))
                graph.node.insert(place, cast([exact], [rounded], to=kinds.BFLOAT16))


def _with_unsigned_factors(model: Any) -> None:
    """On x86 without VNNI, ONNX Runtime's sums of uint8 × int8 saturate. Those of uint8 × uint8
    are exact, and adding 128 to the weights and to their zero point changes no result."""
    onnx, stored = files.package("onnx"), _stored(model.graph)
    signed = {name for name, tensor in stored.items() if tensor.data_type == onnx.TensorProto.INT8}
    unsigned = _unsigned(model.graph)
    names = (f"workbench.unsigned{number}" for number in itertools.count())
    for node in files.nodes(model.graph):
        if node.op_type not in _FACTORS:
            continue
        data_point, weight, point = _FACTORS[node.op_type]
        inputs = [*node.input, *[""] * (point + 1 - len(node.input))]
        has_signed_weights = inputs[weight] in signed and inputs[point] in signed | {""}
        if has_signed_weights and unsigned & {inputs[0], inputs[data_point]}:
            for place in (weight, point):
                old, inputs[place] = inputs[place], next(names)
                values = onnx.numpy_helper.to_array(stored[old]) if old else np.int8(0)
                shifted = np.asarray(values.astype(np.int16) + 128).astype(np.uint8)
                model.graph.initializer.append(onnx.numpy_helper.from_array(shifted, inputs[place]))
            node.input[:] = inputs


def _stored(graph: Any) -> dict[str, Any]:
    """Its weights and constants, by name."""
    constants = (node for node in files.nodes(graph) if node.op_type == "Constant")
    weights = {tensor.name: tensor for one in files.graphs(graph) for tensor in one.initializer}
    return weights | {node.output[0]: node.attribute[0].t for node in constants}


def _unsigned(graph: Any) -> set[str]:
    """The names of the values that are known to be uint8."""
    uint8 = files.package("onnx").TensorProto.UINT8
    declared = (value for one in files.graphs(graph) for value in (*one.input, *one.value_info))
    return (
        {node.output[0] for node in files.nodes(graph) if node.op_type == "DynamicQuantizeLinear"}
        | {value.name for value in declared if value.type.tensor_type.elem_type == uint8}
        | {name for name, tensor in _stored(graph).items() if tensor.data_type == uint8}
    )
