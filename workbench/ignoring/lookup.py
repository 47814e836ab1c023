"""`ApplyHistoryBest`'s rule for choosing a record, over a log's groups."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.ignoring.contents import Group
from workbench.ignoring.places import NO_MODEL, Place
from workbench.ignoring.verdict import Entry
from workbench.tasks import Task


class Lookup:
    def __init__(self, groups: Iterable[Group], places: Mapping[str, Place]) -> None:
        self.places = places
        self._bests: dict[tuple[str, tuple[Any, ...]], list[Entry]] = {}
        usable = (one.best for one in groups if one.best and not one.is_old)
        for best in sorted(usable, key=lambda best: (best.seconds, best.line)):
            self._bests.setdefault((best.template, best.args), []).append(best)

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
