"""Writes a plan's CUDA, from the files in `cuda/`. Their `//%` lines and `${ }` are Jinja's."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from workbench.templates.plan import Plan

C_TYPES = {
    "float64": "double",
    "float32": "float",
    "float16": "half",
    "bfloat16": "nv_bfloat16",
    "int64": "long long",
    "int32": "int",
    "int16": "short",
    "int8": "signed char",
    "uint32": "unsigned",
    "uint16": "unsigned short",
    "uint8": "unsigned char",
}
HEADERS = {"float16": "cuda_fp16.h", "bfloat16": "cuda_bf16.h"}
KERNEL = "KERNEL"  # Stands for the kernel's name and parameters, which TVM chooses.


class Tensor(NamedTuple):
    name: str
    dtype: str
    written: bool = False

    @property
    def pointer(self) -> str:
        return f"{'' if self.written else 'const '}{C_TYPES[self.dtype]}*"


class Epilogue(NamedTuple):
    """What follows the sum in the same kernel, as statements that end by returning the output."""

    dtype: str
    lines: tuple[str, ...] = ("return Output(sum);",)
    tensors: tuple[Tensor, ...] = ()  # What it reads, such as a bias.
    types: tuple[str, ...] = ()  # Those that it passes through.

    def after(self, declarations: Sequence[str]) -> list[str]:
        """Its lines, after the declarations if it uses any of their names."""
        names = set(re.findall(r"(\w+) =", " ".join(declarations)))
        used = names & set(re.findall(r"\w+", " ".join(self.lines)))
        return [*(declarations if used else ()), *self.lines]


class Launch(NamedTuple):
    source: str
    tensors: tuple[Tensor, ...]
    blocks: int
    threads: int
    shared_bytes: int


def _read(name: str) -> str:
    """Jinja would swallow an empty line after one of its own."""
    text = (Path(__file__).parent / "cuda" / name).read_text(encoding="utf-8")
    return text.replace("\n\n", "\n${ '' }\n")


@cache
def kernel_file(name: str = "kernel.cu") -> jinja2.Template:
    files = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        line_statement_prefix="//%",
        variable_start_string="${",
        variable_end_string="}",
        block_start_string="<%",  # PTX is full of Jinja's own "{%".
        block_end_string="%>",
    )
    return files.get_template(name)


def launches(plan: Plan, epilogue: Epilogue) -> list[Launch]:
    """One kernel, or two where the parts of a split sum meet in global memory."""
    dtype = plan.product.dtype
    scratch = [Tensor(name, kind, written=True) for name, (_, kind) in plan.scratch.items()]
    output = Tensor("output", epilogue.dtype, written=True)
    tensors = Tensor("data", dtype), Tensor("weight", dtype), *epilogue.tensors, output, *scratch
    types = {tensor.dtype for tensor in tensors} | {*epilogue.types}

    def source(joining: bool) -> str:
        return kernel_file().render(
            plan=plan,
            product=plan.product,
            epilogue=epilogue,
            tensors=tensors,
            joining=joining,
            headers=[header for kind, header in HEADERS.items() if kind in types],
            c_type=C_TYPES.__getitem__,
        )

    main = Launch(source(False), tensors, plan.blocks, plan.threads, plan.shared_bytes)
    if plan.delivery != "kernel":
        return [main]
    return [main, Launch(source(True), tensors, plan.blocks, plan.workers, 0)]


def declared(source: str, name: str, parameters: Sequence[Sequence[Tensor]]) -> str:
    """`source`, with its kernel named. Each parameter stands for one tensor, or for several."""
    listed = ", ".join(f"{first.pointer} __restrict__ {first.name}" for first, *_ in parameters)
    same = (f"\n  auto {one.name} = {first.name};" for first, *more in parameters for one in more)
    return source.replace(f" {KERNEL} {{", f" {name}(\n    {listed}) {{{''.join(same)}")
