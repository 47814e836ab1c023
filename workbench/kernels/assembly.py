"""The inner loop of a processor's kernel, read from its x86 or Arm assembly."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.kernels import outline

_INSTRUCTION = re.compile(r"\t([a-z][\w.]*)")
_JUMP = re.compile(r"\t(?:j\w+|b(?:\.?\w\w)?|[ct]bn?z)\t.*?(\.LBB\w+)")
_MULTIPLY = re.compile(
    r"\t(v?fn?m(add|sub|l[as]|ul)|v?mul[ps]|v?pmadd|v?pmul|vpdp|[su]dot|[suv]?mla)"
)
_LOAD = re.compile(r"\t(v?ld\w*\t|(?!lea|nop|prefetch)\w+\t[^#]*\([^)]*\)(\{\w+\})?, )")
_SPILL = re.compile(
    r"\((%rsp|%rbp)\).*%[xyz]mm|%[xyz]mm.*\((%rsp)\)|\b[qdsv]\d+.*\[sp|Spill|Reload"
)
_BITS = (("%zmm", 512), ("%ymm", 256), (r"p[sdw]\w*\t.*%xmm|\bv\d+\.(4s|8h|2d|16b)|\bq\d", 128))


class InnerLoop(NamedTuple):
    rows: range  # In the assembly, from 0.
    instructions: int
    multiplies: int  # With an addition or without.
    loads: int
    spills: int  # Moves of a vector to or from the stack.
    vector_bits: int | None  # Of its multiplications. None where they take one number at a time.


def opcodes(text: str) -> Iterator[str]:
    return (found[1] for row in outline.lines(text) if (found := _INSTRUCTION.match(row)))


def inner_loop(text: str) -> InnerLoop | None:
    """Of the loops with no other inside, the one that multiplies most."""
    rows = outline.lines(text)
    labels = {row.partition(":")[0]: at for at, row in enumerate(rows) if row.startswith(".LBB")}
    jumps = ((labels.get(to[1], at), at) for at, row in enumerate(rows) if (to := _JUMP.match(row)))
    loops = [range(start, end + 1) for start, end in jumps if start < end]
    found = [_read(rows, loop) for loop in loops]
    found = [one for one in found if one.multiplies]
    inner = (
        a
        for a in found
        if not any(b is not a and b.rows[0] in a.rows and b.rows[-1] in a.rows for b in found)
    )
    return max(inner, key=lambda one: one.multiplies, default=None)


def _read(rows: list[str], loop: range) -> InnerLoop:
    code = [row for row in rows[loop.start : loop.stop] if _INSTRUCTION.match(row)]
    products = "\n".join(filter(_MULTIPLY.match, code))
    bits = next((bits for pattern, bits in _BITS if re.search(pattern, products)), None)
    kinds = _MULTIPLY, _LOAD, _SPILL
    multiplies, loads, spills = (sum(bool(one.search(row)) for row in code) for one in kinds)
    return InnerLoop(loop, len(code), multiplies, loads, spills, bits)
