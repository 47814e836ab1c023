"""TVM's CUDA or OpenCL without its redundant brackets and casts, line for line."""

import contextlib
import re
import struct
from functools import lru_cache

from workbench.kernels import expressions, outline

_DECLARED = rf"(?:{expressions.TYPE} \w+ = )?"
# The groups are text to keep and expressions, by turns.
_STATEMENTS = [
    re.compile(r"(\s*(?:\} else )?(?:if|while) \()(.+)(\) \{\s*)"),
    re.compile(rf"(\s*for \({_DECLARED})([^;]+)(; )([^;]+)(; )([^;]+)(\) \{{\s*)"),
    re.compile(rf"(\s*{_DECLARED})([^;]+)(;\s*)"),
]
# In f<a, b>(c), the angle brackets could pass for comparisons.
_TEMPLATE = re.compile(r"\w<(?![<=]).*>")
# A whole number, alone or as the end of a name such as condval_12. No rule depends on its value.
_NUMBER = re.compile(r"(\d(?<![A-Za-z\d.]\d)(?<!\d[eEpP][+-]\d)\d*)(?![\w.])")
# Today's TVM writes a float exactly, in hexadecimal, and then roughly in a comment.
_HEXADECIMAL = re.compile(r"\b(0x[\da-f.]+p[+-]\d+)(f?)/\*[^*]*\*/")


def readable(source: str) -> str:
    """Source that compiles to the same code. The preamble, and any line in doubt, are unchanged."""
    lines = source.split("\n")
    at_statement = True
    for i in range(outline.preamble_lines(source, "cuda"), len(lines)):
        line = lines[i]
        if at_statement:
            # Unrolled lines differ only in their numbers, so each shape is parsed once.
            pieces = _NUMBER.split(_HEXADECIMAL.sub(_decimal, line) if "/*" in line else line)
            pieces[::2] = _around_numbers("0".join(pieces[::2]))
            lines[i] = "".join(pieces)
        if (code := line.strip()) and (not code.startswith(("#", "//")) or code.endswith("\\")):
            at_statement = code.endswith((";", "{", "}"))
    return "\n".join(lines)


def _decimal(literal: re.Match[str]) -> str:
    """The shortest that rounds to the same value: 0.1f for 0x1.99999ap-4f."""
    value, suffix = float.fromhex(literal[1]), literal[2]
    if not suffix:
        return repr(value)
    for digits in range(1, 10):
        with contextlib.suppress(OverflowError):  # Few digits round the largest floats up.
            if struct.pack("<f", short := float(f"{value:.{digits}g}")) == struct.pack("<f", value):
                return f"{short!r}f"
    return literal[0]


@lru_cache(maxsize=4096)
def _around_numbers(shape: str) -> tuple[str, ...]:
    return tuple(_NUMBER.split(_statement(shape))[::2])


def _statement(line: str) -> str:
    match = next(filter(None, (pattern.fullmatch(line) for pattern in _STATEMENTS)), None)
    if match is None or _TEMPLATE.search(line):
        return line
    parts = list(match.groups())
    try:
        parts[1::2] = map(expressions.tidy, parts[1::2])
    except (expressions.NotUnderstoodError, RecursionError):
        return line
    return "".join(parts)
