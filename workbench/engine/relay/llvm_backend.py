"""Works around a fault between TVM 0.19 and LLVM 22, whose verifier rejects some debug records.

TVM gives each named value one, which LLVM no longer allows for a float. Such values come from
common subexpressions, as in the weight transform of 3D Winograd, so they can be put back.
"""

from functools import cache
from typing import Any

import tvm
from tvm import tir

_BUILD = "target.build.llvm"


def _inlined(let: tir.LetStmt) -> tir.Stmt | None:
    if let.var.name.startswith("cse_var") and "float" in let.var.dtype:
        return tir.stmt_functor.substitute(let.body, {let.var: let.value})
    return None


@tir.transform.prim_func_pass(opt_level=0)  # type: ignore[untyped-decorator]
def _without_named_floats(function: tir.PrimFunc, *_: Any) -> tir.PrimFunc:
    body = tir.stmt_functor.ir_transform(function.body, None, _inlined, ["tir.LetStmt"])
    return function.with_body(body)


@cache
def mend() -> None:
    build = tvm.get_global_func(_BUILD)

    def build_or_retry(module: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
        try:
            return build(module, target)
        except tvm.TVMError as error:
            if "#dbg_declare" not in str(error):
                raise
        return build(_without_named_floats(module), target)

    tvm.register_func(_BUILD, build_or_retry, override=True)
