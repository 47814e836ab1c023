"""`wb.extract`, for an op or for a model."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from workbench import backends, ops
from workbench.backends import own
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.engine import agreement
from workbench.errors import InputError
from workbench.models import shapes as sizing
from workbench.models import sources
from workbench.models.layer import Outline
from workbench.models.model_tasks import Imported, ModelTasks
from workbench.models.sources import Scratch, Source
from workbench.ops import base, functions
from workbench.space import Space
from workbench.space.knob import frozen
from workbench.targets import Target
from workbench.tasks import Task, TaskList, fit, target_resolver
from workbench.tasks.backend import Subject

_Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def extract(
    op: Any,
    target: object = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    args: Sequence[Any] | Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tuner: str | None = None,
    engine: str | None = None,
) -> TaskList:
    """The tasks of an op or of a model: one for each implementation of each distinct layer.

    A template or a TE function of your own gives one task, as does an AutoTVM or Ansor task.
    It is called with `args`, and `reference` computes its outputs from its inputs as numpy arrays.
    With `tuner="ansor"`, an op or a template gives the auto-scheduler's task instead.
    With `engine="relax"`, or `tuner="metaschedule"`, an op gives the task that Relax extracts.

    A model is the path of an ONNX file, an `onnx.ModelProto`, a Relay module or function, or a pair
    of one and its `params`. `shapes` gives its dynamic dimensions: by their names, or as the whole
    shapes of inputs. It may also be a PyTorch module with example inputs in `args`, an
    `ExportedProgram`, or the path of a `.pt2` file.

    `target` is "cpu", "gpu", a name such as "h100", or any TVM target. By default it is this
    machine's GPU, or else its CPU.
    """
    subject = subject_of(op)
    backend = backends.chosen(engine, tuner, subject)
    if subject == "function":
        _refuse("a model", shapes=shapes, params=params)
        target = op.target if target is None and own.is_tvm_task(op) else target
        return TaskList([backend.task_of_function(own.function_of(op, args, reference), target)])
    _refuse("a function of your own", reference=reference)
    if subject == "model":
        return extract_model(sources.open_model(op, params, args), target, shapes)
    _refuse("a function of your own", args=args)
    if isinstance(op, ModelTasks):
        raise InputError("op", "these are a model's tasks already; to tune it, call tasks.tune()")
    fit.check_op(op)
    _refuse("a model, not an op", shapes=shapes, params=params)
    return backend.extract(op, target)


def subject_of(given: object) -> Subject:
    """What a user has given in the place of an op."""
    if own.is_tvm_task(given):
        return "function"
    if sources.is_model(given):
        return "model"
    return "function" if functions.is_function(given) else "op"


def _refuse(whose: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(name, f"{'are' if name.endswith('s') else 'is'} for {whose}")


def extract_model(model: Any, target: object, shapes: object = None) -> ModelTasks:
    source = sources.open_model(model)
    fixed = tuple(sizing.resolve(source.inputs, shapes).items())
    resolved = target_resolver.resolve(target)
    imported = import_model(source, fixed)
    for dtype in imported.dtypes:
        resolved = target_resolver.fit_for(resolved, dtype)
    tasks, descriptions = _tasks(imported, source.name, resolved)
    outline = Outline(
        source.name, dict(fixed), descriptions, imported.digest, source.file, source.nesting
    )
    return ModelTasks(tasks, outline, imported)


@lru_cache(maxsize=4)
def import_model(source: Source, shapes: _Shapes) -> Imported:
    scratch, fixed = Scratch(), dict(shapes)
    relay = sources.relay_for(source.name)
    read = relay.import_onnx if source.kind == "onnx" else relay.import_relay
    found = read(source.path, source.name, {k: list(v) for k, v in shapes}, scratch.path)
    inputs = [one | {"dims": fixed[one["name"]]} for one in source.inputs]
    references: tuple[str, ...]
    references = agreement.ONNX_REFERENCES if source.kind == "onnx" else (agreement.PLAIN_BUILD,)
    if source.nesting:
        references = (agreement.PYTORCH,)
        shutil.copy(Path(source.path).with_name(agreement.EXPECTED), scratch.path)
    return Imported(
        scratch,
        references=references,
        inputs=inputs,
        dtypes=tuple(found["dtypes"]),
        made=frozenset(found["made"]),
        digest=found.get("digest"),
    )


@lru_cache(maxsize=4)
def _tasks(
    imported: Imported, name: str, target: Target
) -> tuple[tuple[Task, ...], tuple[str, ...]]:
    layers = sources.relay_for(name).model_layers(imported.scratch.path, name, target.tvm)
    if not layers:
        raise InputError(
            "model",
            f"{name} has no layer with a template for {target.label}. "
            "AutoTVM tunes convolutions and matrix products",
        )
    tasks = []
    for number, layer in enumerate(layers):
        op = ops.from_dict(layer["op"]) if layer["op"] else None
        tasks += [
            AutoTvmTask(
                one["spec"]["name"],
                op,
                target,
                Space(tuple(one["knobs"])),
                float(op.flop if op else one["spec"]["flop"]),
                frozen(one["spec"]["args"]),
                default,
                layer=number,
                count=layer["count"],
                moved_bytes=base.streamed_bytes(op) if op else None,
            )
            for one, default in layer["tasks"]
        ]
    return tuple(tasks), tuple(layer["description"] for layer in layers)
