"""The weights that an ONNX model keeps in other files."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench import wording
from workbench.engine.relay.onnx import files
from workbench.errors import InputError

MAX_BYTES = 2**31 - 2**24  # Protocol buffers end at 2 GiB.


def _locations(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each tensor that is kept elsewhere, and its entry that names the file."""
    for tensor in files.tensors(model.graph):
        if tensor.data_location == tensor.EXTERNAL:
            yield from ((tensor, one) for one in tensor.external_data if one.key == "location")


def paths(model: Any, path: str) -> list[str]:
    """They need not exist."""
    return sorted({str(Path(path).parent / entry.value) for _, entry in _locations(model)})


def load(model: Any, path: str, name: str) -> None:
    onnx = files.package("onnx")
    total = sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in model.graph.initializer
    )
    if total > MAX_BYTES:
        limit = wording.size(MAX_BYTES)
        raise InputError(
            "model", f"{name} has {wording.size(total)} of weights; {limit} is the most"
        )
    for tensor, entry in list(_locations(model)):
        try:
            tensor.raw_data = _read(tensor, _real_file(Path(path), entry.value, name))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            problem = f"cannot read the weights of {name} from {entry.value}: {cause}"
            raise InputError("model", problem) from None
        tensor.data_location = tensor.DEFAULT
        del tensor.external_data[:]


def _real_file(model: Path, location: str, name: str) -> Path:
    """A model must not name just any file. As in ONNX Runtime, a link may lead to where the
    model's own link does, which is how Hugging Face's cache keeps both."""
    real = Path(os.path.realpath(model.parent / location))
    folders = model.parent.resolve(), model.resolve().parent
    problem = f"{name} keeps its weights in {location}, which must be in the same folder"
    if not any(map(real.is_relative_to, folders)):
        raise InputError("model", f"{problem}, and leads to {real}")
    if not real.is_file():
        raise InputError("model", problem)
    return real


def _read(tensor: Any, file: Path) -> bytes:
    """onnx's own reader refuses a file with hard links, which caches and backups make."""
    place = {entry.key: entry.value for entry in tensor.external_data}
    size, offset = file.stat().st_size, int(place.get("offset", 0))
    length = int(place.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise ValueError(f"it has {wording.count(size, 'byte')}, too few to hold {tensor.name}")
    with file.open("rb") as opened:
        opened.seek(offset)
        return opened.read(length)
