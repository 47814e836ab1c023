"""Ansor's schedules as a space of knobs, so that each has an index like a template's config."""

import dataclasses
import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.space.config import Config
from workbench.space.knob import Knob
from workbench.space.sketch import Sketch, Step
from workbench.space.space import Space

SKETCH = "sketch"
_TRIES = 400


@dataclass(frozen=True, repr=False)
class SketchSpace(Space):
    """A config's payload is its steps. Configs that differ in unused knobs share a schedule."""

    is_sampled = True

    sketches: Sequence[Sketch] = field(default=(), compare=False)
    # Ansor's figures of the device. The last three: most threads, most virtual threads, a warp.
    hardware: Sequence[int] = field(default=(), compare=False)

    @classmethod
    def of(cls, knobs: Sequence[Knob], own: Mapping[str, Any]) -> "SketchSpace":
        sketches = tuple(map(Sketch.from_dict, own["sketches"]))
        return cls(tuple(knobs), sketches, own["hardware"])

    def stored_sketches(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(sketch) for sketch in self.sketches]

    def __getitem__(self, index: int) -> Config:
        config = super().__getitem__(index)
        config.payload = self._payload(config)
        return config

    def _payload(self, config: Config) -> Any:
        return self.sketches[config.get(SKETCH, 0)].schedule(config)

    def unused(self, config: Mapping[str, Any]) -> set[str]:
        used: set[str] = self.sketches[config.get(SKETCH, 0)].knobs
        return {knob.name for knob in self.knobs} - used - {SKETCH}

    def explain(self, config: int | Mapping[str, Any]) -> dict[str, str]:
        values = config if isinstance(config, Mapping) else self.config(config)
        unused = self.unused(values) & values.keys()
        return super().explain(values) | dict.fromkeys(unused, "not used by this sketch")

    def _sample(self, n: int, seed: int | None) -> list[Config]:
        """Up to `n` different schedules. As Ansor does, it passes over badly shaped blocks."""
        drawing = random.Random(seed)
        found: dict[str, Config] = {}
        for tries in range(_TRIES * n):
            config = Space.__getitem__(self, drawing.randrange(self.size))
            if self._is_well_shaped(config) or (not found and tries >= _TRIES * (n - 0.5)):
                config = self[config.index or 0]
                found[repr(config.payload)] = config
            if len(found) >= n:
                break
        return list(found.values())

    def shapes(self, config: Config) -> list[list[int]]:
        """The blocks, virtual threads and threads of each stage that is tiled for a GPU."""
        used, stages = self.sketches[config.get(SKETCH, 0)].knobs, defaultdict(list)
        for knob in self.knobs:
            if "thread" in knob.parts and knob.name in used:
                stages[knob.name.rpartition(".")[0]].append(knob.factors(config[knob.name])[:3])
        return [[math.prod(one) for one in zip(*axes, strict=True)] for axes in stages.values()]

    def _is_well_shaped(self, config: Config) -> bool:
        most, most_virtual, warp = self.hardware[-3:]
        return all(
            virtual <= most_virtual and min(warp, blocks * threads) <= threads <= most
            for blocks, virtual, threads in self.shapes(config)
        )

    def nearest_to(self, steps: Sequence[Step]) -> Config | None:
        """The config that makes the decisions of these steps; None if they follow no sketch."""
        fitting = [number for number, sketch in enumerate(self.sketches) if sketch.fits(steps)]
        if not fitting:
            return None
        number = max(fitting, key=lambda one: len(self.sketches[one].steps))
        made = self.sketches[number].decisions(steps) | {SKETCH: number}
        return self[self.index([_place(knob, made.get(knob.name)) for knob in self.knobs])]


def _place(knob: Knob, value: Any) -> int:
    if isinstance(value, list):
        value = (-1, *value) if knob.kind == "split" else value[0]
    if isinstance(value, int) and value not in knob.choices:
        value = min(knob.choices, key=lambda one: abs(math.log((one + 0.5) / (value + 0.5))))
    return knob.choices.index(knob.closest(value))
