"""Builds a config's library and its sample data, and holds what is known of both."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workbench import ops, wording
from workbench.engine import client
from workbench.engine.messages import CudaParts, LibraryTensor
from workbench.errors import InvalidConfigError
from workbench.exporting import destination
from workbench.ops import comparison
from workbench.space import Config
from workbench.targets import linkers
from workbench.tasks import Task

LIBRARY = "library.so"
_ENTRIES = {"graph": "default", "kernel": "kernel", "machine": "vm_load_executable"}


@dataclass(frozen=True)
class Tensor:
    name: str  # What `set_input` calls it.
    word: str  # That name, fit for a file or a variable.
    shape: tuple[int, ...]
    dtype: str
    role: str  # "input", "output", "constant", or "inner" between two functions.
    storage: int  # A tensor and its reshapes have the same number.
    value: bytes  # A constant's.

    @property
    def file(self) -> str:
        return f"{'expected_' * (self.role == 'output')}{self.word}.npy"

    def __str__(self) -> str:
        return f"{self.word}: {wording.shape(self.shape) or 'scalar'} {self.dtype}"


Call = tuple[str, list[Tensor]]  # A compiled function, and what it is given.


@dataclass(frozen=True)
class Library:
    form: str  # Relay's "graph", a template's one "kernel", or a program for Relax's "machine".
    arguments: list[Tensor]  # The inputs and the outputs.
    calls: list[Call]  # In the order that they run.
    tolerance: float
    tvm_version: str
    tvm_folder: str
    cuda: CudaParts | None  # As the engine describes it.
    runtime: list[str]  # The files that give TVM its CUDA or OpenCL, in the order they load.
    reference: str  # What gave the expected outputs.
    sources: dict[str, str]  # For people to read, by the names of their files.
    python: str | None  # The engine's, where that is not the user's own.

    @property
    def entry(self) -> str:
        return _ENTRIES[self.form]

    @property
    def weights(self) -> list[Tensor]:
        """An op's inputs after the first. Nothing tells a template's weights from its data."""
        return [] if self.form == "kernel" else self.arguments[1:-1]

    @property
    def preparing(self) -> list[Call]:
        """The calls that the data does not reach, and that so need be made only once."""
        if self.form == "kernel":
            return []
        varying, once = {self.arguments[0].storage, self.arguments[-1].storage}, []
        known = {one.storage for one in self.arguments}
        for function, tensors in self.calls:
            if any(one.storage in varying for one in tensors):
                varying |= {one.storage for one in tensors if not one.value} - known
            else:
                once.append((function, tensors))
            known |= {one.storage for one in tensors}
        return once

    @property
    def computing(self) -> list[Call]:
        return [call for call in self.calls if call not in self.preparing]


def unique_word(name: str, taken: Iterable[str]) -> str:
    """Case is ignored, as some file systems do."""
    word, used = re.sub(r"\W", "_", name, flags=re.ASCII)[:80], {one.lower() for one in taken}
    tries = (word, *(f"{word}_{number}" for number in range(1, len(used) + 1)))
    return next(one for one in tries if one.lower() not in used)


def build(task: Task, config: Config | None, folder: Path, scratch: Path) -> Library:
    """Writes the binaries and the .npy files into `folder`. With no config, the op is untuned."""
    linker = linkers.command(task.target)
    try:
        found = client.engine(task.engine).write_library(
            task=task.for_engine() | {"implementation": None},
            config=config,
            op=ops.pack(task.op) if task.op else None,
            folder=str(scratch),
        )
    except client.WorkerDiedError as death:
        if unwritten := re.search(r"IO failure on output stream: ([\w ]+)", str(death)):  # LLVM's.
            raise OSError(0, unwritten[1], str(folder / LIBRARY)) from None
        raise InvalidConfigError(f"TVM could not build it. {death}") from None
    *others, code = found.get("objects", [str(scratch / "library.o")])
    linkers.link([*linker, *others], Path(code), folder / LIBRARY)
    tensors = _tensors(found["tensors"])
    arguments = [one for one in tensors if one.role in ("input", "output")]
    if task.op:
        order = list(task.op.tensors)
        arguments.sort(key=lambda one: order.index(one.name))
        tolerance = _write_example(task.op, arguments, folder)
    else:
        tolerance = found["tolerance"]
        for place, tensor in enumerate(arguments):
            _save(tensor, np.load(scratch / f"{place}.npy"), folder)
    return Library(
        found["form"],
        arguments,
        [(function, [tensors[i] for i in places]) for function, places in found["calls"]],
        tolerance,
        found["tvm"],
        found["tvm_folder"],
        found["cuda"],
        _copy_runtime(task, folder),
        "the unscheduled compute" if task.lacks_reference else task.checked_against,
        found.get("sources", {}),
        found.get("python"),
    )


def _tensors(described: list[LibraryTensor]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for one in described:
        word = unique_word(one.name, (other.word for other in tensors))
        tensors.append(Tensor(word=word, **vars(one)))
    return tensors


def _save(tensor: Tensor, value: np.ndarray, folder: Path) -> None:
    dtype = "float32" if tensor.dtype == "bfloat16" else tensor.dtype  # numpy's files lack it.
    dtype = "float64" if tensor.role == "output" else dtype
    np.save(saved := io.BytesIO(), np.asarray(value, dtype, order="C"))
    destination.write(folder / tensor.file, saved.getvalue())


def _write_example(op: ops.Op, arguments: list[Tensor], folder: Path) -> float:
    inputs, expected = comparison.example(op)
    values = dict(zip(op.tensors, (*inputs, expected), strict=True))
    for tensor in arguments:
        _save(tensor, values[tensor.name], folder)
    return comparison.tolerance(op, expected)


def _copy_runtime(task: Task, folder: Path) -> list[str]:
    """A bridge fits only this machine. Another one needs a TVM of its own for its device."""
    if not (task.target.is_gpu and task.target.is_native):
        return []
    files = client.engine(task.engine).runtime_files(kind=task.target.kind)
    for name, path in files:
        destination.write(folder / name, Path(path).read_bytes())
    return [name for name, _ in files]
