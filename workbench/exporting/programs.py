"""The programs that call an exported library, and the files that build them."""

import shlex

from workbench.exporting import standalone, torch_files
from workbench.exporting.library import Library
from workbench.exporting.template_files import c_string, checking_code, filled, filled_for
from workbench.targets import Target


def texts(library: Library, target: Target, threads: int | None = None) -> dict[str, str]:
    device = "cpu" if target.kind == "llvm" else target.kind
    files = (
        library.sources
        | torch_files.texts(library, target, threads)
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
        files["Makefile"] += standalone.rules(files["standalone.cu"], library.cuda, target.arch)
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
