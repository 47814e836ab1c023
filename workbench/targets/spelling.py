"""A TVM target as its kind and options, from the many ways in which people write one."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench import wording
from workbench.errors import InputError

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "''\"\"-----")
_QUOTED = re.compile(
    r"""(?:target ?= ?)?(?:[\w.]*(?:Target|create)\( ?)?(['"`])(.*)\1(?: ?\))?[,;]?"""
)
_LISTS = ("mattr", "libs", "keys", "cl-opt")
_NEED_VALUES = (*_LISTS, "mcpu", "mtriple", "target", "march", "arch", "device", "model", "host")


@dataclass
class Spelling:
    kind: str
    options: dict[str, str]

    def add(self, name: str, value: str) -> None:
        before = self.options.get(name, value)
        if before != value and name not in _LISTS:
            raise InputError("target", f"-{name} is given twice, as {before} and as {value}")
        self.options[name] = value if before == value else f"{before},{value}"

    def listed(self, name: str) -> list[str]:
        return [item for item in self.options.get(name, "").split(",") if item]

    def __str__(self) -> str:
        words = (
            f"-{name}='{value}'" if " " in value else f"-{name}={value}"
            for name, value in self.options.items()
        )
        return " ".join([self.kind, *words])


def text_of(target: object) -> str:
    """One line, without the quotes, typography and line breaks that come with pasted text."""
    if isinstance(target, Mapping):
        return json.dumps(dict(target), default=str)
    text = str(target)
    if not isinstance(target, str) and (host := getattr(target, "host", None)):
        text += f" -host='{host}'"  # A tvm.target.Target's own string leaves it out.
    text = " ".join(re.sub(r"\\\s|[\u200b\ufeff]", " ", text.translate(_TYPOGRAPHY)).split())
    quoted = _QUOTED.fullmatch(text)
    return quoted[2].strip() if quoted else text


def parse(text: str) -> Spelling:
    if text.startswith("{"):
        try:
            return _from_json(json.loads(text))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError("target", f"starts like JSON, but is not: {error}") from None
    try:
        kind, *words = shlex.split(re.sub(r" ?= ?", "=", re.sub(r" ?, ?", ",", text)))
    except ValueError:
        raise InputError(
            "target", f"has a stray quote or backslash: {wording.quoted(text)}"
        ) from None
    found = Spelling(kind.lower(), {})
    while words:
        name, equals, value = (word := words.pop(0)).lstrip("-").partition("=")
        if not name or not (equals or word.startswith("-")):
            if not found.options:  # A name of several words, which is reported whole.
                return Spelling(text, {})
            raise InputError("target", f"{wording.quoted(word)} is no option; write -name=value")
        if not equals:
            alone = "" if name in _NEED_VALUES else "1"
            value = words.pop(0) if words and not re.match("-|.*=", words[0]) else alone
        if not value:
            raise InputError("target", f"-{name} has no value")
        found.add(name.lower(), value)
    return found


def _from_json(fields: dict[str, Any]) -> Spelling:
    tag = fields.pop("tag", None)
    if not isinstance(kind := fields.pop("kind", tag), str):
        raise InputError("target", 'as JSON it needs a kind, as in {"kind": "llvm"}')
    fields.pop("features", None)  # `Target.export` writes them, and TVM works them out anew.
    values = {name: _json_value(value) for name, value in fields.items() if value is not None}
    return Spelling(kind.lower(), {name: value for name, value in values.items() if value})


def _json_value(value: Any) -> str:
    if isinstance(value, dict):
        return str(_from_json(value))
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)
