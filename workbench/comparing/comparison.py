"""`wb.compare`, and what it returns."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench import upward, wording
from workbench.comparing import answers, entries, storage
from workbench.comparing.contest import Contest
from workbench.comparing.record import Form, Record, Text
from workbench.errors import InputError, UnavailableError
from workbench.kernels.diff import changes
from workbench.ops import Op, functions
from workbench.runs import Run, reader
from workbench.runs.header import Budget, positive
from workbench.tasks import Task
from workbench.tasks.devices import devices_of
from workbench.tuning import options

DEFAULT_TRIALS = 64
_MOST_SEEDS = 100


def compare(
    forms: Any,
    target: object = None,
    *,
    args: Any = None,
    reference: Any = None,
    trials: int | None = None,
    seconds: float | None = None,
    seeds: int | Sequence[int] = 1,
    gpus: Sequence[int] | None = None,
    out: reader.PathLike | None = None,
    resume: reader.PathLike | None = None,
) -> Comparison:
    """Checks that several forms compute the same thing, and tunes them in turns. Returns at once.

    `forms` is a list, or a dict by name, of TE functions, templates, tasks or ops. One op alone
    means its AutoTVM templates against Ansor. `args` go to each function, and `reference` is a
    numpy function of the inputs. Each form gets `seeds` searches, each of `trials` (by default 64)
    or `seconds`. A list of seeds names them. `resume` is the folder of a stopped comparison of
    these forms, which goes on with its own budget and seeds.
    """
    budget = Budget(seconds, DEFAULT_TRIALS if trials is seconds is None else trials)
    chosen = _seeds(seeds)
    listed = entries.read(forms, args, reference)
    resolved = entries.target_of(listed, target)
    devices = devices_of(resolved, gpus)
    if resume is not None:
        if (trials, seconds, out, seeds) != (None, None, None, 1):
            raise InputError("resume", "keeps its own budget, seeds and folder; leave those out")
        record = Comparison.open(resume).record
        _check_resumable(record)
        if (names := [form.name for form in record.forms]) != [entry.name for entry in listed]:
            raise InputError("forms", f"that comparison is of {', '.join(names)}")
        if record.device != devices[0].name:
            problem = f"its times are from the {record.device}, not the {devices[0].name}"
            raise InputError("resume", problem)
        return Comparison(record, Contest(record, listed, resolved, devices))
    first = listed[0].computes
    one_op = isinstance(first, Op) and all(entry.computes == first for entry in listed)
    record = Record(
        storage.claim(out),
        [Form(entry.name) for entry in listed],
        devices[0].name,
        budget,
        chosen,
        time.time(),
        subject=str(first) if one_op else None,
    )
    storage.save(record)
    return Comparison(record, Contest(record, listed, resolved, devices))


def _check_resumable(record: Record) -> None:
    if record.job.busy or any(run.job.is_elsewhere for form in record.forms for run in form.runs):
        raise InputError("resume", "this comparison is still going")
    if record.state == "finished" or record.is_recording:
        raise InputError("resume", "this comparison has finished")


def _seeds(given: Any) -> list[int]:
    if not isinstance(given, list | tuple | range):
        if (count := positive("seeds", given, int)) > _MOST_SEEDS:
            raise InputError("seeds", f"is how many searches each form gets, at most {_MOST_SEEDS}")
        return [options.seed_from(None) for _ in range(count)]
    whole = 0 < len(given) <= _MOST_SEEDS and all(type(one) is int and one >= 0 for one in given)
    if not whole or len(set(given)) < len(given):
        wanted = "a count, or different whole numbers from zero up"
        raise InputError("seeds", f"needs {wanted}, not {wording.quoted(given)}")
    return list(given)


class Comparison:
    """Forms of one computation, side by side. `print` it for the answers in words."""

    def __init__(self, record: Record, contest: Contest | None = None) -> None:
        self.record, self.job, self._contest = record, record.job, contest

    @classmethod
    def open(cls, path: reader.PathLike, forms: Any = None) -> Comparison:
        """A saved comparison, or a recording by its name. It needs no TVM, and executes nothing.

        With its `forms`, the kernel of any trial can be shown, and not only each form's best.
        """
        given = list(forms.values()) if isinstance(forms, Mapping) else forms
        if not (given is None or isinstance(given, list | tuple | Op)):
            raise InputError("forms", f"needs a list or a dict, not {wording.quoted(forms)}")
        listed = () if isinstance(given, Op) else given or ()
        held = (one.function if isinstance(one, Task) else one for one in listed)
        own = list(filter(functions.is_function, held))

        names = set(map(functions.name_of, own))

        def open_run(folder: Path) -> Run:
            named = reader.read_header(folder).tasks[0].name in names
            try:
                return reader.open_run(folder, own if named else ())
            except InputError as error:
                raise InputError("forms", error.problem) from None

        return cls(storage.load(storage.find(path), open_run))

    @property
    def forms(self) -> dict[str, Form]:
        """Each has `problems`, `runs`, `best`, `seconds` and `stages`."""
        return {form.name: form for form in self.record.forms}

    @property
    def winner(self) -> str | None:
        """The form that is clearly faster than every other, once the comparison has finished."""
        ranking = self.record.ranking
        return ranking.winner if ranking else None

    @property
    def state(self) -> str:
        """running, finished, stopped, failed or interrupted."""
        return self.record.state

    @property
    def device(self) -> str:
        return self.record.device

    @property
    def folder(self) -> Path:
        return self.record.folder

    def stop(self) -> None:
        """Keeps the trials so far. Their budgets are unequal, so there is no verdict."""
        self.job.stop()

    def resume(self) -> Comparison:
        """Gives each form of a stopped comparison the rest of its budget. Returns at once."""
        _check_resumable(self.record)
        if self._contest is None:
            how = f"wb.compare(forms, resume={str(self.folder)!r})"
            raise InputError("resume", f"a saved comparison holds no code; go on with {how}")
        self._contest.start()
        return self

    def wait(self, timeout: float | None = None) -> Comparison:
        """Blocks until it has ended or `timeout` has passed. An interrupt stops it."""
        self.job.wait(timeout, lambda: self.record.problem)
        return self

    def diff(self, first: str, second: str, show: str = "schedule") -> str:
        """The lines that differ between two forms' best "schedule", "loops", "tir" or "kernel"."""
        old, new = self.texts(first, second, show)
        return changes(old.text, new.text)

    def texts(self, first: str, second: str, show: str) -> tuple[Text, Text]:
        if show not in storage.TEXTS:
            raise InputError("show", wording.unknown("text", show, storage.TEXTS))
        for field, name in (("first", first), ("second", second)):
            if name not in self.forms:
                raise InputError(field, wording.unknown("form", name, self.forms))
            if "tir" not in self.forms[name].texts:
                raise UnavailableError(f"{name} has no best kernel to show.")
        old, new = self.forms[first].texts, self.forms[second].texts
        if show in old.keys() & new.keys() and old[show].language == new[show].language:
            return old[show], new[show]
        return old["tir"], new["tir"]  # A template has no other text of its schedule.

    def __str__(self) -> str:
        return answers.text(self.record)

    def __repr__(self) -> str:
        record = self.record
        kind = "Recorded comparison" if record.is_recording else "Comparison"
        forms, outcome = wording.count(len(record.forms), "form"), answers.outcome(record)
        return f"<{kind} of {forms} on {record.device}: {outcome}>"

    def _ipython_display_(self, **_: Any) -> None:
        upward.widgets.show_comparison(self)
