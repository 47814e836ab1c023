"""A log boiled down to what TVM's choice depends on: each task's failures and its best record."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from workbench.ignoring.verdict import Entry
from workbench.logs import record, records
from workbench.logs.record import Problem, Record, Subject


@dataclass(eq=False)
class Group:
    """The records of one workload on one target."""

    subject: Subject
    errors: Counter[int] = field(default_factory=Counter)  # Of every record; 0 is no error.
    best: Entry | None = None

    @property
    def is_old(self) -> bool:
        return self.subject.format == record.AUTOTVM_1

    @property
    def size(self) -> int:
        return sum(self.errors.values())

    def offer(self, entry: Entry) -> None:
        if self.best is None or (entry.seconds, entry.line) < (self.best.seconds, self.best.line):
            self.best = entry


@dataclass
class Contents:
    by_subject: dict[Subject, Group] = field(default_factory=dict)  # AutoTVM's only.
    foreign: dict[int, str] = field(default_factory=dict)  # The other formats' lines.
    problems: dict[int, str] = field(default_factory=dict)

    @property
    def groups(self) -> list[Group]:
        return list(self.by_subject.values())

    def group(self, subject: Subject) -> Group:
        return self.by_subject.get(subject) or self.by_subject.setdefault(subject, Group(subject))

    def _add(self, one: Record) -> None:
        group = self.group(one.subject)
        group.errors[one.error_no] += 1
        if one.seconds and (group.best is None or one.seconds < group.best.seconds):
            group.offer(
                Entry(one.line, one.target, one.name, one.args, one.index, one.knobs, one.seconds)
            )


def read(path: Path) -> Contents:
    found = Contents()
    for one in records.read(path):
        if isinstance(one, Problem):
            found.problems.setdefault(one.line, one.text)
        elif one.format in record.AUTOTVM:
            found._add(one)
        else:
            found.foreign[one.line] = one.format
    return found
