"""AutoTVM's Builder and Runner, over the workbench's workers."""

import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from tvm import autotvm
from tvm.autotvm.measure.measure import Builder, Runner

from workbench.engine.measurer import Measurer
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome
from workbench.engine.relay import templates


class Result(autotvm.MeasureResult):
    """AutoTVM's result, with what it has no place for: the reason, the timer and the device."""

    outcome: Outcome
    predicted: float | None = None  # The seconds that the tuner's model expected.


def to_result(outcome: Outcome) -> Result:
    failure = ("", RuntimeError(outcome.reason))
    costs = outcome.timing.samples if outcome.timing else failure
    result = Result(costs, outcome.state.autotvm_code, outcome.cost, time.time())
    result.outcome = outcome
    return result


def batch_size(builders: int, measurer: Measurer) -> int:
    """A stock tuner's batch must also go round the remote devices."""
    return max(builders, 4 * measurer.remote_devices)


class PoolBuilder(Builder):
    """Hands each config to the measurer, which runs it as soon as it is built."""

    def __init__(self, open_measurer: Callable[[Any], Measurer], n_parallel: int, timeout: float):
        super().__init__(timeout, n_parallel)
        self.n_parallel: int
        self._open_measurer = open_measurer
        self._described: TaskSpec = {}
        self.measurer: Measurer

    def set_task(self, task: Any, build_kwargs: Any = None) -> None:
        self.task = task
        self._described = templates.describe(task)
        self.measurer = self._open_measurer(task)
        self.n_parallel = batch_size(self.n_parallel, self.measurer)

    def build(self, measure_inputs: Sequence[Any]) -> list["Future[Outcome]"]:
        return [self._measure(trial.config) for trial in measure_inputs]

    def _measure(self, entity: Any) -> "Future[Outcome]":
        config = templates.config_of(entity)
        return self.measurer.measure(self._described, config, build_seconds=self.timeout)


class PoolRunner(Runner):
    def get_build_kwargs(self) -> dict[str, Any]:
        return {}

    def run(
        self, measure_inputs: Sequence[Any], build_results: Sequence["Future[Outcome]"]
    ) -> list[Result]:
        return [to_result(future.result()) for future in build_results]


def owning(
    open_measurer: Callable[[Any], Measurer], n_parallel: int, timeout: float
) -> dict[str, Any]:
    """A measure option whose workers last until its next task, or until it is dropped."""
    held: list[Measurer] = []

    def release() -> None:
        while held:
            held.pop().close()

    def reopen(task: Any) -> Measurer:
        release()
        held.append(open_measurer(task))
        return held[0]

    builder = PoolBuilder(reopen, n_parallel, timeout)
    weakref.finalize(builder, release).atexit = False
    option: dict[str, Any] = autotvm.measure_option(builder, PoolRunner())
    return option
