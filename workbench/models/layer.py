from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench import markup, wording
from workbench.engine.outcome import Outcome
from workbench.ops import Op
from workbench.ops.fused import Fused
from workbench.tasks import Task, TaskList

if TYPE_CHECKING:
    from workbench.runs import Trial


@dataclass(frozen=True, repr=False)
class Layer:
    """All of a model's calls that share their tasks, and what is known of them at one moment."""

    number: int
    description: str
    tasks: TaskList  # One for each implementation.
    share: float = 0.0
    share_of: str = "FLOPs"  # Or "time": that of all layers, measured untuned.
    untuned_seconds: float | None = None  # Of one call.
    best: Trial | None = None  # The trial that the model uses. With none, it stays untuned.
    trials: int = 0
    steady: bool = True  # False where `untuned_seconds`, and so the share, may be far too high.

    @property
    def op(self) -> Op | None:
        return self.tasks[0].op  # type: ignore[no-any-return]

    @property
    def count(self) -> int:
        return int(self.tasks[0].count)

    @property
    def flop(self) -> float:
        return float(self.untuned_task.flop)

    @property
    def untuned_task(self) -> Task:
        return next((task for task in self.tasks if task.default), next(iter(self.tasks)))

    @property
    def is_fused(self) -> bool:
        """Untuned, such a layer is several of TVM's kernels, and none of its tasks."""
        return isinstance(self.op, Fused)

    def __repr__(self) -> str:
        share = f"{self.share:.0%} of the {self.share_of}{'' if self.steady else ', unsteady'}"
        return f"<Layer {self.number}: {self.count} × {self.description}, {share}>"

    def _repr_html_(self) -> str:
        return table([self])


class Rest(NamedTuple):
    """A part of a model's time that is in no layer: its seconds in one pass, untuned and tuned."""

    description: str
    before: float | None
    after: float | None


REST_LEGEND = (
    "The last two rows are for a whole pass. The last is the model's time less all rows above it."
)


@dataclass(frozen=True)
class Outline:
    """What a run keeps of its model."""

    name: str
    shapes: dict[str, tuple[int, ...]]
    descriptions: tuple[str, ...]  # By layer.
    digest: str | None = None  # Of the model and its weights, which may change under one name.
    # Where it was read from. Otherwise a run keeps a copy, if it can.
    file: str | None = dataclasses.field(default=None, compare=False)
    nesting: str | None = None  # How a PyTorch module arranges its outputs, as JSON.

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Outline:
        shapes = {str(name): tuple(map(int, dims)) for name, dims in stored["shapes"].items()}
        more = (stored.get(name) for name in ("digest", "file", "nesting"))
        texts = (str(one) if one else None for one in more)
        return cls(str(stored["name"]), shapes, tuple(map(str, stored["descriptions"])), *texts)

    def layers(self, tasks: Iterable[Task], untuned: Mapping[int, Outcome]) -> list[Layer]:
        """`untuned` has the layers that were timed. Shares are of the time once it has all."""
        teams = [TaskList() for _ in self.descriptions]
        for task in tasks:
            teams[task.layer or 0].append(task)
        times = {number: one.timing.seconds for number, one in untuned.items() if one.timing}
        layers = [
            Layer(
                number,
                description,
                teams[number],
                untuned_seconds=times.get(number),
                steady=number not in times or untuned[number].steady,
            )
            for number, description in enumerate(self.descriptions)
        ]
        timed = len(untuned) == len(layers) and bool(times)
        costs = [one.count * ((one.untuned_seconds or 0) if timed else one.flop) for one in layers]
        total, kind = sum(costs) or 1, "time" if timed else "FLOPs"
        return [
            dataclasses.replace(layer, share=cost / total, share_of=kind)
            for layer, cost in zip(layers, costs, strict=True)
        ]

    def __str__(self) -> str:
        shapes = dict.fromkeys(
            wording.shape(dims) for dims in list(self.shapes.values())[:3] if dims
        )
        return f"{self.name} on {', '.join(shapes)}" if shapes else self.name


def doubt(layers: Sequence[Layer]) -> str | None:
    """Says which times to doubt, if any."""
    if not (numbers := [str(one.number) for one in layers if not one.steady]):
        return None
    which = f"layer{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"
    return (
        f"The untuned time of {which} stayed unsteady, as on a busy machine. "
        "Such a time, its share and its gain may be far too high."
    )


def ceilings(layers: Sequence[Layer]) -> list[float | None]:
    """The most seconds that each unsteady layer counts for when a budget is shared.

    That is its FLOPs at the pace of the steady layers, or with none, of the fastest.
    """
    timed = [(one, one.untuned_seconds) for one in layers if one.untuned_seconds]
    if steady := [(one, seconds) for one, seconds in timed if one.steady]:
        pace = sum(seconds for _, seconds in steady) / sum(one.flop for one, _ in steady)
    else:
        pace = min((seconds / one.flop for one, seconds in timed), default=0)
    return [None if one.steady else pace * one.flop for one in layers]


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 10 else 2}f}×"


def columns(layers: Sequence[Layer], rest: Sequence[Rest] = ()) -> dict[str, list[str]]:
    """A table of layers as text, without the columns that nothing is known for yet."""

    def time(seconds: float | None) -> str:
        return wording.duration(seconds) if seconds else ""

    def untuned(layer: Layer) -> str:
        return time(layer.untuned_seconds) + ("" if layer.steady else " (unsteady)")

    def best(layer: Layer) -> str:
        return time(layer.best.seconds) if layer.best else "untuned" if layer.trials else ""

    def gain(layer: Layer) -> str:
        seconds = layer.best and layer.best.seconds
        return times(layer.untuned_seconds / seconds) if seconds and layer.untuned_seconds else ""

    in_layers = sum(one.count * (one.untuned_seconds or 0) for one in layers)
    whole = in_layers + sum(one.before or 0 for one in rest)
    part = in_layers / whole if whole else 1
    found = {
        "#": [str(one.number) for one in layers],
        "layer": [one.description for one in layers],
        "count": [str(one.count) for one in layers],
        f"share of {layers[0].share_of}": [f"{one.share * part:.1%}" for one in layers],
        "untuned": list(map(untuned, layers)),
        "best": list(map(best, layers)),
        "gain": list(map(gain, layers)),
        "trials": [f"{one.trials:,}" if one.trials else "" for one in layers],
        "tasks": [", ".join(task.name for task in one.tasks) for one in layers],
    }
    for one in rest:
        spent = ("0" if seconds == 0 else time(seconds) for seconds in (one.before, one.after))
        row = "", one.description, "", f"{(one.before or 0) / (whole or 1):.1%}", *spent, "", "", ""
        for cells, cell in zip(found.values(), row, strict=True):
            cells.append(cell)
    return {title: cells for title, cells in found.items() if any(cells)}


def table(layers: Sequence[Layer], rest: Sequence[Rest] = ()) -> markup.Html:
    shown = columns(layers, rest)
    legend = markup.tag("p", REST_LEGEND) if rest else None
    return markup.join(markup.table(zip(*shown.values(), strict=True), list(shown)), legend)
