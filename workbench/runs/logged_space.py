"""A log's task has no space of its own, so it gets one of the values that its records hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from workbench.logs.record import Record, Setting
from workbench.space import Config, Knob, Space


def _ordered(values: Collection[Any]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(values))
    except TypeError:
        return tuple(sorted(values, key=repr))


def _knob(name: str, seen: list[Setting], in_all: bool) -> Knob:
    """One that some records lack, or whose form varies, can only be told apart by value."""
    choices, first = _ordered({one.value for one in seen}), seen[0]
    forms = {(one.kind, len(one.value) if one.kind == "split" else 0) for one in seen}
    if not in_all:
        return Knob(name, "option", (None, *(one for one in choices if one is not None)))
    if len(forms) > 1:
        return Knob(name, "option", choices)
    extent = first.extent if all(one.extent == first.extent for one in seen) else None
    return Knob(name, first.kind, choices, extent)


class Seen:
    """The values that one task's records have given to its knobs."""

    def __init__(self, settings: Iterable[Setting], in_all: Collection[str]) -> None:
        by_name: defaultdict[str, list[Setting]] = defaultdict(list)
        for setting in settings:
            by_name[setting.name].append(setting)
        self.space = Space(tuple(_knob(n, seen, n in in_all) for n, seen in by_name.items()))
        self.absent = dict.fromkeys(by_name)
        # What each value adds to a config's index. An absent knob comes first, and adds nothing.
        self.steps: dict[str, dict[Any, int]] = {}
        stride = 1
        for knob in self.space.knobs:
            self.steps[knob.name] = {one: at * stride for at, one in enumerate(knob.choices)}
            stride *= knob.size


class LoggedConfig(Config):
    """Works its values out on first use, since few of a million are ever looked at."""

    __slots__ = ("_record", "_seen")

    def __init__(self, record: Record, seen: Seen) -> None:
        self._record, self._seen = record, seen

    def __getattr__(self, name: str) -> Any:
        if name == "index":
            steps = self._seen.steps
            self.index = sum([steps[knob][value] for knob, value in self._record.knobs.items()])
        elif name == "_values":
            self._values = self._seen.absent | self._record.knobs
        elif name == "payload":
            self.payload = {"line": self._record.line, "index": self._record.index}
        else:
            raise AttributeError(f"A config has no attribute {name!r}")
        return getattr(self, name)
