"""Parsers for an op's fields. Each takes a Python value or typed text, and raises ValueError."""

import operator
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

from workbench import wording

MAX_TEXT = 200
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
        return int(item) if isinstance(item, str) else operator.index(item)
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
        dims = integers(value, least=1)
        if len(dims) != rank:
            raise ValueError(f"needs {rank} sizes, such as {example}, but has {len(dims)}")
        return dims

    return parse


def positive(value: Any) -> int:
    numbers = integers(value, least=1)
    if len(numbers) != 1:
        raise ValueError("needs one number")
    return numbers[0]


def pair(value: Any) -> tuple[int, ...]:
    numbers = integers(value, least=1)
    if len(numbers) not in (1, 2):
        raise ValueError("needs one number, or two for height and width")
    return numbers * (2 // len(numbers))


def padding(value: Any) -> tuple[int, ...]:
    numbers = integers(value, least=0)
    if len(numbers) not in (1, 2, 4):
        raise ValueError("needs one number, two (height, width) or four (top, left, bottom, right)")
    return numbers * (4 // len(numbers))


def one_of(options: tuple[str, ...]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        text = str(getattr(value, "__name__", value)).strip().lower()  # numpy.float32 has a name.
        for option in options:
            if option.lower() == text:
                return option
        raise ValueError(wording.unknown("value", value, options))

    return parse
