"""Describes the TVM objects that users hand over from their own process."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, cast

import tvm
from tvm import autotvm
from tvm.auto_scheduler import workload_registry

from workbench.engine import wire
from workbench.engine.outcome import Outcome, State, Timing
from workbench.engine.relay import loops, templates, tvm_targets
from workbench.engine.search_loop import Loop
from workbench.ops.workloads import op_of
from workbench.space import Knob
from workbench.targets import Target

TVM_VERSION: str = tvm.__version__


def is_task(task: Any) -> bool:
    return isinstance(task, autotvm.task.Task) and task.config_space is not None


def workload_of(task: Any) -> tuple[str, Any]:
    return task.name, templates.plain(task.args)


def target_of(task: Any) -> Target:
    target, features = task.target, tvm_targets.features(task.target)
    return Target(tvm_targets.spelled(target), target.kind.name, str(target), None, features)


def as_stored(task: Any, knobs: Sequence[Knob]) -> dict[str, Any]:
    name, args = workload_of(task)
    custom = not templates.is_built_in(task.func)
    op = None if custom else op_of(name, args)
    return {
        "name": name,
        "op": op.to_dict() if op else None,
        "target": target_of(task).to_dict(),
        "knobs": list(map(dataclasses.asdict, knobs)),
        "flop": op.flop if op else task.flop,
        "args": args,
        "default": False,
        "custom": custom,
    }


def stored_form(task: Any) -> tuple[dict[str, Any], str | None]:
    """The task as a run stores it, and its pickled template if that is the user's own."""
    template = templates.describe(task)["template"]
    return as_stored(task, loops.explained_knobs(task)), template


def function_of(task: Any) -> tuple[str, Any, Any]:
    """The name, the function and the arguments of an AutoTVM task or an Ansor SearchTask."""
    if isinstance(task, autotvm.task.Task):
        function = getattr(task.func, "fcustomized", None) or task.func
        return task.name, function, templates.plain(task.args)
    name, *args = json.loads(task.workload_key)
    if callable(function := workload_registry.WORKLOAD_FUNC_REGISTRY.get(name)):
        return name, function, args
    tensors = tvm.ir.save_json(task.compute_dag.tensors)  # Extracted from Relay.
    return name, lambda *_: tvm.ir.load_json(tensors), args


def outcome_of(result: Any) -> Outcome:
    if ours := getattr(result, "outcome", None):
        return cast(Outcome, ours)
    cost = float(result.all_cost)
    if result.error_no == 0:
        samples = tuple(map(float, result.costs))
        timing = Timing(samples, "autotvm", "kernel", "the device of your own runner")
        return Outcome(State.OK, timing=timing, cost=cost)
    error = result.costs[-1]
    while isinstance(error, tuple):
        error = error[-1]
    reason = wire.cause(error) if isinstance(error, BaseException) else str(error)[:400]
    return Outcome(State.from_autotvm_code(result.error_no), reason, cost=cost)


def halt(tuner: Any) -> None:
    """Ends a tuner's loop after its current batch. It can be used again afterwards."""
    if isinstance(loop := getattr(tuner, "loop", None), Loop):
        loop.halted = True
        return

    def none_this_time() -> bool:
        del tuner.has_next
        return False

    tuner.has_next = none_this_time
