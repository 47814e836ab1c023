"""Relay's graph of compiled functions, as a list of tensors and the calls that take them."""

import json
from typing import NamedTuple

from workbench.engine.messages import LibraryTensor


class Graph(NamedTuple):
    """Calls and outputs name tensors by their places. A tensor and its reshapes share storage."""

    tensors: list[LibraryTensor]  # What it is given, weights too, has the role "input".
    calls: list[tuple[str, list[int]]]
    outputs: list[int]
    planned: list[int]  # For each tensor, the memory that Relay's plan would reuse for it.


def read(text: str) -> Graph:
    graph = json.loads(text)
    shapes, dtypes, planned = (
        graph["attrs"][name][1] for name in ("shape", "dltype", "storage_id")
    )
    tensors = [
        LibraryTensor(
            "inner", tuple(shape), "bool" if dtype == "uint1" else dtype, "inner", storage
        )
        for storage, (shape, dtype) in enumerate(zip(shapes, dtypes, strict=True))
    ]
    first, calls = graph["node_row_ptr"], []
    for number, node in enumerate(graph["nodes"]):
        places = [first[source] + output for source, output, _ in node["inputs"]]
        made = tensors[first[number]]
        if node["op"] == "null":
            made.name, made.role = node["name"], "input"
        elif node["attrs"]["func_name"] == "__nop":  # A reshape.
            made.storage = tensors[places[0]].storage
        else:
            places += range(first[number], first[number + 1])
            calls.append((node["attrs"]["func_name"], places))
    outputs = [first[node] + output for node, output, _ in graph["heads"]]
    return Graph(tensors, calls, outputs, planned)
