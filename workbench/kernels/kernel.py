import math
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from workbench import markup, wording
from workbench.cuda import toolkit
from workbench.errors import UnavailableError
from workbench.space import Config

LANGUAGES = {
    "cuda": "CUDA",
    "tir": "TIR",
    "ptx": "PTX",
    "sass": "SASS",
    "asm": "Assembly",
    "llvm": "LLVM IR",
}


@dataclass(frozen=True)
class Launch:
    """One GPU kernel launch. The compiler's figures are None where nothing compiled it."""

    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    registers: int | None = None
    shared_bytes: int | None = None
    spill_bytes: int | None = None

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    def figures(self) -> dict[str, str]:
        figures = {
            "grid": f"{wording.shape(self.grid)} = {wording.count(math.prod(self.grid), 'block')}",
            "block": f"{wording.shape(self.block)} = {wording.count(self.threads, 'thread')}",
        }
        if self.registers is not None:
            figures["registers"] = f"{self.registers} per thread"
        if self.shared_bytes is not None:
            figures["shared"] = f"{wording.size(self.shared_bytes)} per block"
        if self.spill_bytes:
            figures["spills"] = f"{wording.size(self.spill_bytes)} per thread"
        return figures

    @property
    def summary(self) -> str:
        return " · ".join(f"{name} {value}" for name, value in self.figures().items())


@dataclass(frozen=True, repr=False, eq=False)
class Kernel:
    """The code that TVM generates for one config, as it is timed while tuning."""

    task: str
    config: Config
    launches: tuple[Launch, ...]
    problem: str | None  # Why it cannot run, if it cannot.
    note: str | None  # Why some figures are absent, if they are.
    _texts: Mapping[str, str]
    _cubin: bytes | None = None

    @property
    def languages(self) -> list[str]:
        """What `text` accepts for this kernel."""
        found = {*self._texts, *(["sass"] if self._cubin and toolkit.disassembler() else [])}
        return [language for language in LANGUAGES if language in found]

    @property
    def source(self) -> str:
        """CUDA for a CUDA target, assembly for a CPU."""
        return self.text("cuda" if "cuda" in self._texts else "asm")

    @property
    def tir(self) -> str:
        return self.text("tir")

    def text(self, language: str) -> str:
        if language == "sass" and self._cubin:
            return self._sass
        if language not in self._texts:
            why = self.note or self.problem or f"It has {', '.join(self.languages)}."
            raise UnavailableError(f"This kernel has no {language}. {why}")
        return self._texts[language]

    @cached_property
    def _sass(self) -> str:
        program = toolkit.disassembler()
        if program is None:
            raise UnavailableError("SASS needs nvdisasm. Run: pip install nvidia-cuda-nvdisasm")
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(self._cubin or b"")
            file.flush()
            done = subprocess.run([program, "-c", file.name], capture_output=True, text=True)
        if done.returncode:
            raise UnavailableError(f"nvdisasm cannot read this kernel: {done.stderr.strip()}")
        return done.stdout

    def __repr__(self) -> str:
        config = "untuned" if self.config.index is None else f"config {self.config.index}"
        return f"<Kernel {self.task}, {config}: {', '.join(self.languages)}>"

    def _repr_html_(self) -> str:
        from workbench.kernels import highlight

        language = self.languages[0]
        launches = (
            markup.tag("p", markup.tag("b", launch.name), ": ", launch.summary)
            for launch in self.launches
        )
        remarks = (markup.tag("p", text) for text in (self.problem, self.note) if text)
        return markup.join(*remarks, *launches, highlight.listing(self.text(language), language))
