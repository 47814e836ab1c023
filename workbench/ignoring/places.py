"""Targets as AutoTVM files records under them: by keys and model, and by nothing else."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.engine import client
from workbench.errors import InputError
from workbench.targets import Target, old_options, spelling

if TYPE_CHECKING:
    from workbench.engine.relay.log_lookups import Filed

NO_MODEL = "unknown"
_ARCHITECTURE = ("device", "model", "arch", "mcpu", "mtriple", "mattr")


@dataclass(frozen=True)
class Place:
    text: str
    keys: tuple[str, ...]
    model: str
    error: str | None = None  # Why TVM rejects the text. The rest is then of `modern`.
    modern: str | None = None  # A spelling that TVM accepts.

    @classmethod
    def of(cls, target: Target) -> Place:
        return cls(target.tvm, tuple(target.keys), target.option("model") or NO_MODEL)

    def serves(self, other: Place) -> bool:
        return self.model == other.model != NO_MODEL or bool({*self.keys} & {*other.keys})

    @property
    def architecture(self) -> dict[str, str | None]:
        written = Target(self.text.replace("-target=", "-mtriple="), "", "")
        options = {name: written.option(name) for name in _ARCHITECTURE}
        options["model"] = None if self.model == NO_MODEL else self.model
        return {"kind": self.text.partition(" ")[0], **options}


def _modernised(text: str) -> str:
    try:
        parsed = spelling.parse(text)
        old_options.modernise(parsed)
    except InputError:
        return text
    return str(parsed)


def _read(texts: list[str]) -> list[Filed]:
    try:
        return list(client.relay.read_targets(texts=texts)) if texts else []
    except client.WorkerDiedError:
        if len(texts) == 1:
            return [{"error": "reading it ends the process"}]
        return _read(texts[: len(texts) // 2]) + _read(texts[len(texts) // 2 :])


def read(written: Iterable[str]) -> dict[str, Place]:
    texts = list(dict.fromkeys(written))
    replies = dict(zip(texts, _read(texts), strict=True))
    modern = {text: _modernised(text) for text in texts if "error" in replies[text]}
    again = dict(zip(modern, _read(list(modern.values())), strict=True))
    places = {}
    for text, reply in replies.items():
        guess = Place.of(Target(text, text.partition(" ")[0], text))
        known = again.get(text, reply)
        keys, model = tuple(known.get("keys", guess.keys)), known.get("model", guess.model)
        mended = None if "error" in known else modern.get(text)
        places[text] = Place(text, keys, model, reply.get("error"), mended)
    return places
