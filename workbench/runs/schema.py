"""What the fields of a stored run may hold. A folder can come from anyone, and so is input."""

from typing import Annotated, Any, TypedDict, get_args

import msgspec
from msgspec import Meta

from workbench import wording
from workbench.errors import DamageError
from workbench.runs.events import Event, Seconds, Time
from workbench.space import Space
from workbench.tasks.stored import Count, check_plain, wrong

_Limit = Annotated[float, Meta(ge=0, le=1e300)] | None
_EVENTS = {get_args(one.__annotations__["event"])[0]: one for one in get_args(Event)}


class _Part(TypedDict, total=False):
    """A run's model, or a comparison's form."""

    name: str
    descriptions: list[str]
    problems: list[str]
    remarks: list[str]
    alike: list[str]
    runs: Count
    times: list[list[Time]]


class _Document(TypedDict, total=False):
    """A run's header, or a comparison."""

    started: Seconds
    versions: dict[str, str | None]
    budget: dict[str, _Limit]
    device: str | None
    tasks: list[dict[str, Any]]
    tuner: str
    seed: int | None
    within: dict[str, list[Any]]
    cold_cache: bool
    rule: str
    has_predicate: bool
    model: _Part | None
    subject: str | None
    problem: str | None
    forms: list[_Part]


def check_document(stored: dict[str, Any]) -> None:
    """Raises ValueError, as `event_in` does."""
    msgspec.convert(stored, _Document)
    check_plain("within", list(stored.get("within", {}).values()))


def event_in(stored: dict[str, Any], spaces: list[Space]) -> Event:
    if stored["event"] not in _EVENTS:
        raise DamageError(f"unknown event {wording.quoted(stored['event'])}")
    event: Event = msgspec.convert(stored, _EVENTS[stored["event"]])
    if event["event"] == "measured":
        check_plain("knobs", list(event["config"]["knobs"].values()))
        index, size = event["config"]["index"], spaces[event["task"]].size
        if index is not None and (type(index) is not int or not 0 <= index < size):
            raise wrong("index", index)
    return event
