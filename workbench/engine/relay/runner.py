"""A runner's methods, on a device here or elsewhere."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import tvm
from tvm.contrib import graph_executor

from workbench import ops
from workbench.engine import measurements
from workbench.engine.messages import Absence, Built, BuiltOwn, Visit
from workbench.engine.opened import Call, Opened, to_numpy, unwritten
from workbench.engine.outcome import Outcome
from workbench.engine.relay import own_checks
from workbench.engine.relay.devices import opened
from workbench.engine.relay.remote import guest_runner
from workbench.ops.registry import Packed
from workbench.targets.device import Device

Extra = ParamSpec("Extra")
Result = TypeVar("Result")


def on_device(
    work: Callable[Concatenate[Opened, float, Extra], Result],
) -> Callable[Concatenate[Visit, Extra], Result | Outcome | Absence]:
    """A runner's method, from a function of the opened device and the seconds for one call."""

    def method(visit: Visit, /, *more: Extra.args, **named: Extra.kwargs) -> Any:
        def at(bench: Opened) -> Result:
            return work(bench, visit.seconds, *more, **named)

        return guest_runner.visit(visit, at) if visit.device.remote else at(opened(visit.device))

    return method


def open_device(device: Device) -> None:
    opened(device)


def launch_once(device: Device, built: Built) -> None:
    opened(device).run_once(measurements.call_of(opened(device), built))


def run_kernel(visit: Visit, built: Built, fastest: float | None) -> Outcome | Absence:
    return on_device(measurements.run_kernel)(visit, built, fastest)


def run_op(visit: Visit, built: Built, op: Packed | None) -> Outcome | Absence:
    if isinstance(built, BuiltOwn):
        return on_device(own_checks.run_own)(visit, built)
    assert op is not None
    return on_device(_run_op)(visit, built, op)


def _run_op(bench: Opened, seconds: float, built: Built, op: Packed) -> Outcome:
    def ready(inputs: dict[str, np.ndarray]) -> measurements.Ready:
        executor = executor_of(built, bench.load(built.libraries[0]), bench.handle)
        executor.set_input(**{name: inputs[name] for name in built.inputs})
        output = executor.get_output(0)
        blank = unwritten(output.shape, output.dtype)

        def feed(data: np.ndarray) -> None:
            output.copyfrom(blank)
            executor.set_input(built.inputs[0], data)

        call = Call([executor.module], "run", [])
        return measurements.Ready(call, feed, lambda: to_numpy(output))

    return measurements.check_op(bench, ops.unpack(op), ready, seconds)


def executor_of(
    built: Built, library: tvm.runtime.Module, handle: Any
) -> graph_executor.GraphModule:
    executor = graph_executor.create(built.graph, library, handle)
    executor.set_input(**tvm.runtime.load_param_dict_from_file(built.constants))
    return executor
