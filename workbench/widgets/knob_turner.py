"""A config's knobs as controls: one for each option, and one for each factor of a split."""

import itertools
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from workbench.markup import Html, join, tag
from workbench.space import Config, Knob, Space
from workbench.space.knob import shown_factor, spelled
from workbench.space.region import dials
from workbench.space.sketch_space import SketchSpace
from workbench.widgets import controls

_SHORT = {"virtual thread": "virtual"}


@lru_cache(maxsize=256)
def _factors(knob: Knob, level: int) -> frozenset[int]:
    return frozenset(knob.factors(choice)[level] for choice in knob.choices)


def html(space: Space, config: Config) -> Html:
    tables = []
    used = config.keys() - space.unused(config)
    knobs = [knob for knob in space.knobs if knob.name in used]
    named = ""
    for (stage, levels), alike in itertools.groupby(knobs, lambda knob: _group(space, knob)):
        names = (tag("th", _SHORT.get(part, part), title=part) for part in levels or ())
        head = tag("tr", tag("th"), *names) if levels else None
        rows = (_row(knob, config[knob.name], stage) for knob in alike)
        title = tag("caption", f"loops of {stage}") if stage not in ("", named) else None
        named = stage
        cls = "wb-knobs wb-splits" if levels else "wb-knobs"
        tables.append(tag("table", title, tag("tbody", head, *rows), cls=cls))
    return join(*tables)


def _group(space: Space, knob: Knob) -> tuple[str, tuple[str, ...] | None]:
    """Ansor's splits stand under their stage's name, for which their rows have no room."""
    if knob.kind != "split":
        return "", None
    return knob.name.rpartition(".")[0] if isinstance(space, SketchSpace) else "", knob.parts


def _row(knob: Knob, value: Any, stage: str) -> Html:
    short = knob.name.removeprefix(f"{stage}.")
    name = tag("td", short, title=f"{knob.name} = {spelled(value)}: {knob.meaning}")
    if knob.kind != "split":
        options = {str(i): knob.explain(choice) for i, choice in enumerate(knob.choices)}
        chosen = str(knob.choices.index(value)) if value in knob.choices else ""
        options = options if chosen else {"": knob.explain(value), **options}
        return tag("tr", name, tag("td", controls.select(knob.name, options, chosen)))
    outermost, *inner = knob.factors(value)
    cells = [
        tag("td", shown_factor(outermost), title="What is left of the loop; TVM writes it as -1")
    ]
    for level, (part, factor) in enumerate(zip(knob.parts[1:], inner, strict=False), 1):
        factors = {str(one): str(one) for one in sorted(_factors(knob, level) | {factor})}
        cells.append(tag("td", controls.select(f"{knob.name}.{part}", factors, str(factor))))
    return tag("tr", name, *cells)


def turned(space: Space, config: Mapping[str, Any], dial: str, value: str) -> Config | None:
    """The config after a control of `html` has changed. None if this space has no such control."""
    if dial not in (known := dials(space)) or not value.isdecimal():
        return None
    place, level = known[dial]
    knob, values = space.knobs[place], dict(space.closest(config))
    if level is None and int(value) < knob.size:
        values[knob.name] = knob.choices[int(value)]
    elif level is not None and int(value) in _factors(knob, level):
        values[knob.name] = knob.with_factor(values[knob.name], level, int(value))
    return space.closest(values, [knob.name])


def neighbours(space: Space, config: Config, dial: str) -> list[Config]:
    """Where one step up or down of this control leads."""
    if dial not in (known := dials(space)):
        return []
    knob, level = space.knobs[known[dial][0]], known[dial][1]
    value = space.closest(config)[knob.name]
    offered = list(range(knob.size)) if level is None else sorted(_factors(knob, level))
    at = offered.index(knob.choices.index(value) if level is None else knob.factors(value)[level])
    steps = (offered[place] for place in (at + 1, at - 1) if 0 <= place < len(offered))
    return [one for step in steps if (one := turned(space, config, dial, str(step)))]
