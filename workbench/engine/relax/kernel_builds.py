"""Turns a config into a library: the kernel as it is tuned, or the whole op as a user builds it."""

import dataclasses
from pathlib import Path
from typing import Any

import tvm
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir import transform

from workbench import ops
from workbench.engine import launches, worker
from workbench.engine.messages import Built, TaskSpec
from workbench.engine.outcome import Outcome, State, build_failure
from workbench.engine.relax import blocks, code_generator, modules, traces, tvm_targets
from workbench.errors import EngineError, UnavailableError
from workbench.ops.registry import Packed
from workbench.space import Config
from workbench.targets import linkers

# Sharing subexpressions leaves hundreds of unused variables in CUDA, and gains NVRTC nothing.
READABLE = {"tirx.disable_cse_tir": True}


def compile_function(function: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    """As MetaSchedule's builder does, it leaves out any rearranging of constant weights."""
    with tvm.transform.PassContext(config=READABLE if target.kind.name == "cuda" else {}):
        as_tuned = transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(function)
        return tvm.tirx.build(as_tuned, target=target)


def export(module: Any, stem: Path) -> str:
    if (compiler := linkers.compiler()) is None:
        raise UnavailableError("The relax engine links kernels with g++, and none is on PATH.")
    path = stem.with_suffix(".so")
    module.export_library(
        str(path), cc=compiler[0], options=linkers.C_ONLY, workspace_dir=str(stem.parent)
    )
    return str(path)


def build_kernel(
    task: TaskSpec, config: Config | None, folder: str | None, seconds: float
) -> Built | Outcome:
    target, made, trace = tvm_targets.target_of(task["target"]), code_generator.Generated(), None
    try:
        with worker.work_limit(seconds):
            if config is None:
                function = traces.untuned(task)
            else:
                schedule = traces.completed(task, config)
                function = schedule.mod
                trace = traces.plain(schedule.trace)
            with code_generator.recording(target) as made:
                module = compile_function(function, target)
        library = export(module, Path(folder, "kernel")) if folder else None
    except Exception as error:
        refused = launches.figures_of_refused(made.launches, made.allowed)
        return dataclasses.replace(build_failure(error), footprint=refused)
    figures = launches.figures(made.launches[blocks.main_kernel(function)]) if made.launches else {}
    if library is None:
        if made.launches and task.get("analysed"):
            main = made.launches[blocks.main_kernel(function)]
            figures = launches.analysed(main, str(made.arch), made.source or "", made.compiled)
        return Outcome(State.COMPILED, figures=figures)
    tensors = ms.arg_info.ArgInfo.from_entry_func(function, True)
    shapes = [(list(map(int, one.shape)), str(one.dtype)) for one in tensors]
    return Built(libraries=[library], tensors=shapes, figures=figures, trace=trace)


def database_of(task: TaskSpec, config: Config | None) -> ms.Database:
    """One that holds this config alone, or with no config nothing."""
    database, context = ms.database.MemoryDatabase(), traces.context_of(task)
    if config is not None:
        trace = traces.completed(task, config).trace
        workload = database.commit_workload(context.mod)
        tensors = ms.arg_info.ArgInfo.from_entry_func(context.mod, True)
        database.commit_tuning_record(
            ms.database.TuningRecord(trace, workload, [1.0], context.target, tensors)
        )
    return database


def compile_module(
    task: TaskSpec, config: Config | None, module: tvm.IRModule
) -> tuple[Any, code_generator.Generated]:
    """The executable, and what was generated for it."""
    target, database = tvm_targets.target_of(task["target"]), database_of(task, config)
    if config is not None:
        found = modules.tasks_in(module, target)
        if not any(database.has_workload(one.dispatched[0]) for one in found):
            raise EngineError("compile_relax would not use this config")
    with code_generator.recording(target) as made:
        return ms.relax_integration.compile_relax(database, module, target, None), made


def build_op(
    task: TaskSpec, config: Config | None, op: Packed | None, folder: str, seconds: float
) -> Built | Outcome:
    assert op is not None
    try:
        with worker.work_limit(seconds):
            built, _ = compile_module(task, config, modules.with_constant_weights(ops.unpack(op)))
        return Built(libraries=[export(built, Path(folder, "op"))])
    except Exception as error:
        return build_failure(error)
