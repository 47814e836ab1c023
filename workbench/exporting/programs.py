"""The programs that call an exported library, and the files that build them."""

import json
import shlex
from pathlib import Path
from typing import Any

from workbench import engine
from workbench.exporting import standalone
from workbench.exporting.library import Call, Library, Tensor
from workbench.exporting.template_files import c_string, checking_code, filled, filled_for
from workbench.targets import Target

_TORCH_MODULE = Path(engine.__file__).parent / "relay" / "torch_module.py"


def texts(library: Library, target: Target, threads: int | None = None) -> dict[str, str]:
    device = "cpu" if target.kind == "llvm" else target.kind
    files = (
        library.sources
        | torch_texts(library, target, threads)
        | {
            "check.h": checking_code(library),
            "main.cpp": _cpp(library, device, threads),
            "run.py": _python(library, device, threads),
            "Makefile": filled_for(library, "Makefile"),
            "find_tvm.sh": filled_for(
                library, "find_tvm.sh", folder=shlex.quote(library.tvm_folder)
            ),
        }
    )
    if library.cuda and not library.cuda["problem"]:
        files["standalone.cu"] = standalone.source(library, library.cuda)
        files["Makefile"] += standalone.rules(
            files["standalone.cu"], library.cuda, str(target.arch)
        )
    return files


def _setting(template: str, threads: int | None) -> str:
    return filled(template, threads=threads) if threads else ""


def _cpp(library: Library, device: str, threads: int | None) -> str:
    loading = filled_for(
        library,
        f"device_{device}.cpp",
        runtime=", ".join(map(c_string, library.runtime)),
        threads=_setting("threads.cpp", threads),
    )
    arrays = ", ".join(f"arrays[{i}]" for i in range(len(library.arguments)))
    call = filled_for(library, f"call_{library.form}.cpp", arrays=arrays)
    timing = filled_for(library, f"time_{_timer(library)}.cpp").rstrip()
    return filled_for(library, "main.cpp", device=loading, call=call, timing=timing)


def _timer(library: Library) -> str:
    return "graph" if library.cuda else "clock"


def _python(library: Library, device: str, threads: int | None) -> str:
    rows = (
        f"    {(one.name, one.file, one.dtype, one.shape, one.role == 'output')!r},"
        for one in library.arguments
    )
    loading = filled_for(
        library,
        f"device_{device}.py.in",
        runtime=library.runtime,
        threads=_setting("threads.py.in", threads),
    )
    has_bfloat16 = any(one.dtype == "bfloat16" for one in library.arguments)
    return filled_for(
        library,
        "run.py.in",
        imports="import ml_dtypes  # Gives numpy bfloat16.\n" if has_bfloat16 else "",
        tensors="\n".join(rows),
        version=library.tvm_version,
        has_tensor=library.form == "machine",
        tolerance=f"{library.tolerance:.6g}",
        relative=library.relative,
        reference=library.reference,
        device=loading,
        call=filled_for(library, f"call_{library.form}.py.in"),
        timing=filled_for(library, f"time_{_timer(library)}.py.in"),
        array="tvm.runtime.tensor" if library.form == "machine" else "tvm.nd.array",
    )


def torch_obstacle(library_form: str, target: Target) -> str | None:
    if library_form == "machine":
        return "its kernel needs the relax engine's TVM, which cannot share a process with ours"
    return None if target.kind in ("llvm", "cuda") else f"PyTorch has no {target.kind} tensors"


def torch_texts(library: Library, target: Target, threads: int | None) -> dict[str, str]:
    """What lets PyTorch call the library: a module that is the same for all, and its plan."""
    if torch_obstacle(library.form, target):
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
    module = _TORCH_MODULE.read_text("utf-8")
    return {"torch_module.py": module, "torch.json": json.dumps(plan) + "\n"}


def _described(tensor: Tensor) -> dict[str, Any]:
    return {name: getattr(tensor, name) for name in ("name", "shape", "dtype", "storage")}
