"""Finds the valid config that is nearest to an invalid one."""

import math
from functools import partial

import numpy as np

from workbench.engine import valid_configs
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import TaskSpec
from workbench.engine.relay import gpu_launches, our_templates, schedules, templates
from workbench.errors import InvalidConfigError
from workbench.space import Config, Knob, Space
from workbench.space.sketch_space import SketchSpace
from workbench.targets import limits
from workbench.templates.template import Template


def nearest_valid(task: TaskSpec, knobs: list[Knob], index: int, keep: list[str]) -> int | None:
    space = Space(tuple(knobs))
    if "ansor" in task:
        space = SketchSpace.of(knobs, task["ansor"])
    elif not task["template"] and (ours := our_templates.template_of(templates.restore(task))):
        return _nearest_allowed(ours, space, index, keep)
    return valid_configs.nearest_valid(task, space, index, keep, partial(_excess, task))


def _nearest_allowed(template: Template, space: Space, index: int, keep: list[str]) -> int | None:
    """Its rules are quick to ask, so every config is a candidate, those fewest steps away first."""
    sizes = [knob.size for knob in space.knobs]
    positions = np.indices(sizes).reshape(len(sizes), -1).T
    steps = np.abs(positions - space.position(index))
    kept = [knob.name in keep for knob in space.knobs]
    order = np.lexsort(((steps > 0).sum(axis=1), steps.sum(axis=1), steps[:, kept].sum(axis=1)))
    for position in positions[order].tolist():
        values = {k.name: k.choices[at] for k, at in zip(space.knobs, position, strict=True)}
        if template.objection(values) is None:
            return space.index(position)
    return None


def _excess(task: TaskSpec, config: Config) -> float | None:
    try:
        plan = schedules.schedule(task, config)
    except InvalidConfigError:
        return 0.0
    if plan.problem:
        shares = limits.shares(plan.footprint, gpu_launches.limits_of(plan.target) or limits.CUDA)
        return sum(math.log2(share) for share in shares if share > 1)
    return 0.0 if valid_configs.try_to_build(task, config, RELAY) else None
