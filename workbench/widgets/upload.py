"""A button that copies files from the browser's machine to the kernel's."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from workbench import wording
from workbench.models.sources import MAX_FILE_BYTES
from workbench.widgets import parts

FOLDER = "workbench-models"


class Upload(anywidget.AnyWidget):
    """Each upload gets a folder of its own, so weights keep their names and nothing is replaced."""

    _esm = parts.module("upload")
    title = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        on_file: Callable[[Path], None],
        on_problem: Callable[[str], None],
        folder: str = FOLDER,
        most_bytes: int = MAX_FILE_BYTES,
        title: str = "A .pt2 file, or an ONNX file with any file of its weights",
    ) -> None:
        super().__init__(layout=parts.plain_layout(), title=title)
        self._folder, self._most = folder, most_bytes
        self._on_file, self._on_problem = on_file, on_problem
        self._paths: list[Path] = []
        self.on_msg(self._receive)

    def _receive(self, _widget: object, message: dict[str, Any], buffers: Sequence[bytes]) -> None:
        problem = None
        try:
            if message["step"] == "begin":
                problem = self._begin(message["names"], message["total"])
            elif message["step"] == "piece":
                with self._paths[message["place"]].open("ab") as file:
                    file.write(buffers[0])
            else:
                parts.locked(self._on_file, _model_among(self._paths))
        except OSError as error:
            problem = f"cannot write to {self._folder}: {error.strerror}"
        if problem:
            parts.locked(self._on_problem, problem)
        self.send({"go_on": problem is None})

    def _begin(self, names: Sequence[str], total: int) -> str | None:
        if total > self._most:
            return f"that is {wording.size(total)}, and {wording.size(self._most)} is the most"
        files = [Path(Path(name).name) for name in names]
        stem = _model_among(files).stem
        folders = (Path(self._folder, f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
        folder = next(one for one in folders if not one.exists())
        folder.mkdir(parents=True)
        self._paths = [folder / file for file in files]
        for path in self._paths:
            path.touch()
        return None


def _model_among(paths: Sequence[Path]) -> Path:
    return next((path for path in paths if path.suffix.lower() == ".onnx"), paths[0])
