"""Whether a user's compute reads only inside its tensors."""

from dataclasses import asdict, dataclass
from typing import Any

from workbench import markup, wording
from workbench.engine import client
from workbench.errors import CodeError, InputError
from workbench.ops import Op, functions


@dataclass(frozen=True)
class Outside:
    """A read that leaves its tensor, when the stage's axes have the values `at`."""

    stage: str
    tensor: str
    dimension: int
    index: int | None  # None where it is outside whatever the data that it depends on.
    size: int | None
    at: dict[str, int]


@dataclass(frozen=True, repr=False)
class Check:
    name: str
    reads: int
    problems: tuple[str, ...]
    unknown: tuple[str, ...]
    outside: tuple[Outside, ...]  # The problems again, as fields.

    @property
    def ok(self) -> bool:
        """No problem was found. Every read is proved only if `unknown` is empty too."""
        return not self.problems

    @property
    def summary(self) -> str:
        reads = wording.count(self.reads, "read")
        if self.problems:
            return (
                f"{self.name} reads out of bounds: {wording.count(len(self.problems), 'problem')}"
            )
        if self.unknown:
            return f"{self.name}: no problem found in {reads}, but not all is proved"
        return f"{self.name}: {reads}, proved in bounds"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ok": self.ok}

    def __str__(self) -> str:
        return "\n  ".join((self.summary, *self.problems, *self.unknown))

    def __repr__(self) -> str:
        return f"<Check {self.summary}>"

    def _repr_html_(self) -> str:
        found = [markup.tag("li", text) for text in (*self.problems, *self.unknown)]
        listed = markup.tag("ul", *found) if found else None
        return markup.tag("div", markup.tag("b", self.summary), listed)


def check(function: Any, args: Any = None) -> Check:
    """Proves each read of a TE function or a template in bounds, or finds one that is not."""
    if isinstance(function, Op) or (isinstance(function, type) and issubclass(function, Op)):
        wanted = "a TE function or a template of your own"
        raise InputError(
            "function", f"needs {wanted}; {function.name} is an op, which TVM computes"
        )
    adopted = functions.adopt(function, args)
    try:
        found = client.relay.check_bounds(function=adopted.for_engine())
    except client.WorkerDiedError as error:
        how = "did not return in time" if error.out_of_time else f"ended its process. {error}"
        raise CodeError("function", f"{adopted.name} {how}") from None
    outside = tuple(Outside(**one) for one in found["outside"])
    problems, unknown = tuple(found["problems"]), tuple(found["unknown"])
    return Check(adopted.name, found["reads"], problems, unknown, outside)
