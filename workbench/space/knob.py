import math
from dataclasses import dataclass
from typing import Any

from workbench import markup, wording


def frozen(value: Any) -> Any:
    """JSON's lists as tuples, so that values compare equal and can be hashed."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def spelled(value: Any) -> str:
    """A knob's value the way TVM prints it."""
    return str(list(value)) if isinstance(value, tuple) else str(value)


@dataclass(frozen=True, repr=False)
class Knob:
    """One decision of a schedule. `kind` is split, reorder, annotate or option."""

    name: str
    kind: str
    choices: tuple[Any, ...]
    extent: int | None = None  # The length of the loop that a split divides.

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", frozen(self.choices))

    @property
    def size(self) -> int:
        return len(self.choices)

    def __len__(self) -> int:
        return self.size

    def factors(self, choice: tuple[int, ...]) -> tuple[int, ...]:
        """A split's factors, with TVM's -1 ("whatever is left") worked out."""
        if self.extent is None:
            return choice
        left = math.ceil(self.extent / math.prod(f for f in choice if f > 0))
        return tuple(f if f > 0 else left for f in choice)

    @property
    def meaning(self) -> str:
        if self.kind == "split":
            return f"splits a loop of {self.extent} in {len(self.choices[0])}"
        return {"reorder": "orders loops", "annotate": "annotates loops"}.get(self.kind, "option")

    def preview(self, most: int) -> str:
        rest = f", and {self.size - most:,} more" if self.size > most else ""
        return ", ".join(map(spelled, self.choices[:most])) + rest

    def __repr__(self) -> str:
        return f"<Knob {self.name}: {self.meaning}, {wording.count(self.size, 'choice')}>"

    def _repr_html_(self) -> str:
        return markup.tag("p", markup.tag("b", self.name), f" {self.meaning}: {self.preview(50)}")
