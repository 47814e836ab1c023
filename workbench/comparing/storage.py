"""A comparison's folder: one JSON file, the bests' code, and a run for each form and seed."""

import dataclasses
import itertools
import json
import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench import folders
from workbench.comparing.form import Form, Text
from workbench.comparing.record import Record
from workbench.errors import DamageError, InputError, StorageError
from workbench.kernels.kernel import LANGUAGES
from workbench.kernels.stages import Stage
from workbench.runs import Run, files, reader, schema
from workbench.runs.header import Budget
from workbench.space.knob import frozen

FORMAT, VERSION, FILE = "tvm-workbench-comparison", 1, "comparison.json"
RECORDINGS = Path(__file__).parent / "recordings"
TEXTS = ("schedule", "loops", "tir", "kernel")
_ENDINGS = ("finished", "stopped", "failed")


def claim(out: reader.PathLike | None) -> Path:
    stem = time.strftime("%Y%m%d-%H%M%S-comparison")
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    try:
        if out is None:
            folder = next(path for name in names if not (path := folders.runs() / name).exists())
        elif (folder := Path(out).expanduser().absolute()).is_dir() and any(folder.iterdir()):
            raise InputError("out", f"{folder} is not empty; choose another folder")
        folder.mkdir(parents=True, exist_ok=out is not None)
    except OSError as error:
        where = out or folders.runs()
        raise StorageError(f"Cannot create a comparison in {where}: {error.strerror}.") from error
    return folder


def _form_folder(record: Record, form: Form) -> Path:
    """Made from the name and never read from the file, which therefore cannot point elsewhere."""
    name = re.sub(r"[^\w-]+", "_", form.name, flags=re.ASCII).strip("_")[:40]
    return record.folder / f"{record.forms.index(form) + 1}-{name}"


def run_folder(record: Record, form: Form, seed: int) -> Path:
    return _form_folder(record, form) / f"seed-{seed + 1}"


def save(record: Record) -> None:
    known = ["device", "seeds", "started", "versions", "subject", "state", "problem"]
    known += ["checked", "tied"]
    stored = {"format": FORMAT, "version": VERSION} | {key: getattr(record, key) for key in known}
    stored |= {"budget": vars(record.budget), "forms": list(map(_stored, record.forms))}
    try:
        for form in record.forms:
            for what, one in form.texts.items():
                files.replace(_form_folder(record, form) / f"{what}.txt", one.text)
        files.replace(record.folder / FILE, json.dumps(stored, indent=1) + "\n")
    except OSError as error:
        raise StorageError(f"Cannot write to {record.folder}: {error.strerror}.") from error


def _stored(form: Form) -> dict[str, Any]:
    return {
        "name": form.name,
        "problems": form.problems,
        "remarks": form.remarks,
        "standard": form.standard,
        "alike": form.alike,
        "runs": len(form.runs),
        "times": form.times,
        "stages": list(map(dataclasses.asdict, form.stages)),
        "languages": {what: one.language for what, one in form.texts.items()},
    }


def find(path: reader.PathLike) -> Path:
    given = Path(path).expanduser().absolute()
    for folder in (given.parent if given.name == FILE else given, folders.runs() / path):
        if (folder / FILE).is_file():
            return folder
    shipped = sorted(one.parent.name for one in RECORDINGS.glob(f"*/{FILE}"))
    if path in shipped:
        return RECORDINGS / path
    problem = f"has no {FILE} in it" if given.exists() else "does not exist"
    offer = f". The recordings are: {', '.join(shipped)}" * bool(shipped)
    raise InputError("path", f"{given} {problem}{offer}")


def load(folder: Path, open_run: Callable[[Path], Run]) -> Record:
    with files.document(folder / FILE, FORMAT, VERSION, "comparison") as stored:
        schema.check_document(stored)
        record = _record(folder, stored)
        counts = [int(one["runs"]) for one in stored["forms"]]
        for form, one in zip(record.forms, stored["forms"], strict=True):
            for what in (what for what in TEXTS if one["languages"].get(what) in LANGUAGES):
                text = files.read(_form_folder(record, form) / f"{what}.txt")
                form.texts[what] = Text(one["languages"][what], text)
    for form, count in zip(record.forms, counts, strict=True):
        form.runs = [open_run(run_folder(record, form, seed)) for seed in range(count)]
        for run in form.runs:
            run.is_recording = record.is_recording
    return record


def _record(folder: Path, stored: dict[str, Any]) -> Record:
    budget = Budget(**stored["budget"])
    if budget.trials is budget.seconds is None:
        raise DamageError("it has no budget")
    return Record(
        folder,
        list(map(_form, stored["forms"])),
        str(stored["device"]),
        budget,
        list(map(int, stored["seeds"])),
        float(stored["started"]),
        dict(stored["versions"]),
        stored["subject"] and str(stored["subject"]),
        stored["state"] if stored["state"] in _ENDINGS else "interrupted",
        stored["problem"] and str(stored["problem"]),
        bool(stored["checked"]),
        bool(stored["tied"]),
        is_recording=folder.parent == RECORDINGS,
    )


def _form(stored: dict[str, Any]) -> Form:
    times = [list(map(float, seed)) for seed in stored["times"]]
    if not all(0 < one < math.inf for seed in times for one in seed):
        raise DamageError("a time is not a positive number")
    if len(times) > stored["runs"]:
        raise DamageError("a form has more final times than runs")
    return Form(
        str(stored["name"]),
        list(map(str, stored["problems"])),
        stages=tuple(Stage(**{k: frozen(v) for k, v in one.items()}) for one in stored["stages"]),
        standard=stored["standard"] and str(stored["standard"]),
        alike=list(map(str, stored["alike"])),
        remarks=list(map(str, stored["remarks"])),
        times=times,
    )
