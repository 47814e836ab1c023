"""Rewrites an ONNX node as TVM knows it. It would import some forms wrongly, without a word."""

from typing import Any

import numpy as np
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench.engine.relay.onnx import integers
from workbench.engine.relay.onnx.values import dtype_of, known_shape, rank_of

_IDLE = {"Cast": "saturate", "Dropout": "seed"}  # TVM would pass them on, as arguments.


def respelled(op: str, inputs: Any, attributes: dict[str, Any], opset: int) -> tuple[str, Any]:
    """The operator and its inputs. The attributes are changed in place."""
    match op:
        case "Gelu" if attributes.get("approximate") == b"tanh":
            op = "FastGelu"
        case "Add" if dtype_of(inputs[0]) == "bool":  # PyTorch's sum of masks. TVM's would wrap.
            op = "Or"
        case "Cast" | "Dropout":
            attributes.pop(_IDLE[op], None)
        case "DFT" if opset >= 20:  # Its axis has become an input, with another default.
            attributes["axis"] = -2 if inputs[2] is None else int(inputs[2].data.numpy())
        case "GridSample":  # Opset 20 renamed its modes.
            mode = attributes.get("mode", b"linear")
            attributes["mode"] = b"bi" + mode if mode in (b"linear", b"cubic") else mode
            # Fused with what makes its grid, it can crash the compiler.
            inputs = [inputs[0], relay.annotation.stop_fusion(inputs[1])]
        case "CumSum":  # Numpy no longer takes a list of one axis for a number, as TVM needs.
            inputs = [inputs[0], relay.reshape(inputs[1], ())]
        case "LpPool" | "GlobalLpPool":  # It leaves the signs in, which an odd power keeps.
            inputs = [relay.abs(inputs[0])]
            if set(attributes.get("dilations", ())) == {1}:
                attributes.pop("dilations")
        case "ConvTranspose" if max(steps := attributes.get("dilations", [1])) > 1:
            data, weight, *bias = inputs  # TVM's do not dilate, so zeros go between the weights.
            inputs = [data, weight := relay.nn.dilate(weight, (1, 1, *steps)), *bias]
            attributes.update(dilations=[1] * len(steps), kernel_shape=known_shape(weight)[2:])
        case "ConvInteger":
            inputs = integers.with_signed_weights(inputs, weight=1, point=3)
        case "QLinearConv" | "QLinearMatMul" | "QGemm":
            inputs = integers.with_signed_weights(inputs, weight=3, point=5)
        case "Pad" if len(inputs) == 4:
            inputs = _with_pads_for_every_axis(*inputs)
        case "GatherND" | "ScatterND":
            data, indices, *updates = inputs
            inputs = [
                data,
                _from_the_start(data, indices, attributes.get("batch_dims", 0)),
                *updates,
            ]
        case _ if op.startswith("Reduce") and isinstance(inputs[1], relay.Constant):
            if axes := inputs[1].data.numpy().ravel().tolist():  # TVM would take only the first.
                attributes["axes"] = tuple(axes)
                attributes.pop("noop_with_empty_axes", None)
            inputs = [inputs[0]]
    if op.startswith("Scatter") and attributes.get("reduction") == b"none":
        attributes.pop("reduction")
    return op, frontend.onnx_input(inputs)


def _with_pads_for_every_axis(data: Any, pads: Any, value: Any, axes: Any) -> list[Any]:
    """Beside a list of axes, TVM reads neither it nor the value."""
    if axes is not None:
        every = np.zeros((2, rank_of(data)), "int64")
        every[:, axes.data.numpy()] = pads.data.numpy().reshape(2, -1)
        pads = relay.const(every.ravel())
    return [data, pads, value]


def _from_the_start(data: Any, indices: Any, first_axis: int) -> Any:
    """A negative index counts from the end. TVM would go outside the tensor."""
    kind = relay.transform.InferTypeLocal(indices)
    axes = [first_axis], [first_axis + int(kind.shape[-1])]
    sizes = relay.strided_slice(relay.shape_of(data, kind.dtype), *axes)
    return relay.where(indices < relay.const(0, kind.dtype), indices + sizes, indices)
