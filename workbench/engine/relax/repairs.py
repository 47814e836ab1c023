"""Workarounds for faults in today's TVM."""

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx
from tvm.s_tir import dlight, transform

from workbench.engine import nans

_reduction, _storage_rewrite = dlight.gpu.Reduction.apply, tirx.transform.StorageRewrite


def _reduction_that_lowers(rule: Any, *arguments: Any, **named: Any) -> Any:
    """Its schedule of a grouped convolution with no padding does not build, so it passes."""
    if (schedule := _reduction(rule, *arguments, **named)) is not None:
        try:
            transform.LowerCrossThreadReduction()(schedule.mod)
        except ValueError:
            return None
    return schedule


def _rewrite_that_keeps_types(module: tvm.IRModule, _context: object) -> tvm.IRModule:
    """Tensor cores' float32 sums would reuse the float16 tiles' buffer, which then fails to build.

    With this option it reuses none, and leaves that to the pass that merges shared memory.
    """
    if "wmma.accumulator" not in module.script():
        return _storage_rewrite()(module)
    with tvm.transform.PassContext(config={"tirx.merge_static_smem": True}):
        return _storage_rewrite()(module)


def _mapped(root: Any, classes: list[type], rule: nans.Rule) -> Any:
    return tvm_ffi.structural_map(root, (tuple(classes), rule))


def _keep_nans(kind: str) -> None:
    kept = nans.Keeper(tirx, _mapped, lambda node: str(node.ty)).module
    build = tvm.get_global_func(name := f"target.build.{kind}")
    tvm.register_global_func(name, lambda kernels, to: build(kept(kernels, kind), to), True)


def install() -> None:
    _keep_nans("llvm")
    _keep_nans("cuda")
    rewrite = tvm.transform.module_pass(_rewrite_that_keeps_types, opt_level=0)
    tirx.transform.StorageRewrite = lambda: rewrite
    dlight.gpu.Reduction.apply = _reduction_that_lowers
