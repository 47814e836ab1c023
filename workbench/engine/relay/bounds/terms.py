"""Expressions as plain Python. Equal ones are one object, so a guard can speak of an index."""

from dataclasses import dataclass
from typing import Any

from tvm import tir

_BINARY = {
    *("Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max"),
    *("LT", "LE", "EQ", "And", "Or"),
}
_MIRRORED = {"GT": "LT", "GE": "LE"}
_UNARY_CALLS = {"floor", "ceil", "trunc", "round", "nearbyint", "fabs", "sqrt", "bitwise_not"}
_BINARY_CALLS = {"shift_left", "shift_right", "bitwise_and", "bitwise_or", "bitwise_xor"}
_ON_TRUTHS = {"bitwise_and": "And", "bitwise_or": "Or"}  # What `&` and `|` make of conditions.


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """`op` is one of TIR's, or a leaf: const, axis, size, data (a load) or opaque (a call)."""

    op: str
    dtype: str
    args: tuple["Term", ...]
    label: Any  # A constant's value, or a leaf's name.
    leaves: frozenset["Term"]

    @property
    def is_float(self) -> bool:
        return not self.dtype.startswith(("int", "uint", "bool"))

    def uses(self, *kinds: str) -> list["Term"]:
        return [leaf for leaf in (self, *self.leaves) if leaf.op in kinds]


def called(expr: Any) -> str | None:
    is_call = isinstance(expr, tir.Call)
    return str(getattr(expr.op, "name", "a function")).removeprefix("tir.") if is_call else None


def identity(node: Any) -> int:
    """`==` on TIR builds an expression, so its nodes make poor keys."""
    return int(node.handle.value)


class Terms:
    """Makes the terms of one stage."""

    def __init__(self) -> None:
        self._made: dict[Any, Term] = {}
        self._translated: dict[int, tuple[Any, Term]] = {}

    def make(self, op: str, dtype: str, *args: Term, label: Any = None, key: Any = None) -> Term:
        full = op, dtype, args, label, key
        if full not in self._made:
            leaves = frozenset(
                leaf for arg in args for leaf in arg.uses("axis", "size", "data", "opaque")
            )
            self._made[full] = Term(op, dtype, args, label, leaves)
        return self._made[full]

    def constant(self, value: int, dtype: str = "int32") -> Term:
        return self.make("const", dtype, label=value)

    def test(self, op: str, *args: Term) -> Term:
        return self.make(op, "bool", *args)

    def bind(self, var: Any, term: Term) -> Term:
        self._translated[identity(var)] = var, term
        return term

    def leaf(self, kind: str, var: Any) -> Term:
        return self.bind(var, self.make(kind, str(var.dtype), label=var.name, key=identity(var)))

    def of(self, expr: Any) -> Term:
        key = identity(expr)
        if key not in self._translated:
            self._translated[key] = expr, self._translate(expr)
        return self._translated[key][1]

    def _translate(self, expr: Any) -> Term:
        if isinstance(expr, tir.IterVar):
            return self.of(expr.var)
        kind, dtype = called(expr) or type(expr).__name__, str(expr.dtype)
        if "x" in dtype:
            return self.make("opaque", "int64", label="a vector", key=identity(expr))
        if isinstance(expr, tir.IntImm | tir.FloatImm):
            return self.make("const", dtype, label=expr.value)
        if isinstance(expr, tir.Var):
            return self.leaf("size", expr)
        if kind in _BINARY:
            return self.make(kind, dtype, self.of(expr.a), self.of(expr.b))
        if kind in _MIRRORED:
            return self.test(_MIRRORED[kind], self.of(expr.b), self.of(expr.a))
        if kind == "NE":
            return self.test("Not", self.test("EQ", self.of(expr.a), self.of(expr.b)))
        if kind == "Not":
            return self.test("Not", self.of(expr.a))
        if kind == "Cast":
            return self.make(kind, dtype, self.of(expr.value))
        if kind == "Select":
            parts = expr.condition, expr.true_value, expr.false_value
            return self.make(kind, dtype, *map(self.of, parts))
        if kind == "Let":
            self.bind(expr.var, self.of(expr.value))
            return self.of(expr.body)
        if kind == "ProducerLoad":
            tensor = expr.producer
            place = identity(tensor.op), tensor.value_index, *map(self.of, expr.indices)
            return self.make("data", dtype, label=str(tensor.name), key=place)
        return self._call(kind, dtype, expr)

    def _call(self, name: str, dtype: str, expr: Any) -> Term:
        if name == "likely":
            return self.of(expr.args[0])
        if dtype == "bool":
            name = (_ON_TRUTHS | {"bitwise_not": "Not"}).get(name, name)
        if name == "if_then_else":
            return self.make("Select", dtype, *map(self.of, expr.args))
        if name in {*_UNARY_CALLS, *_BINARY_CALLS, "And", "Or", "Not"}:
            return self.make(name, dtype, *map(self.of, expr.args))
        return self.make("opaque", dtype, label=name, key=identity(expr))

    def conjuncts(self, condition: Term, holds: bool = True) -> tuple[Term, ...]:
        """Conditions that all hold exactly where `condition` does, or where it does not."""
        if condition.op == "Not":
            return self.conjuncts(condition.args[0], not holds)
        if condition.op == ("And" if holds else "Or"):
            return tuple(one for arg in condition.args for one in self.conjuncts(arg, holds))
        if holds:
            return (condition,)
        if condition.op in ("LT", "LE"):
            return (self.test("LE" if condition.op == "LT" else "LT", *condition.args[::-1]),)
        return (self.test("Not", condition),)
