"""The part of a space that is left when some knobs are pinned or narrowed."""

import dataclasses
import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

from workbench import wording
from workbench.errors import InputError
from workbench.space import Config
from workbench.space.knob import Knob, frozen
from workbench.space.space import ListedSpace, Space, broken_rule


def dials(space: Space) -> dict[str, tuple[int, int | None]]:
    """Each knob, and each factor of a split ("tile_f.thread"), as a knob's place and a level."""
    found: dict[str, tuple[int, int | None]] = {}
    for place, knob in enumerate(space.knobs):
        found[knob.name] = place, None
        if knob.kind == "split":
            found |= {f"{knob.name}.{part}": (place, i) for i, part in enumerate(knob.parts)}
    return found


def meets(knob: Knob, level: int | None, choice: Any, condition: Any) -> bool:
    if knob.kind != "split":
        return holds(condition, choice)
    factors = knob.factors(choice)
    return holds(condition, choice, factors) if level is None else holds(condition, factors[level])


@dataclass(frozen=True)
class Region:
    whole: Space
    places: tuple[tuple[int, ...], ...]  # For each knob, those of its choices that are left.

    @classmethod
    def of(cls, space: Space, within: Mapping[str, Any] | None) -> "Region":
        if not isinstance(within, Mapping | None):
            raise InputError("within", f"needs a dict of knobs, not {wording.quoted(within)}")
        places, known = [tuple(range(knob.size)) for knob in space.knobs], dials(space)
        for name, condition in (within or {}).items():
            if name not in known:
                raise InputError("within", wording.unknown("knob", name, known))
            at, level = known[name]
            knob = space.knobs[at]
            places[at] = tuple(
                i for i in places[at] if meets(knob, level, knob.choices[i], condition)
            )
            if not places[at]:
                factors = (
                    sorted({knob.factors(c)[level] for c in knob.choices})
                    if level is not None
                    else ()
                )
                why = f"it takes {', '.join(map(str, factors)) or knob.preview(6)}"
                if level is None and not any(meets(knob, None, c, condition) for c in knob.choices):
                    why = broken_rule(knob, frozen(condition)) or why
                raise InputError(
                    "within",
                    f"no choice of {knob.name} is left once {name} is {wording.quoted(condition)}; "
                    + why,
                )
        return cls(space, tuple(places))

    @cached_property
    def space(self) -> Space:
        """The region as a space of its own, with its own numbering."""
        return Space(
            tuple(
                dataclasses.replace(knob, choices=tuple(knob.choices[i] for i in kept))
                for knob, kept in zip(self.whole.knobs, self.places, strict=True)
            )
        )

    @cached_property
    def held(self) -> list[int] | None:
        """The indices in `space` of the configs that the whole has, unless it has them all."""
        if not isinstance(self.whole, ListedSpace):
            return None
        inside = (self.index_of(position) for position in self.whole.positions)
        return [index for index in inside if index is not None]

    @property
    def size(self) -> int:
        return self.space.size if self.held is None else len(self.held)

    def sample(self, n: int, seed: int | None) -> list[Config]:
        """Up to `n` different configs of `space`, drawn evenly."""
        if self.held is None:
            return self.space.sample(n, seed)
        return [self.space[i] for i in random.Random(seed).sample(self.held, min(n, self.size))]

    def index_of(self, position: Sequence[int]) -> int | None:
        """Of a position in the whole, if that lies here."""
        pairs = list(zip(self.places, position, strict=True))
        is_inside = all(at in kept for kept, at in pairs)
        return self.space.index([kept.index(at) for kept, at in pairs]) if is_inside else None

    def index_in_whole(self, index: int) -> int:
        position = zip(self.places, self.space.position(index), strict=True)
        return self.whole.index([kept[at] for kept, at in position])

    @property
    def narrowed(self) -> dict[str, list[Any]]:
        """The choices left to each knob that has lost some."""
        pairs = zip(self.space.knobs, self.whole.knobs, strict=True)
        return {part.name: list(part.choices) for part, knob in pairs if part.size < knob.size}


# What a quantity has to be: one value, any of several, or within a range.


@dataclass(frozen=True, repr=False)
class Between:
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        for end in (self.low, self.high):
            if not isinstance(end, Real) or math.isnan(end):
                raise InputError("between", f"needs numbers, not {wording.quoted(end)}")
        if self.low > self.high:
            raise InputError("between", f"the low end comes first: {self.high} to {self.low}")

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def __repr__(self) -> str:
        ends = (f"{name}={end!r}" for name, end in vars(self).items() if math.isfinite(end))
        both = math.isfinite(self.low) and math.isfinite(self.high)
        return f"between({self.low!r}, {self.high!r})" if both else f"between({', '.join(ends)})"


def between(low: float = -math.inf, high: float = math.inf) -> Between:
    """A range with both ends included, for `within=` and `Run.select`."""
    return Between(low, high)


def holds(condition: Any, *spellings: Any) -> bool:
    """Whether a value, under any of its spellings, meets the condition."""
    if isinstance(condition, Between | range):
        return any(isinstance(one, int | float) and one in condition for one in spellings)
    if hasattr(condition, "tolist"):
        condition = condition.tolist()
    if frozen(condition) in spellings:
        return True
    several = isinstance(condition, Iterable) and not isinstance(condition, str | Mapping)
    return several and any(holds(one, *spellings) for one in condition)
