"""Which record TVM takes, and what to know about it."""

from collections.abc import Iterator, Sequence
from typing import Any

from workbench import wording
from workbench.engine import client
from workbench.errors import EngineError
from workbench.ignoring.contents import Group, Log
from workbench.ignoring.places import NO_MODEL, Place
from workbench.ignoring.question import Need
from workbench.ignoring.verdict import Entry, Finding
from workbench.ignoring.workloads import Workload
from workbench.space import Knob
from workbench.space.knob import spelled
from workbench.tasks import Task


def architecture(entry: Entry, log: Log, wanted: Place) -> Iterator[Finding]:
    logged = log.places[entry.target]
    mine, theirs = logged.architecture, wanted.architecture
    names = [name for name in mine if mine[name] != theirs[name]]
    if NO_MODEL in (logged.model, wanted.model):  # One that is not named may be the same.
        names = [name for name in names if name != "model"]
    triples = sorted(one["mtriple"] or "" for one in (mine, theirs))
    if not triples[0] and triples[1].startswith("x86_64"):  # An x86 target rarely says so.
        names.remove("mtriple")
    if not names:
        return
    told = "; ".join(
        f"{name} is {mine[name] or 'not given'} there and {theirs[name] or 'not given'} here"
        for name in names
    )
    if logged.model == wanted.model != NO_MODEL:
        match = f"model {wanted.model}"
    else:
        match = "key " + next(key for key in wanted.keys if key in logged.keys)
    text = f'TVM would take a record of "{logged.text}" by the shared {match}, though {told}.'
    others = [log.places[one.target] for one in log.bests(entry.template, entry.args)]
    remedy = "It may be slow here, or not fit the device. Tune on this target."
    if any(one.architecture == theirs for one in others):
        remedy = "It hides this target's own records. Keep a log for each target."
    yield Finding("architecture", text, remedy, tuple(names))


def hidden(entry: Entry, log: Log, wanted: Place) -> Iterator[Finding]:
    """A match by model, or by an earlier key, comes before a faster one."""
    for one in log.bests(entry.template, entry.args):
        if one.seconds < entry.seconds and log.places[one.target].serves(wanted):
            text = f'A faster record ({one}) is passed over, as "{entry.target}" matches first.'
            yield Finding("faster-record", text)
            return


def _fits(knob: Knob, value: Any) -> bool:
    if knob.kind != "split":
        return value in knob.choices
    # Older logs spell out the first factor, which the template never reads.
    return isinstance(value, tuple) and any(value[1:] == choice[1:] for choice in knob.choices)


def knobs(entry: Entry, space: Sequence[Knob]) -> Iterator[Finding]:
    known, given = {knob.name: knob for knob in space}, entry.knobs
    missing = [name for name in known if name not in given]
    extra = [name for name in given if name not in known]
    unfit = [name for name in given if name in known and not _fits(known[name], given[name])]
    told = [f"it lacks {', '.join(missing)}, so the build may raise KeyError"] * bool(missing)
    told += [f"the template has no {', '.join(extra)}"] * bool(extra)
    told += [f"{name} cannot be {spelled(given[name])[:60]}" for name in unfit]
    if told:
        text = f"The record on line {entry.line} does not fit {entry.template}: {'; '.join(told)}."
        yield Finding("knobs", text, "Tune it again with this TVM.", (*missing, *extra, *unfit))


def knobs_with_no_task(entry: Entry, place: Place) -> Iterator[Finding]:
    try:
        target = place.modern or place.text
        found = client.relay.knobs_of(name=entry.template, args=entry.args, target=target)
    except client.CancelledError:
        raise
    except EngineError as error:
        text = f"{entry.template} no longer takes the arguments on line {entry.line} ({error})."
        yield Finding("knobs", text, "Tune it again with this TVM.")
    else:
        yield from knobs(entry, found)


def implementation(need: Need, chosen: Task, log: Log, place: Place) -> Iterator[Finding]:
    """Any implementation that has a record beats one that has none, however slow it is."""
    default = next((task for task in need.tasks if task.default), chosen)
    if not log.find(default.name, default.args, place):
        text = (
            f"For {need.label}, {chosen.name} replaces the default, {default.name}, "
            "which has no valid record, so the two were never compared."
        )
        yield Finding("other-implementation", text, f"Tune {default.name} too.")


def rivals(need: Need, log: Log, place: Place) -> Iterator[Finding]:
    """Where one task was named, what `relay.build` would do with its op."""
    if not need.rivals:
        return
    (task,) = need.tasks
    if all((one.name, one.args) != (task.name, task.args) for one in need.rivals):
        same = [one for one in need.rivals if one.name == task.name]
        asked = wording.quoted(same[0].args[2:], 100) if same else need.rivals[0].name
        text = f"relay.build never looks up this task for {task.op}: it asks for {asked}."
        yield Finding("never-asked", text, "Tune the tasks that wb.extract gives.")
    if (choice := log.choose(need.rivals, place)) and choice[0].name != task.name:
        text = f"relay.build would choose another implementation of this op, from {choice[1]}."
        yield Finding("other-implementation", text)


def unknown(group: Group) -> Finding:
    name, successor = group.subject.name, group.successor
    if successor and successor[0] != name:
        text = f"relay.build never looks up {name}, which is now called {successor[0]}."
        return Finding("never-asked", text, group.how_to_rename(successor[0]))
    text = f"{name} is none of this TVM's templates, so relay.build never looks it up."
    return Finding("never-asked", text, "Its records apply where your own code calls it.")


def spelling(workload: Workload) -> Iterator[Finding]:
    """Relay always writes strides, padding and dilation out in full."""
    names = [name for name in ("strides", "padding", "dilation") if name in workload.fields]
    if short := [name for name in names if not isinstance(workload.fields[name], tuple)]:
        told = ", ".join(f"{name} {wording.quoted(workload.fields[name])}" for name in short)
        text = f"relay.build never looks up {workload} with {told}: it writes those as tuples."
        yield Finding("never-asked", text, "Tune the tasks that wb.extract gives.", tuple(short))
