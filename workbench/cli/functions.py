"""A user's template or TE function in the place of OP, and the command that checks one."""

import argparse
import ast
from collections.abc import Callable
from typing import Any

from workbench import wording
from workbench.cli import common, devices, user_files
from workbench.errors import InputError
from workbench.models import extract
from workbench.tasks import Task, TaskList, bounds_check

NAME = "FILE.py:FUNCTION"
HELP = "An AutoTVM template of your own, a TE function that returns its tensors, or a task."


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--args", metavar="TUPLE", help="its arguments, as Python literals")
    add_reference(parser)


def add_reference(parser: argparse.ArgumentParser) -> None:
    text = "computes the outputs from the inputs, as numpy arrays"
    parser.add_argument("--reference", metavar="FILE.py:NAME", help=text)


def add_compute(parser: argparse.ArgumentParser) -> None:
    text = "the function that was tuned, since a run or a log holds no code; repeatable"
    parser.add_argument("--compute", action="append", default=[], metavar=NAME, help=text)


def loaded(word: str | None, flag: str) -> Any:
    try:
        return None if word is None else user_files.load(word)
    except InputError as error:
        raise InputError(flag, error.problem) from None


def computes(options: argparse.Namespace) -> list[Any] | None:
    return [loaded(word, "compute") for word in options.compute] or None


def literals(text: str | None) -> Any:
    try:
        return None if text is None else ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError):
        wanted = "Python literals, as in \"(512, 'float32')\""
        raise InputError("args", f"needs {wanted}, not {wording.quoted(text)}") from None


def chosen(options: argparse.Namespace, tuner: str | None) -> TaskList:
    if isinstance(options.function, Task):
        for name in ("args", "reference", "target"):
            if getattr(options, name) is not None:
                raise InputError(name, "is the task's own, and cannot be changed here")
        return TaskList([options.function])
    args = literals(options.args)
    reference = loaded(options.reference, "reference")
    target = devices.target(options)
    return extract(options.function, target, args=args, reference=reference, tuner=tuner)


def check(options: argparse.Namespace) -> int:
    """Prove that a TE function reads only inside its tensors, or show where it does not."""
    args = literals(options.args)
    result = bounds_check.check(user_files.load(options.function), args)
    if options.json:
        common.print_json(result.to_dict())
    else:
        print(result)
    return 0 if result.ok else 1


def add_commands(add: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add("check", check)
    parser.add_argument("function", metavar="FILE.py:FUNCTION", help="it returns its tensors")
    parser.add_argument("--args", metavar="TUPLE", help="its arguments, as Python literals")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
