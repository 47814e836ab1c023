"""An op's fields as flags, and back."""

import argparse
import sys
from pathlib import Path

from workbench import ops, wording
from workbench.backends import own
from workbench.cli import user_files
from workbench.errors import CodeError, InputError
from workbench.ops import base, functions
from workbench.tasks import Task


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add(parser: argparse.ArgumentParser, kind: type[ops.Op]) -> None:
    for field in kind.fields():
        flags, dest = dict.fromkeys([flag(field.name), f"--{field.name}"]), f"op_{field.name}"
        listed = f" ({', '.join(field.options)})" if field.options else ""
        default = "" if field.required else f"; by default {field.default}"
        help = (field.help + listed + default).removeprefix("; ").replace("%", "%%")
        if field.is_flag:
            parser.add_argument(*flags, dest=dest, nargs="?", const=True, metavar="BOOL", help=help)
            parser.add_argument(
                flag(f"no_{field.name}"),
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
    for name, value in base.given_fields(op).items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, tuple):
            words += [flag(name), ("x" if name in op.inputs else ",").join(map(str, value))]
        else:
            words += [flag(name), str(value)]
    return " ".join(words)


def load(word: str) -> object:
    """Runs the file of `FILE.py:NAME`. Returns its function, or its registered op's name."""
    file, _, name = word.rpartition(":")
    try:
        found = user_files.load(word)
    except InputError as error:
        # A registered op need not be a variable of its file.
        if isinstance(error, CodeError) or not (
            Path(file).expanduser().is_file() and name in ops.OPS
        ):
            raise InputError("op", error.problem) from None
        return _by_value(name)
    if functions.is_function(found) or own.is_tvm_task(found) or isinstance(found, Task):
        return found
    name = getattr(found, "name", name)
    if name not in ops.OPS:
        unknown = wording.unknown("op", name, ops.OPS)
        raise InputError("op", f"it is not a function, and {file} does not register it: {unknown}")
    return _by_value(name)


def _by_value(name: str) -> str:
    """No worker can import the module that a file became, so its classes must travel whole."""
    module = sys.modules.get(ops.OPS[name].__module__)
    if module and module.__spec__ is None and module.__name__ != "__main__":
        del sys.modules[module.__name__]
    return name
