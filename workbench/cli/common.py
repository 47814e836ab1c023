"""What the commands share: the op that the flags describe, and plain output."""

import argparse
import json
from collections.abc import Iterable, Sequence

from workbench.cli import models, op_flags
from workbench.errors import InputError
from workbench.ops import fields
from workbench.tasks import Task, TaskList, extract


def chosen_gpus(options: argparse.Namespace) -> tuple[int, ...] | None:
    try:
        return None if options.gpus is None else fields.integers(options.gpus, least=0)
    except ValueError as error:
        raise InputError("gpus", str(error)) from None


def chosen_tasks(options: argparse.Namespace) -> TaskList:
    is_model = options.op == models.NAME
    tasks = models.chosen(options) if is_model else extract(op_flags.read(options), options.target)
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
