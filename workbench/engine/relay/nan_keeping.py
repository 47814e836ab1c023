"""Gives `nans.Keeper` this TVM's parts, and puts it before TVM's code generators."""

from typing import Any

import tvm
from tvm import tir
from tvm.tir.stmt_functor import ir_transform

from workbench.engine import nans


def _mapped(root: Any, classes: list[type], rule: nans.Rule) -> tir.Stmt:
    statement = root if isinstance(root, tir.Stmt) else tir.Evaluate(root)
    return ir_transform(statement, None, rule, [f"tir.{one.__name__}" for one in classes])


kept = nans.Keeper(tir, _mapped, lambda node: str(node.dtype)).module


def before_generator(kind: str) -> None:
    build = tvm.get_global_func(name := f"target.build.{kind}")
    tvm.register_func(name, lambda kernels, target: build(kept(kernels, kind), target), True)
