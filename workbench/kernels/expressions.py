"""Parses a C expression and writes the same tree again, with only the brackets worth reading."""

import re
from decimal import Decimal
from typing import NamedTuple

_TYPE_WORD = (
    r"(?:const|volatile|signed|unsigned|void|__global|__local|__private|size_t|u?int\d+_t"
    r"|(?:__)?nv_bfloat162?|(?:bool|half|float|double|u?(?:char|short|int|long|longlong))\d*)\b"
)
TYPE = rf"{_TYPE_WORD}(?: {_TYPE_WORD})*(?: ?\*)*"

_TOKEN = re.compile(
    rf"\({TYPE}\)"
    r"|\.?\d(?:[eEpP][+-]|[\w.])*"
    r"|[A-Za-z_]\w*(?:::\w+)*"
    r"|<<=|>>=|<<|>>|&&|\|\||\+\+|--|->|//|/\*|[-+*/%&|^<>=!]="
    r"|\S"
)
_NOT_A_NAME = re.compile(rf"{_TYPE_WORD}|(?:return|else|do|case|goto|throw|new|delete)\b")
_SCIENTIFIC = re.compile(r"(\d\.\d+e[+-]\d\d)(f?)")

_ASSIGN, _CHOICE, _OR, _AND, _BIT_OR, _XOR, _BIT_AND = range(7)
_EQUALITY, _ORDER, _SHIFT, _SUM, _PRODUCT, _PREFIX, _ATOM = range(7, 14)
_LEVELS = {
    operator: level
    for level, operators in {
        _ASSIGN: "= += -= *= /= %= &= |= ^= <<= >>=",
        _CHOICE: "?",
        _OR: "||",
        _AND: "&&",
        _BIT_OR: "|",
        _XOR: "^",
        _BIT_AND: "&",
        _EQUALITY: "== !=",
        _ORDER: "< <= > >=",
        _SHIFT: "<< >>",
        _SUM: "+ -",
        _PRODUCT: "* / %",
    }.items()
    for operator in operators.split()
}
# What may stand bare beside an operator, for a reader who does not know C's whole table.
_PLAIN_OPERANDS = {
    _OR: (_EQUALITY, _ORDER),
    _AND: (_EQUALITY, _ORDER),
    _EQUALITY: (_SUM, _PRODUCT),
    _ORDER: (_SUM, _PRODUCT),
    _SUM: (_PRODUCT,),
}
_CHAINS = ("*", "&&", "||", "&", "|", "^")


class NotUnderstoodError(Exception):
    pass


class _Node(NamedTuple):
    text: str  # With no brackets around the whole.
    level: int = _ATOM
    operator: str = ""  # A cast counts as one.
    operand: "_Node | None" = None  # A cast's.
    is_int64: bool = False  # False where the type is unknown, too.

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def tidy(expression: str) -> str:
    """Raises NotUnderstoodError rather than guess."""
    parser = _Parser(expression)
    node = parser.expression()
    parser.expect("")
    return node.text


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = ["", "", *reversed(_TOKEN.findall(text))]

    def expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise NotUnderstoodError

    def expression(self, lowest: int = _ASSIGN) -> _Node:
        left = self._prefixed()
        while (level := _LEVELS.get(self._tokens[-1], -1)) >= lowest:
            operator = self._tokens.pop()
            if level == _CHOICE:
                chosen = self.expression()
                self.expect(":")
                test, yes, no = (node.at(_OR) for node in (left, chosen, self.expression()))
                left = _Node(f"{test} ? {yes} : {no}", _CHOICE)
            elif level == _ASSIGN:
                left = _Node(f"{left.at(_PREFIX)} {operator} {self.expression().text}", _ASSIGN)
            else:
                left = _binary(left, operator, self.expression(level + 1))
        return left

    def _prefixed(self) -> _Node:
        token = self._tokens.pop()
        if token in ("-", "+", "!", "~", "*", "&", "++", "--"):
            operand = self._prefixed()
            fuses = operand.text[0] == token[-1]  # -(-a) is not --a.
            return _Node(token + operand.at(_ATOM if fuses else _PREFIX), _PREFIX, token)
        if token == "(":
            return self._suffixed(self._bracketed())
        if token.startswith("("):
            return _cast(token, self._prefixed())
        if token[:1].isdigit():
            return _Node(_number(token))
        if token.replace("::", "_").isidentifier() and not _NOT_A_NAME.match(token):
            return self._suffixed(_Node(token))
        raise NotUnderstoodError

    def _bracketed(self) -> _Node:
        lone_name = self._tokens[-1].isidentifier() and self._tokens[-2] == ")"
        items = self._items()
        # (T) - a and (T)(a) are casts if T names a type, which one line cannot tell.
        if not items or (lone_name and self._tokens[-1] in ("(", "-", "+", "*", "&", "++", "--")):
            raise NotUnderstoodError
        # A list is OpenCL's vector literal, whose brackets stay.
        return items[0] if len(items) == 1 else _Node(_listed(items))

    def _items(self) -> list[_Node]:
        items = [] if self._tokens[-1] == ")" else [self.expression()]
        while self._tokens[-1] == ",":
            self._tokens.pop()
            items.append(self.expression())
        self.expect(")")
        return items

    def _suffixed(self, node: _Node) -> _Node:
        while self._tokens[-1] in ("[", "(", ".", "->", "++", "--"):
            suffix = self._tokens.pop()
            if suffix == "[":
                suffix = f"[{self.expression().text}]"
                self.expect("]")
            elif suffix == "(":
                suffix = _listed(self._items())
            elif suffix in (".", "->"):
                if not self._tokens[-1].isidentifier() or node.text[0].isdigit():
                    raise NotUnderstoodError
                suffix += self._tokens.pop()
            node = _Node(node.at(_ATOM) + suffix)
        return node


def _listed(items: list[_Node]) -> str:
    return f"({', '.join(item.text for item in items)})"


def _number(token: str) -> str:
    """0.25f for 2.500000e-01f. The decimal value is the same, so it rounds the same."""
    if not (match := _SCIENTIFIC.fullmatch(token)):
        return token
    whole, _, fraction = f"{Decimal(match[1]):f}".partition(".")
    return min(token, f"{whole}.{fraction.rstrip('0') or '0'}{match[2]}", key=len)


def _cast(cast: str, operand: _Node) -> _Node:
    is_int64 = cast == "(int64_t)"
    if operand.operator == cast or (is_int64 and operand.is_int64):
        return operand
    return _Node(cast + operand.at(_PREFIX), _PREFIX, cast, operand, is_int64)


def _binary(left: _Node, operator: str, right: _Node) -> _Node:
    level = _LEVELS[operator]
    is_int64 = False
    if level in (_AND, _OR):
        left, right = _as_condition(left), _as_condition(right)
    elif left.is_int64 and _is_wide_literal(right):  # The other operand widens it anyway.
        right, is_int64 = right.operand or right, True
    elif right.is_int64 and _is_wide_literal(left) and level != _SHIFT:
        left, is_int64 = left.operand or left, True
    else:
        is_int64 = left.is_int64 and right.is_int64
    plain = _PLAIN_OPERANDS.get(level, ())
    # Only on the left: a + (b + c) rounds differently from a + b + c.
    chained = left.level == level == _SUM or (left.operator == operator and operator in _CHAINS)
    first = left.text if chained or left.level in plain else left.at(_PREFIX)
    second = right.text if right.level in plain else right.at(_PREFIX)
    is_int64 = is_int64 and level not in (_EQUALITY, _ORDER)
    return _Node(f"{first} {operator} {second}", level, operator, None, is_int64)


def _is_wide_literal(node: _Node) -> bool:
    return node.is_int64 and node.operand is not None and node.operand.text.isdecimal()


def _as_condition(node: _Node) -> _Node:
    """&& and || make a truth value of a comparison by themselves."""
    inner = node.operand
    if node.operator == "(bool)" and inner and inner.level in (_OR, _AND, _EQUALITY, _ORDER):
        return inner
    return node
