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
from workbench.engine.outcome import Outcome, State
from workbench.errors import EngineError, InputError, UnavailableError
from workbench.exporting import destination, library
from workbench.exporting.library import Library
from workbench.models import kept
from workbench.runs import Run
from workbench.targets import linkers
from workbench.targets.device import Device
from workbench.tuning.end_to_end import EndToEnd


class Made(NamedTuple):
    library: Library
    log: str
    standing: Outcome | str  # Its check, or why there was none.


def build(run: Run, folder: Path, given: object = None) -> Made:
    outline, task = run.header.model, run.tasks[0]
    assert outline is not None
    assert run.model is not None
    if run.job.searching:
        raise InputError("run", "it is still running; wait for it or stop it, then export")
    run.job.idle.wait()
    linkers.command(task.target)  # Says what is missing.
    model = (given is None and run.job.model) or kept.find(outline, run.folder, given)
    device = _device(run)
    whole = EndToEnd(
        model, task.target, device if isinstance(device, Device) else None, client.Scope(RELAY)
    )
    winners = (one.best for one in run.model.layers if one.best)
    records = [task.backend.log_line(run.header, trial) for trial in winners]
    if isinstance(built := whole.build(records), Outcome):
        raise EngineError(f"{outline.name} could not be built: {built.reason}")
    reference = whole.reference()
    if reference.outputs is None:
        raise InputError("run", f"nothing could check an export of it. {reference.problem}")
    standing = (
        device if isinstance(device, str) else whole.judged(whole.run(built), reference.outputs)
    )
    if isinstance(standing, Outcome) and standing.state is not State.OK:
        raise InputError(
            "run", f"the built model cannot be used. {standing.state.label}: {standing.reason}"
        )
    if isinstance(standing, str) and run.model.verified is False:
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
        cuda=CudaParts(source="", launches=[], hosts={}, problem=problem)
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
    return Made(made, "".join(records), standing)


def _device(run: Run) -> Device | str:
    """Or why it cannot be checked here. An address that a run holds is not contacted for this."""
    task = run.tasks[0]
    if task.target.remote:
        return f"Its device is at {task.target.remote}."
    try:
        if (device := task.devices()[0]).kind == "cuda":
            client.relay.prepare_cuda()
    except UnavailableError as error:
        return f"{str(error).partition('. ')[0].rstrip('.')}."
    return device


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
