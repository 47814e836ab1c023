"""What TVM itself makes of a log's lines, targets and templates."""

import inspect
import logging
from collections.abc import Sequence
from typing import Any, TypedDict
from unittest import mock

import tvm
from tvm import autotvm
from tvm.autotvm.task.task import TASK_TABLE

from workbench.engine import wire, worker
from workbench.engine.relay import loops, templates, user_objects
from workbench.engine.relay.extraction import EXTRACT_SECONDS
from workbench.errors import UnavailableError
from workbench.space import Knob
from workbench.space.knob import frozen

SPACE_SECONDS = 10


class Decoded(TypedDict, total=False):
    error: str
    target: str
    name: str
    args: Any
    index: int
    knobs: dict[str, Any]
    seconds: float


class Filed(TypedDict, total=False):
    error: str
    keys: list[str]
    model: str


def decode_lines(lines: list[str]) -> list[Decoded | None]:
    """For each, the error that loading raises, or the record that it keeps, or None."""
    logging.getLogger("autotvm").disabled = True
    with mock.patch.object(autotvm.record, "Target", str):  # `read_targets` judges those.
        return list(map(_decoded, lines))


def _decoded(line: str) -> Decoded | None:
    try:
        if (pair := autotvm.record.decode(line)) is None:
            return None
        trial, result = pair
        if result.error_no != 0:
            return None
        hash(trial.task.workload)
        return {
            "target": trial.target,
            "name": str(trial.task.name),
            "args": trial.task.args,
            "index": trial.config.index,
            "knobs": dict(templates.config_of(trial.config)),
            "seconds": float(trial.config.cost),
        }
    except Exception as error:
        return {"error": wire.cause(error)}


def read_targets(texts: list[str]) -> list[Filed]:
    """Each as a log's reader takes it: the keys and the model that it is filed under."""
    return list(map(_read_target, texts))


def _read_target(text: str) -> Filed:
    try:
        target = tvm.target.Target(text.replace("-target", "-mtriple"))
    except Exception as error:
        cause = wire.cause(error).split("Error: ")[-1].split(". Candidates are")[0]
        return {"error": cause.split('"]: ')[-1].lstrip(": ").split(". Target creation")[0]}
    return {"keys": list(map(str, target.keys)), "model": str(target.model)}


def parameters_of(names: list[str]) -> dict[str, list[str]]:
    """What each of TVM's own templates calls its arguments. Other names are left out."""
    known = {name: TASK_TABLE[name] for name in names if name in TASK_TABLE}
    return {name: _parameters(template) for name, template in known.items()}


def _parameters(template: Any) -> list[str]:
    function = getattr(template, "fcustomized", None) or getattr(template, "fcompute", None)
    listed = inspect.signature(function).parameters.values() if function else ()
    names = [one.name for one in listed if one.kind is one.POSITIONAL_OR_KEYWORD]
    return names if getattr(template, "fcustomized", None) else names[1:]  # TOPI's take the config.


def knobs_of(name: str, args: Sequence[Any], target: str) -> Sequence[Knob]:
    with worker.work_limit(SPACE_SECONDS):
        task = autotvm.task.create(name, frozen(args), target.replace("-target", "-mtriple"))
        return templates.space_of(task).knobs


def described(task: Any) -> tuple[dict[str, Any], list[str]]:
    """A task of the user's process as a run would store it, and the names of its arguments."""
    stored = user_objects.as_stored(task, templates.space_of(task).knobs)
    return stored, _parameters(task.func)


def rebuild_task(name: str, args: Sequence[Any], target: str) -> loops.Explained:
    if name not in TASK_TABLE:
        raise UnavailableError(
            f"TVM has no template called {name}. It may belong to the program that wrote this "
            "log, and a log holds no code."
        )
    with worker.work_limit(EXTRACT_SECONDS), worker.memory_limit():
        try:
            task = autotvm.task.create(name, frozen(args), target)
        except Exception as error:
            problem = f"Today's {name} does not take this workload. {wire.cause(error)}"
            raise UnavailableError(problem) from None
        return loops.explained(task)
