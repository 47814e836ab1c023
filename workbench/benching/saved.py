"""Finds the configs that earlier runs tuned."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from workbench import notices
from workbench.errors import WorkbenchError
from workbench.runs import Run, Trial, reader
from workbench.runs.history import fastest
from workbench.tasks import Task

Source = Run | str | os.PathLike[str]

_LOOKED_AT, _OPENED = 200, 10


def _workload(task: Task) -> object:
    """What TVM matches a record by."""
    return task.name, task.args, task.target.kind


def _on_disk(tasks: Sequence[Task], device: str) -> list[Run]:
    wanted, found = set(map(_workload, tasks)), []
    for folder in reader.saved_folders()[:_LOOKED_AT]:
        # Damage is for whoever opens that run to hear of.
        with contextlib.suppress(WorkbenchError), notices.muted():
            header = reader.read_header(folder)
            if header.device == device and wanted & set(map(_workload, header.tasks)):
                found.append(reader.open_run(folder))
        if len(found) == _OPENED:
            break
    return found


def opened(sources: Source | Iterable[Source]) -> list[Run]:
    several = [sources] if isinstance(sources, Run | str | os.PathLike) else sources
    return [one if isinstance(one, Run) else reader.open_run(one) for one in several]


def best_trials(
    tasks: Sequence[Task], device: str, runs: Sequence[Run] | None
) -> dict[Task, tuple[Trial, Path | None]]:
    """Each task's fastest trial in `runs`, or by default in the saved runs of this device."""
    runs = _on_disk(tasks, device) if runs is None else runs
    found = {}
    for task in tasks:
        theirs = (
            (fastest(t for t in run.trials if _workload(t.task) == _workload(task)), run.folder)
            for run in runs
        )
        if leaders := [(trial, folder) for trial, folder in theirs if trial]:
            found[task] = min(leaders, key=lambda leader: leader[0].seconds or 0)
    return found
