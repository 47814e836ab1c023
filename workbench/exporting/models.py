"""A tuned model as a library with its weights: the very build that its run checked, if at hand."""

import dataclasses
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from workbench.engine import agreement, client, graphs
from workbench.engine.agreement import Fed
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import CudaParts, LibraryTensor
from workbench.engine.outcome import Outcome, State, Timing
from workbench.errors import EngineError, InputError, UnavailableError
from workbench.exporting import choice, destination, library
from workbench.exporting.library import Library
from workbench.models import kept
from workbench.runs import Run
from workbench.targets import host, linkers
from workbench.tuning.end_to_end import EndToEnd


class Made(NamedTuple):
    library: Library
    log: str
    threads: int | None  # How many a processor ran it on, where that is known.
    timing: Timing | None  # Of the build that passed the check.
    unchecked: str | None  # Or why there was no check.


def build(run: Run, folder: Path, given: object = None) -> Made:
    outline, task = run.header.model, run.tasks[0]
    assert outline is not None
    assert run.model is not None
    if run.job.searching:
        raise InputError("run", "it is still running; wait for it or stop it, then export")
    run.job.idle.wait()
    linkers.command(task.target)  # Says what is missing.
    model = (given is None and run.job.model) or kept.find(outline, run.folder, given)
    try:
        device, unchecked = choice.checking_device(task), None
    except UnavailableError as error:
        device, unchecked = None, choice.first_sentence(error)
    whole = EndToEnd(model, task.target, device, client.Scope(RELAY))
    winners = (one.best for one in run.model.layers if one.best)
    records = [task.backend.log_line(run.header, trial) for trial in winners]
    if isinstance(built := whole.build(records), Outcome):
        raise EngineError(f"{outline.name} could not be built: {built.reason}")
    reference = whole.reference()
    if reference.outputs is None:
        raise InputError("run", f"nothing could check an export of it. {reference.problem}")
    check = whole.judged(whole.run(built), reference.outputs) if device else None
    if check and check.state is not State.OK:
        problem = f"the built model cannot be used. {check.state.label}: {check.reason}"
        raise InputError("run", problem)
    if unchecked and run.model.verified is False:
        raise InputError("run", f"the built model differed from {run.model.reference}")
    shutil.copyfile(built.constants, folder / library.WEIGHTS)
    shutil.copyfile(built.libraries[0], folder / library.LIBRARY)
    destination.write(folder / "graph.json", built.graph.encode())
    described, calls = _tensors(graphs.read(built.graph), model.inputs)
    tensors = library.named(described)
    arguments = [one for one in tensors if one.role in ("input", "output")]
    values = *agreement.sample_inputs(model.inputs).values(), *reference.outputs
    for tensor, value in zip(arguments, values, strict=True):
        library.save_sample(tensor, np.asarray(value), folder)
    about, problem = client.relay.about(), "a whole model is run by TVM's graph executor"
    made = Library(
        form="model",
        arguments=arguments,
        calls=[(name, [tensors[place] for place in places]) for name, places in calls],
        tolerance=0,
        tvm_version=about["tvm"],
        tvm_folder=about["folder"],
        cuda=CudaParts(source="", launches=[], hosts={}, problem=problem, compiled=None)
        if task.target.kind == "cuda"
        else None,
        runtime=library.copy_runtime(task, folder),
        reference=reference.name or "",
        sources={},
        python=None,
        constants=[one for one in tensors if one.role == "constant"],
        relative=agreement.tolerance(model.half),
        nesting=outline.nesting,
    )
    threads = host.threads_in(run.device or "")
    return Made(made, "".join(records), threads, check.timing if check else None, unchecked)


def _tensors(
    graph: graphs.Graph, inputs: list[Fed]
) -> tuple[list[LibraryTensor], list[tuple[str, list[int]]]]:
    """The inputs, the outputs, and then the graph's own. Only inner ones reuse memory."""
    given = {one.name: one for one in graph.tensors if one.role == "input"}
    outer = {one.storage for one in (*given.values(), *(graph.tensors[i] for i in graph.outputs))}
    fed, unused = {one["name"] for one in inputs}, 2 * len(graph.tensors)
    first = [
        given.get(one["name"])
        or LibraryTensor(one["name"], tuple(one["dims"]), one["dtype"], "input", unused + i)
        for i, one in enumerate(inputs)
    ]
    for number, place in enumerate(graph.outputs):
        name = f"output{number}" if graph.outputs[1:] else "output"
        first.append(dataclasses.replace(graph.tensors[place], name=name, role="output"))
    own = [
        dataclasses.replace(
            one,
            name=one.name if one.role == "input" else f"inner{place}",
            role="constant" if one.role == "input" and one.name not in fed else "inner",
            storage=one.storage if one.storage in outer else len(graph.tensors) + planned,
        )
        for place, (one, planned) in enumerate(zip(graph.tensors, graph.planned, strict=True))
    ]
    calls = [(name, [len(first) + place for place in places]) for name, places in graph.calls]
    return [*first, *own], calls
