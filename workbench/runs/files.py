"""Reads files that may be damaged, and writes them so that a crash leaves no half."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import msgspec

from workbench import wording
from workbench.errors import DamageError, InputError, StorageError

MAX_FILE_BYTES = 2**30
NONSENSE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ArithmeticError)


def read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise StorageError(
                f"{path} is larger than the limit of {wording.size(MAX_FILE_BYTES)}."
            )
        data = path.read_bytes()
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from error
    return data.decode(json.detect_encoding(data), errors="replace")


def parse(text: str) -> Any:
    """Less the halves of characters that JSON can spell and no file takes."""
    if "\\ud" in text.lower():
        return json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    return json.loads(text)


@contextlib.contextmanager
def document(path: Path, format_name: str, newest: int, kind: str) -> Iterator[Any]:
    """A JSON file of ours. Whatever nonsense the block meets in it is reported as damage."""
    text = read(path)
    try:
        stored = parse(text)
        if stored.get("format") != format_name:
            raise StorageError(f"{path} was not written by TVM Workbench.")
        if stored["version"] > newest:
            raise StorageError(
                f"{path} is in {kind} format {stored['version']}, and this release reads "
                f"up to format {newest}. Update TVM Workbench."
            )
        yield stored
    except NONSENSE as error:
        raise StorageError(f"{path} is damaged: {fault(error)}.") from error


def fault(error: Exception) -> str:
    """In a user's words. Python's own would name its types."""
    if isinstance(error, json.JSONDecodeError):
        if not error.doc.strip():
            return "it is empty"
        cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        return "it is cut short" if cut else f"it is not JSON from character {error.pos + 1:,} on"
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        return f"a field has a wrong value ({str(error).replace('`', '').replace('$.', '')})"
    is_ours = isinstance(error, DamageError | InputError)
    return str(error) if is_ours else "a field has a wrong value"


def replace(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb", buffering=0) as file:
            append(file, text)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def append(file: IO[bytes], text: str) -> None:
    data, size = text.encode(), os.fstat(file.fileno()).st_size
    try:
        while data:
            data = data[file.write(data) :]
    except OSError:
        file.truncate(size)  # Half a line would spoil the next one too.
        raise
