"""`engine`: which Python each engine runs in, and installing the one that needs its own."""

import argparse
import contextlib
import platform
import sys
from typing import Any

from workbench import folders, notices
from workbench.cli import output
from workbench.engine import installer, interpreters, launcher, pins
from workbench.engine.interpreters import ENGINES
from workbench.errors import UnavailableError
from workbench.ops import user_code


def ensure(engine: str) -> None:
    """Installs the engine if someone at a terminal agrees. Otherwise raises, with the remedy."""
    if not interpreters.is_ready(engine) and sys.stdin and sys.stdin.isatty() and _agrees(engine):
        installer.install_engine(engine)
    interpreters.python_for(engine)


def _agrees(engine: str) -> bool:
    if not sys.stderr.isatty():
        return False
    pins.check_platform()
    question = (
        f"The {engine} engine ({ENGINES[engine]}) is not installed.\n"
        f"It takes {pins.cost()}, in {folders.engines()}.\nInstall it now? [y/N] "
    )
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _state(engine: str) -> dict[str, Any]:
    python = problem = None
    try:
        python = interpreters.python_for(engine) or sys.executable
    except UnavailableError as error:
        problem = str(error)
    own = interpreters.own(engine)
    return {
        "name": engine,
        "description": ENGINES[engine],
        "ready": problem is None,
        "python": python,
        "chosen_by": own and own.chosen_by.strip("`"),
        "problem": problem,
    }


def _finish(options: argparse.Namespace, line: str, **more: object) -> int:
    if options.json:
        output.print_json(_state(options.name) | more)
    else:
        print(line)
    return 0


def _note_own(engine: str) -> None:
    if own := interpreters.own(engine):
        notices.notify(
            f"The {engine} engine still runs in {own.python}, chosen by {own.chosen_by}. "
            f"To change that, {own.way_back}."
        )


def engine(options: argparse.Namespace) -> int:
    """List the engines, install one, or point one at a Python of your own."""
    states = [_state(name) for name in ENGINES]
    if options.json:
        output.print_json(states)
        return 0
    for state in states:
        chosen = f", chosen by {state['chosen_by']}" if state["chosen_by"] else ""
        print(f"{state['name']}  {state['description']}")
        print(f"       {state['problem'] or state['python'] + chosen}")
    return 0


def install(options: argparse.Namespace) -> int:
    """Download the relax engine into an environment of its own."""
    if not interpreters.installed():
        notices.notify(f"Installing the {options.name} engine: {pins.cost()}.")
    folder = installer.install_engine(options.name)
    _note_own(options.name)
    line = f"The {options.name} engine is installed in {folder}"
    return _finish(options, line, folder=str(folder))


def remove(options: argparse.Namespace) -> int:
    """Delete the relax engine's environment. A Python of your own is never touched."""
    with contextlib.closing(installer.ProgressLine()) as line:
        removed = installer.remove(options.name, lambda: line.show("Waiting for an install", None))
    _note_own(options.name)
    lines = [f"Removed {one}" for one in removed] or [f"{options.name} is not installed."]
    return _finish(options, "\n".join(lines), removed=[*map(str, removed)])


def use(options: argparse.Namespace) -> int:
    """Run an engine in a Python of your own from now on, after checking it."""
    name, python = options.name, None
    line = f"The {name} engine is back to the workbench's own Python."
    if not options.default:
        try:
            about = launcher.try_out(name, python := interpreters.located(options.python))
        except UnavailableError as error:
            raise UnavailableError(f"The {name} engine was left as it was: {error}") from None
        line = (
            f"The {name} engine now runs in {python}: TVM {about['tvm']} on Python "
            f"{about['python']}. To go back: tvm-workbench engine use {name} --default"
        )
        if caveat := user_code.mismatch(platform.python_version(), about["python"]):
            notices.notify(f"tvm-workbench: warning: {caveat}")
    interpreters.choose(name, python)
    if (own := interpreters.own(name)) and own.python != python:
        _note_own(name)
    return _finish(options, line)
