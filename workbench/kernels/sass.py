"""A cubin's machine code and its PTX, with the lines of source that each instruction comes from."""

import re
import struct
import subprocess
import tempfile
from typing import NamedTuple

from workbench.cuda import toolkit
from workbench.cuda.nvrtc import FILE_NAME
from workbench.errors import UnavailableError
from workbench.kernels import outline

# The analysis of data flow takes a third of nvdisasm's time, and only adds remarks to jumps.
_OPTIONS = "--print-code", "--print-line-info-inline", "--no-dataflow"
_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]{4,}\*/\s+(?:@(!?\w+) )?([\w.]+) ?(.*?) ?;")
_REMARK = re.compile(r'\s*\(\*".*"\*\)')
_ORIGIN = re.compile(r'\s*//## File "([^"]*)", line (\d+)')
_PTX_ORIGIN = re.compile(r"\s*\.loc\s+(\d+) (\d+) (\d+)(?:.*inlined_at (\d+) (\d+) (\d+))?")
_PTX_INSTRUCTION = re.compile(r"\s*\{?\s*[@a-z]")


class Instruction(NamedTuple):
    guard: str | None  # The predicate that it runs under, such as "!P0".
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]
    lines: tuple[int, ...]  # Of the source, from 1: its own, then each call that it is inlined in.
    row: int  # In the listing, from 0.


class Function(NamedTuple):
    code: list[Instruction]
    labels: dict[str, int]  # Places in `code`.
    table: bytes = b""  # The constants that the compiler has put in bank 2.

    def target(self, instruction: Instruction) -> int | None:
        """Where a branch or a call goes."""
        last = instruction.operands[-1] if instruction.operands else ""
        is_jump = instruction.opcode in ("BRA", "CALL")
        return self.labels.get(last.strip("`()")) if is_jump else None

    def loops(self) -> list[range]:
        jumps = ((self.target(one), place) for place, one in enumerate(self.code))
        return [range(to, at + 1) for to, at in jumps if to is not None and to < at]


class Listing(NamedTuple):
    text: str
    origins: list[tuple[int, ...]]  # For each of its lines, as an instruction's `lines`.
    functions: dict[str, Function]


def disassemble(cubin: bytes) -> Listing:
    if (program := toolkit.disassembler()) is None:
        raise UnavailableError("SASS needs nvdisasm. Run: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([program, *_OPTIONS, file.name], capture_output=True, text=True)
    if done.returncode:
        raise UnavailableError(f"nvdisasm cannot read this kernel: {done.stderr.strip()}")
    listing, sections = parse(done.stdout), _sections(cubin)
    for name, function in listing.functions.items():
        listing.functions[name] = function._replace(
            table=sections.get(f".nv.constant2.{name}", b"")
        )
    return listing


def _sections(elf: bytes) -> dict[str, bytes]:
    start, size, count, of_names = struct.unpack_from("<Q10xHHH", elf, 0x28)
    heads = [struct.unpack_from("<I20xQQ", elf, start + size * at) for at in range(count)]
    names = elf[heads[of_names][1] :][: heads[of_names][2]]
    return {names[name:].split(b"\0")[0].decode(): elf[at : at + n] for name, at, n in heads}


def parse(printed: str) -> Listing:
    rows: list[str] = []
    origins: list[tuple[int, ...]] = []
    functions: dict[str, Function] = {}
    function, is_naming = Function([], {}), False
    lines: tuple[int, ...] = ()
    for row in outline.lines(printed):
        if origin := _ORIGIN.match(row):
            ours = (int(origin[2]),) if origin[1].endswith(FILE_NAME) else ()
            lines, is_naming = (lines if is_naming else ()) + ours, True
            continue
        if found := _INSTRUCTION.match(_REMARK.sub("", row) if "(*" in row else row):
            opcode, *modifiers = found[2].split(".")
            operands = tuple(filter(None, found[3].replace(".reuse", "").split(", ")))
            what = found[1], opcode, tuple(modifiers), operands
            function.code.append(Instruction(*what, lines, len(rows)))
        elif row.startswith(".text."):
            function = functions[row[6:-1]] = Function([], {})
            lines = ()
        elif row.endswith(":"):
            function.labels[row[:-1]] = len(function.code)
        is_naming = False
        rows.append(row)
        origins.append(lines if found else ())
    return Listing("".join(f"{row}\n" for row in rows), origins, functions)


def ptx_listing(ptx: str) -> Listing:
    """Without the directives and the section that only name lines."""
    own = re.search(rf'\.file\s+(\d+) "[^"]*{re.escape(FILE_NAME)}"', ptx)
    rows: list[str] = []
    origins: list[tuple[int, ...]] = []
    chains: dict[tuple[str, ...], tuple[int, ...]] = {}
    lines: tuple[int, ...] = ()
    for row in outline.lines(re.split(r"\n\s*\.file\s", ptx)[0]):
        if at := _PTX_ORIGIN.match(row):
            ours = (int(at[2]),) if own and at[1] == own[1] and at[2] != "0" else ()
            lines = chains[at.groups()[:3]] = ours + chains.get(at.groups()[3:], ())
        else:
            rows.append(row)
            origins.append(lines if _PTX_INSTRUCTION.match(row) else ())
    return Listing("".join(f"{row}\n" for row in rows), origins, {})


class Parameter(NamedTuple):
    size: int
    alignment: int
    is_float: bool


def parameters(ptx: str, kernel: str) -> list[Parameter]:
    listed, found = re.search(rf"\.entry {re.escape(kernel)}\(([^)]*)\)", ptx), []
    for one in listed[1].split(",") if listed and listed[1].strip() else ():
        kind = re.search(r"\.([usfb])(\d+)", one)
        whole = re.search(r"\.align (\d+).*\[(\d+)\]", one)
        size = int(kind[2]) // 8 if kind else 8
        size, alignment = (int(whole[2]), int(whole[1])) if whole else (size, size)
        found.append(Parameter(size, alignment, bool(kind and kind[1] == "f")))
    return found
