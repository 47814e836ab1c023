"""What the commands share: the op that the flags describe, and plain output."""

import argparse
import json
from collections.abc import Iterable, Sequence

from workbench import backends
from workbench.cli import devices, functions, models, op_flags
from workbench.errors import InputError
from workbench.models import extract
from workbench.ops import fields
from workbench.tasks import Task, TaskList
from workbench.tasks.backend import Subject
from workbench.tuning.options import built_in, tuner_named

_SUBJECTS: dict[str, Subject] = {models.NAME: "model", functions.NAME: "function"}


def chosen_gpus(options: argparse.Namespace) -> tuple[int, ...] | None:
    try:
        return None if options.gpus is None else fields.integers(options.gpus, least=0)
    except ValueError as error:
        raise InputError("gpus", str(error)) from None


def ensure(engine: str) -> None:
    from workbench.cli import engines  # It imports this module.

    engines.ensure(engine)


def chosen_tasks(options: argparse.Namespace) -> TaskList:
    if isinstance(options.tuner, str) and ".py:" in options.tuner:
        options.tuner = functions.loaded(options.tuner, "tuner")
    tuner = None if options.tuner is None else built_in(tuner_named(options.tuner))
    ending = (getattr(options, "task", None) or "").rpartition(".")[2]
    if tuner is None and (owners := [one for one in backends.ALL if one.task_ending == ending]):
        tuner = backends.usual_tuner(owners[0])
    engine = backends.chosen(options.engine, tuner, _SUBJECTS.get(options.op, "op")).engine
    tasks: TaskList
    if options.op == models.NAME:
        tasks = models.chosen(options)
    elif options.op == functions.NAME:
        tasks = functions.chosen(options, tuner)
    else:
        op, target = op_flags.read(options), devices.target(options)
        ensure(engine)
        tasks = extract(op, target, tuner=tuner, engine=engine)
    return TaskList([tasks[options.task]]) if getattr(options, "task", None) else tasks


def chosen_task(options: argparse.Namespace) -> Task:
    """The one that is named, or else the one that an untuned build uses."""
    found = chosen_tasks(options)
    if len({task.layer for task in found}) > 1:
        labels = ", ".join(task.label for task in found)
        raise InputError("task", f"a model has several layers; name one of {labels}")
    return next((task for task in found if task.default), next(iter(found)))


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())
