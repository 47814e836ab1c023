import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from workbench import markup, wording

MOST_OF_A_KIND = 5
OTHER_TUNER = "other-tuner"


@dataclass(frozen=True, repr=False)
class Finding:
    """One reason or warning. `kind` is stable, and the words are not."""

    kind: str
    text: str
    remedy: str | None = None
    fields: tuple[str, ...] = ()  # The fields, options or knobs that it is about.

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}" if self.remedy else self.text

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.text}>"


@dataclass(frozen=True, repr=False)
class Entry:
    """A valid record of a log. `seconds` is the mean of its costs, by which TVM ranks it."""

    line: int
    target: str
    template: str
    args: tuple[Any, ...]
    index: int | None
    knobs: Mapping[str, Any]
    seconds: float

    def __str__(self) -> str:
        time = wording.duration(self.seconds) if self.seconds > 0 else f"{self.seconds} s"
        return f"line {self.line:,}: {self.template}, config {self.index}, {time}"

    def __repr__(self) -> str:
        return f"<Record on {self}>"


def listed(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each once, with those of a kind together, and only the first few of each kind."""
    by_kind: dict[str, list[Finding]] = {}
    for one in dict.fromkeys(findings):
        by_kind.setdefault(one.kind, []).append(one)
    for kind, found in by_kind.items():
        if (rest := len(found) - MOST_OF_A_KIND) > 1:
            found[MOST_OF_A_KIND:] = [Finding(kind, f"There are {rest:,} more of this kind.")]
    return tuple(one for found in by_kind.values() for one in found)


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether `autotvm.apply_history_best` would use a log, and why not."""

    log: str
    asked: str | None  # What the log was held against, in words.
    records: tuple[Entry, ...]  # What TVM takes: one for an op, and one for each layer of a model.
    reasons: tuple[Finding, ...]
    warnings: tuple[Finding, ...]

    @property
    def used(self) -> bool:
        return bool(self.records)

    @property
    def record(self) -> Entry | None:
        return self.records[0] if self.records else None

    @property
    def template(self) -> str | None:
        return self.record.template if self.record else None

    @property
    def headline(self) -> str:
        if any(one.kind == OTHER_TUNER for one in self.reasons):
            return f"{self.log} is another tuner's log, which TVM loads without AutoTVM."
        asked = f" for {self.asked}" if self.asked else ""
        return f"TVM would {'use' if self.used else 'not use'} {self.log}{asked}."

    @property
    def _taken(self) -> str | None:
        if len(self.records) > 1:
            return f"It takes {len(self.records):,} records, the first from {self.record}."
        return f"It takes {self.record}." if self.record else None

    def to_dict(self) -> dict[str, Any]:
        records = [dataclasses.asdict(one) for one in self.records]
        first = {"template": self.template, "record": records[0] if records else None}
        return {"used": self.used, **first, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        lines = [self.headline, *filter(None, [self._taken])]
        for title, findings in (("Reasons", self.reasons), ("Warnings", self.warnings)):
            lines += ["", f"{title}:"] if findings else []
            for one in findings:
                lines += [f"  {one.kind}: {one.text}", *[f"    {one.remedy}"] * bool(one.remedy)]
        # A log's own words must not steer a terminal.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def __repr__(self) -> str:
        kinds = ", ".join(dict.fromkeys(one.kind for one in self.reasons))
        found = f"used, {self.record}" if self.used else f"ignored ({kinds})"
        if len(self.records) > 1:
            found = f"used, {len(self.records):,} records"
        warnings = f"; {wording.count(len(self.warnings), 'warning')}" if self.warnings else ""
        return f"<Verdict: {found}{warnings}>"

    def _repr_html_(self) -> str:
        title = markup.tag("p", markup.tag("b", self.headline), " ", self._taken)
        return markup.join(title, _html("Reasons", self.reasons), _html("Warnings", self.warnings))


def _html(title: str, findings: tuple[Finding, ...]) -> markup.Html | None:
    items = [
        markup.tag("li", one.text, " ", one.remedy and markup.tag("i", one.remedy))
        for one in findings
    ]
    return markup.join(markup.tag("p", title), markup.tag("ul", *items)) if items else None


# Advice that several findings share.
_COPY = "tvm-workbench log LOG --out NEW"

REWRITE = f"Write a copy that TVM reads: {_COPY}"
SEPARATE = f"Keep only AutoTVM's: {_COPY} --only autotvm"
CONVERT = f"Convert it: {_COPY} --convert"
PAST_CONVERTING = "Tune it again: converting would leave no usable record."
