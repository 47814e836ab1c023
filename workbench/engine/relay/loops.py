"""Reads from a schedule what its loops are for: which are blocks, which threads, and so on."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict
from unittest import mock

import tvm
from tvm import te
from tvm.autotvm.task import space as entities

from workbench.engine.messages import TaskSpec
from workbench.engine.relay import footprint, templates
from workbench.kernels.tiling import Tiling
from workbench.space import Knob
from workbench.space.knob import level_names

_BOUND = {"blockIdx": "block", "vthread": "virtual thread", "threadIdx": "thread"}
_MARKED = {tvm.tir.IterVar.Parallelized: "parallel", tvm.tir.IterVar.Vectorized: "vector"}


def _role(stage: te.Stage, axis: tvm.tir.IterVar) -> str | None:
    """What a loop is bound to, itself or as a part of a fused loop."""
    for relation in stage.relations:
        if isinstance(relation, te.schedule.Fuse) and (
            relation.outer.same_as(axis) or relation.inner.same_as(axis)
        ):
            return _role(stage, relation.fused)
    if axis not in stage.iter_var_attrs:
        return None
    attributes = stage.iter_var_attrs[axis]
    if attributes.bind_thread is not None:
        return _BOUND.get(str(attributes.bind_thread.thread_tag).partition(".")[0])
    return _MARKED.get(int(attributes.iter_type))


@contextlib.contextmanager
def _watching_knobs() -> Iterator[dict[int, tuple[te.Stage, list[Any]]]]:
    """Notes the stage and the loops that each knob's value is first applied to."""
    applied: dict[int, tuple[te.Stage, list[Any]]] = {}

    def watched(apply: Any) -> Any:
        def wrapper(
            entity: Any, schedule: Any, op: Any, axes: Any, *more: Any, **named: Any
        ) -> Any:
            made = apply(entity, schedule, op, axes, *more, **named)
            loops = made if isinstance(entity, entities.SplitEntity) else axes
            applied.setdefault(id(entity), (schedule[op], list(loops)))
            return made

        return wrapper

    with contextlib.ExitStack() as stack:
        for kind in (entities.SplitEntity, entities.ReorderEntity, entities.AnnotateEntity):
            stack.enter_context(mock.patch.object(kind, "apply", watched(kind.apply)))
        yield applied


def explained_knobs(task: Any) -> tuple[Knob, ...]:
    """The task's knobs, with the names of their parts wherever its template shows them."""
    config = task.config_space.get(task.config_space.get_next_index(0) or 0)
    # A template that fails on this config has still applied some knobs.
    with (
        _watching_knobs() as applied,
        contextlib.suppress(Exception),
        task.target,
        templates.tuning_mode(),
    ):
        task.instantiate(config)

    def explained(knob: Knob) -> Knob:
        if id(config[knob.name]) not in applied:
            return knob
        stage, loops = applied[id(config[knob.name])]
        if knob.kind != "split":
            return dataclasses.replace(knob, parts=tuple(loop.var.name for loop in loops))
        # Whether a loop is vectorised can depend on another knob.
        roles = [None if (role := _role(stage, loop)) == "vector" else role for loop in loops]
        reduces = loops[0].iter_type == tvm.tir.IterVar.CommReduce
        return dataclasses.replace(knob, parts=level_names(roles), reduces=reduces)

    return tuple(map(explained, templates.space_of(task).knobs))


class Explained(TypedDict):
    spec: TaskSpec
    knobs: Sequence[Knob]


def explained(task: Any) -> Explained:
    return Explained(spec=templates.describe(task), knobs=explained_knobs(task))


def tiling(schedule: te.Schedule, main: int | None) -> Tiling | None:
    """The loops that store the heaviest sum, on a GPU that of the main kernel."""
    schedule = schedule.normalize()
    computed = [s for s in footprint.generated(schedule) if isinstance(s.op, te.ComputeOp)]
    if main is not None:
        root = footprint.kernels(schedule)[main].root.op
        computed = [stage for stage in computed if footprint.root_of(stage).op.same_as(root)]
    if not computed:
        return None
    stage = max(computed, key=lambda one: (bool(one.op.reduce_axis), footprint.work(one)))
    bounds = te.schedule.InferBound(schedule)
    vectors = (axis for axis in stage.leaf_iter_vars if _role(stage, axis) == "vector")
    lanes = math.prod(footprint.extent(bounds, axis) for axis in vectors)
    stage = footprint.root_of(stage)
    axes = list(stage.all_iter_vars)

    def place(axis: tvm.tir.IterVar) -> int:
        return next(i for i, known in enumerate(axes) if known.same_as(axis))

    steps: list[Any] = []
    for relation in stage.relations:
        if isinstance(relation, te.schedule.Split):
            steps.append(("split", *map(place, (relation.parent, relation.outer, relation.inner))))
        elif isinstance(relation, te.schedule.Fuse):
            steps.append(("fuse", *map(place, (relation.fused, relation.outer, relation.inner))))
        elif hasattr(relation, "rebased"):
            if not any(relation.rebased.same_as(known) for known in axes):
                axes.append(relation.rebased)
            steps.append(("same", *map(place, (relation.parent, *[relation.rebased] * 2))))
    return Tiling(
        tensor=str(stage.op.name),
        axes=tuple((axis.var.name, place(axis)) for axis in stage.op.axis),
        extents=tuple(footprint.extent(bounds, axis) for axis in axes),
        steps=tuple(steps),
        lanes=lanes,
        leaves=tuple((place(axis), _role(stage, axis)) for axis in stage.leaf_iter_vars),
    )
