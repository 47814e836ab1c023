"""The elementwise ops that Relay has fused after a product, as C or as one expression."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tvm import te, tir

from workbench.templates import source
from workbench.templates.products import Product, offset_of

_INFIX = {tir.Add: "+", tir.Sub: "-", tir.Mul: "*", tir.Div: "/"}
_INFIX |= {tir.LT: "<", tir.LE: "<=", tir.GT: ">", tir.GE: ">=", tir.EQ: "==", tir.NE: "!="}
_FUNCTIONS = {
    "tir.erf": "erff({})",
    "tir.exp": "__expf({})",
    "tir.fabs": "fabsf({})",
    "tir.sigmoid": "__fdividef(1.0f, 1.0f + __expf(-({})))",
    "tir.sqrt": "sqrtf({})",
    "tir.tanh": "tanhf({})",
}
# Narrow floats are worked on as float. Other types take the separate kernel.
_WORKED_AS = {"float32": "float", "float16": "float", "bfloat16": "float", "int32": "int"}


class UnfusableError(Exception):
    """The ops cannot be written as C here, and need a kernel of their own."""


class _Writer:
    """Writes one statement for each tensor between the sums and the output."""

    def __init__(self, product: Product, sums: te.Tensor) -> None:
        self.lines: list[str] = []
        self.types: set[str] = set()
        self.read: dict[te.PlaceholderOp, source.Tensor] = {}
        self._product = product
        self._own = self._squeezed(sums, product.output.indices)
        self._known = {(sums.op, self._own): "sum"}  # Tensors of no axes refuse to compare.
        self._shape = product.output.shape

    @staticmethod
    def _squeezed(tensor: te.Tensor, index: Sequence[str]) -> tuple[str, ...]:
        return tuple("0" if size == 1 else at for at, size in zip(index, tensor.shape, strict=True))

    def element(self, tensor: te.Tensor, index: Sequence[str]) -> str:
        key = tensor.op, self._squeezed(tensor, index)
        if key not in self._known:
            if tensor.dtype not in _WORKED_AS:
                raise UnfusableError
            self._known[key] = self._named(self.definition(tensor, key[1]), tensor.dtype)
        return self._known[key]

    def _named(self, text: str, dtype: str) -> str:
        if " " not in text and not text.startswith("t."):  # A name or a number.
            return text
        name = f"value{len(self.lines) + 1}"
        self.lines.append(f"{_WORKED_AS[dtype]} {name} = {text};")
        return name

    def definition(self, tensor: te.Tensor, index: tuple[str, ...], last: bool = False) -> str:
        op = tensor.op
        if isinstance(op, te.PlaceholderOp):
            return self._load(tensor, index)
        if not isinstance(op, te.ComputeOp) or op.reduce_axis:
            raise UnfusableError
        body = op.body[0]
        if last and isinstance(body, tir.Cast):  # Storing it converts it.
            body = body.value
        return self._text(body, {axis.var: at for axis, at in zip(op.axis, index, strict=True)})

    def _load(self, tensor: te.Tensor, index: tuple[str, ...]) -> str:
        shape = tuple(map(int, tensor.shape))
        name = {1: "scalar", self._product.columns: "bias"}.get(math.prod(shape), "other")
        taken = sum(one.name.startswith(name) for one in self.read.values())
        self.read.setdefault(tensor.op, source.Tensor(f"{name}{taken or ''}", tensor.dtype))
        at = "at" if (shape, index) == (self._shape, self._own) else offset_of(index, shape)
        return f"t.{self.read[tensor.op].name}[{at}]"

    def _text(self, node: Any, axes: Mapping[Any, str]) -> str:
        def inner(part: Any) -> str:
            text = self._text(part, axes)
            return f"({text})" if type(part) in _INFIX or isinstance(part, tir.Select) else text

        if isinstance(node, tir.Var):
            return axes[node]
        if isinstance(node, tir.IntImm):
            return str(node.value)
        if isinstance(node, tir.ProducerLoad):
            return self.element(node.producer, [inner(at) for at in node.indices])
        if node.dtype not in (*_WORKED_AS, "bool"):
            raise UnfusableError
        if isinstance(node, tir.FloatImm) and math.isfinite(node.value):
            return f"{np.float32(node.value)!s}f"
        if type(node) in _INFIX:
            return f"{inner(node.a)} {_INFIX[type(node)]} {inner(node.b)}"
        if isinstance(node, tir.Min | tir.Max):
            return self._extreme(node, axes)
        if isinstance(node, tir.Select):
            return f"{inner(node.condition)} ? {inner(node.true_value)} : {inner(node.false_value)}"
        if isinstance(node, tir.Cast) and node.dtype != "bool":
            self.types.add(node.dtype)
            return f"{_WORKED_AS[node.dtype]}({source.C_TYPES[node.dtype]}({inner(node.value)}))"
        if isinstance(node, tir.Call) and node.op.name in _FUNCTIONS:
            return _FUNCTIONS[node.op.name].format(inner(node.args[0]))
        raise UnfusableError

    def _extreme(self, node: Any, axes: Mapping[Any, str]) -> str:
        """CUDA's own max and min would drop a NaN."""
        dtype = node.dtype if node.dtype in _WORKED_AS else "int32"
        a, b = (self._named(self._text(part, axes), dtype) for part in (node.a, node.b))
        beats = f"{b} {'>' if isinstance(node, tir.Max) else '<'} {a}"
        is_nan = (
            f" || {b} != {b}" if "float" in dtype and not isinstance(node.b, tir.FloatImm) else ""
        )
        return f"({beats}{is_nan} ? {b} : {a})"


def in_c(
    product: Product, sums: te.Tensor, output: te.Tensor
) -> tuple[source.Epilogue, list[te.Tensor]]:
    """The epilogue, and the tensors that it reads. Raises UnfusableError."""
    if output.op == sums.op:
        return source.Epilogue(output.dtype), []
    if output.dtype not in _WORKED_AS or tuple(map(int, output.shape)) != product.output.shape:
        raise UnfusableError
    writer = _Writer(product, sums)
    result = writer.definition(output, product.output.indices, last=True)
    lines = *writer.lines, f"return Output({result});"
    epilogue = source.Epilogue(output.dtype, lines, (*writer.read.values(),), (*writer.types,))
    return epilogue, [op.output(0) for op in writer.read]


def inlined(tensor: te.Tensor, index: Sequence[Any], sums: te.Tensor, stored: tir.Buffer) -> Any:
    """One element of `tensor`, from the op's inputs and from `sums` as they are `stored`."""
    if tensor.op == sums.op:
        return stored[tuple(index)]
    if isinstance(tensor.op, te.PlaceholderOp):
        return tensor(*index)
    axes = zip(tensor.op.axis, index, strict=True)
    at = {axis.var: value.astype(axis.var.dtype) for axis, value in axes}
    return tir.stmt_functor.ir_transform(
        tir.Evaluate(tir.stmt_functor.substitute(tensor.op.body[0], at)),
        None,
        lambda load: inlined(load.producer, load.indices, sums, stored),
        ["tir.ProducerLoad"],
    ).value
