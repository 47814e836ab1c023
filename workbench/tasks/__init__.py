"""Tasks: one op, one target, one of TVM's implementations."""

from workbench.tasks.extraction import extract
from workbench.tasks.task import Task, TaskList

__all__ = ["Task", "TaskList", "extract"]
