"""The `export` command."""

import argparse
import shlex
from collections.abc import Callable
from typing import Any

from workbench import wording
from workbench.cli import common, functions
from workbench.errors import InputError, WorkbenchError
from workbench.runs import Run, opener


def export(options: argparse.Namespace) -> int:
    """Write a run's best kernel or its model as a library, with C++ and Python that call it."""
    from workbench import exporting
    from workbench.exporting import readme

    try:
        made = exporting.write(
            run := _opened(options), options.out, options.overwrite, options.model
        )
    except InputError as error:
        if error.field in ("out", "task", "compute", "model"):
            raise
        raise WorkbenchError(f"RUN: {error.problem}") from None
    chosen, target = made.choice, run.tasks[0].target
    if options.json:
        found: dict[str, Any] = {"out": str(made.folder), "files": made.files}
        if chosen:
            config = None if chosen.config is None else chosen.config.index
            found |= {"task": chosen.trial.task.name, "config": config, "tuned": not chosen.loss}
        if chosen and made.library:
            found |= {
                "entry": made.library.entry,
                "functions": readme.signatures(made.library.calls),
            }
        common.print_json(found | {"checked": not made.unchecked})
        return 0
    if chosen and not chosen.loss:
        which = "a config, not checked," if made.unchecked else "the best config"
        what = f"{which} of {wording.printable(chosen.trial.task.name)}"
    else:
        what = ("the untuned op" if chosen else "the model") + ", not checked" * bool(
            made.unchecked
        )
    print(f"Exported {what}: {', '.join(made.files)}")
    command = f"make -C {shlex.quote(str(made.folder))}"
    if not target.is_native:
        command = "run `make TVM_DIR=/path/to/tvm` in its folder, on that machine"
    if made.library:
        print(f"To build, run and check it: {command}")
    return 0


def _opened(options: argparse.Namespace) -> Run:
    task = int(options.task) if options.task and options.task.isdecimal() else options.task
    run = opener.open_any(options.run, task=task, compute=functions.computes(options))
    common.ensure(run.tasks[0].engine)
    return run


def add_commands(add: Callable[[str, Any], argparse.ArgumentParser]) -> None:
    parser = add("export", export)
    parser.add_argument("run", metavar="RUN", help="its folder or name, or a log")
    parser.add_argument("--task", help="of a log with several: its place or its label")
    parser.add_argument("--out", metavar="DIR", required=True, help="a new or empty folder")
    parser.add_argument("--overwrite", action="store_true", help="replace files of the same names")
    parser.add_argument("--model", metavar="FILE", help="a model's file, if it has moved")
    functions.add_compute(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
