"""`wb.why_ignored`: holds a log against what a build would look up."""

import contextlib
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench import notices, wording
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import InputError
from workbench.ignoring import (
    cautions,
    contents,
    load_errors,
    misses,
    places,
    question,
    verdict,
    workloads,
)
from workbench.ignoring.contents import Contents, Log
from workbench.ignoring.places import Place
from workbench.ignoring.question import Question
from workbench.ignoring.verdict import Entry, Finding, Verdict, listed
from workbench.ignoring.workloads import Workload
from workbench.logs import records
from workbench.runs import Run, reader
from workbench.targets import Target
from workbench.tasks import target_resolver

MOST_SPACES = 4  # Listing a template's space can take a second.
_OF_ONE_LAYER = ("workload", "template")
_IF_EMPTY = (
    "A survey leaves its log empty, and so does a model's run that gained nothing over the untuned "
    "build. In a script, tune with callbacks=[autotvm.callback.log_to_file(path)]."
)


@dataclass
class _Found:
    """What would follow if the log loaded."""

    taken: list[Entry] = field(default_factory=list)
    reasons: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def why_ignored(
    log: Run | str | os.PathLike[str], op: Any = None, target: object = None
) -> Verdict:
    """Whether `autotvm.apply_history_best(log)` gives a build a record, and every reason why not.

    `op` is an op, a task of the workbench or of AutoTVM, a list of tasks, or a model. With none,
    each record is held against its own workload. `target` is by default the task's, or the log's.
    """
    path = _path_of(log)
    client.start(RELAY)  # It loads while the log is read.
    held, fatal = _read(path)
    known = places.read(one.subject.target for one in held.groups)
    fatal += load_errors.of_targets(held, known)
    if op is None:
        resolved = None if target is None else target_resolver.resolve(target)
        label = resolved.label if resolved else None
        found = _alone(_as_looked_up(held, known, None), resolved)
    else:
        assumed = None
        if target is None and not question.has_target(op):
            assumed, target = _own_target(held)
        asked = question.of(op, target)
        label, found = asked.label, _against(asked, _as_looked_up(held, known, asked), assumed)
    old = sum(one.size for one in held.groups if one.is_old)
    if found.taken and old:
        text = f"TVM passes over {wording.count(old, 'record')} in format 0.1."
        found.warnings.append(Finding("old-format", text, verdict.CONVERT))
    taken = () if fatal else tuple(found.taken)
    return Verdict(path.name, label, taken, listed(fatal + found.reasons), listed(found.warnings))


def own_target(log: str | os.PathLike[str]) -> Target | None:
    """The target that `why_ignored` takes when it is given none."""
    return _own_target(_read(_path_of(log))[0])[1]


def _path_of(log: object) -> Path:
    if isinstance(log, Run):
        if log.log is None:
            raise InputError("log", "this run has no log on disk; pass the path of one")
        return log.log
    if not isinstance(log, str | os.PathLike):
        raise InputError("log", f"needs a path or a run, not {wording.quoted(log)}")
    if not Path(log).expanduser().is_file():
        with contextlib.suppress(InputError):
            return reader.log_in(log)
    return records.locate(log)


def _read(path: Path) -> tuple[Contents, list[Finding]]:
    """The log, and what keeps TVM from loading any of it."""
    try:
        held, fatal = contents.read(path), []
    except InputError:
        if not load_errors.is_empty(path):
            raise
        held, fatal = Contents(), [Finding("empty", "The file holds no records.", _IF_EMPTY)]
    scanned = load_errors.scan(path, held)
    fatal += [*load_errors.of_storage(path, scanned), *load_errors.of_lines(scanned, held)]
    return held, [*fatal, *load_errors.of_formats(held)]


def _own_target(held: Contents) -> tuple[str | None, Target | None]:
    """The target of most records, as written and as the workbench takes it."""
    sizes = Counter[str]()
    for one in held.groups:
        sizes[one.subject.target] += one.size
    for text, _ in sizes.most_common(3):
        # Its mending is no news to the user, who did not type it.
        with contextlib.suppress(InputError), notices.muted():
            return text, target_resolver.resolve(text)
    return None, None


def _as_looked_up(held: Contents, known: dict[str, Place], asked: Question | None) -> Log:
    """TVM names the arguments of its own templates, and the question those of a user's."""
    names = {one.subject.name for one in held.groups}
    if asked:
        names |= {task.name for need in asked.needs for task in need.tasks}
    builtin = client.relay.parameters_of(names=sorted(names))
    return Log(held.groups, known, (asked.parameters if asked else {}) | builtin, set(builtin))


def _against(asked: Question, log: Log, assumed: str | None) -> _Found:
    found, missed = _Found(), list(asked.obstacles)
    if not asked.needs:
        missed += misses.of_groups(log, log.groups, None)
    unserved = []
    for need in asked.needs:
        place = Place.of(need.target)
        found.warnings += cautions.rivals(need, log, place)
        if (choice := log.choose(need.tasks, place)) is None:
            unserved.append(need.label)
            prefix = f"For {need.label}: " if len(asked.needs) > 1 else ""
            missed += [
                replace(one, text=prefix + one.text) if one.kind in _OF_ONE_LAYER else one
                for one in misses.of_need(log, need)
            ]
            continue
        task, entry = choice
        found.taken.append(entry)
        if entry.target != assumed:
            found.warnings += cautions.architecture(entry, log, place)
        found.warnings += cautions.hidden(entry, log, place)
        found.warnings += cautions.knobs(entry, task.space.knobs)
        found.warnings += cautions.implementation(need, task, log, place)
        found.warnings += workloads.layout_slip(Workload.of(task.name, task.args, log.parameters))
    if found.taken and unserved:
        text = f"The log has nothing for {len(unserved)} of {len(asked.needs)}: "
        found.warnings += [Finding("partly-used", f"{text}{', '.join(unserved)}."), *missed]
    else:
        found.reasons = missed
    return found


def _alone(log: Log, target: Target | None) -> _Found:
    found, unused, checked = _Found(), [], set[str]()
    wanted = Place.of(target) if target else None
    for group in log.groups:
        name, place = group.subject.name, wanted or log.places[group.subject.target]
        entry = None if group.is_old else log.find(name, group.subject.args, place)
        if entry is None:
            unused.append(group)
            continue
        found.taken.append(entry)
        found.warnings += cautions.architecture(entry, log, place)
        found.warnings += workloads.layout_slip(log.workload(group))
        if name not in log.builtin:
            found.warnings.append(cautions.unknown(group))
            continue
        found.warnings += cautions.spelling(log.workload(group))
        if name not in checked and len(checked) < MOST_SPACES:
            checked.add(name)
            found.warnings += cautions.knobs_with_no_task(entry, log.places[entry.target])
    found.taken = list({entry.line: entry for entry in found.taken}.values())
    if found.taken:
        found.warnings += misses.of_groups(log, [one for one in unused if not one.is_old], wanted)
    else:
        found.reasons += misses.of_groups(log, unused, wanted)
    return found
