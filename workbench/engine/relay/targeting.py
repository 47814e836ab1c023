"""Targets, as TVM and LLVM see them."""

import tvm
from tvm.target import codegen

from workbench import wording
from workbench.engine import wire
from workbench.errors import InputError


def this_processor() -> wire.Message:
    return {"mcpu": codegen.llvm_get_system_cpu(), "triple": codegen.llvm_get_system_triple()}


def target_names() -> list[str]:
    return [*map(str, tvm.target.Target.list_kinds()), *map(str, tvm.target.list_tags() or ())]


def parse_target(text: str) -> wire.Message:
    try:
        target = tvm.target.Target(text)
    except (ValueError, tvm.TVMError) as error:
        problem = wire.cause(error).split("Error: ")[-1].split(". Candidates are")[0]
        raise InputError("target", f"TVM rejects it: {problem.lstrip(': ')}") from None
    features: list[str] = []
    if target.kind.name == "llvm":
        _check_mcpu(target)
        features = sorted(map(str, codegen.llvm_get_cpu_features(target)))
    # TVM's own string leaves the host out. A processor is its own host.
    host = f" -host='{target.host}'" if target.host and target.kind.name != "llvm" else ""
    return {"tvm": f"{target}{host}", "kind": target.kind.name, "features": features}


def _check_mcpu(target: tvm.target.Target) -> None:
    """LLVM takes a name that it does not know as a request for generic code."""
    triple = target.attrs.get("mtriple", codegen.llvm_get_system_triple())
    known = list(
        map(str, codegen.llvm_get_cpu_archlist(tvm.target.Target(f"llvm -mtriple={triple}")))
    )
    if target.mcpu and target.mcpu not in known:
        guess = wording.unknown("-mcpu", target.mcpu, known).split(" Choose from")[0]
        raise InputError("target", f"for {triple}, {guess}")
