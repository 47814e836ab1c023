"""Puts a folder's files in place all together, or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from workbench import wording
from workbench.errors import InputError, StorageError

# Not every export has these. Left from an earlier one, they would pass for the new kernel's.
_OF_ONE_KERNEL = ["standalone.cu", "kernels.cubin", "kernel.cu", "kernel.tir", "best.log"]
_OF_ONE_KERNEL += ["database_workload.json", "database_tuning_record.json"]
_OF_ONE_KERNEL += ["graph.json", "weights.params", "torch.json", "torch_module.py"]


def checked(out: object, overwrite: bool) -> Path:
    if not isinstance(out, str | os.PathLike) or not os.fspath(out) or "\0" in str(out):
        raise InputError("out", f"needs a folder's name, not {wording.quoted(out)}")
    folder = Path(os.path.expanduser(out)).absolute()
    if not os.path.isdir(existing := _nearest_existing(folder)):
        raise InputError("out", f"{existing} is not a folder")
    with _writing(folder):
        if existing == folder and not overwrite and any(folder.iterdir()):
            raise _occupied(folder)
    return folder


@contextlib.contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Gives one folder whose files go to `folder` if the block succeeds, and one for scratch."""
    near = _nearest_existing(folder)  # On the same file system, so that moving is renaming.
    with _writing(folder), tempfile.TemporaryDirectory(prefix=".exporting-", dir=near) as root:
        new, scratch, old = (Path(root, name) for name in ("new", "scratch", "old"))
        for one in (new, scratch, old):
            one.mkdir()
        yield new, scratch
        if folder.is_dir():
            _merge(new, folder, old, overwrite)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            new.rename(folder)


def write(file: Path, data: bytes) -> None:
    """The system names a file that it cannot open, and not one that it cannot fill."""
    try:
        file.write_bytes(data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None


def _merge(new: Path, folder: Path, old: Path, overwrite: bool) -> None:
    moves = []
    try:
        for place in _outdated(folder) if overwrite else ():
            moves.append((place.rename(old / place.name), place))
        for file in sorted(new.iterdir()):
            place = folder / file.name
            if os.path.lexists(place):
                if not overwrite:  # It appeared during the build.
                    raise _occupied(folder)
                if place.is_dir():
                    raise InputError("out", f"{place} is a folder, where the export has a file")
                moves.append((place.rename(old / file.name), place))
            moves.append((file.rename(place), file))
    except BaseException:
        for moved, origin in reversed(moves):
            moved.rename(origin)
        raise


def _outdated(folder: Path) -> list[Path]:
    """Of an earlier export, the files that its own README names."""
    if not all((folder / name).is_file() for name in ("README.md", "find_tvm.sh")):
        return []
    said = (folder / "README.md").read_text(errors="replace")
    return [folder / n for n in _OF_ONE_KERNEL if f"`{n}`" in said and (folder / n).is_file()]


def _nearest_existing(folder: Path) -> Path:
    return next(one for one in (folder, *folder.parents) if os.path.lexists(one))


def _occupied(folder: Path) -> InputError:
    return InputError("out", f"{folder} is not empty; choose another, or pass overwrite=True")


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failed = Path(error.filename or folder)
        # A staged file is called by the name that it was to have.
        place = folder / failed.name if failed.parent.name in ("new", "scratch") else folder
        raise StorageError(f"Cannot write {place}: {error.strerror or error}.") from None
