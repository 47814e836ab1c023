"""Builds a config's library and its sample data, and holds what is known of both."""

import io
import re
from collections.abc import Iterable, Sequence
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

LIBRARY, WEIGHTS, MACHINE_CODE = "library.so", "weights.params", "kernels.cubin"
_ENTRIES = {"graph": "default", "kernel": "kernel", "machine": "vm_load_executable"}
_ENTRIES["model"] = "tvm.graph_executor.create"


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
    # An op's "graph", a whole "model", a template's "kernel", or a program for Relax's "machine".
    form: str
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
    constants: Sequence[Tensor] = ()  # Those in weights.params.
    relative: float = 0.0  # More tolerance, as a share of an output's size plus a typical one's.
    nesting: str | None = None  # Of a PyTorch module's outputs.

    @property
    def entry(self) -> str:
        return _ENTRIES[self.form]

    @property
    def weights(self) -> list[Tensor]:
        """An op's inputs after the first. Nothing tells a template's weights from its data."""
        return [] if self.form in ("kernel", "model") else self.arguments[1:-1]

    @property
    def preparing(self) -> list[Call]:
        """The calls that the data does not reach, and that so need be made only once."""
        if self.form in ("kernel", "model"):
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


def build(
    task: Task, config: Config | None, folder: Path, scratch: Path, samples: bool = True
) -> Library:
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
    if (scratch / WEIGHTS).exists():
        (scratch / WEIGHTS).rename(folder / WEIGHTS)
    if (cuda := found["cuda"]) and cuda["compiled"] and not cuda["problem"]:
        destination.write(folder / MACHINE_CODE, cuda["compiled"].cubin)
    tensors = named(found["tensors"])
    arguments = [one for one in tensors if one.role in ("input", "output")]
    if task.op:
        order = list(task.op.tensors)
        arguments.sort(key=lambda one: order.index(one.name))
        tolerance = _write_example(task.op, arguments, folder) if samples else 0
    else:
        tolerance = found["tolerance"]
        for place, tensor in enumerate(arguments):
            save_sample(tensor, np.load(scratch / f"{place}.npy"), folder)
    return Library(
        found["form"],
        arguments,
        [(function, [tensors[i] for i in places]) for function, places in found["calls"]],
        tolerance,
        found["tvm"],
        found["tvm_folder"],
        found["cuda"],
        copy_runtime(task, folder),
        "the unscheduled compute" if task.lacks_reference else task.checked_against,
        found.get("sources", {}),
        found.get("python"),
        [one for one in tensors if one.role == "constant"],
    )


def named(described: list[LibraryTensor]) -> list[Tensor]:
    words: list[str] = []
    for one in described:
        words.append(unique_word(one.name, words))
    return [Tensor(word=word, **vars(one)) for word, one in zip(words, described, strict=True)]


def save_sample(tensor: Tensor, value: np.ndarray, folder: Path) -> None:
    dtype = "float32" if tensor.dtype == "bfloat16" else tensor.dtype  # numpy's files lack it.
    dtype = "float64" if tensor.role == "output" else dtype
    np.save(saved := io.BytesIO(), np.asarray(value, dtype, order="C"))
    destination.write(folder / tensor.file, saved.getvalue())


def _write_example(op: ops.Op, arguments: list[Tensor], folder: Path) -> float:
    inputs, expected = comparison.example(op)
    values = dict(zip(op.tensors, (*inputs, expected), strict=True))
    for tensor in arguments:
        save_sample(tensor, values[tensor.name], folder)
    return comparison.tolerance(op, expected)


def copy_runtime(task: Task, folder: Path) -> list[str]:
    """A bridge fits only this machine. Another one needs a TVM of its own for its device."""
    if not (task.target.is_gpu and task.target.is_native):
        return []
    files = client.engine(task.engine).runtime_files(kind=task.target.kind)
    for name, path in files:
        destination.write(folder / name, Path(path).read_bytes())
    return [name for name, _ in files]
