"""How an op declares its fields. The panel's form and the command line's flags follow from them.

A field's parser takes a Python value or typed text, and raises ValueError.
"""

import dataclasses
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass
from typing import Any

from workbench import wording
from workbench.errors import InputError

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


@dataclass(frozen=True)
class Field:
    name: str
    parse: Callable[[Any], Any]
    help: str
    default: Any
    options: tuple[str, ...] = ()
    example: str | None = None  # Only a tensor has one.
    rank: int = 0  # For a field with a number for each axis, or for each end of each.

    @property
    def required(self) -> bool:
        return self.default is MISSING

    @property
    def is_flag(self) -> bool:
        return isinstance(self.default, bool)

    def read(self, value: Any) -> Any:
        try:
            return self.parse(value)
        except ValueError as error:
            raise InputError(self.name, str(error)) from None

    def shortest(self, value: Any) -> Any:
        """The briefest way to write `value`: strides (2, 2) are 2."""
        if not self.rank or not isinstance(value, tuple):
            return value
        if len(set(value)) == 1:
            return value[0]
        return value[: self.rank] if value[: self.rank] == value[self.rank :] else value


def declare(parse: Callable[[Any], Any], help: str, default: Any = MISSING, **more: Any) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "help": help, **more})


def by_name(declared: Any) -> Any:
    """The same field, which cannot be given by position."""
    return dataclasses.field(default=declared.default, metadata=declared.metadata, kw_only=True)


def tensor(example: str, help: str = "") -> Any:
    """An input's shape, with as many sizes as `example`, such as "8x512"."""
    rank = len(example.split("x"))

    def parse(value: Any) -> tuple[int, ...]:
        if getattr(value, "ndim", 1) > 1:
            raise ValueError(f"needs a shape, such as {example}, not an array; pass its .shape")
        dims = integers(value, least=1)
        if len(dims) != rank:
            raise ValueError(f"needs {rank} sizes, such as {example}, but has {len(dims)}")
        return dims

    return declare(parse, help, example=example)


def number(default: int, help: str = "", least: int = 1) -> Any:
    def parse(value: Any) -> int:
        numbers = integers(value, least)
        if len(numbers) != 1:
            raise ValueError("needs one number")
        return numbers[0]

    return declare(parse, help, default)


def choice(options: Sequence[str], help: str = "") -> Any:
    """One of `options`, and by default the first."""
    options = tuple(options)

    def parse(value: Any) -> str:
        text = str(getattr(value, "__name__", value)).strip().lower()  # numpy.float32 has a name.
        for option in options:
            if option.lower() == text:
                return option
        raise ValueError(wording.unknown("value", value, options))

    return declare(parse, help, options[0], options=options)


def flag(default: bool = False, help: str = "") -> Any:
    def parse(value: Any) -> bool:
        word = str(value).strip().lower()
        if word not in (*_YES, *_NO):
            raise ValueError(f"needs true or false, not {wording.quoted(value)}")
        return word in _YES

    return declare(parse, help, default)


def per_axis(rank: int, help: str, default: int = 1) -> Any:
    def parse(value: Any) -> tuple[int, ...]:
        numbers = integers(value, least=default)
        if len(numbers) not in (1, rank):
            raise ValueError(f"needs {_PER_AXIS[rank]}")
        return numbers * (rank // len(numbers))

    more = f"; one number, or {rank}" if rank > 1 else ""
    return declare(parse, help + more, default, rank=rank)


def padding(rank: int) -> Any:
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

    return declare(parse, PADDINGS[rank], 0, rank=rank)


def halves(totals: Iterable[int]) -> tuple[int, ...]:
    """Padding before each axis, then after each. As in TensorFlow, an odd one goes after."""
    whole = list(totals)
    return (*(total // 2 for total in whole), *(total - total // 2 for total in whole))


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
