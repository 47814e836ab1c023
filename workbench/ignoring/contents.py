"""A log boiled down to what TVM's choice depends on: each task's failures and its best record."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.ignoring import workloads
from workbench.ignoring.places import NO_MODEL, Place
from workbench.ignoring.verdict import CONVERT, Entry
from workbench.ignoring.workloads import Parameters, Workload
from workbench.logs import old_names, record, records
from workbench.logs.record import Problem, Record, Subject
from workbench.tasks import Task


@dataclass(eq=False)
class Group:
    """The records of one workload on one target."""

    subject: Subject
    key: str | None = None  # In format 0.1, which implementation they are of.
    errors: Counter[int] = field(default_factory=Counter)  # Of every record; 0 is no error.
    best: Entry | None = None
    first: float = math.inf  # The line of the first valid record.

    @property
    def is_old(self) -> bool:
        return self.subject.format == record.AUTOTVM_1

    @property
    def size(self) -> int:
        return sum(self.errors.values())

    @property
    def successor(self) -> old_names.Workload | None:
        """The workload that converting the log gives them."""
        return old_names.modern(self.subject, self.key, self.best.knobs if self.best else ())

    def how_to_rename(self, name: str) -> str:
        """Converting leaves records of format 0.2 as they are."""
        return CONVERT if self.is_old else f"Replace {self.subject.name} with {name} in every line."

    def offer(self, entry: Entry) -> None:
        if math.isnan(entry.seconds):  # In TVM it displaces nothing, and nothing displaces it.
            self.best = entry if entry.line < self.first else self.best
        elif not self.best or (entry.seconds, entry.line) < (self.best.seconds, self.best.line):
            self.best = entry
        self.first = min(self.first, entry.line)


@dataclass
class Contents:
    _groups: dict[tuple[Subject, str | None], Group] = field(default_factory=dict)
    foreign: dict[int, str] = field(default_factory=dict)  # The other formats' lines.
    problems: dict[int, str] = field(default_factory=dict)

    @property
    def groups(self) -> list[Group]:
        """AutoTVM's records."""
        return list(self._groups.values())

    def group(self, subject: Subject, key: str | None = None) -> Group:
        if (found := self._groups.get((subject, key))) is None:
            found = self._groups[subject, key] = Group(subject, key)
        return found

    def add(self, one: Record) -> None:
        group = self.group(one.subject, one.template_key)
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
            found.add(one)
        else:
            found.foreign[one.line] = one.format
    return found


@dataclass
class Log:
    """A log's records as TVM looks them up."""

    groups: Sequence[Group]
    places: Mapping[str, Place]
    parameters: Parameters
    builtin: set[str]  # The names that are TVM's own templates.

    def __post_init__(self) -> None:
        self._meant: dict[Group, Workload] = {}
        self._bests: dict[tuple[str, tuple[Any, ...]], list[Entry]] = {}
        usable = (one.best for one in self.groups if one.best and not one.is_old)
        for best in sorted(usable, key=lambda best: (best.seconds, best.line)):
            self._bests.setdefault((best.template, best.args), []).append(best)

    def workload(self, group: Group) -> Workload:
        return Workload.of(group.subject.name, group.subject.args, self.parameters)

    def meant(self, group: Group) -> Workload:
        if group not in self._meant:
            self._meant[group] = workloads.as_meant(self.workload(group))
        return self._meant[group]

    def is_tvms(self, name: str) -> bool:
        return name in self.builtin or workloads.is_old_topi(name)

    def bests(self, name: str, args: tuple[Any, ...]) -> list[Entry]:
        """The best of each target that has this workload, fastest first."""
        return self._bests.get((name, args), [])

    def find(self, name: str, args: tuple[Any, ...], place: Place) -> Entry | None:
        """By model if any record has it, or else by the first key that any record has."""
        bests = [(one, self.places[one.target]) for one in self.bests(name, args)]
        found = [one for one, its in bests if its.model == place.model != NO_MODEL]
        found += [one for key in place.keys for one, its in bests if key in its.keys]
        return found[0] if found else None

    def choose(self, tasks: Iterable[Task], place: Place) -> tuple[Task, Entry] | None:
        """As Relay does: the fastest among the implementations that have a record."""
        pairs = ((task, self.find(task.name, task.args, place)) for task in tasks)
        found = [(task, entry) for task, entry in pairs if entry]
        return min(found, key=lambda pair: pair[1].seconds, default=None)
