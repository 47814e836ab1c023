"""A built module as a file that its device can load."""

import contextlib
from pathlib import Path

import tvm

from workbench.errors import UnavailableError
from workbench.targets import Target, linkers


def export(module: tvm.runtime.Module, stem: Path) -> str:
    (code,) = module._collect_dso_modules()
    target = Target(str(code.get_function("_get_target_string")()), "llvm", "")
    if not target.is_native:
        path = stem.with_suffix(".o")  # Which TVM's servers link, where they have a compiler.
        save_object(module, path)
        with contextlib.suppress(UnavailableError):
            linkers.link(linkers.command(target), path, stem.with_suffix(".so"))
            path = stem.with_suffix(".so")
    elif cxx := linkers.compiler():
        path = stem.with_suffix(".so")
        module.export_library(
            str(path), cc=cxx[0], options=linkers.C_ONLY, workspace_dir=str(stem.parent)
        )
    else:  # With no linker, the runner compiles the module in memory.
        path = stem.with_suffix(".ll")
        module.save(str(path))
    return str(path)


def save_object(module: tvm.runtime.Module, path: Path) -> None:
    """TVM makes two objects: the code, and a blob with the graph and any GPU kernels.

    Joining those would take the target's linker, so they are joined as LLVM IR.
    """
    (code,) = module._collect_dso_modules()
    if module.imported_modules:
        machine = code.get_function("_get_target_string")()
        packed = tvm.runtime._ffi_api.ModulePackImportsToLLVM(module, False, machine, "")
        lines = packed.get_source("ll").splitlines()
        blob = next(line for line in lines if line.startswith("@__tvm_dev_mblob"))
        joined = path.with_suffix(".ll")
        joined.write_text(f"{code.get_source('ll')}\n{blob}\n")
        code = tvm.runtime.load_module(str(joined))
    code.save(str(path))
