"""One line of text as records, with its format told by its content."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from workbench.logs import ansor, autotvm, limits, metaschedule, values
from workbench.logs.record import Problem, Record, Subject

_DECODE = json.JSONDecoder().raw_decode
_NONSENSE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
# Byte-order marks where files were joined, and what UTF-16 leaves when it is added to UTF-8.
_PADDING = " \t\ufeff\ufffd\x1a"
_START = re.compile(r'\{"(?:input|i)": ?\[')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')
_BRACKET = re.compile(r"[\[\]{}]")


def parse(line: int, text: str) -> Iterator[Record | Problem]:
    """A line holds several records where a log with no final line break had another added."""
    text = text.replace("\0", "").strip(_PADDING)
    while text and not text.startswith("#"):
        try:
            row, end = _DECODE(text)
        except RecursionError:
            raise limits.TooDeepError from None
        except ValueError:
            _check_depth(text)
            begun = text.startswith(("{", "["))
            yield Problem(line, "it is cut short or damaged" if begun else "it is not JSON")
            if not (following := _START.search(text, 1)):
                return
            text = text[following.start() :]
            continue
        if not metaschedule.is_workload(row):
            found = _record(line, text[:end], row)
            yield found
            if isinstance(found, Problem):
                return _check_depth(text)
        text = text[end:].lstrip(_PADDING)


def _check_depth(text: str) -> None:
    depth = 0
    for bracket in _BRACKET.finditer(_STRING.sub("", text)):
        depth += 1 if bracket[0] in "[{" else -1
        if depth > limits.NESTING:
            raise limits.TooDeepError


def _record(line: int, text: str, row: Any) -> Record | Problem:
    try:
        if isinstance(row, list) and len(row) == 2 and isinstance(row[1], list):
            return metaschedule.parse(line, text, row)
        if not isinstance(row, dict) or not ("input" in row or "i" in row):
            return Problem(line, "it is not a tuning record")
        if "input" not in row and isinstance(row["i"][0], list):
            return ansor.parse(line, text, row)
        return autotvm.parse(line, text, row)
    except values.BadValueError as error:
        return Problem(line, str(error))
    except KeyError as error:
        return Problem(line, f"it has no field {error}")
    except RecursionError:
        raise limits.TooDeepError from None
    except _NONSENSE:
        return Problem(line, "its fields are not those of a tuning record")


# What `Shortcuts` expects between the pieces of a line.
_BETWEEN = '], ["'
_END_2 = re.compile(r', "version": 0\.2(?:, "tvm_version": "[\w.+-]*")?\}').fullmatch
_END_1 = re.compile(r', "v": 0\.1\}').fullmatch
_END_ANSOR = re.compile(r', "v": "[\w.]*"\}').fullmatch
_CONFIG_2 = re.compile(r'(0|[1-9][0-9]*), "code_hash": null, "entity": \[\["').match
_CONFIG_1 = re.compile(r'(0|[1-9][0-9]*), "t": "(\w*)", "c": null, "e": \[\["').match

_MOST_KEPT = 50_000


class _Parsed(dict[str, Any]):
    def __init__(self, before: str, after: str, read: Callable[[Any], Any]) -> None:
        self._before, self._after, self._read = before, after, read

    def __missing__(self, piece: str) -> Any:
        if len(self) > _MOST_KEPT:
            self.clear()
        value = self[piece] = self._read(json.loads(self._before + piece + self._after))
        return value


def _subject(fields: int) -> Callable[[Any], Subject]:
    def read(given: list[Any]) -> Subject:
        if len(given) != fields:
            raise ValueError(given)
        return autotvm.subject(given)

    return read


class Shortcuts:
    """Reads lines in TVM's own spelling several times as fast as parsing each whole.

    A log repeats its few tasks and knob values, so a line is cut into pieces, and each distinct
    piece is parsed once. Every piece must be valid JSON in its place; any other line gives None.
    """

    def __init__(self) -> None:
        self._subjects_2 = _Parsed("", "", _subject(4))
        self._subjects_1 = _Parsed("", "]", _subject(5))
        self._subjects_ansor = _Parsed("", "", lambda task: ansor.subject(task[0], task[1]))
        self._setting = _Parsed('["', "]", autotvm.setting).__getitem__
        self._step = _Parsed('["', "]", ansor.setting).__getitem__

    def record(self, line: int, text: str) -> Record | None:
        try:
            if text.startswith('{"input": ['):
                return self._format_2(line, text)
            if text.startswith('{"i": [['):
                return self._ansor(line, text)
            return self._format_1(line, text) if text.startswith('{"i": ["') else None
        except Exception:  # Parsing it whole will say what is wrong.
            return None

    def _format_2(self, line: int, text: str) -> Record | None:
        head, rest = text.split(', "config": {"index": ')
        config, tail = rest.split(']]}, "result": ')
        result, end = _DECODE(tail)
        if not ((start := _CONFIG_2(config)) and _END_2(tail, end)):
            return None
        settings = tuple(map(self._setting, config[start.end() :].split(_BETWEEN)))
        subject = self._subjects_2[head[len('{"input": ') :]]
        return values.record(line, text, subject, settings, result, int(start[1]))

    def _format_1(self, line: int, text: str) -> Record | None:
        head, rest = text.split(', {"i": ')
        config, tail = rest.split(']]}], "r": ')
        result, end = _DECODE(tail)
        if not ((start := _CONFIG_1(config)) and _END_1(tail, end)):
            return None
        settings = tuple(map(self._setting, config[start.end() :].split(_BETWEEN)))
        subject = self._subjects_1[head[len('{"i": ') :]]
        return values.record(line, text, subject, settings, result, int(start[1]), start[2])

    def _ansor(self, line: int, text: str) -> Record | None:
        head, rest = text.split(', [[], [["')
        steps, tail = rest.split(']]]], "r": ')
        result, end = _DECODE(tail)
        if not _END_ANSOR(tail, end):
            return None
        settings = tuple(filter(None, map(self._step, steps.split(_BETWEEN))))
        subject = self._subjects_ansor[head[len('{"i": [') :]]
        return values.record(line, text, subject, settings, result)
