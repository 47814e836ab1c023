import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from workbench import markup, wording

_MOST_LISTED = 500
_ANNOTATIONS = {"unroll": "unrolled", "vec": "vectorised", "none": "plain", "fuse": "fused"}
_OPTIONS = {
    "auto_unroll_max_step": "unrolls loops of up to this many steps in all",
    "unroll_explicit": "1: TVM writes unrolled loops out; 0: it leaves that to the compiler",
    "unroll_kw": "whether the loop over the window's width is unrolled",
    "fuse_yx": "whether rows and columns share one set of threads",
    "double_buffer": "whether the next tile is loaded while this one is used",
    "block_row_warps": "warps down a block's tile",
    "block_col_warps": "warps across a block's tile",
    "warp_row_tiles": "tensor-core fragments down a warp's tile",
    "warp_col_tiles": "tensor-core fragments across a warp's tile",
    "chunk": "fragments of the sum that are staged in shared memory at once",
    "offset": "padding of the inputs' rows in shared memory, against bank conflicts",
    "offsetCS": "padding of the output's rows in shared memory, against bank conflicts",
    "vec": "elements that one load moves",
    "vector_width": "elements that one load moves",
    "wmma_m": "rows of a tensor-core fragment",
    "sketch": "which of the sketched loop nests the schedule fills in",
}
# TVM's tile_x and tile_y are left out: what they split differs among its templates.
_LOOPS = {
    **dict.fromkeys(("tile_ic", "tile_ci", "tile_rc"), "input channels"),
    **dict.fromkeys(("tile_oc", "tile_co", "tile_f"), "output channels"),
    "tile_oh": "output rows",
    "tile_ow": "output columns",
    "tile_ry": "window rows",
    "tile_rx": "window columns",
}
_DECISIONS = {
    "at": "where {} is computed: whole, inlined, or in a loop of its reader",
    "parallel": "at most this many outer loops of {} are fused and run in parallel",
    "vectorize": "at most this many inner loops of {} are fused and vectorised",
    "unroll": "unrolls loops of {} of up to this many steps in all",
    "vector": "elements that one load into {} moves",
    "threads": "threads in a block for {}",
}


def frozen(value: Any) -> Any:
    """JSON's lists as tuples, so that values compare equal and can be hashed."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def spelled(value: Any) -> str:
    """A knob's value the way TVM prints it."""
    return str(list(value)) if isinstance(value, tuple) else str(value)


def shown_factor(factor: int) -> str:
    """A log does not say how long a loop is, and so not what is left of it."""
    return "rest" if factor < 0 else str(factor)


def level_names(roles: list[str | None]) -> tuple[str, ...]:
    """A distinct name for each factor of a split. One with no role is named by its place."""
    places = ["outer", *["middle"] * (len(roles) - 2), "inner"]
    names = [role or place for role, place in zip(roles, places, strict=False)]
    return tuple(
        f"{name} {names[: i + 1].count(name)}" if names.count(name) > 1 else name
        for i, name in enumerate(names)
    )


@dataclass(frozen=True, repr=False)
class Knob:
    """One decision of a schedule. `kind` is split, reorder, annotate or option."""

    name: str
    kind: str
    choices: tuple[Any, ...]
    extent: int | None = None  # The length of the loop that a split divides.
    # What each number of a value stands for: a split's levels, or the loops that are arranged.
    parts: tuple[str, ...] = ()
    reduces: bool = False  # Whether a split is known to divide a sum.
    help: str = ""  # What it does, where its template says so.

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", frozen(self.choices))
        parts = tuple(map(str, self.parts))
        if self.kind == "split" and self.choices and len(parts) != len(self.choices[0]):
            parts = level_names([None] * len(self.choices[0]))
        object.__setattr__(self, "parts", parts)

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

    def explain(self, choice: Any) -> str:
        """A value in words, such as "block 2 × virtual thread 2 × thread 16 × inner 1"."""
        choice = frozen(choice)
        if self.kind == "split":
            levels = zip(self.parts, self.factors(choice), strict=False)
            return " × ".join(f"{part} {shown_factor(factor)}" for part, factor in levels)
        if self.kind == "reorder":
            return " → ".join(map(self._loop, choice))
        if self.kind == "annotate":
            marks = (_ANNOTATIONS.get(mark, f"bound to {mark}") for mark in choice)
            return ", ".join(f"{self._loop(i)} {mark}" for i, mark in enumerate(marks))
        return "absent" if choice is None else spelled(choice)

    def brief(self, choice: Any) -> str:
        """Like `explain`, but a split is only its factors: "2×2×16×1"."""
        if self.kind != "split":
            return self.explain(choice)
        return "×".join(map(shown_factor, self.factors(choice)))

    def _loop(self, place: int) -> str:
        return self.parts[place] if place < len(self.parts) else f"loop {place}"

    def with_factor(self, choice: tuple[int, ...], level: int, factor: int) -> tuple[int, ...]:
        """The split with `factor` at `level` whose other inner factors are most like `choice`'s."""
        return self._nearest(choice, (c for c in self.choices if self.factors(c)[level] == factor))

    def closest(self, value: Any) -> Any:
        """The choice most like `value`, which may be TVM's fallback and no choice at all."""
        if value in self.choices:
            return value
        fits = self.kind == "split" and isinstance(value, tuple) and len(value) == len(self.parts)
        return self._nearest(value, self.choices) if fits else self.choices[0]

    def _nearest(self, split: tuple[int, ...], among: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        was = self.factors(split)

        def distance(other: tuple[int, ...]) -> float:
            pairs = zip(self.factors(other)[1:], was[1:], strict=True)
            return sum(abs(math.log(abs(a / b))) for a, b in pairs)

        return min(among, key=distance)

    @property
    def meaning(self) -> str:
        if self.help:
            return self.help
        if self.kind == "split":
            loop = "a sum" if self.reduces else "a loop"
            length = f" of {self.extent}" if self.extent else ""
            length += f" {_LOOPS[self.name]}" if length and self.name in _LOOPS else ""
            return f"splits {loop}{length} into {len(self.parts)} factors"
        if self.kind == "reorder":
            return "orders loops, outermost first"
        if self.kind == "annotate":
            return "unrolls, vectorises or binds loops"
        stage, _, decision = self.name.rpartition(".")
        if stage and decision in _DECISIONS:
            return _DECISIONS[decision].format(stage)
        return _OPTIONS.get(self.name, "an option of this template")

    def preview(self, most: int) -> str:
        rest = f", and {self.size - most:,} more" if self.size > most else ""
        return ", ".join(map(spelled, self.choices[:most])) + rest

    def listing(self) -> markup.Html:
        """Its count, which opens to its choices."""
        rest = f", and {self.size - _MOST_LISTED:,} more" * (self.size > _MOST_LISTED)
        listed = "; ".join(map(self.brief, self.choices[:_MOST_LISTED])) + rest
        return markup.tag("details", markup.tag("summary", f"{self.size:,}"), listed)

    def __repr__(self) -> str:
        return f"<Knob {self.name}: {self.meaning}, {wording.count(self.size, 'choice')}>"

    def _repr_html_(self) -> str:
        return markup.tag("p", markup.tag("b", self.name), f" {self.meaning}: {self.preview(50)}")
