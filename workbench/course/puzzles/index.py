"""Reads an index that a student wrote in C, and works out its value for every thread."""

import ast
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from workbench import wording
from workbench.course.puzzles.puzzle import WrongAnswerError

_MOST_CHARACTERS = 200
# Python ranks these as C does, so its parser will do. C's division rounds towards zero.
_OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., np.ndarray]]] = {
    ast.Add: ("+", np.add),
    ast.Sub: ("-", np.subtract),
    ast.Mult: ("*", np.multiply),
    ast.Div: ("/", lambda a, b: (a - np.fmod(a, b)) // b),
    ast.Mod: ("%", np.fmod),
    ast.LShift: ("<<", np.left_shift),
    ast.RShift: (">>", np.right_shift),
    ast.BitAnd: ("&", np.bitwise_and),
    ast.BitOr: ("|", np.bitwise_or),
    ast.BitXor: ("^", np.bitwise_xor),
    ast.USub: ("-", np.negative),
    ast.Invert: ("~", np.invert),
}


class Index(NamedTuple):
    code: str  # Written anew from what was parsed, so that nothing else reaches the compiler.
    values: np.ndarray


def one_to_one(answer: object, sizes: Mapping[str, int]) -> Index:
    """An expression of the variables in `sizes`, with a different value for each mix of them."""
    if not isinstance(answer, str) or len(answer) > _MOST_CHARACTERS:
        wanted = f"a C expression in quotes, of at most {_MOST_CHARACTERS} characters"
        raise WrongAnswerError(f"Give {wanted}, not {wording.quoted(answer)}.")
    grids = np.indices(tuple(sizes.values())).reshape(len(sizes), -1)
    variables = dict(zip(sizes, grids, strict=True))
    try:
        code, values = _evaluated(ast.parse(" ".join(answer.split()), mode="eval").body, variables)
    except (SyntaxError, ValueError):
        operators = " ".join(dict.fromkeys(sign for sign, _ in _OPERATORS.values()))
        allowed = f"{', '.join(sizes)}, whole numbers, brackets and {operators}"
        raise WrongAnswerError(f"Cannot read {wording.quoted(answer)}. Use {allowed}") from None

    def case(at: int) -> str:
        return "(" + ", ".join(f"{name} {one[at]}" for name, one in variables.items()) + ")"

    values, first = np.broadcast_to(values, grids[0].shape), dict[int, int]()
    for at, value in enumerate(values.tolist()):
        if value < 0:
            raise WrongAnswerError(f"{case(at)} gets index {value:,}, which is outside the array.")
        if first.setdefault(value, at) != at:
            both = f"{case(first[value])} and {case(at)} both get index {value:,}"
            raise WrongAnswerError(f"{both}. Each needs its own, or the result changes.")
    return Index(code, values)


def _evaluated(node: ast.expr, variables: Mapping[str, np.ndarray]) -> Index:
    match node:
        case ast.Name(name) if name in variables:
            found = Index(name, variables[name])
        case ast.Constant(number) if type(number) is int:
            found = Index(str(number), np.array(number))
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            (sign, apply), inner = _OPERATORS[type(operator)], _evaluated(operand, variables)
            found = Index(f"({sign}{inner.code})", apply(inner.values))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            sign, apply = _OPERATORS[type(operator)]
            a, b = _evaluated(left, variables), _evaluated(right, variables)
            if sign in ("/", "%") and not np.all(b.values):
                raise WrongAnswerError(f"{ast.unparse(node)} divides by zero.")
            if sign in ("<<", ">>") and np.any((b.values < 0) | (b.values > 31)):
                raise WrongAnswerError(f"{ast.unparse(node)} needs a shift of 0 to 31 bits.")
            found = Index(f"({a.code} {sign} {b.code})", apply(a.values, b.values))
        case _:
            raise SyntaxError
    if np.any(abs(found.values) >= 2**31):
        raise WrongAnswerError(f"{ast.unparse(node)} is too large for an int.")
    return found
