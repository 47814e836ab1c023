"""Builds a whole op as a user would, with `relay.build`."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import tvm
from tvm import autotvm, relay
from tvm.relay.backend import te_compiler

from workbench import ops
from workbench.engine import worker
from workbench.engine.messages import Built, TaskSpec
from workbench.engine.outcome import Outcome, build_failure
from workbench.engine.relay import (
    extraction,
    folding,
    kernel_builds,
    module_files,
    our_templates,
    own_checks,
    templates,
)
from workbench.engine.relay.ansor import states
from workbench.errors import EngineError
from workbench.ops import comparison, probes
from workbench.ops.registry import Packed
from workbench.space import Config
from workbench.templates import OFFERS


class _OneRecord(autotvm.task.ApplyHistoryBest):
    """A log of one record, which notes whether the build took it."""

    def __init__(self, task: autotvm.task.Task, entity: Any) -> None:
        entity.cost = 1.0
        trial = autotvm.MeasureInput(task.target, task, entity)
        super().__init__([(trial, autotvm.MeasureResult((entity.cost,), 0, 0, 0))])
        self.used = False

    def update(self, target: tvm.target.Target, workload: Any, config: Any) -> None:
        """AlterOpLayout moves the config to another workload, which must then be asked for."""
        super().update(target, workload, config)
        self.used = False

    def _query_inside(self, target: tvm.target.Target, workload: Any) -> Any:
        found = super()._query_inside(target, workload)
        self.used = self.used or found is not None
        return found


@contextlib.contextmanager
def _with_config(task: TaskSpec, config: Config) -> Iterator[None]:
    with _OneRecord(templates.restore(task), templates.entity_of(task, config)) as history:
        yield
    if not history.used:
        raise EngineError("relay.build did not use this config")


@contextlib.contextmanager
def with_implementation(name: str | None) -> Iterator[None]:
    """Leaves Relay no other choice, wherever it has this one."""
    valid = te_compiler.get_valid_implementations

    def only(*arguments: Any) -> list[Any]:
        offered = valid(*arguments)
        return [one for one in offered if one.name == name] or list(offered)

    with (
        mock.patch.object(te_compiler, "get_valid_implementations", only),
        our_templates.fused_calls.kept(name in OFFERS),
    ):
        yield


@contextlib.contextmanager
def _with_template_of(task: TaskSpec) -> Iterator[None]:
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

    with (
        mock.patch.object(te_compiler, "get_valid_implementations", only),
        our_templates.fused_calls.kept(),
    ):
        yield
    if not found:
        raise EngineError(f"relay.build never offered {task['name']} for this op")


def is_relays_choice(task: TaskSpec, config: Config | None) -> bool:
    """An untuned op is a plain `relay.build`, whichever template that takes."""
    return config is None and "implementation" in task


@contextlib.contextmanager
def applying(
    task: TaskSpec, config: Config | None, instruments: Sequence[Any] = ()
) -> Iterator[None]:
    """Surrounds `relay.build`, so that it takes the config or schedule."""
    instruments = [*instruments, folding.TypeOnce()]
    if "ansor" in task:
        with states.in_relay(task, config, instruments):
            yield
        return
    if config is not None:
        chosen = _with_config(task, config)
    elif is_relays_choice(task, config):
        chosen = with_implementation(task["implementation"])
    else:
        chosen = _with_template_of(task)
    with chosen, tvm.transform.PassContext(3, instruments=instruments):
        yield


def build_op(
    task: TaskSpec, config: Config | None, op: Packed | None, folder: str, seconds: float
) -> Built | Outcome:
    """With a config, under a log that holds it. With none, untuned, as `task["implementation"]`."""
    if op is None:
        return own_checks.build_own(task, config, folder, seconds)
    whole, target = ops.unpack(op), tvm.target.Target(task["target"])
    fed = list(whole.inputs)[: 1 if task.get("constant_weights", True) else None]
    try:
        with (
            worker.work_limit(seconds),
            applying(task, config),
            our_templates.allowing_tf32(whole.allows_tf32),
            kernel_builds.generating(target),
        ):
            values = zip(whole.inputs, comparison.sample_inputs(whole), strict=True)
            params = {name: value for name, value in values if name not in fed}
            te_compiler.get().clear()
            built = relay.build(extraction.relay_module(whole), target, params=params)
        return saved(built, folder, inputs=fed, runs=probes.most_runs(whole))
    except Exception as error:
        return build_failure(error)


def saved(factory: Any, folder: str, **more: Any) -> Built:
    """What `relay.build` returned, as files."""
    constants, graph = str(Path(folder, "constants.params")), factory.get_graph_json()
    tvm.runtime.save_param_dict_to_file(factory.get_params(), constants)
    library = module_files.export(factory.get_lib(), Path(folder, "library"))
    tensors = list(
        zip(*(json.loads(graph)["attrs"][n][1] for n in ("shape", "dltype")), strict=True)
    )
    return Built(libraries=[library], tensors=tensors, graph=graph, constants=constants, **more)
