from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from workbench import markup, upward, wording
from workbench.engine import client
from workbench.engine.agreement import Fed
from workbench.engine.messages import Built
from workbench.engine.outcome import Outcome
from workbench.models import layer, untuned_times
from workbench.models.layer import Layer, Outline
from workbench.models.sources import Scratch
from workbench.targets import Target
from workbench.tasks import Task, TaskList
from workbench.tasks.devices import devices_of

if TYPE_CHECKING:
    from workbench.runs import Run


@dataclass(frozen=True, eq=False)
class Imported:
    """A model in Relay, with fixed shapes, where workers can load it."""

    scratch: Scratch
    references: tuple[str, ...]  # What its outputs may be checked against, the best first.
    inputs: list[Fed]
    dtypes: tuple[str, ...]  # Of what its convolutions and matrix products take.
    made: frozenset[str]  # The types of its steps' results.
    digest: str | None
    # The latest builds, by target and log, for exports and later runs.
    builds: dict[tuple[str, ...], tuple[Built, Scratch]] = field(default_factory=dict)

    @property
    def half(self) -> bool:
        """Whether anything in it is rounded to 16 bits or fewer."""
        return bool(self.made & {"float16", "bfloat16", "int8", "uint8"})


class ModelTasks(TaskList):
    """A model's distinct tasks. `tasks["conv2d_nchw.cuda@3"]` is one of layer 3's."""

    def __init__(self, tasks: Iterable[Task], outline: Outline, imported: Imported) -> None:
        super().__init__(tasks)
        self.every = tuple(self)  # The list is the user's to sort or cut.
        self.outline = outline
        self.imported = imported
        self.untuned: dict[int, Outcome] = {}

    @property
    def layers(self) -> list[Layer]:
        """In the order that the model first runs them. Shares are of FLOPs until `measure`."""
        return self.outline.layers(self.every, dict(self.untuned))

    @property
    def target(self) -> Target:
        return self.every[0].target

    @property
    def device(self) -> str | None:
        return next((one.timing.device for one in list(self.untuned.values()) if one.timing), None)

    def measure(self) -> ModelTasks:
        """Times each layer untuned, on this machine, so that shares are of the time."""
        self.untuned = {}
        self.measure_the_rest(lambda: False, lambda: None)
        return self

    def measure_the_rest(self, cancelled: Callable[[], bool], on_time: Callable[[], None]) -> None:
        devices = devices_of(self.target)
        if devices[0].kind == "cuda":
            client.relay.prepare_cuda()
        left = [one for one in self.layers if one.number not in self.untuned]
        for one, outcome in untuned_times.each_untuned(left, devices, cancelled):
            self.untuned[one.number] = outcome
            on_time()

    def tune(self, **options: Any) -> Run:
        """Starts tuning the whole model, and returns at once. Options are as in `wb.tune`."""
        return upward.model_session.start(self, **options)

    def to_relay(self) -> tuple[Any, dict[str, Any]]:
        """The module and the parameters for `relay.build`. This loads TVM into your process."""
        from workbench.engine.relay import setup
        from workbench.engine.relay.models import scratch_files

        setup.apply()  # The module may call the workbench's ops.
        return scratch_files.load(self.imported.scratch.path)

    @property
    def summary(self) -> str:
        layers = self.layers
        calls = wording.count(sum(one.count for one in layers), "tunable layer")
        flop = wording.flop(sum(one.count * one.flop for one in layers))
        return (
            f"{calls}, {len(layers)} distinct · {wording.count(len(self.every), 'task')} · {flop}"
        )

    @property
    def legend(self) -> str:
        if self.device:
            legend = f"Times are of one call, untuned, measured on {self.device}."
            return " ".join(filter(None, [legend, layer.doubt(self.layers)]))
        return "Shares are of FLOPs; nothing was timed."

    def __repr__(self) -> str:
        return f"<Tasks of {self.outline}: {self.summary}>"

    def _repr_html_(self) -> str:
        title = markup.tag("p", markup.tag("b", self.outline), f" · {self.summary}")
        hint = None if self.device else " Where the target runs here, .measure() times each layer."
        return markup.join(title, layer.table(self.layers), markup.tag("p", self.legend, hint))
