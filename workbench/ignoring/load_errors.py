"""What makes `apply_history_best` raise. One such line loses the whole log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from workbench import wording
from workbench.engine import client
from workbench.ignoring import verdict
from workbench.ignoring.contents import Contents
from workbench.ignoring.places import Place
from workbench.ignoring.verdict import OTHER_TUNER, Entry, Finding
from workbench.logs import lines, record, records
from workbench.space.knob import frozen

if TYPE_CHECKING:
    from workbench.engine.relay.log_lookups import Decoded

MOST_DECODED = 2000
_STORED = {
    "gzip": ("compressed", "The file is compressed with gzip, which TVM does not unpack."),
    "utf-16": ("encoding", "The file is UTF-16, as PowerShell's > writes, and TVM reads UTF-8."),
    "utf-32": ("encoding", "The file is UTF-32, and TVM reads UTF-8."),
    "utf-8-sig": ("encoding", "The file starts with a byte-order mark, on which TVM raises."),
}
_FOREIGN = {
    record.ANSOR: "Ansor reads it: call SearchTask.apply_best(log) for a TE function. For Relay, "
    "build under auto_scheduler.ApplyHistoryBest(log), with the pass option "
    "relay.backend.use_auto_scheduler.",
    record.METASCHEDULE: "Load it as a meta_schedule.database.JSONDatabase, and build with "
    "meta_schedule.relay_integration.compile_relay.",
}


@dataclass
class Scan:
    """TVM takes too long over every line, so it is shown one of each form, digits aside."""

    blank: list[int] = field(default_factory=list)
    samples: dict[object, tuple[str, list[int]]] = field(default_factory=dict)
    replaced: bool = False  # Whether some bytes may not be text.


def _numbered(path: Path) -> Iterator[tuple[int, str]]:
    """Every line, blank ones too, which the reader may pass over."""
    source, last = lines.Lines(path), 0
    for number, text in source.more():
        yield from ((skipped, "") for skipped in range(last + 1, number))
        yield (last := number), text
    yield from ((skipped, "") for skipped in range(last + 1, source.count + 1))
    if source.unended:
        yield source.count + 1, source.unended


def is_empty(path: Path) -> bool:
    return all(not text.strip() or text.startswith("#") for _, text in _numbered(path))


def scan(path: Path, contents: Contents) -> Scan:
    found = Scan()
    for number, text in _numbered(path):
        found.replaced = found.replaced or "\ufffd" in text
        if not text.strip():
            found.blank.append(number)
        elif not text.startswith("#") and number not in contents.foreign:
            form = text.encode(errors="replace").translate(None, b"0123456789-")
            key = text if number in contents.problems else (form, '"v": 0.1' in text)
            if key in found.samples:
                found.samples[key][1].append(number)
            elif len(found.samples) < MOST_DECODED:
                found.samples[key] = text, [number]
    return found


def _places(numbers: list[int]) -> str:
    first = ", ".join(f"{number}" for number in sorted(numbers)[:5])
    rest = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return f"Line{'s' * (len(numbers) > 1)} {first}{rest}"


def _is_utf8(path: Path) -> bool:
    try:
        with path.open(encoding="utf-8") as file:
            while file.read(2**20):
                pass
    except UnicodeDecodeError:
        return False
    return True


def of_storage(path: Path, scanned: Scan) -> Iterator[Finding]:
    encoding = records.encoding_of(path)
    if encoding in _STORED:
        yield Finding(*_STORED[encoding], verdict.REWRITE)
    elif scanned.replaced and not _is_utf8(path):
        text = "The file has bytes that are not UTF-8, on which TVM raises."
        yield Finding("encoding", text, verdict.REWRITE)
    if scanned.blank:
        text = f"{_places(scanned.blank)}: TVM raises on a blank line, and loads nothing."
        yield Finding("blank-line", text, verdict.REWRITE)


def of_formats(contents: Contents) -> Iterator[Finding]:
    for kind, count in Counter(contents.foreign.values()).items():
        title = record.TITLES[kind]
        if contents.groups:
            numbers = [number for number, its in contents.foreign.items() if its == kind]
            text = f"{_places(numbers)}: TVM raises on {title}'s records among AutoTVM's."
            yield Finding("mixed-formats", text, verdict.SEPARATE)
        else:
            text = f"It holds {wording.count(count, 'record')} of {title}, and none of AutoTVM."
            yield Finding(OTHER_TUNER, f"{text} apply_history_best raises on it.", _FOREIGN[kind])


def of_lines(scanned: Scan, contents: Contents) -> list[Finding]:
    """Also adds to `contents` the lines that are no records to the workbench, but are to TVM."""
    samples = list(scanned.samples.values())
    replies = client.relay.decode_lines(lines=[text for text, _ in samples]) if samples else []
    broken: dict[tuple[str, str], list[int]] = {}
    for (_, numbers), reply in zip(samples, replies, strict=True):
        problem = contents.problems.get(numbers[0])
        if reply and "error" in reply:
            why = problem or reply["error"].split(": line 1")[0]
            # A copy keeps, word for word, each record that the workbench can read.
            dropped = problem or why.startswith("JSONDecodeError")
            remedy = verdict.REWRITE if dropped else "Mend or delete each such line."
            broken.setdefault((why, remedy), []).extend(numbers)
        elif reply and problem:
            _adopt(contents, numbers[0], reply)
    return [
        Finding("broken-line", f"{_places(numbers)}: TVM raises, and loads nothing ({why}).", cure)
        for (why, cure), numbers in broken.items()
    ]


def _adopt(contents: Contents, line: int, decoded: Decoded) -> None:
    target, name, args = decoded["target"], decoded["name"], frozen(decoded["args"])
    group = contents.group(record.Subject(record.AUTOTVM_2, target, name, args, (name, *args)))
    knobs = {knob: frozen(value) for knob, value in decoded["knobs"].items()}
    group.errors[0] += 1
    group.offer(Entry(line, target, name, args, decoded["index"], knobs, decoded["seconds"]))


def of_targets(contents: Contents, places: Mapping[str, Place]) -> Iterator[Finding]:
    """TVM reads the target of a failed record too, but not that of one in format 0.1."""
    for place in (places[one.subject.target] for one in contents.groups if not one.is_old):
        if place.error:
            text = f'TVM raises on the log\'s target "{place.text}" ({place.error.rstrip(".")}).'
            remedy = place.modern and f'Replace it in every line with "{place.modern}".'
            yield Finding("target-rejected", text, remedy)
