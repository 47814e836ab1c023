"""Reads an ONNX file, and says what is wrong with one that cannot be used."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.engine.agreement import MASKS, Fed
from workbench.errors import InputError, UnavailableError

DEFAULT_DOMAINS = ("", "ai.onnx")
_OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model itself with git lfs pull",
    b"PK\x03\x04": "a zip archive, as PyTorch saves; give the module itself, or a .pt2 file",
    b"\x80": "a pickle, which is never opened; export the model with torch.onnx.export",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x89HDF": "an HDF5 file, as Keras saves; export the model to ONNX",
}


def package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UnavailableError(
            f"ONNX models need the package {name}. Run: pip install onnx onnxruntime"
        ) from None


def read(path: str, name: str) -> Any:
    """The model, without any weights that it keeps in other files."""
    onnx = package("onnx")
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError("model", f"cannot read {name}: {error.strerror}") from None
    try:
        model = onnx.load_model_from_string(data)
    except package("google.protobuf.message").DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        known = (what for start, what in _OTHER_FORMATS.items() if data.startswith(start))
        # Every ONNX writer puts the number of the format first.
        unknown = "cut short or damaged" if data.startswith(b"\x08") else "not an ONNX model"
        raise InputError("model", f"{name} is {next(known, unknown)}")
    if model.functions:
        model = package("onnx.inliner").inline_local_functions(model)
    return model


def graphs(graph: Any) -> Iterator[Any]:
    """It, and those of its branches and loops."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def nodes(graph: Any) -> Iterator[Any]:
    return (node for one in graphs(graph) for node in one.node)


def tensors(graph: Any) -> Iterator[Any]:
    """Its weights and its constants."""
    for one in graphs(graph):
        yield from one.initializer
    for node in nodes(graph):
        yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def type_attributes(graph: Any) -> Iterator[Any]:
    """Those that name the type of a node's output, as a Cast's does."""
    every = (attribute for node in nodes(graph) for attribute in node.attribute)
    return (attribute for attribute in every if attribute.name in ("to", "dtype", "output_dtype"))


def element_types(graph: Any) -> set[int]:
    """Those of its inputs and constants, and those that it casts to."""
    used = {tensor.data_type for tensor in tensors(graph)}
    used |= {one.type.tensor_type.elem_type for one in graph.input}
    return used | {attribute.i for attribute in type_attributes(graph)}


def opset(model: Any) -> int:
    return next(
        (int(one.version) for one in model.opset_import if one.domain in DEFAULT_DOMAINS), 1
    )


def _fed(model: Any) -> list[Any]:
    """Old files list their weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [one for one in model.graph.input if one.name not in weights]


def inputs(model: Any) -> list[Fed]:
    onnx = package("onnx")
    tables = {tensor.name: tensor.dims[0] for tensor in model.graph.initializer if tensor.dims}
    found: list[Fed] = []
    for one in _fed(model):
        tensor = one.type.tensor_type
        if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise InputError("model", f"its input {one.name} is not a tensor of numbers")
        dims = [d.dim_value if d.dim_value > 0 else d.dim_param or None for d in tensor.shape.dim]
        rows = [
            tables[node.input[0]]
            for node in model.graph.node
            if node.op_type == "Gather" and node.input[1:] == [one.name] and node.input[0] in tables
        ]
        found.append(
            {
                "name": one.name,
                "dims": dims if tensor.HasField("shape") else None,
                "dtype": str(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)),
                "rows": min(rows, default=None),
                "mostly": MASKS.get(model.graph.doc_string),
            }
        )
    return found


def fix_shapes(model: Any, shapes: Mapping[str, Sequence[int]]) -> None:
    for one in _fed(model):
        shape = one.type.tensor_type.shape
        shape.ClearField("dim")
        shape.SetInParent()
        for size in shapes[one.name]:
            shape.dim.add().dim_value = size
