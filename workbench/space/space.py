import bisect
import math
import operator
import random
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from workbench import markup, wording
from workbench.errors import InputError
from workbench.space.config import Config
from workbench.space.knob import Knob, frozen

if TYPE_CHECKING:
    import pandas

MOST_LISTED = 200_000
MOST_COMBINATIONS = 2_000_000  # For a space that holds some of them: tuners keep a flag for each.


def broken_rule(knob: Knob, value: Any) -> str | None:
    """Why `value` is no split of the knob's loop, where there is more to say than its choices."""
    if knob.kind != "split" or knob.extent is None:
        return None
    exact = all(math.prod(knob.factors(choice)) == knob.extent for choice in knob.choices)
    rule = f"multiply to {knob.extent}" if exact else f"cover a loop of {knob.extent}"
    whole = isinstance(value, tuple) and all(isinstance(factor, int) for factor in value)
    if not whole or len(value) != len(knob.parts):
        return f"it needs {len(knob.parts)} factors ({' × '.join(knob.parts)}) that {rule}"
    given = value[1:] if value[0] == -1 else value  # TVM's "whatever is left".
    if any(factor < 1 for factor in given):
        return f"the factors must be positive, and {rule}"
    product, spelled = math.prod(given), " × ".join(map(str, given))
    if exact and given == value and product != knob.extent:
        return f"the factors must {rule}, and {spelled} is {product}"
    if exact and knob.extent % product:
        return f"the factors must {rule}, which {spelled} does not divide"
    nearest = list(knob.factors(knob.closest(value)))
    return f"the template does not offer that split, and its nearest is {nearest}"


@dataclass(frozen=True, repr=False)
class Space:
    """Every combination of the knobs' choices, numbered as AutoTVM does: first knob fastest."""

    # Whether its knobs are decisions that a searcher draws. Few other mixes of them make sense.
    is_sampled: ClassVar[bool] = False

    knobs: tuple[Knob, ...]

    @property
    def size(self) -> int:
        return math.prod(knob.size for knob in self.knobs)

    def __len__(self) -> int:
        return self.size

    def __bool__(self) -> bool:
        return self.size > 0

    def __iter__(self) -> Iterator[Config]:
        return (self[index] for index in range(self.size))

    def __getitem__(self, index: int) -> Config:
        try:
            index = operator.index(index)
        except TypeError:
            raise InputError("config", f"{wording.quoted(index)} is no whole number") from None
        if not 0 <= index < self.size:
            raise InputError("config", f"{index} is outside this space: 0 to {self.size - 1:,}")
        chosen = zip(self.knobs, self.position(index), strict=True)
        return Config({knob.name: knob.choices[at] for knob, at in chosen}, index)

    def position(self, index: int) -> list[int]:
        """Which choice each knob takes at `index`."""
        places = []
        for knob in self.knobs:
            index, place = divmod(index, knob.size)
            places.append(place)
        return places

    def index(self, position: Sequence[int]) -> int:
        index = 0
        for knob, place in zip(reversed(self.knobs), reversed(position), strict=True):
            index = index * knob.size + int(place)
        return index

    def in_grid(self, index: int) -> int:
        """Its index among all combinations of the choices."""
        return index

    def config(self, values: int | Mapping[str, Any]) -> Config:
        """The config at an index, or the one with these knob values."""
        if not isinstance(values, Mapping):
            index = getattr(values, "index", None)  # As AutoTVM's own configs have.
            return self[index if isinstance(index, int) else values]
        names = [knob.name for knob in self.knobs]
        for name in values:
            if name not in names:
                raise InputError("config", wording.unknown("knob", name, names))
        found = self[self.index([self._place(knob, values) for knob in self.knobs])]
        # A template's choices may be objects that read alike. Only the index tells those apart.
        own = values.index if isinstance(values, Config) and self._has_twins else None
        return self[own] if own and own < self.size and self[own] == found else found

    @cached_property
    def _has_twins(self) -> bool:
        options = (knob.choices for knob in self.knobs if knob.kind == "option")
        return any(len({*map(repr, choices)}) < len(choices) for choices in options)

    @staticmethod
    def _place(knob: Knob, values: Mapping[str, Any]) -> int:
        if knob.name not in values:
            raise InputError("config", f"no value for the knob {knob.name}")
        value = frozen(values[knob.name])
        for place, choice in enumerate(knob.choices):
            if value == choice or (knob.kind == "split" and value == knob.factors(choice)):
                return place
        why = broken_rule(knob, value) or f"it takes {knob.preview(6)}"
        typed = wording.quoted(list(value) if isinstance(value, tuple) else value)
        raise InputError("config", f"{knob.name} cannot be {typed}; {why}")

    def closest(self, values: Mapping[str, Any], keep: Collection[str] = ()) -> Config:
        """The config most like these values. TVM's untuned ones need not lie in the space."""
        return self.config({k.name: k.closest(frozen(values.get(k.name))) for k in self.knobs})

    def explain(self, config: int | Mapping[str, Any]) -> dict[str, str]:
        """Each knob's value in words."""
        values = config if isinstance(config, Mapping) else self.config(config)
        return {k.name: k.explain(values[k.name]) for k in self.knobs if k.name in values}

    def __contains__(self, values: object) -> bool:
        try:
            return isinstance(values, Mapping) and self.config(values) is not None
        except InputError:
            return False

    def sample(self, n: int, seed: int | None = None, *, within: object = None) -> list[Config]:
        """Up to `n` different configs, drawn evenly. `within` is as for `Task.tune`."""
        if within is None:
            return self._sample(n, seed)
        from workbench.space.region import Region

        if (region := Region.of(self, within)).needs_figures:
            raise InputError("within", "figures are known once a config is built; use task.survey")
        return [self.config(one) for one in region.sample(n, seed)]

    def to_dataframe(self, sample: int | None = None, seed: int | None = 0) -> "pandas.DataFrame":
        """A row for each config, or for a `sample`, with a column for each knob and factor."""
        import pandas

        if (sample or self.size) > MOST_LISTED:
            raise InputError(
                "sample",
                f"this space has {self.size:,} configs, and {MOST_LISTED:,} can be listed; "
                "ask for some, as in to_dataframe(sample=1000)",
            )
        configs = list(self) if sample is None else self.sample(sample, seed)
        columns: dict[str, list[Any]] = {}
        for knob in self.knobs:
            columns[knob.name] = values = [config[knob.name] for config in configs]
            factors = zip(*map(knob.factors, values), strict=True) if knob.kind == "split" else ()
            columns |= {
                f"{knob.name}.{n}": list(one) for n, one in zip(knob.parts, factors, strict=False)
            }
        return pandas.DataFrame(
            columns, pandas.Index([one.index for one in configs], name="config")
        )

    def _sample(self, n: int, seed: int | None) -> list[Config]:
        drawing, size = random.Random(seed), self.size
        if size > sys.maxsize:  # Too many for a range to count, and for a draw to come twice.
            return [self[drawing.randrange(size)] for _ in range(n)]
        return [self[i] for i in drawing.sample(range(size), min(n, size))]

    def unused(self, config: Mapping[str, Any]) -> set[str]:
        """The knobs that make no difference to this config."""
        return set()

    def __repr__(self) -> str:
        knobs = wording.count(len(self.knobs), "knob")
        return f"<Space: {knobs}, {wording.count(self.size, 'config')}>"

    def product(self) -> markup.Html:
        sizes = " × ".join(f"{knob.size:,}" for knob in self.knobs)
        return markup.tag("p", f"{sizes} = ", markup.tag("b", wording.count(self.size, "config")))

    def _repr_html_(self) -> markup.Html:
        rows = [(k.name, k.meaning, ", ".join(k.parts), k.listing()) for k in self.knobs]
        return markup.join(
            markup.table(rows, ("knob", "what it does", "parts", "choices")), self.product()
        )


@dataclass(frozen=True, repr=False)
class ListedSpace(Space):
    """Only some combinations of the choices, numbered in the order that they have among all."""

    held: tuple[int, ...]  # Their indices among all, rising.

    @property
    def size(self) -> int:
        return len(self.held)

    def in_grid(self, index: int) -> int:
        return self.held[index]

    def position(self, index: int) -> list[int]:
        return super().position(self.held[index])

    def index(self, position: Sequence[int]) -> int:
        place = bisect.bisect_left(self.held, wanted := super().index(position))
        if self.held[place : place + 1] != (wanted,):
            raise InputError("config", "this space does not hold that combination of values")
        return place

    @cached_property
    def positions(self) -> list[list[int]]:
        return list(map(self.position, range(self.size)))

    def closest(self, values: Mapping[str, Any], keep: Collection[str] = ()) -> Config:
        return self[self.by_distance(values, keep)[0]]

    def by_distance(self, values: Mapping[str, Any], keep: Collection[str]) -> list[int]:
        """Its indices, the nearest first. Those that leave the knobs in `keep` alone come first."""
        wanted = [k.choices.index(k.closest(frozen(values.get(k.name)))) for k in self.knobs]
        weights = [1000 if knob.name in keep else 1 for knob in self.knobs]

        def distance(index: int) -> float:
            steps = zip(weights, wanted, self.positions[index], strict=True)
            return sum(weight * math.sqrt(abs(ours - theirs)) for weight, ours, theirs in steps)

        return sorted(range(self.size), key=distance)

    def product(self) -> markup.Html:
        held = markup.tag("b", wording.count(self.size, "config"))
        every = Space(self.knobs).size
        return markup.tag("p", held, f" of the {every:,} combinations" if self.size < every else "")
