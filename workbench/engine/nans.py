"""Keeps a NaN through `max`, `min` and rounding to bfloat16, where TVM would give a number.

Kernels are changed on their way to the code generator, so workloads and logs stay TVM's own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Rule = Callable[[Any], Any]  # Given a node, returns the one to take its place.
_IN_CUDA = """\
// CUDA's own max and min drop a NaN.
template <class T> __device__ T max_nan(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ T min_nan(T a, T b) { return a < b || a != a ? a : b; }
"""


@dataclass(frozen=True)
class Keeper:
    """Serves both engines, each of which gives its own TVM's parts."""

    tir: Any
    mapped: Callable[[Any, list[type], Rule], Any]  # Applies a rule to nodes of these classes.
    type_of: Callable[[Any], str]

    def module(self, kernels: Any, kind: str) -> Any:
        """`kind` is llvm, cuda or opencl."""
        rule = {"llvm": self._for_llvm, "cuda": self._for_cuda, "opencl": self._for_opencl}[kind]
        changed, needs_helpers = kernels.clone(), kind == "cuda"
        for name, function in kernels.functions.items():
            with_extremes = self._with_extremes(function.body, rule)
            body = function.body if with_extremes is None else with_extremes
            body = self.mapped(body, [self.tir.Cast], self._rounded)
            if needs_helpers and with_extremes is not None:
                body = self.tir.AttrStmt(0, "pragma_import_c", _IN_CUDA, body)
                needs_helpers = False
            changed[name] = function.with_body(body)
        return changed

    def _with_extremes(self, body: Any, rule: Rule) -> Any:
        """None where there are none of floats."""
        extremes = [self.tir.Max, self.tir.Min]
        if not any(map(self._is_float, self._found(body, extremes))):
            return None
        # What becomes an integer may be an index, which must stay clamped.
        casts = filter(self._makes_integer, self._found(body, [self.tir.Cast]))
        clamps = {hash(one) for cast in casts for one in self._found(cast, extremes)}

        def kept(node: Any) -> Any:
            return rule(node) if self._is_float(node) and hash(node) not in clamps else node

        return self.mapped(body, extremes, kept)

    def _is_float(self, node: Any) -> bool:
        return "float" in self.type_of(node)

    def _makes_integer(self, cast: Any) -> bool:
        return self._is_float(cast.value) and not self._is_float(cast)

    def _found(self, root: Any, classes: list[type]) -> list[Any]:
        found = []

        def noted(node: Any) -> Any:
            found.append(node)
            return node

        self.mapped(root, classes, noted)
        return found

    def _for_llvm(self, node: Any) -> Any:
        """There a NaN on either side gives the second operand. LLVM drops a constant's test."""
        return self.tir.Select(self.tir.EQ(node.b, node.b), type(node)(node.b, node.a), node.b)

    def _for_cuda(self, node: Any) -> Any:
        name = f"{type(node).__name__.lower()}_nan"
        return self.tir.call_pure_extern(self.type_of(node), name, node.a, node.b)

    def _for_opencl(self, node: Any) -> Any:
        tir, a = self.tir, self.tir.Var("value", self.type_of(node))
        beats = (tir.GT if isinstance(node, tir.Max) else tir.LT)(a, node.b)
        return tir.Let(a, node.a, tir.Select(tir.Or(beats, tir.NE(a, a)), a, node.b))

    def _rounded(self, cast: Any) -> Any:
        """TVM rounds to bfloat16 by adding to the bits, and the carry makes a GPU's NaN a zero."""
        if not self.type_of(cast).startswith("uint16"):
            return cast
        total, shift = _shifted(cast.value)
        if not isinstance(total, self.tir.Add) or not _calls(total.a, "reinterpret"):
            return cast
        bits = safe_to_round(self.tir, total.a, self.type_of(total))
        return ((bits + total.b) >> shift).astype(self.type_of(cast))


def safe_to_round(tir: Any, bits: Any, unsigned: str) -> Any:
    """A float32's bits, clamped so that no carry out of their low half makes a NaN a zero."""
    for dtype, last_nan in ((unsigned[1:], 0x7FFF0000), (unsigned, 0xFFFF0000)):
        bits = tir.min(bits.astype(dtype), tir.const(last_nan, dtype.partition("x")[0]))
    return bits


def _calls(node: Any, name: str) -> bool:
    return getattr(getattr(node, "op", None), "name", "").endswith(f".{name}")


def _shifted(node: Any) -> tuple[Any, Any]:
    """The operands of `>>`, which is a call in one TVM and a node of its own in the other."""
    if type(node).__name__ == "RShift":
        return node.a, node.b
    return tuple(node.args) if _calls(node, "shift_right") else (None, None)
