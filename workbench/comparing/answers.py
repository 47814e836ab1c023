"""A comparison's four answers in words, for the view and the command line alike."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from workbench import wording
from workbench.comparing import curves
from workbench.comparing.record import Form, Record
from workbench.kernels.stages import Stage
from workbench.runs import failures
from workbench.runs.history import CLEAR_WIN

QUESTIONS = (
    "Do they compute the same thing?",
    "Which is fastest?",
    "Do they converge?",
    "What became of each intermediate?",
)
FAILURES = "Which trials failed?"
_FEWEST_TRIALS = 8  # Two for each quarter.
_ADDED = re.compile(r".+\.(shared|local|global|rf|repl|wmma\.\w+)")  # As TVM names its caches.
_STANDARDS = {
    None: "there was no other form to compare its output with",
    "reference": "matches the reference",
    "numpy": "its best kernels are checked against numpy",
}


def _and(names: Iterable[str]) -> str:
    *most, last = names
    return f"{', '.join(most)} and {last}" if most else last


def _more(ratio: float) -> str:
    return f"{ratio - 1:.{int(ratio < 1.1)}%}" if ratio < 1.995 else f"{ratio:.1f}×"


def caption(record: Record) -> str:
    trials, seconds = record.budget.trials, record.budget.seconds
    limits = [trials and wording.count(trials, "trial"), seconds and f"{seconds:g} s"]
    budget = f"{' or '.join(one for one in limits if one)} for each form"
    seeds = wording.count(len(record.seeds), "seed")
    device = f"{'recorded' if record.is_recording else 'measured'} on {record.device}"
    return " · ".join(filter(None, [record.subject, budget, seeds, device]))


def outcome(record: Record) -> str:
    if not (ranking := record.ranking):
        return record.state
    if len(ranking.seconds) == 1:
        return f"only {ranking.level[0]} has a time"
    if ranking.winner:
        return f"{ranking.winner} is fastest" + ("" if ranking.over_seeds else ", on one seed")
    some = f" between {_and(ranking.level)}" * (len(ranking.level) < len(ranking.seconds))
    return f"no clear difference{some}"


def sameness(record: Record) -> str:
    if not record.checked:
        return "Checking…" if record.running else "The checks did not finish."
    good = [form.name for form in record.tuned if form.standard]
    bad = [form.name for form in record.forms if form.problems]
    if len(good) == len(record.forms):
        return "Yes, on the same random data."
    if not record.tuned:
        if record.tied:
            return "No. Nothing shows which is right, so none is tuned. Give a reference to decide."
        return "No form passed the checks, so none is tuned."
    agree = f"{_and(good)} agree on the same random data." if len(good) > 1 else ""
    left_out = f"{_and(bad)} {'is' if len(bad) == 1 else 'are'} not tuned." if bad else ""
    return " ".join(filter(None, ["Not all." if bad else "Not known for all.", agree, left_out]))


def findings(form: Form) -> list[str]:
    """What the checks say of one form, beyond that it agrees with the rest."""
    alike = [f"gives the same as {_and(form.alike)}"] if form.alike else []
    if form.problems:
        return [*form.problems, *alike]
    passed = [_STANDARDS[form.standard]] if form.standard in _STANDARDS else []
    return [*passed, *form.remarks]


def verdict(record: Record) -> str:
    if not (ranking := record.ranking):
        if record.running:
            return "The verdict comes when every form has had its budget."
        return record.problem or f"No verdict: it was {record.state} before the final timing."
    (first, least), *rest = ranking.seconds.items()
    if not rest:
        return f"Only {first} has a time: {wording.duration(least)}."
    slower = [name for name, _ in rest if name not in ranking.level]
    if ranking.winner:
        ratio = rest[0][1] / least
        behind = f"{_more(ratio)} {'longer' if ratio < 1.995 else 'as long'}"
        return f"{first} is fastest, at {wording.duration(least)}; {rest[0][0]} takes {behind}."
    ratio = ranking.seconds[ranking.level[-1]] / least
    if ratio < CLEAR_WIN:
        why = "too little to matter"
    elif ranking.over_seeds:
        why = "which the luck of so few seeds could explain"
    else:
        why = "which the noise of timing could explain"
    said = f"No clear difference between {_and(ranking.level)}: {_more(ratio)} apart, {why}."
    return said + (f" Clearly slower: {_and(slower)}." if slower else "")


def basis(record: Record) -> str | None:
    """What the verdict rests on, and what it does not."""
    if not (ranking := record.ranking):
        return None
    what = "whole ops, with any packing" if record.whole_ops else "kernels"
    said = f"The bests were timed again in turns, as {what}."
    if ranking.over_seeds:
        return f"{said} Each time is the geometric mean over seeds, and its range is theirs."
    return f"{said} With one seed the search's luck is not measured: another may change the order."


def time_rows(record: Record) -> list[tuple[str, str, str, str, str]]:
    """Each tuned form's name, time, range, ratio to the fastest, and trials."""
    ranking, rows = record.ranking, []
    for form in sorted(record.tuned, key=lambda form: form.seconds or float("inf")):
        trials = form.trials
        failed = sum(trial.failed for trial in trials)
        counts = wording.count(len(trials), "trial") + f", {failed:,} failed" * bool(failed)
        if ranking and (seconds := ranking.seconds.get(form.name)):
            spread = " to ".join(dict.fromkeys(map(wording.duration, ranking.ranges[form.name])))
            ratio = f"{seconds / min(ranking.seconds.values()):.2f}×"
            rows.append((form.name, wording.duration(seconds), spread, ratio, counts))
        else:
            so_far = None if ranking else form.curve(ended=True).at(1)
            shown = f"{wording.duration(so_far)} so far" if so_far else "no time"
            rows.append((form.name, shown, "", "", counts))
    return rows


def convergence(record: Record) -> str:
    lines = {form.name: form.curve(ended=True) for form in record.tuned if form.seconds}
    if not (end := curves.gap(lines.values(), 1)):
        if record.running:
            return "The curves are judged at the end."
        return "This needs two forms that have used their whole budget."
    if min(len(line.middle) for line in lines.values()) < _FEWEST_TRIALS:
        return f"With under {_FEWEST_TRIALS} trials for a form, that cannot be said."
    moments = {"after a quarter of the budget": 0.25, "after half": 0.5, "at the end": 1.0}
    gaps = {when: gap for when, at in moments.items() if (gap := curves.gap(lines.values(), at))}
    start = next(iter(gaps.values()))
    if end < CLEAR_WIN:
        trend = "Yes."
    elif len(gaps) == 1:
        trend = "Too few valid trials to say."
    elif end - 1 < (start - 1) * 2 / 3:
        trend = "They draw closer."
    elif (ranking := record.ranking) and len(ranking.level) == len(lines):
        trend = "The curves end apart, though the final times do not clearly differ."
    else:
        trend = "Not within this budget."
    spans = _and(f"{_more(gap)} {when}" for when, gap in gaps.items())
    gains = {name: line.late_gain for name, line in lines.items()}
    moving = [
        f"{name} (by {gain:.0%})" if gain else name
        for name, gain in gains.items()
        if gain is None or gain > 1 - 1 / CLEAR_WIN
    ]
    late = f"{_and(moving)} still improved" if moving else "none improved by more than 3%"
    scope = " The curves are of kernels as tuned, which may leave packing out." * record.whole_ops
    return (
        f"{trend} While tuning, the gap from fastest to slowest was {spans}. "
        f"In the last quarter, {late}.{scope}"
    )


def fate(stages: Sequence[Stage]) -> str:
    """What a best schedule did with each stage between the inputs and the outputs."""
    if not stages:
        return "its stages are not known."
    own = [one for one in stages if one.place not in ("input", "output")]
    said = [
        f"{one.name} is inlined, so its {wording.size(one.whole_bytes)} are never stored"
        if one.place == "inlined"
        else f"{one.name} is {one.where}, and takes {one.takes}"
        for one in own
        if not _ADDED.fullmatch(one.name)
    ]
    added = [one.name for one in own if _ADDED.fullmatch(one.name)]
    rest = f" The schedule adds {_and(added)}." if added else ""
    return f"{'; '.join(said) or 'it has no intermediate of its own'}.{rest}"


def failure_rows(record: Record) -> list[tuple[str, str, str]]:
    """A form's name, how many of its trials failed in one way, and the reason."""
    return [
        (form.name, f"{len(one.trials):,} {one.state.label}", one.reason)
        for form in record.tuned
        for one in failures.breakdown(form.trials)
    ]


def text(record: Record) -> str:
    def named(rows: Iterable[Sequence[str]]) -> list[str]:
        return [f"  {name}: {' · '.join(filter(None, rest))}" for name, *rest in rows]

    checks = [(f.name, said) for f in record.forms if record.checked for said in findings(f)]
    parts = [
        [sameness(record), *named(checks)],
        [verdict(record), *named(time_rows(record)), *filter(None, [basis(record)])],
        [convergence(record)],
        named((form.name, fate(form.stages)) for form in record.tuned if form.best),
        named(failure_rows(record)),
    ]
    titled = zip([*QUESTIONS, FAILURES], parts, strict=True)
    blocks = ["\n".join([title, *map(_wrapped, lines)]) for title, lines in titled if lines]
    return "\n\n".join([caption(record), *blocks])


def _wrapped(line: str) -> str:
    indent = " " * (6 if line.startswith(" ") else 2)
    return "\n".join(
        textwrap.fill(part, 100, initial_indent=indent if i else "  ", subsequent_indent=indent)
        for i, part in enumerate(line.splitlines())
    )
