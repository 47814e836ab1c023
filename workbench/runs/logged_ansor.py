"""A task of Ansor's log, once the user has given its compute."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench import notices, ops, wording
from workbench.backends import own
from workbench.backends.ansor.task import AnsorTask, compute_of_op
from workbench.engine import client
from workbench.errors import InputError, UnavailableError
from workbench.kernels import Kernel
from workbench.logs import records
from workbench.logs.record import Record, Subject
from workbench.ops import functions
from workbench.runs.logged_task import LoggedTask, Values, target_of
from workbench.space import Config
from workbench.tasks import Task, kernel_reader


def task_for(subject: Subject, computes: Sequence[Any], alone: bool) -> AnsorTask | None:
    """The task of the compute that the records name. A lone one need not have their name."""
    for one in computes:
        if isinstance(one, ops.Op):
            target = target_of(subject.target)
            key = json.loads(compute_of_op(one, target.tvm)["key"])
            # The hash that names it changes between releases of TVM, and its shapes do not.
            if _numbers(key[1:]) == _numbers(subject.args):
                return own.of_op(one, target)
        elif own.name_of(one) == subject.name or (alone and len(computes) == 1):
            hashed = len(subject.name) == 32 and own.name_of(one) != subject.name
            function = own.function_of(one) if hashed else own.with_args(one, subject.args)
            found = own.of_function(function, target_of(subject.target), ansor=True)
            assert isinstance(found, AnsorTask)
            return found
    return None


def _numbers(nested: Any) -> list[Any]:
    listed = isinstance(nested, list | tuple)
    return [one for part in nested for one in _numbers(part)] if listed else [nested]


def checked(given: object) -> list[Any]:
    computes = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for one in computes:
        if not (
            isinstance(one, ops.Op | Task) or functions.is_function(one) or own.is_tvm_task(one)
        ):
            wanted = "a TE function, a template, an op, or a list of them"
            raise InputError("compute", f"needs {wanted}, not {wording.quoted(one)}")
    return computes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LoggedAnsorTask(LoggedTask):
    """Its kernels are made from the records' own steps, which its knobs do not wholly tell."""

    real: AnsorTask
    file: Path
    records: Sequence[Record]

    @classmethod
    def joining(
        cls, task: LoggedTask, real: AnsorTask, file: Path, known: Sequence[Record]
    ) -> LoggedAnsorTask:
        fields: dict[str, Any] = vars(task) | {"op": real.op, "flop": real.flop, "code": real.code}
        return cls(**fields, real=real, file=file, records=known)

    @property
    def has_code(self) -> bool:
        return True

    def rebuilt(self) -> AnsorTask:
        return self.real

    def _line_of(self, config: Values) -> int:
        """That of the trial itself, or else of the fastest record with these values."""
        if isinstance(config, Config) and config.payload:
            return int(config.payload["line"])
        given = config if isinstance(config, Mapping) else self.space.config(config)
        values = {name: value for name, value in given.items() if value is not None}
        if not (same := [record for record in self.records if record.knobs == values]):
            raise UnavailableError(
                "The log has no schedule with these values. In task.rebuilt(), all can be chosen."
            )
        return min(same, key=lambda record: record.seconds or float("inf")).line

    def _row(self, line: int) -> tuple[list[Any], list[Any]]:
        """The record's task and steps. The journal does not keep them, for their size."""
        for found in records.read(self.file):
            if found.line == line and isinstance(found, Record) and found.subject == self.subject:
                task, (_, steps) = json.loads(found.text)["i"]
                return task, steps
        raise UnavailableError(f"Line {line} of {self.file} has changed; open the log again.")

    def translated(self, config: Values) -> Config:
        if (found := self.real.space.nearest_to(self._row(self._line_of(config))[1])) is None:
            raise UnavailableError("This schedule follows none of today's sketches of the compute.")
        return found

    def kernel_of_trial(self, config: Config) -> Kernel:
        return self.read_kernel(config, False, None)

    def read_kernel(self, config: Config | None, check: bool, early: client.OnEvent) -> Kernel:
        if config is None:
            return kernel_reader.read(self.real, None, check, early)
        logged, steps = self._row(line := self._line_of(config))
        compute = dict(self.real.compute)
        if len(logged) > 2 and len(logged[2]) == len(compute["hardware"]):
            compute["hardware"] = logged[2]
        compute["rewrite"] = logged[4] if len(logged) > 4 and compute["rewrite"] else 0
        as_logged = dataclasses.replace(self.real, compute=compute)
        with notices.muted():
            kernel = kernel_reader.read(as_logged, Config({}, None, steps), check, early)
        notes = [
            f"This is the schedule in line {line:,} of the log.",
            *self._remarks(),
            kernel.note,
        ]
        return dataclasses.replace(kernel, config=config, note=" ".join(filter(None, notes)))
