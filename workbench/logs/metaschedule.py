"""MetaSchedule's records. A schedule is a trace, whose sampled decisions serve as knobs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.logs import values
from workbench.logs.record import METASCHEDULE, Record, Setting, Subject

RECORDS, WORKLOADS = "database_tuning_record.json", "database_workload.json"


def records_file(path: Path) -> Path:
    """A database is named by its folder or by either of its files."""
    if path.is_dir():
        return next((p for p in (path / RECORDS, path / f"{RECORDS}.gz") if p.is_file()), path)
    beside = path.with_name(path.name.replace("workload", "tuning_record"))
    return beside if path.name.endswith(WORKLOADS) and beside.is_file() else path


def is_workload(row: Any) -> bool:
    """A line of the database's other file: a hash and a module."""
    return isinstance(row, list) and len(row) == 2 and all(isinstance(x, str) for x in row)


def _target(stored: Any) -> str:
    if not isinstance(stored, dict):
        return "unknown" if stored is None else values.text(stored, "target")
    options = (
        f"-{name}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in sorted(stored.items())
        if name != "kind" and value != "" and not isinstance(value, dict)
    )
    return values.text(" ".join([stored["kind"], *options]), "target")


def _settings(instructions: list[Any], decisions: list[Any]) -> Iterator[Setting]:
    seen = {"tile": 0, "choice": 0, "location": 0}
    for place, decision in decisions:
        kind, _, attributes, outputs = instructions[place]
        noun = "tile" if isinstance(decision, list) else "location"
        noun = "choice" if kind == "SampleCategorical" else noun
        name = f"{noun}_{seen[noun]}"
        seen[noun] += 1
        if noun == "tile":
            factors = values.factors(decision)
            extent = math.prod(factors)
            yield Setting(name, "split", factors, extent if 0 < extent < 2**63 else None)
        elif noun == "choice":
            name = _annotated(instructions[place + 1 : place + 2], outputs, name)
            yield Setting(name, "option", values.frozen(attributes[0][decision]))
        else:
            yield Setting(name, "option", values.frozen(decision))


def _annotated(following: list[Any], outputs: list[str], otherwise: str) -> str:
    """A choice is named after the annotation that it is drawn for."""
    for kind, inputs, attributes, _ in following:
        if kind == "Annotate" and inputs[-1] in outputs:
            return values.text(attributes[0], "annotation").removeprefix("meta_schedule.")
    return otherwise


def parse(line: int, text: str, row: list[Any]) -> Record:
    workload, ((instructions, decisions), costs, target, arguments) = row
    if type(workload) is not int:
        raise TypeError(workload)
    args = tuple((kind, values.frozen(shape), str(dtype)) for kind, dtype, shape in arguments or ())
    subject = Subject(
        METASCHEDULE,
        _target(target),
        f"workload_{workload}",
        values.frozen(list(args)),
        (workload,),
    )
    hash(subject)
    settings = tuple(_settings(instructions, decisions))
    timed = values.result_without_code(costs)
    return Record(line, subject, settings, None, *timed, 0.0, None, None, text)
