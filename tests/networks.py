"""Small ONNX models, made here so that no test needs a download."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def tensor(name, dims, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, dims)


def model(nodes, inputs, weights, opset=17, **constants):
    """Its output is `y`. `weights` are shapes, to be filled at random."""
    rng = np.random.default_rng(0)
    values = {name: rng.normal(0, 0.2, dims).astype("float32") for name, dims in weights.items()}
    values |= {name: np.array(value) for name, value in constants.items()}
    held = [numpy_helper.from_array(value, name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "net", inputs, [tensor("y", None)], held)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def save(made, path, **options):
    onnx.save(made, path, **options)
    return path


def convnet(batch=1):
    """One convolution, another twice over, and a dense layer."""
    pads = {"pads": [1] * 4}
    nodes = [
        node("Conv", ["x", "w0"], ["a"], **pads),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w1"], ["c"], **pads),
        node("Conv", ["c", "w2"], ["d"], **pads),
        node("GlobalAveragePool", ["d"], ["e"]),
        node("Flatten", ["e"], ["f"]),
        node("Gemm", ["f", "w3"], ["y"], transB=1),
    ]
    weights = {"w0": (16, 3, 3, 3), "w1": (16, 16, 3, 3), "w2": (16, 16, 3, 3), "w3": (10, 16)}
    return model(nodes, [tensor("x", [batch, 3, 28, 28])], weights)


def attention():
    """Token ids and a mask, of any length, with the arithmetic on shapes that exporters write."""
    nodes = [
        node("Gather", ["table", "ids"], ["words"]),
        node("MatMul", ["words", "wq"], ["q"]),
        node("MatMul", ["words", "wk"], ["k"]),
        node("Transpose", ["k"], ["kt"], perm=[0, 2, 1]),
        node("MatMul", ["q", "kt"], ["scores"]),
        node("Cast", ["mask"], ["kept"], to=TensorProto.FLOAT),
        node("Shape", ["mask"], ["dims"]),
        node("Gather", ["dims", "last"], ["length"]),
        node("Concat", ["front", "length"], ["wanted"], axis=0),
        node("Reshape", ["kept", "wanted"], ["row"]),
        node("Mul", ["scores", "row"], ["masked"]),
        node("Softmax", ["masked"], ["y"]),
    ]
    inputs = [tensor(name, ["batch", "tokens"], TensorProto.INT64) for name in ("ids", "mask")]
    weights = {"table": (50, 64), "wq": (64, 64), "wk": (64, 64)}
    return model(nodes, inputs, weights, last=[-1], front=[-1, 1])


def after_a_product(*nodes, dims=(4, 8), opset=17, **constants):
    """`nodes` lead from the product `p` to `y`."""
    product = node("MatMul", ["x", "w"], ["p"])
    return model([product, *nodes], [tensor("x", dims)], {"w": (8, 8)}, opset, **constants)
