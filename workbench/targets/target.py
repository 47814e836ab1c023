import platform
import re
from dataclasses import dataclass

from workbench import markup

_HOST = re.compile(r" -host='(.*)'")


@dataclass(frozen=True, repr=False)
class Target:
    """What TVM compiles for."""

    tvm: str  # TVM's own full spelling. Where the host is another machine, `-host='…'` ends it.
    kind: str  # "llvm", "cuda", …
    label: str
    memory_bytes: int | None = None
    features: tuple[str, ...] = ()  # A CPU's instruction sets, as LLVM names them.

    def option(self, name: str) -> str | None:
        options = (word.partition("=") for word in _HOST.sub("", self.tvm).split())
        return next((value for key, _, value in options if key == f"-{name}"), None)

    @property
    def arch(self) -> str | None:
        return self.option("arch")

    @property
    def host(self) -> "Target | None":
        """The processor that launches a GPU's kernels, where the target names one."""
        named = _HOST.search(self.tvm)
        return Target(named[1], named[1].split()[0], named[1]) if named else None

    @property
    def machine(self) -> str:
        """The architecture of the processor that runs or launches the code, such as "aarch64"."""
        processor = self if self.kind == "llvm" else self.host
        triple = (processor and processor.option("mtriple")) or platform.machine()
        return {"arm64": "aarch64", "amd64": "x86_64"}.get(first := triple.split("-")[0], first)

    @property
    def family(self) -> str:
        """Which templates apply: "x86", "arm", "cuda", "mali", "opencl", or else the kind."""
        if self.kind == "llvm" and re.match(r"x86|i\d86", self.machine):
            return "x86"
        if self.kind == "llvm" and re.match(r"arm|aarch64|thumb", self.machine):
            return "arm"
        if self.kind == "opencl" and {"mali", "bifrost"} & {
            *(self.option("keys") or "").split(",")
        }:
            return "mali"
        return self.kind

    def __str__(self) -> str:
        return self.tvm

    def __repr__(self) -> str:
        return f"<Target {self.tvm}>"

    def _repr_html_(self) -> str:
        return markup.tag("p", markup.tag("b", self.label), " ", markup.tag("code", self.tvm))
