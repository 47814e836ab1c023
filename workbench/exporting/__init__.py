"""Writes a run's best kernel, or its model, as a folder that needs no workbench."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import workbench
from workbench import notices, wording
from workbench.engine import pytorch
from workbench.engine.interpreters import RELAY
from workbench.errors import InputError, UnavailableError
from workbench.exporting import choice, destination, library, models, programs, readme
from workbench.models.sources import Scratch
from workbench.runs import Run
from workbench.runs.reader import PathLike
from workbench.targets import Target, host


class Export(NamedTuple):
    folder: Path
    files: list[str]
    choice: choice.Choice | None  # None for a model.
    library: library.Library | None  # None for CUDA of the user's own.
    unchecked: str | None  # Why it was not checked.


def export(
    run: Run | PathLike, out: PathLike, *, overwrite: bool = False, model: Any = None
) -> Path:
    """Writes the best kernel, or the tuned model, as a library with programs that check it.

    `out` must be new or empty. With `overwrite`, files there of the export's names are replaced,
    an earlier export's kernel and log go, and the others stay. `model` is as in `wb.resume`.
    """
    return write(run, out, overwrite, model).folder


def write(source: Run | PathLike, out: PathLike, overwrite: bool, model: Any = None) -> Export:
    run, folder = _opened(source), destination.checked(out, overwrite)
    if model is not None and not run.model:
        raise InputError("model", "is for a model's run")
    chosen = None if run.model else choice.of(run)
    target = chosen.trial.task.target if chosen else run.tasks[0].target
    with destination.staged(folder, overwrite) as (new, scratch):
        built, texts, unchecked = (
            _of_kernel(run, chosen, new, scratch) if chosen else _of_model(run, new, model)
        )
        _write_texts(texts, new)
        files = sorted(file.name for file in new.iterdir())
    if unchecked:
        notices.notify(
            f"This export is not checked. {unchecked}{' Its programs check it.' * bool(built)}"
        )
    if chosen and built and built.cuda and built.cuda["problem"]:
        notices.notify(f"The export has no standalone.cu, because {built.cuda['problem']}.")
    if built and (problem := _unfit_here(target)):
        notices.notify(problem)
    return Export(folder, files, chosen, built, unchecked)


_Contents = tuple[library.Library | None, dict[str, str], str | None]


def _of_kernel(run: Run, chosen: choice.Choice, folder: Path, scratch: Path) -> _Contents:
    task = chosen.trial.task
    if own := task.own_export(chosen.trial.config):
        return None, own | {"README.md": readme.of_own(chosen, own)}, chosen.unchecked
    built = library.build(task, chosen.config, folder, scratch)
    texts = programs.texts(built, task.target, chosen.threads) | _log_of(run, chosen)
    return built, texts | {"README.md": readme.text(chosen, built)}, chosen.unchecked


def _of_model(run: Run, folder: Path, model: Any) -> _Contents:
    made = models.build(run, folder, model)
    texts = programs.texts(made.library, run.tasks[0].target, made.threads)
    texts |= {"best.log": made.log, "README.md": readme.of_model(run, made)}
    return made.library, texts, made.unchecked


def _write_texts(texts: dict[str, str], folder: Path) -> None:
    for name, text in texts.items():
        destination.write(folder / name, text.encode("utf-8", "surrogateescape"))


def _unfit_here(target: Target) -> str | None:
    if not target.is_native:
        return f"The library is for {target.machine}. Copy the folder to such a machine."
    if missing := host.lacking(target.features):
        lacks = f"This processor lacks {', '.join(missing)}"
        return f"{lacks}, so the library would die here with an illegal instruction."
    return None


def to_torch(run: Run) -> Callable[..., Any]:
    """What an export's `torch_module.load()` gives."""
    if not pytorch.installed():
        raise UnavailableError("This needs PyTorch. Run: pip install torch")
    chosen = None if run.model else choice.of(run)
    task = chosen.trial.task if chosen else run.tasks[0]
    problem = programs.torch_obstacle("graph" if task.engine == RELAY else "machine", task.target)
    if not task.is_generated:
        problem = "its kernel is your own CUDA; export it, and load that with PyTorch's own tools"
    if problem := problem or _unfit_here(task.target):
        raise InputError("run", f"it cannot be called from PyTorch here: {problem}")
    folder, scratch = Scratch(), Scratch()
    if chosen:
        built = library.build(task, chosen.config, Path(folder.path), Path(scratch.path), False)
        threads, unchecked = chosen.threads, chosen.unchecked
    else:
        made = models.build(run, Path(folder.path))
        built, threads, unchecked = made.library, made.threads, made.unchecked
    if unchecked:
        notices.notify(f"This function is not checked. {unchecked}")
    _write_texts(programs.torch_texts(built, task.target, threads), Path(folder.path))
    if task.target.kind == "cuda":
        workbench.enable_cuda()  # Or the folder's copy of the bridge would be a second one.
    from workbench.engine.relay import torch_module

    return torch_module.load(folder.path)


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
