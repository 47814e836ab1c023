"""Holds the kernel of a user's function to its reference, or else to its unscheduled compute."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tvm

from workbench.engine import client, opened, worker
from workbench.engine.measurements import failure
from workbench.engine.messages import Built, BuiltOwn, TaskSpec
from workbench.engine.opened import Call, Opened
from workbench.engine.outcome import Outcome, State, build_failure
from workbench.engine.relay import (
    formula,
    functions,
    kernel_builds,
    module_files,
    own_probes,
    schedules,
)
from workbench.errors import InvalidConfigError, UnavailableError
from workbench.space import Config


def write_example(task: TaskSpec, config: Config | None, scratch: str) -> str:
    """The file of the inputs and the expected outputs. It is kept for the run's later checks.

    A template's compute is taken from its untuned config, so that a knob which changes the result
    is caught, unless this config changes the shapes of its arguments.
    """
    seconds = 120 + task["flop"] / 5e7
    with worker.work_limit(seconds):
        tensors = schedules.whole(task, config)[1]
        try:
            plain = schedules.whole(task, None)[1]
        except (InvalidConfigError, tvm.TVMError, LookupError, ValueError, TypeError):
            plain = tensors
        plain = plain if _layout(plain) == _layout(tensors) else tensors
        # A knob may choose a way that rounds more, such as Winograd's.
        plans = filter(None, map(own_probes.plan, (plain, tensors)))
        plan = max(plans, key=lambda one: (one.noise, one.rounds), default=None)
        name = hashlib.sha256(json.dumps([task, _layout(tensors), repr(plan)]).encode()).hexdigest()
        if (file := Path(scratch, f"example-{name[:24]}")).exists():
            return str(file)
        expect = formula.standard(plain, task["reference"])
        made = formula.example(plain, expect)
    with worker.work_limit(seconds * (plan.runs if plan else 1)):
        own_probes.write(str(file), plan, made.inputs, expect)
    partial = file.with_name(f"{os.getpid()}-{file.name}")
    made.save(partial)
    return str(partial.replace(file))


def compute_differs_from_reference(task: TaskSpec, seconds: float) -> bool:
    with worker.work_limit(seconds), tempfile.TemporaryDirectory() as folder:
        tensors = schedules.whole(task, None)[1]
        return evaluate(tensors, task["reference"], str(Path(folder, "example"))) is not None


def evaluate(tensors: list[tvm.te.Tensor], reference: str | None, path: str) -> str | None:
    """Saves what the compute gives with no schedule, and says how that differs from a reference."""
    expect, whose = formula.standard(tensors, reference), "the reference's"
    example = formula.example(tensors, expect)
    own_probes.write(path, own_probes.plan(tensors), example.inputs, expect)
    if not reference:
        example.save(path)
        return None
    run = formula.unscheduled(tensors)
    actual = run(example.inputs)
    formula.Example(example.inputs, actual, example.sum_length).save(path)
    return example.mismatch(actual, whose) or own_probes.problem(path, example.inputs, run, whose)


def _layout(tensors: list[tvm.te.Tensor]) -> list[tuple[tuple[int, ...], str, bool]]:
    return [(functions.shape_of(t), str(t.dtype), functions.is_input(t)) for t in tensors]


def build_own(
    task: TaskSpec, config: Config | None, folder: str, seconds: float
) -> Built | Outcome:
    try:  # In another worker, so that its death is not taken for the kernel's fault.
        example = client.relay.write_example(task, config, str(Path(folder).parent))
    except client.WorkerDiedError as death:
        raise UnavailableError(f"working out what it should give failed. {death}") from None
    target = tvm.target.Target(task["target"])
    try:
        with worker.work_limit(seconds), kernel_builds.generating(target), target:
            schedule, tensors = schedules.whole(task, config)
            module = tvm.build(schedule, tensors, target, name="main")
        library = module_files.export(module, Path(folder, "kernel"))
    except Exception as error:
        return build_failure(error)
    whose = "the reference's" if task["reference"] else "the unscheduled compute's"
    layout = _layout(tensors)
    return BuiltOwn(
        libraries=[library],
        tensors=[(list(shape), dtype) for shape, dtype, _ in layout],
        runs=2 + own_probes.runs(example),
        example=example,
        whose=whose,
        is_input=[is_input for _, _, is_input in layout],
    )


def run_own(bench: Opened, seconds: float, built: BuiltOwn) -> Outcome:
    path, whose = built.example, built.whose
    example = formula.Example.load(path)
    try:
        arguments = [tvm.nd.empty(shape, dtype, bench.handle) for shape, dtype in built.tensors]
        inputs = [a for a, is_input in zip(arguments, built.is_input, strict=True) if is_input]
        outputs = [a for a, is_input in zip(arguments, built.is_input, strict=True) if not is_input]
        call = Call([bench.load(built.libraries[0])], "main", arguments)

        def feed(values: Sequence[np.ndarray]) -> None:
            blanks = (opened.unwritten(one.shape, one.dtype) for one in outputs)
            for array, value in zip([*inputs, *outputs], [*values, *blanks], strict=True):
                array.copyfrom(value)

        def run(values: Sequence[np.ndarray]) -> list[np.ndarray]:
            with bench.interlude(seconds):
                feed(values)
                bench.run_once(call)
                return list(map(opened.to_numpy, outputs))

        with bench.aside():
            problem = example.mismatch(run(example.inputs), whose)
            if problem := problem or own_probes.problem(path, example.inputs, run, whose):
                return Outcome(State.WRONG, problem)
        with bench.alone(seconds):
            feed(example.inputs)  # A GPU is faster on zeros.
            took = bench.time(call, "op", None)
    except Exception as error:
        return failure(error)
    return Outcome(State.OK, timing=took)
