"""Has the operators of a float16 or bfloat16 model work in float32, and round once at their end.

So do PyTorch's and ONNX Runtime's. TVM's importer would also keep every sum in 16 bits.
"""

import re
from typing import Any

from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench.engine.relay.onnx import files
from workbench.engine.relay.onnx.values import ByTvm, dtype_of
from workbench.ops.number_types import HALVES

_NO_ARITHMETIC = re.compile(
    r"Cast.*|Concat.*|Dropout|Expand|Flatten|Gather.*|Identity|If|Loop|Optional.*|Reshape|Scan|"
    r"Sequence.*|Shape|Size|Slice|Split.*|Squeeze|Tile|Transpose|Unsqueeze|Where|.*Like"
)
_PRODUCTS = re.compile(r"nn\.(conv\dd(_transpose)?|dense|matmul|batch_matmul)")
_MOVES = {"broadcast_to", "expand_dims", "nn.batch_flatten", "nn.pad", "reshape", "transpose"}


def are_in(graph: Any) -> bool:
    kinds = files.package("onnx").TensorProto
    return bool(files.element_types(graph) & {kinds.FLOAT16, kinds.BFLOAT16})


def convert(op: str, inputs: Any, by_tvm: ByTvm) -> Any:
    dtypes = [] if _NO_ARITHMETIC.fullmatch(op) else list(map(dtype_of, inputs))
    if not set(dtypes) & set(HALVES):
        return by_tvm(inputs)
    wide = [
        relay.cast(one, "float32") if dtype in HALVES else one
        for one, dtype in zip(inputs, dtypes, strict=True)
    ]
    result = by_tvm(frontend.onnx_input(wide))
    own = next(dtype for dtype in dtypes if "float" in dtype)  # An output has the first's type.
    if own not in HALVES:
        return result
    rounder = _Rounder(own, wide)
    if isinstance(result, relay.TupleWrapper):
        outputs = [rounder.output(result[place]) for place in range(len(result))]
        return relay.TupleWrapper(relay.Tuple(outputs), len(outputs))
    return rounder.output(result)


class _Rounder(relay.ExprMutator):
    """Gives one node's products their 16-bit operands back, for tensor cores and for memory."""

    def __init__(self, dtype: str, inputs: list[Any]) -> None:
        super().__init__()
        self._dtype = dtype
        self._inputs = {one for one in inputs if one is not None}
        self.memo_map |= {one: one for one in self._inputs}  # What came before is left alone.

    def output(self, value: Any) -> Any:
        value = self.visit(value)
        return relay.cast(value, self._dtype) if dtype_of(value) == "float32" else value

    def visit_call(self, call: Any) -> Any:
        call = super().visit_call(call)
        name = getattr(call.op, "name", "")
        if not _PRODUCTS.fullmatch(name):
            return call
        fields = {key: call.attrs[key] for key in call.attrs.keys()}  # noqa: SIM118
        product = getattr(relay.nn, name.removeprefix("nn."))
        return product(*map(self._operand, call.args), **fields | {"out_dtype": "float32"})

    def _operand(self, value: Any) -> Any:
        name = getattr(value.op, "name", "") if isinstance(value, relay.Call) else ""
        if value in self._inputs:
            if name == "cast" and dtype_of(value.args[0]) == self._dtype:
                return value.args[0]
        elif name in _MOVES:
            moved, *others = value.args
            return relay.Call(value.op, [self._operand(moved), *others], value.attrs)
        return relay.cast(value, self._dtype)
