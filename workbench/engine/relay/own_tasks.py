"""Makes a task of a user's function, once its reads are known not to stray."""

import math
from typing import TypedDict

import tvm
from tvm import autotvm
from tvm.autotvm.task.task import Task, TaskTemplate

from workbench.engine import worker
from workbench.engine.relay import bounds, formula, functions, loops, templates
from workbench.engine.relay.ansor import tasks as ansor_tasks
from workbench.errors import CodeError
from workbench.ops import user_code
from workbench.ops.base import item_bytes
from workbench.ops.functions import FunctionSpec
from workbench.space.knob import frozen


class Examined(TypedDict, total=False):
    """It has a `template`, or else what Ansor `sketched`."""

    unknown: list[str]  # Where the check of its bounds stayed open.
    tensors: list[tuple[tuple[int, ...], str]]
    moved_bytes: int
    template: loops.Explained
    sketched: ansor_tasks.Sketched


def task_of_function(function: FunctionSpec, target: str, ansor: bool, sketch: bool) -> Examined:
    """`ansor` leaves a template's schedule aside. Only with `sketch` is Ansor's space read."""
    tensors, schedule = functions.call(function, target)
    with worker.work_limit(functions.SECONDS):
        found = bounds.examine(tensors)
    if found["problems"]:
        problems = "\n".join(one.rstrip(".") + "." for one in found["problems"][:3])
        raise CodeError("function", f"{function['name']} reads out of bounds. {problems}")
    if function["reference"]:  # A mistake in it should not wait for the first check.
        with worker.work_limit(10 * functions.SECONDS):
            formula.by_reference(tensors, formula.sample_inputs(tensors), function["reference"])
    sizes = [(functions.shape_of(one), str(one.dtype)) for one in tensors]
    known = Examined(unknown=found["unknown"], tensors=sizes, moved_bytes=_moved(tensors))
    if schedule is not None and not ansor:
        return {**known, "template": _template(function, target)}
    compute = ansor_tasks.compute_of(tensors, ansor_tasks.key_of(function), target, False)
    if not sketch:
        return {**known, "sketched": {"compute": compute, "knobs": ()}}
    return {**known, "sketched": ansor_tasks.with_space(compute, target)}


def _moved(tensors: list[tvm.te.Tensor]) -> int:
    """Each value once. A slice or a look-up reads no more of an input than it writes."""
    counts = [math.prod(functions.shape_of(one)) for one in tensors]
    copies = all(
        isinstance(op, tvm.te.PlaceholderOp)
        or (isinstance(op, tvm.te.ComputeOp) and not op.reduce_axis)
        for op in functions.operations(tensors)
    )
    if copies:
        written = sum(math.prod(functions.shape_of(one)) for one in functions.outputs(tensors))
        counts = [min(count, written) for count in counts]
    return sum(n * item_bytes(str(one.dtype)) for n, one in zip(counts, tensors, strict=True))


def _template(function: FunctionSpec, target: str) -> loops.Explained:
    name = function["name"]
    task, own = Task(name, frozen(function["args"])), user_code.unpack(function["packed"])
    task.func = own if isinstance(own, TaskTemplate) else TaskTemplate()
    if task.func is not own:
        task.func.fcustomized = own
    task.target, task.config_space = tvm.target.Target(target), autotvm.ConfigSpace()
    with (
        worker.work_limit(functions.SECONDS),
        worker.memory_limit(),
        functions.blaming(name),
        autotvm.task.ApplyConfig(task.config_space),
        task.target,
    ):
        schedule, _ = task.func(*task.args)
    if not task.config_space.space_map:
        defining = "autotvm.get_config().define_split or define_knob"
        raise CodeError("function", f"{name} has no knobs to tune; add one with {defining}")
    task.flop = task.config_space.flop or _flop(schedule)
    templates.count_exactly(task.config_space)
    with worker.work_limit(functions.SECONDS), worker.memory_limit():  # These call its code too.
        if not len(task.config_space):
            raise CodeError("function", f"the filters of {name} leave it no config")
        return loops.explained(task)


def _flop(schedule: tvm.te.Schedule) -> float:
    """TVM counts only additions and multiplications, and refuses a kernel that has none."""
    try:
        return float(autotvm.task.task.compute_flop(schedule))
    except RuntimeError:
        return 0.0
