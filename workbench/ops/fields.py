"""Parsers for an op's fields. Each takes a Python value or typed text, and raises ValueError."""

import operator
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from workbench import wording

MAX_TEXT = 200
_MOST_AXES = 6
SAME = "same"
PADDINGS = {
    1: "same, valid, one number or two (left, right)",
    2: "same, valid, one number, two (height, width) or four (top, left, bottom, right)",
    3: "same, valid, one number, three (depth, height, width) or six (before each, after each)",
}
_PER_AXIS = {
    1: "one number",
    2: "one number, or two for height and width",
    3: "one number, or three for depth, height and width",
}
_YES, _NO = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_BRACKETS = ("()", "[]", "{}")
_SEPARATOR = re.compile(r"\s*[x×✕*,;]\s*|\s+", re.IGNORECASE)


def _words(text: str) -> list[str]:
    if len(text) > MAX_TEXT:
        raise ValueError(f"longer than {MAX_TEXT} characters")
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip(" \t\r\n\ufeff\u200b'\"").removeprefix("torch.Size")
    while text[:1] + text[-1:] in _BRACKETS:
        text = text[1:-1].strip()
    text = text.removesuffix(",")
    return _SEPARATOR.split(text) if text else []


def _integer(item: Any) -> int:
    try:
        if isinstance(item, bool):
            raise TypeError
        if isinstance(item, str):
            return int(re.sub(r"(?<=\d)\.0*$", "", item.strip()))
        if hasattr(item, "is_integer") and item.is_integer():  # A float, as 224 / 2 gives.
            return int(item)
        return operator.index(item)
    except (TypeError, ValueError):
        what = "a number is missing" if item == "" else f"{wording.quoted(item)} is no whole number"
        raise ValueError(what) from None


def integers(value: Any, least: int) -> tuple[int, ...]:
    if isinstance(value, str):
        value = _words(value)
    numbers = tuple(map(_integer, value if isinstance(value, Iterable) else [value]))
    for number in numbers:
        if number < least:
            raise ValueError(f"every number must be {least} or more, but one is {number}")
    return numbers


def shape(example: str) -> Callable[[Any], tuple[int, ...]]:
    rank = len(example.split("x"))

    def parse(value: Any) -> tuple[int, ...]:
        if getattr(value, "ndim", 1) > 1:
            raise ValueError(f"needs a shape, such as {example}, not an array; pass its .shape")
        dims = integers(value, least=1)
        if len(dims) != rank:
            raise ValueError(f"needs {rank} sizes, such as {example}, but has {len(dims)}")
        return dims

    return parse


def any_shape(value: Any) -> tuple[int, ...]:
    if getattr(value, "ndim", 1) > 1:
        raise ValueError("needs a shape, not an array; pass its .shape")
    if not 0 < len(dims := integers(value, least=1)) <= _MOST_AXES:
        raise ValueError(f"needs 1 to {_MOST_AXES} sizes, such as 128x768, but has {len(dims)}")
    return dims


def fraction(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = 0
    if not 1e-30 <= number < 1:
        raise ValueError(f"needs a number from 1e-30 to below 1, not {wording.quoted(value)}")
    return float(f"{number:.7g}")  # As float32 has it, which is how models store it.


def number(least: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        numbers = integers(value, least)
        if len(numbers) != 1:
            raise ValueError("needs one number")
        return numbers[0]

    return parse


def per_axis(rank: int, least: int) -> Callable[[Any], tuple[int, ...]]:
    def parse(value: Any) -> tuple[int, ...]:
        numbers = integers(value, least)
        if len(numbers) not in (1, rank):
            raise ValueError(f"needs {_PER_AXIS[rank]}")
        return numbers * (rank // len(numbers))

    return parse


def padding(rank: int) -> Callable[[Any], tuple[int, ...] | str]:
    def parse(value: Any) -> tuple[int, ...] | str:
        word = " ".join(_words(value)).lower() if isinstance(value, str) else ""
        if word == SAME:
            return SAME
        if word.replace("_", "").isalpha() and word != "valid":
            raise ValueError(f"needs {PADDINGS[rank]}, not {wording.quoted(value)}")
        numbers = integers(0 if word == "valid" else value, least=0)
        if len(numbers) not in (1, rank, 2 * rank):
            raise ValueError(f"needs {PADDINGS[rank]}")
        return numbers * (2 * rank // len(numbers))

    return parse


def halves(totals: Iterable[int]) -> tuple[int, ...]:
    """Padding before each axis, then after each. As in TensorFlow, an odd one goes after."""
    whole = list(totals)
    return (*(total // 2 for total in whole), *(total - total // 2 for total in whole))


def flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in (*_YES, *_NO):
        raise ValueError(f"needs true or false, not {wording.quoted(value)}")
    return word in _YES


def one_of(options: tuple[str, ...]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        text = str(getattr(value, "__name__", value)).strip().lower()  # numpy.float32 has a name.
        for option in options:
            if option.lower() == text:
                return option
        raise ValueError(wording.unknown("value", value, options))

    return parse
