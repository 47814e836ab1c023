"""Builds an op as an object file, for this machine or another."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import tvm
from tvm import autotvm, relay
from tvm.relay.backend import te_compiler

from workbench import ops
from workbench.cuda import compiler
from workbench.engine import wire, worker
from workbench.engine.messages import TaskSpec
from workbench.engine.relay import (
    cuda_backend,
    extraction,
    kernel_builds,
    module_files,
    op_builds,
    prepared_weights,
    schedules,
)
from workbench.engine.relay.ansor import states
from workbench.engine.relay.our_templates import fused_calls
from workbench.errors import EngineError, InvalidConfigError, WorkbenchError
from workbench.ops.registry import Packed
from workbench.space import Config


class Built(NamedTuple):
    module: tvm.runtime.Module
    generated: cuda_backend.Generated
    factory: Any = None  # For an op, what `relay.build` returned.


def write_objects(
    task: TaskSpec, config: Config | None, op: Packed | None, folder: str
) -> list[str]:
    path = Path(folder, "kernel.o")
    with worker.work_limit(worker.patient_seconds(task["flop"])):
        module_files.save_object(build(task, config, op).module, path)
    return [str(path)]


def build(
    task: TaskSpec,
    config: Config | None,
    op: Packed | None,
    instruments: Sequence[Any] = (),
) -> Built:
    """With an op, the graph module that `relay.build` makes; with none, the template's function."""
    target = tvm.target.Target(task["target"])
    if not _is_relays_choice(task, config) and (
        problem := schedules.schedule(task, config).problem
    ):
        raise InvalidConfigError(problem)
    try:
        with kernel_builds.generating(target) as made:
            if op:
                whole = ops.unpack(op)
                factory = _whole_op(task, config, whole, instruments)
                module = prepared_weights.with_three_entries(factory, next(iter(whole.inputs)))
            else:
                factory, module = None, _template(task, config, instruments)
    except WorkbenchError:
        raise
    except Exception as error:
        raise InvalidConfigError(f"TVM could not build it. {wire.cause(error)}") from None
    if target.kind.name == "cuda" and not (made.compiled or cuda_backend.is_native()):
        compiler.compile_source(made.source or "", target.arch)  # Says what is missing.
    return Built(module, made, factory)


def _is_relays_choice(task: TaskSpec, config: Config | None) -> bool:
    """An untuned export is of a plain `relay.build`, whichever template that takes."""
    return config is None and "implementation" in task


def _whole_op(task: TaskSpec, config: Config | None, op: ops.Op, instruments: Sequence[Any]) -> Any:
    """With the passes of the build that a run checks, and so with the same kernels."""
    module, target = extraction.relay_module(op), tvm.target.Target(task["target"])
    instruments = [prepared_weights.KeptApart(), *instruments]
    prepared_weights.schedule_transforms_for_gpus()
    if "ansor" in task:
        with states.in_relay(task, config, instruments):
            return relay.build(module, target)
    chosen: Any = op_builds.with_config(task, config) if config is not None else _untuned(task)
    if _is_relays_choice(task, config):
        chosen = op_builds.with_implementation(task["implementation"])
    with chosen, tvm.transform.PassContext(3, instruments=instruments):
        return relay.build(module, target)


@contextlib.contextmanager
def _untuned(task: TaskSpec) -> Iterator[None]:
    """Has Relay take the implementation that uses this task's template, and not its favourite."""
    valid, found = te_compiler.get_valid_implementations, []

    def only(op: Any, attrs: Any, inputs: Any, out_type: Any, target: Any) -> list[Any]:
        offered = list(valid(op, attrs, inputs, out_type, target))
        for one in offered:
            workload = autotvm.task.get_workload(one.compute(attrs, inputs, out_type))
            if (workload[0] if workload else one.name) == task["name"]:
                found.append(one)
                return [one]
        return offered

    with mock.patch.object(te_compiler, "get_valid_implementations", only), fused_calls.kept():
        yield
    if not found:
        raise EngineError(f"relay.build never offered {task['name']} for this op")


def _template(
    task: TaskSpec, config: Config | None, instruments: Sequence[Any]
) -> tvm.runtime.Module:
    with tvm.target.Target(task["target"]) as target:
        plan, tensors = schedules.whole(task, config)
        with tvm.transform.PassContext(instruments=instruments):
            return tvm.build(plan, tensors, target, name="kernel")
