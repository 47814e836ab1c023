"""What a source of kernels provides. `workbench.backends` has one for each kind of task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

if TYPE_CHECKING:
    from workbench.ops import Op
    from workbench.ops.functions import Function
    from workbench.runs.header import Header
    from workbench.runs.trial import Trial
    from workbench.tasks.task import Task
    from workbench.tasks.task_list import TaskList

Subject = Literal["op", "function", "model"]


class Backend(ABC):
    """The host's side: it makes tasks, reads them back, and writes their log.

    Building, running and searching are done by workers of its `engine`, which are sent
    `task.for_engine()`. Other code reaches it as `task.backend`, and never asks which it is.
    """

    kind: ClassVar[str]  # Runs store this, so it never changes.
    title: ClassVar[str]
    engine: ClassVar[str]  # Or the name of a package of its own, which has `methods.Methods`.
    tuners: ClassVar[Mapping[str, str]]  # Each with a few words for the menu. The first is usual.
    needs: ClassVar[str]  # Why a task cannot have one of them, which stands for {tuner}.
    refusals: ClassVar[Mapping[Subject, str]] = {}  # What it cannot tune, and what to say then.
    task_ending: ClassVar[str | None] = None  # Of its tasks' names, where that tells them apart.
    object_files: ClassVar[int] = 1  # How many a build of one op is made of.
    log_name: ClassVar[str]
    log_record: ClassVar[str]  # What a line of it is, and what in TVM reads it.
    explains_logs: ClassVar[bool] = False  # Whether `wb.why_ignored` knows how TVM reads it.

    def extract(self, op: Op, target: object) -> TaskList:
        """For `wb.extract`, if a tuner is its alone: at least one task, or else an InputError."""
        raise NotImplementedError

    def task_of_function(self, function: Function, target: object) -> Task:
        """For `wb.extract`, unless `refusals` has "function"."""
        raise NotImplementedError

    def can_adopt(self, task: Task) -> bool:
        """Whether its tuners are offered for another backend's task."""
        return False

    def adopt(self, task: Task) -> Task:
        """For a run of one of its tuners: its own task of what `task` computes."""
        return task

    @abstractmethod
    def load(self, stored: Mapping[str, Any]) -> Task:
        """For opening a run: the task whose `to_dict` that is. It needs no engine.

        Raises ValueError, KeyError and the like where it is damaged.
        """

    @abstractmethod
    def log_line(self, header: Header, trial: Trial) -> str:
        """For a run's writer and exports: the trial as stock TVM reads it, or "" if it has none."""

    def log_files(self, task: Task) -> dict[str, str]:
        """The texts, by name, that must lie beside that log. They never change."""
        return {}
