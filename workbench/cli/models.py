"""A model's file in the place of OP."""

import argparse
import contextlib
import os
import shlex
from collections.abc import Sequence
from typing import Any

from workbench import notices, ops, wording
from workbench.cli import devices
from workbench.errors import InputError, UnavailableError
from workbench.models import Layer, ModelTasks, layer
from workbench.models.extraction import extract_model
from workbench.models.shapes import MissingSizesError
from workbench.runs.model_result import ModelResult
from workbench.tasks.devices import devices_of

NAME = "model"
HELP = "A whole model, from an ONNX or .pt2 file. The word model can be left out."


def is_file(word: str) -> bool:
    is_named_so = ".onnx" in word.lower() or word.lower().endswith(".pt2")
    return word not in (*ops.OPS, NAME) and (is_named_so or os.path.exists(word))


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="FILE")
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="a dynamic dimension, as in batch=1, or an input, as in x=1x3x224x224; repeatable",
    )


def chosen(options: argparse.Namespace) -> ModelTasks:
    shapes = {}
    for given in options.shape:
        name, _, size = given.rpartition("=")
        if not name:
            raise InputError("shape", f"needs NAME=SIZE, such as batch=1, not {given!r}")
        shapes[name.strip()] = size
    try:
        return extract_model(options.model, devices.target(options), shapes)
    except MissingSizesError as error:
        flags = (shlex.quote(f"{key}={'x'.join(map(str, n))}") for key, n in error.example.items())
        raise InputError("shape", f"{error.what}. Add: --shape {' --shape '.join(flags)}") from None
    except InputError as error:
        raise (InputError("shape", error.problem) if error.field == "shapes" else error) from None


def measure_if_possible(tasks: ModelTasks) -> None:
    with contextlib.suppress(UnavailableError):
        devices_of(tasks.target)
        notices.notify(f"Timing {wording.count(len(tasks.layers), 'layer')}, untuned")
        tasks.measure()


def rows(layers: list[Layer], rest: Sequence[layer.Rest] = ()) -> list[tuple[str, ...]]:
    columns = layer.columns(layers, rest)
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def layer_document(one: Layer) -> dict[str, Any]:
    names = ("description", "count", "share", "share_of", "untuned_seconds", "steady")
    return {"layer": one.number} | {name: getattr(one, name) for name in names}


def result_document(model: ModelResult) -> dict[str, Any]:
    def tuned(one: Layer) -> dict[str, Any]:
        best = one.best and {
            "seconds": one.best.seconds,
            "config": one.best.config.index,
            "task": one.best.task.label,
            "verified": one.best.verified,
        }
        return layer_document(one) | {"trials": one.trials, "best": best}

    names = ("name", "shapes", "before", "after", "estimated_seconds", "verified", "reference")
    found = {name: getattr(model, name) for name in (*names, "notes")}
    rest = [one._asdict() for one in model.rest]
    return found | {"layers": list(map(tuned, model.layers)), "rest": rest}
