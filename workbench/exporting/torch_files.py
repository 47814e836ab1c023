"""What lets PyTorch call an exported library: a module that is the same for all, and its plan."""

import json
from pathlib import Path
from typing import Any

from workbench import engine
from workbench.exporting.library import Call, Library, Tensor
from workbench.targets import Target

_MODULE = Path(engine.__file__).parent / "relay" / "torch_module.py"


def obstacle(library_form: str, target: Target) -> str | None:
    if library_form == "machine":
        return "its kernel needs the relax engine's TVM, which cannot share a process with ours"
    return None if target.kind in ("llvm", "cuda") else f"PyTorch has no {target.kind} tensors"


def texts(library: Library, target: Target, threads: int | None) -> dict[str, str]:
    if obstacle(library.form, target):
        return {}
    tensors = [*library.arguments, *(one for _, taken in library.calls for one in taken)]
    tensors += [one for one in library.constants if one not in tensors]
    places = {one: place for place, one in enumerate(dict.fromkeys(tensors))}

    def having(role: str) -> list[int]:
        return [place for one, place in places.items() if one.role == role]

    def listed(calls: list[Call]) -> list[Any]:
        return [(name, [places[one] for one in taken]) for name, taken in calls]

    outputs = having("output")
    plan = {
        "device": "cuda" if target.kind == "cuda" else "cpu",
        "runtime": library.runtime,
        "threads": threads,
        "tensors": list(map(_described, places)),
        "inputs": having("input"),
        "outputs": outputs,
        "constants": having("constant"),
        "nesting": json.loads(library.nesting or "null")
        or (list(range(len(outputs))) if outputs[1:] else 0),
        "prepare": listed(library.preparing),
        "compute": listed(library.computing),
    }
    return {"torch_module.py": _MODULE.read_text("utf-8"), "torch.json": json.dumps(plan) + "\n"}


def _described(tensor: Tensor) -> dict[str, Any]:
    return {name: getattr(tensor, name) for name in ("name", "shape", "dtype", "storage")}
