"""Targets, as TVM and LLVM see them."""

from typing import Any

import tvm
from tvm.target import codegen

from workbench import wording
from workbench.engine import wire
from workbench.errors import InputError
from workbench.targets import Target, named


def about_targets() -> dict[str, Any]:
    """What this TVM and its LLVM know, and what they take this machine for."""
    options_of = tvm.get_global_func("target.ListTargetKindOptionsFromName")
    machines = list(map(str, codegen.llvm_get_targets()))
    triples = {"aarch64": named.ARM64, "arm": named.ARM32, "x86_64": named.X86}
    functions = (name.split(".") for name in tvm._ffi.registry.list_global_func_names())
    return {
        "mcpu": codegen.llvm_get_system_cpu(),
        "triple": codegen.llvm_get_system_triple(),
        "machines": machines,
        "processors": {
            triples[one]: _processors(triples[one]) for one in triples if one in machines
        },
        "options": {
            str(kind): list(map(str, options_of(kind))) for kind in tvm.target.Target.list_kinds()
        },
        "tags": list(map(str, tvm.target.list_tags() or ())),
        "libraries": sorted({name[2] for name in functions if name[:2] == ["tvm", "contrib"]}),
    }


def parse_target(text: str) -> tuple[str, str, list[str]]:
    """As TVM spells it, its kind, and a processor's features."""
    try:
        target = tvm.target.Target(text)
    except (ValueError, tvm.TVMError) as error:
        problem = wire.cause(error).split("Error: ")[-1].split(". Candidates are")[0]
        raise InputError("target", f"TVM rejects it: {problem.lstrip(': ')}") from None
    if fault := Target(spelled(target), target.kind.name, "").fault:
        raise InputError("target", fault)
    if target.kind.name == "llvm":
        _check_processor(target)
    return spelled(target), target.kind.name, list(features(target))


def spelled(target: tvm.target.Target) -> str:
    """TVM's own string leaves the host out. A processor is its own host."""
    host = f" -host='{target.host}'" if target.host and target.kind.name != "llvm" else ""
    return str(target).strip() + host


def _processors(triple: str) -> list[str]:
    target = tvm.target.Target(f"llvm -mtriple={triple}")
    return list(map(str, codegen.llvm_get_cpu_archlist(target)))


def features(target: tvm.target.Target) -> tuple[str, ...]:
    """Only a processor has any."""
    found = codegen.llvm_get_cpu_features(target) if target.kind.name == "llvm" else ()
    return tuple(sorted(map(str, found)))


def _check_processor(target: tvm.target.Target) -> None:
    """LLVM takes a name that it does not know as a request for generic code."""
    triple = target.attrs.get("mtriple", codegen.llvm_get_system_triple())
    if target.mcpu and target.mcpu not in (known := _processors(triple)):
        guess = wording.unknown("-mcpu", target.mcpu, known).split(" Choose from")[0]
        raise InputError("target", f"for {triple}, {guess}")
    for name in (str(item)[1:] for item in target.mattr):
        alone = tvm.target.Target({"kind": "llvm", "mtriple": triple, "mattr": [f"+{name}"]})
        if name not in features(alone):
            raise InputError("target", f"for {triple}, LLVM knows no -mattr called {name!r}")
