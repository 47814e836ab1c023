"""Tasks that come from no template of TVM's: a user's own function, or an op under Ansor."""

import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench import notices, ops, wording
from workbench.backends.ansor.task import AnsorTask
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.engine import client
from workbench.errors import CodeError, EngineError, InputError
from workbench.ops import functions
from workbench.ops.base import item_bytes
from workbench.ops.functions import Function
from workbench.space import Space
from workbench.space.knob import frozen
from workbench.space.sketch_space import SketchSpace
from workbench.targets import Target, host
from workbench.tasks import fit, target_resolver
from workbench.tasks.task import Task

if TYPE_CHECKING:
    from workbench.engine.relay.ansor.tasks import Sketched
    from workbench.engine.relay.own_tasks import Examined


def is_tvm_task(given: object) -> bool:
    """An AutoTVM task or an Ansor SearchTask. Where there is one, TVM is loaded already."""
    kinds = [(kind.__module__, kind.__name__) for kind in type(given).__mro__]
    known = ("tvm.autotvm.task.task", "Task"), ("tvm.auto_scheduler.search_task", "SearchTask")
    return "tvm" in sys.modules and any(kind in kinds for kind in known)


def function_of(given: Any, args: Any = None, reference: Any = None) -> Function:
    if not is_tvm_task(given):
        return functions.adopt(given, args, reference)
    from workbench.engine.relay import user_objects

    if args is not None:
        raise InputError("args", "are only for a function; a task already has them")
    name, function, args = user_objects.function_of(given)
    return functions.adopt(function, args, reference, name=name)


def of_function(
    function: Function,
    target: object,
    ansor: bool | AnsorTask = False,
    try_reference: bool = True,
) -> Task:
    """An AutoTVM task for a template, and otherwise or with `ansor` an Ansor task.

    `ansor` may be a stored task, which lends its space: Ansor takes seconds to sample one.
    Trying the reference finds a mistake in it before the first check does, but may take long.
    """
    stored = ansor if isinstance(ansor, AnsorTask) else None
    resolved = target_resolver.resolve(target)
    examined = function if try_reference else dataclasses.replace(function, reference=None)
    made = _examine(examined, resolved, bool(ansor), sketch=stored is None)
    _check_size(function, made["tensors"], resolved)
    note = None
    if made["unknown"]:
        notices.notify(note := made["unknown"][0])
    shared: dict[str, Any] = {"name": function.name, "op": None, "target": resolved, "note": note}
    shared |= {"args": function.args, "default": True, "custom": True, "code": function.code}
    shared |= {"function": function, "reference": function.reference}
    flop = (made["sketched"]["compute"] if "sketched" in made else made["template"]["spec"])["flop"]
    shared |= {"flop": flop, "moved_bytes": None if flop else made["moved_bytes"]}
    if stored:
        return AnsorTask(space=stored.space, compute=made["sketched"]["compute"], **shared)
    if "sketched" in made:
        return _ansor_task(made["sketched"], **shared)
    space = Space(tuple(made["template"]["knobs"]))
    return AutoTvmTask(space=space, template=made["template"]["spec"]["template"], **shared)


def _examine(function: Function, target: Target, ansor: bool, sketch: bool) -> "Examined":
    try:
        return client.relay.task_of_function(function.for_engine(), target.tvm, ansor, sketch)
    except client.WorkerDiedError as death:
        how = "did not end in time" if death.out_of_time else f"ended its process. {death}"
        raise CodeError("function", f"{function!r} {how}") from None


def _check_size(function: Function, tensors: Sequence[Any], target: Target) -> None:
    needed = sum(math.prod(shape) * item_bytes(dtype) for shape, dtype in tensors)
    if needed > (room := target.memory_bytes or host.memory_bytes()):
        sizes = f"{wording.size(needed)} of memory, and the device has {wording.size(room)}"
        raise InputError("args", f"the tensors of {function!r} need {sizes}")


def of_op(op: ops.Op, target: object) -> AnsorTask:
    resolved = fit.target_for(op, target)
    fit.check_one_schedule(op, "Ansor")
    try:
        made = client.relay.ansor_task_of_op(op=ops.pack(op), target=resolved.tvm)
    except client.CancelledError:
        raise
    except (EngineError, CodeError) as error:
        problem = getattr(error, "problem", error)
        raise InputError("op", f"Ansor cannot take {op} for {resolved.label} ({problem})") from None
    known: dict[str, Any] = {"op": op, "target": resolved, "flop": float(op.flop), "default": True}
    if resolved.kind == "llvm" and not made["compute"]["rewrite"]:
        known["note"] = (
            "TVM cannot rewrite the layout of this op's weights. To use the log in relay.build, "
            'give its PassContext disabled_pass=["AutoSchedulerLayoutRewrite"].'
        )
    args = frozen(json.loads(made["compute"]["key"]))
    return _ansor_task(made, name=f"{op.name}.ansor", args=args, **known)


def _ansor_task(made: "Sketched", **fields: Any) -> AnsorTask:
    space = SketchSpace.of(made["knobs"], made["compute"])
    return AnsorTask(space=space, compute=made["compute"], **fields)


def with_code(task: Task, given: Sequence[Any], same_python: bool, reference: Any = None) -> Task:
    """A stored task with its function again. One that has changed since is refused."""
    if tasks := [one for one in given if isinstance(one, Task)]:
        if same := next(filter(task.same_as, tasks), None):
            return same
        raise InputError(
            "compute", f"{task.name} has changed since this run: its source, its knobs or its sizes"
        )
    adopted = [one for one in given if functions.is_function(one) or is_tvm_task(one)]
    named = [one for one in adopted if name_of(one) == task.name]
    if not named:
        names = ", ".join(map(name_of, adopted)) or "no function"
        raise InputError("compute", f"the run tuned {task.name}, and was given {names}")
    function = with_args(named[0], task.args, reference)
    if task.code and not task.code.reference:  # A run is held to one standard throughout.
        function = dataclasses.replace(function, reference=None)
    fresh = of_function(function, task.target, task if isinstance(task, AnsorTask) else False)
    if isinstance(task, AnsorTask) and isinstance(fresh, AnsorTask):
        unchanged = fresh.same_as(task)
        task = dataclasses.replace(task, compute={**fresh.compute, **task.compute})
    else:  # A template's digest is of its bytecode.
        ours, theirs = task.code or function.code, function.code
        alike = ours.digest == theirs.digest if same_python else ours.source == theirs.source
        unchanged = alike and fresh.space == task.space
        if isinstance(task, AutoTvmTask) and isinstance(fresh, AutoTvmTask):
            task = dataclasses.replace(task, template=fresh.template)
    if not unchanged:
        raise InputError(
            "compute",
            f"{task.name} has changed since this run, whose trials would not be of its kernels; "
            "run.tasks[0].code.source has it as it was",
        )
    return dataclasses.replace(task, function=fresh.function, reference=fresh.reference)


def name_of(given: Any) -> str:
    return function_of(given).name if is_tvm_task(given) else functions.name_of(given)


def with_args(given: Any, args: tuple[Any, ...], reference: Any = None) -> Function:
    """With the arguments that a run or a log has recorded, in place of any that it brings."""
    if is_tvm_task(given) or isinstance(given, Function):
        return dataclasses.replace(function_of(given, None, reference), args=args)
    return functions.adopt(functions.bare(given), args, reference)
