import argparse
import dataclasses
from collections.abc import Callable
from typing import Any

from workbench import ignoring, ops
from workbench.cli import common, devices, models, op_flags
from workbench.errors import InputError

_TARGET = "cpu, gpu, a preset or a TVM target string; by default the log's own"


def _op(options: argparse.Namespace) -> tuple[Any, InputError | None]:
    """Shapes in the wrong layout are one of the answers here, and not bad input."""
    if options.op is None:
        return None, None
    if options.op == models.NAME:
        options.target = devices.target(options) or ignoring.own_target(options.log)
        return models.chosen(options), None
    try:
        return op_flags.read(options), None
    except InputError as error:
        if error.fix is None or "These look like" not in error.problem:
            raise
        return error.fix, error


def why(options: argparse.Namespace) -> int:
    """Say whether TVM would use a tuning log, and every reason why not."""
    op, slip = _op(options)
    verdict = ignoring.why_ignored(options.log, op, devices.target(options))
    if slip:
        text = f"The op cannot be built as it was given: {slip.problem}."
        remedy = f"The rest of this answer is for {op_flags.spelled(op)}."
        reasons = ignoring.Finding("layout", text, remedy, ("layout",)), *verdict.reasons
        verdict = dataclasses.replace(verdict, asked="the op as given", records=(), reasons=reasons)
    if options.json:
        common.print_json(verdict.to_dict())
    else:
        print(verdict)
    return 0 if verdict.used else 1


def _add_shared(parser: argparse.ArgumentParser, **default: Any) -> None:
    parser.add_argument("--target", help=_TARGET, **default)
    devices.add_flags(parser, **default)
    parser.add_argument("--json", action="store_true", help="print one JSON document", **default)


def add_commands(add: Callable[[str, Any], argparse.ArgumentParser]) -> None:
    parser = add("why", why)
    parser.add_argument("log", metavar="LOG", help="a tuning log, or a run's folder")
    _add_shared(parser)
    by_op = parser.add_subparsers(dest="op", metavar="OP", help="what is built; optional")
    texts = {name: op.__doc__ for name, op in ops.OPS.items()}
    for name, text in (texts | {models.NAME: "A whole model, from an ONNX file."}).items():
        one = op_flags.add_parser(by_op, name, text)
        _add_shared(one, default=argparse.SUPPRESS)  # They may also come before OP.
        if name == models.NAME:
            models.add_flags(one)
        else:
            op_flags.add(one, ops.OPS[name])
