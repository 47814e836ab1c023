"""Reads a tuning log of any format, line by line."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from workbench import wording
from workbench.errors import InputError, StorageError
from workbench.logs import limits, line_parser, lines, metaschedule
from workbench.logs.record import Problem, Record

PathLike = str | os.PathLike[str]


def locate(path: PathLike) -> Path:
    """The file that holds the records."""
    found = metaschedule.records_file(Path(path).expanduser().absolute())
    if found.is_dir():
        raise InputError("path", f"{found} is a folder, and holds no {metaschedule.RECORDS}")
    return found


def encoding_of(path: PathLike) -> str:
    """gzip, utf-32, utf-16, utf-8-sig or utf-8. TVM itself reads only the last."""
    with lines.opened(locate(path)) as file:
        head = file.read(4)
    if head.startswith(lines.GZIP):
        return "gzip"
    return json.detect_encoding(head).removesuffix("-le").removesuffix("-be")


def read(path: PathLike) -> Iterator[Record | Problem]:
    """Each record, and each line that is none. Blank lines and comments are passed over.

    Raises InputError for a file that has no record, and StorageError beyond a limit.
    """
    reader = Reader(path)
    yield from reader.more()
    yield from reader.rest()


class Reader:
    """Keeps its place, so that it can follow a log that is still being written."""

    def __init__(self, path: PathLike) -> None:
        self.path = locate(path)
        self._lines = lines.Lines(self.path)
        self._shortcuts = line_parser.Shortcuts()
        self._held: list[Problem] | None = []  # Until a record shows that this is a log.
        self._broken = self._wasted = 0

    def more(self) -> Iterator[Record | Problem]:
        """What the lines that have been ended since the last call hold."""
        for number, text in self._lines.more():
            if self._held is None and (record := self._shortcuts.record(number, text)):
                yield record
            elif text:
                yield from self._parse(number, text)

    def rest(self) -> Iterator[Record | Problem]:
        """What follows the last line break, once no more will be written."""
        number = self._lines.count + 1
        yield from self._parse(number, self._lines.unended)
        if self._held is not None:
            raise self._no_log()
        if self._lines.damage or self._lines.cut_short:
            yield Problem(number, self._lines.damage or "the compressed file is cut short")

    def _parse(self, number: int, text: str) -> Iterator[Record | Problem]:
        found = None
        try:
            for found in line_parser.parse(number, text):
                if isinstance(found, Problem):
                    self._count_waste(1, len(text))
                if self._held is None:
                    yield found
                elif isinstance(found, Record):
                    held, self._held = self._held, None
                    yield from held
                    yield found
                else:
                    self._held.append(found)
                    if len(self._held) > limits.BROKEN_AT_FIRST:
                        raise self._no_log()
        except limits.TooDeepError:
            raise StorageError(
                f"{self.path}, line {number}, is nested deeper than the limit of {limits.NESTING}."
            ) from None
        if found is None:  # A comment, which takes time however short it is.
            self._count_waste(0, len(text) + 32)

    def _count_waste(self, broken: int, length: int) -> None:
        self._broken, self._wasted = self._broken + broken, self._wasted + length
        if self._broken > limits.BROKEN or self._wasted > limits.BROKEN_BYTES:
            raise StorageError(
                f"{self.path} is over the limit of {limits.BROKEN:,} broken lines, or of "
                f"{wording.size(limits.BROKEN_BYTES)} that hold no record."
            )

    def _no_log(self) -> InputError:
        empty = "it holds no records, as after a survey, or a run that did not beat untuned"
        why = str(self._held[0]) if self._held else self._lines.damage or empty
        kinds = "an AutoTVM, Ansor or MetaSchedule tuning log"
        return InputError("path", f"{self.path} is not {kinds} ({why})")
