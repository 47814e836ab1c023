"""What a build would ask of a log, from whatever the user names it by."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from workbench import ops, wording
from workbench.backends.autotvm import extraction
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.errors import InputError
from workbench.ignoring.verdict import Finding
from workbench.models import ModelTasks, sources
from workbench.models.extraction import extract_model
from workbench.targets import Target
from workbench.tasks import Task, fit, target_resolver


@dataclass(frozen=True)
class Need:
    """One op or layer. Relay looks up each of its tasks, and takes the fastest that it finds."""

    label: str
    target: Target
    tasks: tuple[Task, ...]
    rivals: tuple[Task, ...] = ()  # Where one task was named: what Relay looks up for its op.


@dataclass(frozen=True)
class Question:
    label: str
    needs: tuple[Need, ...]
    obstacles: tuple[Finding, ...] = ()  # Why no log at all would be used.
    parameters: dict[str, list[str]] = field(default_factory=dict)  # Of a user's own template.


def _is_autotvm_task(value: object) -> bool:
    return any(kind.__module__ == "tvm.autotvm.task.task" for kind in type(value).__mro__)


def has_target(op: object) -> bool:
    return isinstance(op, Task | list) or _is_autotvm_task(op)


def of(op: Any, target: object) -> Question:
    if isinstance(op, ops.Op):
        return _of_op(op, target)
    if isinstance(op, Task):
        return _of_task(op, target)
    if _is_autotvm_task(op):
        return _of_autotvm_task(op, target)
    if isinstance(op, ModelTasks):
        return _of_model(op, target)
    if isinstance(op, list) and op:
        return _of_several(op, target)
    if sources.is_model(op):
        return _of_model(extract_model(op, target), None)
    raise InputError("op", f"needs an op, a task or a model, not {wording.quoted(op)}")


def _of_op(op: ops.Op, given: object) -> Question:
    target = fit.target_for(op, given)
    found, label = extraction.implementations(op, target), f"{op} on {target.label}"
    if tasks := tuple(one.task for one in found if one.task):
        return Question(label, (Need(str(op), target, tasks),))
    text = f"{extraction.no_template(op, target, found)} No log can change that."
    return Question(label, (), (Finding("no-template", text),))


def _of_task(task: Task, given: object) -> Question:
    target = task.target if given is None else target_resolver.resolve(given)
    offered = extraction.offers(task.op, target) if task.op and task.layer is None else ()
    rivals = tuple(one.task for one in offered if one.task)
    return Question(f"{task.label} on {target.label}", (Need(task.label, target, (task,), rivals),))


def _of_autotvm_task(task: Any, target: object) -> Question:
    from workbench.engine.relay import log_lookups

    if getattr(task, "config_space", None) is None:
        raise InputError("op", "this AutoTVM task has no space; make it with autotvm.task.create")
    stored, names = log_lookups.described(task)
    asked = _of_task(AutoTvmTask.from_dict(stored), target)
    return dataclasses.replace(asked, parameters={task.name: names})


def _of_model(model: ModelTasks, given: object) -> Question:
    target = model.target if given is None else target_resolver.resolve(given)
    if target.keys != model.target.keys:
        raise InputError("target", f"these tasks are for {model.target}; pass the model itself")
    needs = (Need(f"layer {one.number}", target, tuple(one.tasks)) for one in model.layers)
    return Question(f"{model.outline} on {target.label}", tuple(needs))


def _of_several(tasks: list[Any], target: object) -> Question:
    if all(isinstance(one, Task) and one.op and one.op == tasks[0].op for one in tasks):
        return _of_op(tasks[0].op, tasks[0].target if target is None else target)
    parts = [of(one, target) for one in tasks]
    return Question(
        wording.count(len(tasks), "task"),
        tuple(need for part in parts for need in part.needs),
        parameters={name: names for part in parts for name, names in part.parameters.items()},
    )
