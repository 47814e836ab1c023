"""The programs that call an exported library, and the files that build them."""

import shlex

from workbench.cuda import toolkit
from workbench.exporting import standalone
from workbench.exporting.filling import c_string, checking_code, filled
from workbench.exporting.library import BRIDGE, Library
from workbench.targets import Target


def texts(library: Library, target: Target) -> dict[str, str]:
    files = {
        "check.h": checking_code(library),
        "main.cpp": _cpp(library),
        "run.py": _python(library),
        "Makefile": filled("Makefile"),
        "find_tvm.sh": filled("find_tvm.sh", folder=shlex.quote(library.tvm_folder)),
    }
    if library.cuda and not library.cuda["problem"]:
        files["standalone.cu"] = standalone.source(library, library.cuda)
        capability = toolkit.capability_of(target.arch or "")
        files["Makefile"] += filled("Makefile.cuda", arch=f"sm_{capability}")
    return files


def _runtime(library: Library) -> list[str]:
    return [library.cudart, BRIDGE] if library.cudart else []


def _cpp(library: Library) -> str:
    if library.cuda:
        device = filled("device_cuda.cpp", runtime=", ".join(map(c_string, _runtime(library))))
    else:
        device = filled("device_cpu.cpp")
    arrays = ", ".join(f"arrays[{i}]" for i in range(len(library.arguments)))
    call = filled("call_graph.cpp" if library.is_graph else "call_kernel.cpp", arrays=arrays)
    return filled("main.cpp", device=device, call=call)


def _python(library: Library) -> str:
    rows = (
        f"    {(one.name, one.file, one.dtype, one.shape, one.role == 'output')!r},"
        for one in library.arguments
    )
    device = "device_cuda.py.in" if library.cuda else "device_cpu.py.in"
    return filled(
        "run.py.in",
        tensors="\n".join(rows),
        tolerance=f"{library.tolerance:.6g}",
        reference=library.reference,
        device=filled(device, runtime=_runtime(library)),
        call=filled("call_graph.py.in" if library.is_graph else "call_kernel.py.in"),
    )
