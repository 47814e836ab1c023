"""MetaSchedule's design spaces as one space of knobs. A knob is a decision that a trace samples."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.space.config import Config
from workbench.space.knob import Knob, frozen
from workbench.space.sketch_space import SKETCH, SketchSpace

CATEGORICAL, LOCATION = "SampleCategorical", "SampleComputeLocation"
_POSTPROCESS = "EnterPostproc"
_PLACES = {-2: "inlined", -1: "whole"}


def place_named(decision: int) -> str:
    """Where a block is computed."""
    return _PLACES.get(decision, f"loop {decision}")


@dataclass(frozen=True)
class Design:
    """A trace whose decisions are still open."""

    text: str  # As Python.
    instructions: Sequence[Sequence[Any]]  # As in a database: kind, inputs, attributes, outputs.
    # For each instruction that samples: its place, its knob, and its decision if it has no knob.
    samples: Sequence[tuple[int, str | None, Any]]

    @property
    def knobs(self) -> set[str]:
        return {name for _, name, _ in self.samples if name}

    def decisions(self, knobs: Mapping[str, Knob], values: Mapping[str, Any]) -> list[list[Any]]:
        return [
            [place, self._decision(place, knobs[name], values[name]) if name else fixed]
            for place, name, fixed in self.samples
        ]

    def _decision(self, place: int, knob: Knob, value: Any) -> Any:
        if knob.kind == "split":
            return list(knob.factors(value))
        offset = len(_PLACES) if self.instructions[place][0] == LOCATION else 0
        return knob.choices.index(value) - offset

    def values(self, knobs: Mapping[str, Knob], decisions: Sequence[Any]) -> dict[str, Any]:
        made, found = dict(decisions), {}
        for place, name, _ in self.samples:
            if name and knobs[name].kind == "split":
                found[name] = knobs[name].closest((-1, *made[place][1:]))
            elif name:
                offset = len(_PLACES) if self.instructions[place][0] == LOCATION else 0
                found[name] = knobs[name].choices[min(made[place] + offset, knobs[name].size - 1)]
        return found


@dataclass(frozen=True, repr=False)
class TraceSpace(SketchSpace):
    """A config's payload is the number of its design, and that design's decisions."""

    @classmethod
    def of(cls, knobs: Sequence[Knob], own: Mapping[str, Any]) -> "TraceSpace":
        designs: Any = tuple(Design(**design) for design in own["designs"])
        return cls(tuple(knobs), designs, own["hardware"])

    @property
    def designs(self) -> Sequence[Design]:
        return self.sketches  # type: ignore[return-value]

    @property
    def _by_name(self) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.knobs}

    def _payload(self, config: Config) -> Any:
        number = config.get(SKETCH, 0)
        return [number, self.designs[number].decisions(self._by_name, config)]

    def config_of(self, instructions: Sequence[Any], decisions: Sequence[Any]) -> Config | None:
        """The config that makes a trace's decisions; None if the trace follows no design."""
        sampled = frozen(
            list(itertools.takewhile(lambda one: one[0] != _POSTPROCESS, instructions))
        )
        for number, design in enumerate(self.designs):
            if frozen(design.instructions) == sampled:
                return self.closest(design.values(self._by_name, decisions) | {SKETCH: number})
        return None
