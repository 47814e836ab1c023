"""How a run finds its model again: from the user's file, or from a copy in the run's folder."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any

from workbench.engine.agreement import EXPECTED, ONNX_COPY
from workbench.errors import InputError, StorageError
from workbench.models import extraction, shapes, sources
from workbench.models.layer import Outline
from workbench.models.model_tasks import Imported

_GIVE = "give it as model="


def copy(outline: Outline, model: Imported, folder: Path) -> None:
    """Of a model that has no file. A Relay module is not kept, since it can hold code."""
    files = [Path(model.scratch.path, name) for name in (ONNX_COPY, EXPECTED) if not outline.file]
    try:
        for file in filter(Path.exists, files):
            with file.open("rb") as given, (folder / file.name).open("xb") as kept:
                shutil.copyfileobj(given, kept)
    except OSError as error:
        raise StorageError(
            f"Cannot keep the model as {error.filename or folder}: {error.strerror}."
        ) from None


def lack(outline: Outline, folder: Path | None) -> str | None:
    """Why the model cannot be found, if it cannot."""
    if outline.file:
        return None if Path(outline.file).is_file() else f"{outline.file} is gone; {_GIVE}"
    has_copy = folder and (folder / ONNX_COPY).is_file()
    return None if has_copy else f"this run does not hold {outline.name}; {_GIVE}"


def find(outline: Outline, folder: Path | None, given: Any = None) -> Imported:
    """The model as it was tuned. Raises InputError where it has changed."""
    if given is None and (problem := lack(outline, folder)):
        raise InputError("run", problem)
    if given is None and outline.file is None:
        assert folder is not None
        source = sources.open_model(folder / ONNX_COPY)
        if outline.nesting and (folder / EXPECTED).is_file():
            source = dataclasses.replace(source, nesting=outline.nesting)
    else:
        source = sources.open_model(outline.file if given is None else given)
    changed = InputError(
        "run" if given is None else "model",
        f"{source.name} has changed since this run tuned it; tune it anew, or {_GIVE} as it was",
    )
    try:
        fixed = shapes.resolve(source.inputs, outline.shapes)
    except InputError:
        raise changed from None
    found = extraction.import_model(source, tuple(fixed.items()))
    if outline.digest not in (None, found.digest):
        raise changed
    return found
