"""Writes a run's best kernel as a folder that needs no workbench."""

import os
from pathlib import Path
from typing import NamedTuple

import workbench
from workbench import notices, wording
from workbench.errors import InputError
from workbench.exporting import choice, destination, library, programs, readme
from workbench.runs import Run
from workbench.targets import host

PathLike = str | os.PathLike[str]


class Export(NamedTuple):
    folder: Path
    files: list[str]
    choice: choice.Choice
    library: library.Library | None  # None for CUDA of the user's own.


def export(run: Run | PathLike, out: PathLike, *, overwrite: bool = False) -> Path:
    """Writes the best kernel as a library, with programs that call and check it.

    `out` must be new or empty. With `overwrite`, files there of the export's names are replaced,
    an earlier export's kernel and log go, and the others stay.
    """
    return write(run, out, overwrite).folder


def write(source: Run | PathLike, out: PathLike, overwrite: bool) -> Export:
    run, folder = _opened(source), destination.checked(out, overwrite)
    chosen = choice.of(run)
    task, target = chosen.trial.task, chosen.trial.task.target
    if own := task.own_export(chosen.trial.config):
        return _write_own(
            own | {"README.md": readme.of_own(chosen, own)}, chosen, folder, overwrite
        )
    with destination.staged(folder, overwrite) as (new, scratch):
        built = library.build(task, chosen.config, new, scratch)
        texts = programs.texts(built, target, chosen.threads) | _log_of(run, chosen)
        texts["README.md"] = readme.text(chosen, built)
        for name, text in texts.items():
            destination.write(new / name, text.encode("utf-8", "surrogateescape"))
        files = sorted(file.name for file in new.iterdir())
    if chosen.unchecked:
        notices.notify(f"This export is not checked. {chosen.unchecked} Its programs check it.")
    if built.cuda and built.cuda["problem"]:
        notices.notify(f"The export has no standalone.cu, because {built.cuda['problem']}.")
    if not target.is_native:
        notices.notify(f"The library is for {target.machine}. Copy the folder to such a machine.")
    elif missing := host.lacking(target.features):
        lacks = f"This processor lacks {', '.join(missing)}"
        notices.notify(f"{lacks}, so the library would die here with an illegal instruction.")
    return Export(folder, files, chosen, built)


def _write_own(
    texts: dict[str, str], chosen: choice.Choice, folder: Path, overwrite: bool
) -> Export:
    with destination.staged(folder, overwrite) as (new, _):
        for name, text in texts.items():
            destination.write(new / name, text.encode("utf-8", "surrogateescape"))
    if chosen.unchecked:
        notices.notify(f"This export is not checked. {chosen.unchecked}")
    return Export(folder, sorted(texts), chosen, None)


def _log_of(run: Run, chosen: choice.Choice) -> dict[str, str]:
    """A log of several files keeps their names, since TVM finds them by those."""
    backend = chosen.trial.task.backend
    beside = backend.log_files(chosen.trial.task)
    line = "" if chosen.loss else backend.log_line(run.header, chosen.trial)
    return beside | {backend.log_name if beside else "best.log": line}


def _opened(source: object) -> Run:
    if isinstance(source, str | os.PathLike):
        source = workbench.open(source)
    if not isinstance(source, Run):
        raise InputError("run", f"needs a run or its folder, not {wording.quoted(source)}")
    return source
