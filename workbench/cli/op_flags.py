"""An op's fields as flags, and back."""

import argparse
import runpy
import traceback
from pathlib import Path

from workbench import ops, wording
from workbench.errors import InputError


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add(parser: argparse.ArgumentParser, kind: type[ops.Op]) -> None:
    for field in kind.fields():
        flags, dest = dict.fromkeys([_flag(field.name), f"--{field.name}"]), f"op_{field.name}"
        listed = f" ({', '.join(field.options)})" if field.options else ""
        default = "" if field.required else f"; by default {field.default}"
        help = (field.help + listed + default).removeprefix("; ").replace("%", "%%")
        if field.is_flag:
            parser.add_argument(*flags, dest=dest, nargs="?", const=True, metavar="BOOL", help=help)
            parser.add_argument(
                _flag(f"no_{field.name}"),
                dest=dest,
                action="store_const",
                const=False,
                help=None if field.default else argparse.SUPPRESS,
            )
        else:
            metavar = field.name.upper()
            parser.add_argument(
                *flags, dest=dest, required=field.required, metavar=metavar, help=help
            )


def read(options: argparse.Namespace) -> ops.Op:
    kind = ops.OPS[options.op]
    given = {field.name: getattr(options, f"op_{field.name}") for field in kind.fields()}
    return kind(**{name: value for name, value in given.items() if value is not None})


def spelled(op: ops.Op) -> str:
    words = [op.name]
    for name, value in op._given().items():
        if isinstance(value, bool):
            words.append(_flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple):
            words += [_flag(name), ("x" if name in op.inputs else ",").join(map(str, value))]
        else:
            words += [_flag(name), str(value)]
    return " ".join(words)


def load(word: str) -> str:
    """Runs the file of `FILE.py:NAME`, which registers a user's op. Returns the name."""
    file, _, name = word.rpartition(":")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError("op", f"there is no file {path}")
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise InputError("op", f"{where}: {type(error).__name__}: {error}") from None
    name = getattr(defined.get(name), "name", name)
    if name not in ops.OPS:
        raise InputError(
            "op", f"{path} does not register it: {wording.unknown('op', name, ops.OPS)}"
        )
    return name
