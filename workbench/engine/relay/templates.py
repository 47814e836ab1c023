"""Between AutoTVM's tasks and configs, and the plain data that stands for them elsewhere."""

import contextlib
import math
import random
import re
import sys
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import tvm
from tvm import autotvm, te, topi
from tvm.autotvm.task import space as entities
from tvm.autotvm.task.task import Task, TaskTemplate

from workbench.engine.messages import TaskSpec
from workbench.engine.relay import our_templates, tvm_targets
from workbench.errors import InvalidConfigError
from workbench.ops import user_code
from workbench.space import Config, Knob, Space
from workbench.space.knob import frozen
from workbench.space.region import Region

# For each kind of knob: AutoTVM's class for one choice, and the attribute that holds its value.
_KINDS = {
    "split": (entities.SplitEntity, "size"),
    "reorder": (entities.ReorderEntity, "perm"),
    "annotate": (entities.AnnotateEntity, "anns"),
    "option": (entities.OtherOptionEntity, "val"),
}


def plain(value: Any) -> Any:
    """`value` with TVM's and numpy's boxed numbers and strings as Python's own."""
    if isinstance(value, list | tuple | range | tvm.ir.container.Array):
        return tuple(map(plain, value))
    if value is None or isinstance(value, bool):
        return value
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    if hasattr(value, "item"):
        return value.item()
    # An address would differ in each process.
    return value.value if hasattr(value, "value") else re.sub(r" at 0x\w+", "", repr(value))


def _kind(entity: Any) -> str:
    return next(kind for kind, (cls, _) in _KINDS.items() if isinstance(entity, cls))


def _value(entity: Any) -> Any:
    return plain(getattr(entity, _KINDS[_kind(entity)][1]))


def space_of(task: Task) -> Space:
    ours = our_templates.template_of(task)
    helps = {knob.name: knob.help for knob in ours.knobs} if ours else {}
    return Space(
        tuple(
            Knob(
                name,
                _kind(knob[0]),
                tuple(map(_value, knob.entities)),
                _extent(knob),
                help=helps.get(name, ""),
            )
            for name, knob in task.config_space.space_map.items()
        )
    )


def _extent(knob: Any) -> int | None:
    extent: int | None = plain(getattr(knob, "product", None))
    return extent if extent and extent > 0 else None


def config_of(entity: entities.ConfigSpace) -> Config:
    values = {name: _value(entity[name]) for name in entity}
    return Config(values, plain(getattr(entity, "index", None)))


def narrow(task: Task, places: tuple[tuple[int, ...], ...]) -> None:
    """Leaves each knob only the choices at these places. That numbers the configs anew."""
    task.region = Region(space_of(task), places)
    for knob, kept in zip(task.config_space.space_map.values(), places, strict=True):
        knob.entities = [knob.entities[place] for place in kept]
    task.config_space.clear_cache()


def config_at(task: Task, index: int) -> Config:
    """With its number in the whole space, by which a user's template is built."""
    if region := getattr(task, "region", None):
        return cast(Config, region.whole[region.index_in_whole(index)])
    return config_of(task.config_space.get(index))


def describe(task: Task) -> TaskSpec:
    """What a worker needs to make this task again."""
    return {
        "name": task.name,
        "args": plain(task.args),
        "target": tvm_targets.spelled(task.target),
        "flop": float(task.flop),
        "kinds": {name: _kind(knob[0]) for name, knob in task.config_space.space_map.items()},
        "template": _pack(task),
        "epilogue": getattr(task.func, "epilogue", None),
    }


def is_built_in(template: Any) -> bool:
    """Whether it is TVM's or the workbench's, and so known to every worker."""
    function = getattr(template, "fcustomized", None) or getattr(template, "fcompute", template)
    return (getattr(function, "__module__", None) or "").startswith(("tvm.", "workbench.engine."))


def _pack(task: Task) -> str | None:
    """A user's own template travels by cloudpickle, from their process to its workers only."""
    if is_built_in(task.func):
        return None
    return user_code.pack((task.func, task.config_space), "task", f"the template {task.name}")


def restore(described: TaskSpec) -> Task:
    """The task, without its space, which is slow to list and not needed for building."""
    task = Task(described["name"], frozen(described["args"]))
    task.target, task.flop = tvm.target.Target(described["target"]), described["flop"]
    if described["template"]:
        task.func, task.config_space = user_code.unpack(described["template"])
    elif epilogue := described.get("epilogue"):
        task.func = Fused(task.func, epilogue)
    return task


def restore_with_space(described: TaskSpec) -> Task:
    task = restore(described)
    if task.config_space is None:
        task.config_space = autotvm.task.create(task.name, task.args, task.target).config_space
    return task


def stand_in(described: TaskSpec, region: Region, held: list[int] | None) -> Task:
    """A task with the region's knobs and no template, for AutoTVM's tuners to search."""
    task, space = Task(described["name"], ()), region.space
    task.region = region
    task.target, task.flop = tvm.target.Target(described["target"]), described["flop"] or 1.0
    task.func, task.space, task.config_space = None, space, (knobs := autotvm.ConfigSpace())
    for knob in space.knobs:
        knobs.define_knob(knob.name, [0])
        entity = _KINDS[knob.kind][0]
        knobs.space_map[knob.name].entities = [entity(_thawed(one)) for one in knob.choices]
    if held is not None:
        mask = np.isin(np.arange(space.size), held).tolist()
        knobs._shared_filter, knobs._shared_filter_cache, knobs._length = bool, mask, len(held)
    return task


def _thawed(value: Any) -> Any:
    """TVM changes a split's list."""
    return list(map(_thawed, value)) if isinstance(value, tuple) else value


def entity_of(described: TaskSpec, config: Config | None) -> entities.ConfigSpace:
    """AutoTVM's form of a config. With none, the one that TVM falls back on when untuned."""
    if config is None:
        return entities.FallbackConfigEntity()
    if described["template"]:  # Its options may be objects that JSON cannot carry.
        space = user_code.unpack(described["template"])[1]
        if not space.is_index_valid(config.index):
            raise InvalidConfigError("the template's multi_filter leaves it out")
        return space.get(config.index)
    chosen = OrderedDict(
        (name, _KINDS[described["kinds"][name]][0](_thawed(value)))
        for name, value in config.items()
    )
    return entities.ConfigEntity(config.index, None, chosen, [])


@contextlib.contextmanager
def tuning_mode(on: bool = True) -> Iterator[None]:
    """While tuning, templates leave out the packing and transforms that constants fold away."""
    before, autotvm.GLOBAL_SCOPE.in_tuning = autotvm.GLOBAL_SCOPE.in_tuning, on
    try:
        yield
    finally:
        autotvm.GLOBAL_SCOPE.in_tuning = before


# Puts an op's bias, activation and cast into a template's kernel, as Relay's fusion does.


class Fused(TaskTemplate):
    """It has the workload and the knobs of `template`, so that its log serves any build."""

    def __init__(self, template: TaskTemplate, epilogue: dict[str, Any]) -> None:
        super().__init__()
        self.fcompute, self.fschedule = template.fcompute, template.fschedule
        self.epilogue = epilogue

    def _default_func(self, *arguments: Any) -> tuple[te.Schedule, list[te.Tensor]]:
        output = self.fcompute(*arguments)
        inputs = self._get_inputs(output)
        if (axis := self.epilogue["bias_axis"]) is not None:
            # Some templates keep the channels in blocks, on one more axis at the end.
            channels = {axis, self.epilogue["rank"]}
            shape = [size if i in channels else 1 for i, size in enumerate(output.shape)]
            inputs.append(te.placeholder(shape, output.dtype, "bias"))
            output = topi.add(output, inputs[-1])
        if activation := self.epilogue["activation"]:
            output = _activated(activation, output)
        output = _cast(output, self.epilogue["dtype"])
        return self.fschedule([output]), [output, *inputs]


def _cast(tensor: te.Tensor, dtype: str) -> te.Tensor:
    return tensor if tensor.dtype == dtype else topi.cast(tensor, dtype)


def _activated(name: str, sums: te.Tensor) -> te.Tensor:
    """The same arithmetic as `Layer.in_relay`."""
    if name == "relu":
        return topi.nn.relu(sums)
    x = _cast(sums, "float32")
    if name == "silu":
        return x * topi.sigmoid(x)
    return x * (topi.erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


# AutoTVM counts configs in numpy's 64-bit integers, which wrap around in the largest spaces.


class _LargeSpace(autotvm.ConfigSpace):
    @property
    def range_length(self) -> int:
        return math.prod(self.dims)

    def __len__(self) -> int:
        """Python allows no larger length. Tuners read it only to see whether a space is used up."""
        return min(int(super().__len__()), sys.maxsize)

    def knob2point(self, knob: Sequence[int]) -> int:
        return sum(math.prod(self.dims[:at]) * int(place) for at, place in enumerate(knob))

    def sample_ints(self, m: int) -> np.ndarray:
        drawn: set[int] = set()
        while len(drawn) < m:
            if self.is_index_valid(index := random.randrange(self.range_length)):
                drawn.add(index)
        return np.array(list(drawn), dtype=object)


def count_exactly(space: autotvm.ConfigSpace) -> None:
    """Changes the space in place, since its task and any tuner already hold it."""
    if math.prod(space.dims) > sys.maxsize:
        space.__class__ = _LargeSpace
