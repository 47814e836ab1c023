"""One matrix product in nine rungs, from one thread for each output to wgmma."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from workbench import markup, ops, wording
from workbench.backends.cuda.definition import cuda_task
from workbench.errors import InputError
from workbench.kernels import Kernel, highlight, outline
from workbench.kernels.accesses import Access
from workbench.markup import tag
from workbench.models import extract
from workbench.runs import bottleneck
from workbench.tasks import Task

SIZE = 2048
_THREADS, _LARGEST_TILE = 256, 256
_WORK = "sectors", "wavefronts", "instructions"


@dataclass(frozen=True)
class Idea:
    name: str
    code: str  # A file in rungs/, or one of the workbench's templates.
    config: Mapping[str, Any]
    watched: str  # The start of the title of the access to draw.
    outputs: int = 0  # Of one block, for a file.
    key_lines: str = ""  # Matches the lines to show, where the whole kernel is new.


_TENSOR_CORES = {"block_m": 128, "block_n": 128, "depth": 64, "warp_m": 64, "warp_n": 64}
_TENSOR_CORES |= {"swizzle": 1, "split": 1}
_HOPPER = {"block_m": 128, "block_n": 256, "groups": 2, "stages": 4, "copy": "tma"}
_HOPPER |= {"persistent": 0, "cluster": 1, "band": 8, "split": 1}
IDEAS = (
    Idea("One thread for each output", "naive.cu", {}, "global load of b", 256, "."),
    Idea("Coalescing", "coalesced.cu", {}, "global load of b", 8),
    Idea("Shared memory", "shared.cu", {"PAD": 0}, "shared load of tile_b", 16**2),
    Idea("No bank conflicts", "shared.cu", {"PAD": 1}, "shared load of tile_b", 16**2),
    Idea("Register tiles", "registers.cu", {"PAD": 1}, "shared load of tile_b", 128**2),
    Idea("Vector loads", "vectors.cu", {"PAD": 1}, "global load of b", 128**2),
    Idea(
        "Tensor cores",
        "dense_mma.workbench",
        _TENSOR_CORES | {"stages": 2},
        "shared load of shared (ldmatrix)",
        key_lines=r"ldmatrix\.|mma\.sync|load_matrices\([ab] |mma\(c\[",
    ),
    Idea("Pipelining", "dense_mma.workbench", _TENSOR_CORES | {"stages": 4}, "global load of data"),
    Idea(
        "wgmma",
        "dense_wgmma.workbench",
        _HOPPER,
        "global store of output",
        key_lines=r"wgmma\(c\[|\.wait\(turn|  copy_step\(|sums\.multiply|\.arrive\(\)",
    ),
)


@dataclass(frozen=True, repr=False, eq=False)
class Rung:
    """In a notebook it shows the lines that changed, one warp, and what bounds it."""

    number: int
    idea: Idea
    size: int
    target: object
    below: "Rung | None" = None

    @property
    def name(self) -> str:
        return self.idea.name

    @property
    def op(self) -> ops.Op:
        shape = self.size, self.size
        return ops.dense(shape, shape, dtype="float32" if self.idea.outputs else "float16")

    @cached_property
    def task(self) -> Task:
        if not self.idea.outputs:
            offered: Task = extract(self.op, self.target)[self.idea.code]
            return offered
        a, b = np.random.default_rng(0).standard_normal((2, self.size, self.size), np.float32)
        return cuda_task(
            Path(__file__).parent / "rungs" / self.idea.code,
            "matmul",
            self.target,
            knobs=self.config,
            grid=self.size**2 // self.idea.outputs,
            block=_THREADS,
            args=[a, b, np.zeros_like(a)],
            outputs=[2],
            reference=lambda a, b, _: a.astype(float) @ b.T,
            flop=self.op.flop,
        )

    @property
    def config(self) -> dict[str, Any]:
        return ({"SIZE": self.size} if self.idea.outputs else {}) | dict(self.idea.config)

    @cached_property
    def kernel(self) -> Kernel:
        return self.task.kernel(self.config)

    @property
    def access(self) -> Access:
        """The load or store that its idea is about."""
        every = self.kernel.accesses.grouped()
        return next(one for one in every if one.title.startswith(self.idea.watched))

    @property
    def work(self) -> dict[str, int]:
        """The launch's sectors, wavefronts and instructions, estimated from its machine code."""
        figures = self.kernel.behaviour().figures
        return {name: figures.get(name, 0) for name in _WORK} if "sectors" in figures else {}

    @property
    def changes(self) -> str:
        """The lines that differ from the rung below; of a new kernel, the ones that matter."""
        lines = outline.lines(self.kernel.source)
        if self.idea.key_lines or self.below is None:
            return "\n".join(f"+{line}" for line in lines if re.search(self.idea.key_lines, line))
        diff = difflib.unified_diff(outline.lines(self.below.kernel.source), lines, n=0)
        return "\n".join(line for line in list(diff)[2:] if line[0] in "+-")

    def __repr__(self) -> str:
        return f"<Rung {self.number}: {self.name}>"

    def _repr_html_(self) -> str:
        return markup.join(
            highlight.listing(self.changes, "diff"),
            markup.Html(self.access._repr_html_()),
            tag("p", str(bottleneck.of(self.task, self.config))),
        )


@dataclass(repr=False, eq=False)
class Ladder:
    """Its rungs by their numbers, from 1. They are compiled for `target` when first looked at."""

    target: object = "h100"
    size: int = SIZE
    _rungs: dict[int, Rung] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        if self.size not in range(_LARGEST_TILE, 8193, _LARGEST_TILE):
            raise InputError("size", f"needs a multiple of {_LARGEST_TILE}, up to 8,192")
        for number, idea in enumerate(IDEAS, 1):
            below = self._rungs.get(number - 1)
            self._rungs[number] = Rung(number, idea, self.size, self.target, below)

    def __getitem__(self, number: int) -> Rung:
        if number not in self._rungs:
            raise InputError("rung", f"needs 1 to {len(IDEAS)}, not {wording.quoted(number)}")
        return self._rungs[number]

    def __iter__(self) -> Iterator[Rung]:
        return iter(self._rungs.values())

    def _repr_html_(self) -> str:
        def cells(rung: Rung) -> list[str]:
            work = rung.work
            counts = (f"{work[name] / 1e6:,.0f}" if work else "not counted" for name in _WORK)
            return [f"{rung.number}. {rung.name}", rung.op.dtype, *counts]

        return markup.join(
            tag("p", "Millions in one launch, estimated from the machine code"),
            markup.table(map(cells, self), ("rung", "type", *_WORK)),
        )
