from dataclasses import dataclass

from workbench import markup


@dataclass(frozen=True, repr=False)
class Target:
    """What TVM compiles for."""

    tvm: str  # TVM's own full spelling.
    kind: str  # "llvm", "cuda", …
    label: str
    memory_bytes: int | None = None
    features: tuple[str, ...] = ()  # A CPU's instruction sets, as LLVM names them.

    def option(self, name: str) -> str | None:
        options = (word.partition("=") for word in self.tvm.split())
        return next((value for key, _, value in options if key == f"-{name}"), None)

    @property
    def arch(self) -> str | None:
        return self.option("arch")

    def __str__(self) -> str:
        return self.tvm

    def __repr__(self) -> str:
        return f"<Target {self.tvm}>"

    def _repr_html_(self) -> str:
        return markup.tag("p", markup.tag("b", self.label), " ", markup.tag("code", self.tvm))
