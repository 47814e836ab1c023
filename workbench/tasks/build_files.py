"""Writes a task's kernel to a file that TVM's runtime loads, on this machine or another."""

from __future__ import annotations

import os
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench import notices, ops, wording
from workbench.engine import client
from workbench.errors import InputError, InvalidConfigError, StorageError
from workbench.search import faults
from workbench.space import Config
from workbench.targets import Target, linkers

if TYPE_CHECKING:
    from workbench.tasks.task import Task

SUFFIXES = (".o", ".tar", ".so")


def build(
    task: Task,
    config: int | Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str],
    overwrite: bool = False,
) -> Path:
    """The whole op, with the weights as an input. The suffix of `out` chooses the format."""
    path = _destination(out, overwrite)
    _check_target(task.target)
    if task.backend.object_files > 1 and path.suffix == ".o":
        several = f"the {task.engine} engine builds several object files"
        raise InputError("out", f"{several}; write a .tar or a .so")
    chosen = None if config is None else task.space.config(config)
    if chosen and (fault := faults.of_config(task.name, chosen)):
        raise InvalidConfigError(fault)
    linker = linkers.command(task.target) if path.suffix == ".so" else []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the destination, so that the file appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".building-", dir=path.parent) as folder:
            objects = _write_objects(task, chosen, Path(folder).absolute())
            made = _packaged(objects, path.suffix, linker)
            path.touch(exist_ok=overwrite)  # Another may have taken the name meanwhile.
            made.replace(path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _destination(out: object, overwrite: bool) -> Path:
    if not isinstance(out, str | os.PathLike) or "\0" in str(out):
        raise InputError("out", f"needs a file's name, such as conv.tar, not {wording.quoted(out)}")
    path = Path(os.path.expanduser(out))
    if path.suffix not in SUFFIXES:
        raise InputError("out", f"{path} must end in .o, .tar or .so, which chooses the format")
    if os.path.isdir(path):
        raise InputError("out", f"{path} is a folder")
    if os.path.lexists(path) and not overwrite:
        raise InputError("out", f"{path} exists; choose another name, or ask to overwrite it")
    return path


def _check_target(target: Target) -> None:
    if target.kind not in ("llvm", "cuda", "opencl"):
        raise InputError("target", f"files are built for llvm, cuda and opencl, not {target.kind}")
    if target.family == "mali" and target.host is None:
        notices.notify(
            f"This target has no -host, so the file is for a {target.machine} processor. "
            'The target "mali" has a 64-bit Arm host.'
        )


def _write_objects(task: Task, config: Config | None, folder: Path) -> list[Path]:
    try:
        written = client.engine(task.engine).write_objects(
            task=task.for_engine(),
            config=config,
            op=ops.pack(task.op) if task.op else None,
            folder=str(folder),
        )
    except client.WorkerDiedError as death:
        raise InvalidConfigError(f"TVM could not build it. {death}") from None
    return list(map(Path, written))


def _packaged(objects: list[Path], suffix: str, linker: list[str]) -> Path:
    *others, code = objects
    made = code.with_suffix(suffix)
    if suffix == ".tar":
        with tarfile.open(made, "w:gz") as archive:  # TVM unpacks a .tar with `tar -xf`.
            for one in objects:
                archive.add(one, one.name)
    elif suffix == ".so":
        linkers.link([*linker, *map(str, others)], code, made)
    return made
