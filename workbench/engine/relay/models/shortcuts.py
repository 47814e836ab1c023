"""Spares Relay's passes work on a whole model. What they produce is the same."""

from typing import Any

import tvm
from tvm import relay

from workbench.engine.relay import folding


@tvm.instrument.pass_instrument
class FoldAhead:
    """Leaves TVM's own pass little to fold."""

    def run_before_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name != "FoldConstant" or len(module.functions) != 1:
            return
        name, main = module.functions.items()[0]
        if (folded := folding.folded(main)) is not None:
            module[name] = folded
            module.update(relay.transform.InferType()(module))


@tvm.instrument.pass_instrument
class TypeOnce:
    """Relay infers a model's types about seventy times, mostly with nothing changed in between."""

    def __init__(self) -> None:
        self._typed: set[Any] = set()  # Functions never change, and are told apart by identity.

    def should_run(self, module: tvm.IRModule, info: Any) -> bool:
        return info.name != "InferType" or not self._typed.issuperset(module.functions.values())

    def run_after_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name == "InferType":
            self._typed = set(module.functions.values())


def instruments() -> list[Any]:
    """For a `PassContext`."""
    return [FoldAhead(), TypeOnce()]
