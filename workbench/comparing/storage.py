"""A comparison's folder: one JSON file, the bests' code, and a run for each form and seed."""

import dataclasses
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench import folders
from workbench.comparing.record import Form, Record, Text
from workbench.errors import DamageError, InputError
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
    with files.trying_to(f"create a comparison in {out or folders.runs()}"):
        if out is None:
            return files.new_folder("comparison")
        folder = Path(out).expanduser().absolute()
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError("out", f"{folder} is not empty; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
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
    with files.trying_to(f"write to {record.folder}"):
        for form in record.forms:
            for what, one in form.texts.items():
                files.replace(_form_folder(record, form) / f"{what}.txt", one.text)
        files.replace(record.folder / FILE, json.dumps(stored, indent=1) + "\n")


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
        for form, one in zip(record.forms, stored["forms"], strict=True):
            for what in (what for what in TEXTS if one["languages"].get(what) in LANGUAGES):
                text = files.read(_form_folder(record, form) / f"{what}.txt")
                form.texts[what] = Text(one["languages"][what], text)
    for form, one in zip(record.forms, stored["forms"], strict=True):
        form.runs = [open_run(run_folder(record, form, seed)) for seed in range(one["runs"])]
        for run in form.runs:
            run.is_recording = record.is_recording
    return record


def _record(folder: Path, stored: dict[str, Any]) -> Record:
    budget = Budget(**stored["budget"])
    if budget.trials is budget.seconds is None:
        raise DamageError("it has no budget")
    return Record(
        folder=folder,
        forms=list(map(_form, stored["forms"])),
        device=str(stored["device"]),
        budget=budget,
        seeds=list(map(int, stored["seeds"])),
        started=stored["started"],
        versions=stored["versions"],
        subject=stored["subject"],
        state=stored["state"] if stored["state"] in _ENDINGS else "interrupted",
        problem=stored["problem"],
        checked=bool(stored["checked"]),
        tied=bool(stored["tied"]),
        is_recording=folder.parent == RECORDINGS,
    )


def _form(stored: dict[str, Any]) -> Form:
    if len(stored["times"]) > stored["runs"]:
        raise DamageError("a form has more final times than runs")
    return Form(
        name=stored["name"],
        problems=stored["problems"],
        stages=tuple(Stage(**{k: frozen(v) for k, v in one.items()}) for one in stored["stages"]),
        standard=stored["standard"] and str(stored["standard"]),
        alike=stored["alike"],
        remarks=stored["remarks"],
        times=stored["times"],
    )
