"""Why no record was found: every way in which the nearest records miss what is looked up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench import wording
from workbench.ignoring import verdict, workloads
from workbench.ignoring.contents import Group, Log
from workbench.ignoring.places import NO_MODEL, Place
from workbench.ignoring.question import Need
from workbench.ignoring.verdict import Finding
from workbench.ignoring.workloads import Difference, Workload
from workbench.logs import record
from workbench.tasks import Task

_UNRELATED = 1000  # More fields than any workload has.


class _Pair(NamedTuple):
    group: Group
    logged: Workload
    task: Task
    wanted: Workload
    differences: list[Difference] | None
    distance: tuple[int, int]


def _numbers(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _numbers(item)
    elif type(value) is int:
        yield value


def _distance(
    logged: Workload, wanted: Workload, found: list[Difference] | None
) -> tuple[int, int]:
    """Unrelated templates name nothing alike, so only their numbers tell which is nearest."""
    if found is not None:
        return sum(not one.spelling for one in found), 0
    mine, theirs = Counter(_numbers(logged.args)), Counter(_numbers(wanted.args))
    return _UNRELATED, ((mine - theirs) + (theirs - mine)).total()


def _nearest(log: Log, need: Need) -> list[_Pair]:
    """All the groups that are of this very op, or else the one that is most like it."""
    wanted = [(task, Workload.of(task.name, task.args, log.parameters)) for task in need.tasks]
    wanted = [(task, workloads.as_meant(workload)) for task, workload in wanted]
    pairs = []
    for group in log.groups:
        logged = log.meant(group)
        alike = [one for one in wanted if one[0].name == logged.name]
        ranked = []
        for task, workload in alike or sorted(wanted, key=lambda one: not one[0].default):
            found = workloads.differences(logged, workload)
            distance = _distance(logged, workload, found)
            ranked.append(_Pair(group, logged, task, workload, found, distance))
        pairs.append(min(ranked, key=lambda pair: pair.distance))
    place = Place.of(need.target)

    def rank(pair: _Pair) -> tuple[Any, ...]:
        elsewhere = not log.places[pair.group.subject.target].serves(place)
        return pair.distance, pair.logged.name != pair.task.name, elsewhere, not pair.group.best

    pairs.sort(key=rank)
    return [pair for pair in pairs if pair.distance[0] == 0] or pairs[:1]


def of_need(log: Log, need: Need) -> Iterator[Finding]:
    pairs, place = _nearest(log, need), Place.of(need.target)
    yield from of_groups(log, [pair.group for pair in pairs], place)
    for pair in pairs:
        if pair.logged.name != pair.task.name:
            yield _template(log, need, pair)
        yield from _layout(pair)
        yield from _workload(pair)
        if pair.task.args != pair.logged.args:
            yield from workloads.layout_slip(
                Workload.of(pair.task.name, pair.task.args, log.parameters), "task"
            )


def of_groups(log: Log, groups: Sequence[Group], place: Place | None) -> Iterator[Finding]:
    """What is wrong with these records, whatever is looked up."""
    if old := sum(one.size for one in groups if one.is_old):
        which = f"The log has {wording.count(old, 'record')} for this"
        which = "The log is" if all(one.is_old for one in log.groups) else which
        text = f"{which} in format 0.1, whose lines TVM passes over."
        usable = any(one.is_old and one.best and one.successor for one in groups)
        yield Finding("old-format", text, verdict.CONVERT if usable else verdict.PAST_CONVERTING)
    if log.groups and not any(one.best for one in log.groups):
        yield _failed(log.groups, "Every record failed")
    else:
        for one in (one for one in groups if not one.best):
            task = f'{log.workload(one)} on "{one.subject.target}"'
            yield _failed([one], f"Every record of {task} failed")
    for one in groups:
        yield from workloads.layout_slip(log.workload(one))
        if place and not (its := log.places[one.subject.target]).serves(place):
            yield _target(its, place)


def _failed(groups: Sequence[Group], opening: str) -> Finding:
    errors = sum((one.errors for one in groups), Counter[int]())
    codes = "; ".join(
        f"{count:,} with code {code} ({record.ERRORS.get(code, 'which TVM does not define')})"
        for code, count in errors.most_common(len(record.ERRORS))
    )
    remedy = "Tune it again"
    if errors.keys() & {6, 7}:
        remedy += ", with longer time-outs"
    if 4 in errors:
        remedy += ", once an untuned kernel runs on the device"
    remedy += '. A log keeps no error text: the logger "autotvm" prints it at level DEBUG.'
    return Finding("failed", f"{opening}, and TVM skips failed records: {codes}.", remedy)


def _target(logged: Place, wanted: Place) -> Finding:
    def told(place: Place) -> str:
        model = "no model" if place.model == NO_MODEL else f"the model {place.model}"
        return f"the keys {','.join(place.keys)} and {model}"

    text = (
        f'The log\'s target "{logged.text}" has {told(logged)}, and this one has {told(wanted)}. '
        "TVM takes a record only where a key or the model is the same."
    )
    return Finding("target", text, "Build for the log's target, or tune for this one.", ("keys",))


def _template(log: Log, need: Need, pair: _Pair) -> Finding:
    logged, task = pair.logged.name, pair.task
    names = " or ".join(dict.fromkeys(one.name for one in need.tasks))
    remedy = f"Tune {names}."
    successor = pair.group.successor
    if successor and successor[0] in {one.name for one in need.tasks}:
        text = f"{successor[0]} is looked up, and the log has it under its old name, {logged}."
        return Finding("template", text, pair.group.how_to_rename(successor[0]))
    if task.custom:
        whose = "TOPI's" if log.is_tvms(logged) else "another"
        text = f"Your own template {names} is looked up, and the log holds {whose}, {logged}."
    elif not log.is_tvms(logged):
        text = f"{names} is looked up, and the log holds {logged}, which is none of this TVM's."
        remedy += " A template of your own gets its records only where your code calls it."
    elif pair.differences is None:
        text = f"{names} is looked up, and the log holds only other operators, such as {logged}."
    elif workloads.is_old_topi(logged):
        text = f"{names} is looked up, and the log holds {logged}, a name from before TVM 0.7."
    elif logged.rpartition(".")[2] not in {one.name.rpartition(".")[2] for one in need.tasks}:
        text = f"{names} is looked up, and the log holds {logged}, another target's template."
    else:
        text = f"{names} is looked up, and the log holds another template, {logged}."
    return Finding("template", text, remedy)


def _layout(pair: _Pair) -> Iterator[Finding]:
    logged, wanted = pair.logged.layout, pair.wanted.layout
    if logged and wanted and logged != wanted and pair.differences is not None:
        text = f"The log's shapes are in {logged}, and these are in {wanted}."
        yield Finding("layout", text, f"Build in {logged}, or tune in {wanted}.", ("layout",))


def _workload(pair: _Pair) -> Iterator[Finding]:
    """Another template spells its arguments its own way, so only their meaning counts there."""
    same = pair.logged.name == pair.task.name
    if not (found := [one for one in pair.differences or () if same or not one.spelling]):
        return
    told = "; ".join(one.text for one in found)
    text = f"The nearest workload in the log is {pair.logged}, where {told}."
    remedy = "Tune this workload, or build the one that was tuned."
    if all(one.spelling for one in found):
        text += " They mean the same, and TVM compares them as they are written."
        remedy = "Tune the task that wb.extract gives, which has the arguments that Relay writes."
    yield Finding("workload", text, remedy, tuple(dict.fromkeys(one.field for one in found)))
