"""Do the forms compute the same thing? Settled before any of them is tuned."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from workbench import ops
from workbench.comparing.entries import Entry
from workbench.comparing.record import Form
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import InputError, UnavailableError, WorkbenchError
from workbench.tasks import bounds_check

Differences = Mapping[str, Mapping[str, str | None]]


def settle(entries: Sequence[Entry], say: Callable[[str], None]) -> tuple[list[Form], bool]:
    """The forms with their findings, and whether they are tied."""
    forms, paths = [Form(entry.name) for entry in entries], {}
    client.start(RELAY)
    with tempfile.TemporaryDirectory(dir=client.scratch()) as folder:
        for place, (entry, form) in enumerate(zip(entries, forms, strict=True)):
            say(f"Checking {form.name}")
            if _examine(entry, form, path := str(Path(folder, str(place)))):
                paths[form.name] = path
        differences = client.relay.differences(paths=paths)
    return forms, judge([form for form in forms if form.name in paths], differences)


def reason(error: WorkbenchError) -> str:
    if isinstance(error, InputError) and error.field == "function":
        return error.problem
    return str(error)


def _examine(entry: Entry, form: Form, path: str) -> bool:
    """Returns whether its outputs are at `path`. One that reads out of bounds has some too."""
    computes = entry.computes
    try:
        if isinstance(computes, ops.Op):
            client.relay.evaluate_op(op=ops.pack(computes), path=path)
            form.standard = "numpy"
            return True
        bounds = bounds_check.check(computes)
        form.problems += bounds.problems
        form.remarks += bounds.unknown
        if wrong := client.relay.evaluate_function(function=computes.for_engine(), path=path):
            form.problems.append(wrong)
        form.standard = "reference" if computes.reference else None
        return True
    except client.CancelledError:
        raise
    except UnavailableError as error:
        form.remarks.append(f"not compared with the others, as {error}")
    except client.WorkerDiedError as error:
        form.problems.append(f"it could not be run with no schedule. {error}")
    except WorkbenchError as error:
        if reason(error) not in form.problems:
            form.problems.append(reason(error))
    return False


def judge(forms: Sequence[Form], differences: Differences) -> bool:
    """Forms that match numpy or a reference outrank the rest; then the majority is believed.

    Returns whether there is a tie, in which none is believed.
    """
    groups: list[list[Form]] = []
    for form in (one for one in forms if not one.problems):
        home = next((one for one in groups if not differences[form.name][one[0].name]), None)
        if home is None:
            groups.append([form])
        else:
            home.append(form)
    if not groups:
        return False

    def weight(group: list[Form]) -> tuple[bool, int]:
        return any(one.standard for one in group), len(group)

    groups.sort(key=weight, reverse=True)
    tied = len(groups) > 1 and weight(groups[0]) == weight(groups[1])
    for group in groups:
        for form in group:
            form.alike = [one.name for one in group if one is not form]
    for form in forms:
        if form in groups[0] and not tied:
            form.standard = form.standard or ("others" if form.alike else None)
        elif not (form.problems and form.standard):  # Else its reference has said how it differs.
            other = groups[1 if form in groups[0] else 0][0].name
            found = differences[form.name][other] or differences[other][form.name]
            form.problems += [found] if found else []
    return tied
