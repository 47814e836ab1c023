"""Between Ansor's tasks and states, and the plain data that stands for them elsewhere."""

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import tvm
from tvm import auto_scheduler, te
from tvm.auto_scheduler import measure_record

from workbench.engine import wire
from workbench.engine.messages import TaskSpec
from workbench.errors import EngineError, InvalidConfigError
from workbench.space import Config, sketch
from workbench.space.sketch import Step

VIRTUAL_THREADS = 6  # Its place among the hardware's figures.
_HOPELESS_VIRTUAL_THREADS = 64
_PLAIN_THREADS = 128
_NO_RESULT = [[1.0], 0, 0, 0]


def restore(task: TaskSpec) -> auto_scheduler.SearchTask:
    own = task["ansor"]
    known = own["dag"], own["key"], tuple(own["hardware"]), own["rewrite"]
    return _restored(task["target"], *known)


@lru_cache(maxsize=8)
def _restored(
    target: str, dag: str, key: str, hardware: tuple[int, ...], rewrite: int
) -> auto_scheduler.SearchTask:
    return auto_scheduler.SearchTask(
        compute_dag=auto_scheduler.ComputeDAG(list(tvm.ir.load_json(dag))),
        workload_key=key,
        target=tvm.target.Target(target),
        hardware_params=auto_scheduler.HardwareParams(*hardware),
        layout_rewrite_option=rewrite,
    )


def state_of(steps: Sequence[Step]) -> Any:
    """It has its steps alone, until a DAG infers its loops."""
    record = {"i": [["", "llvm"], [[], steps]], "r": _NO_RESULT, "v": "v0.6"}
    return measure_record.load_record_from_string(json.dumps(record))[0].state


def steps_of(task: auto_scheduler.SearchTask, state: Any) -> list[Step]:
    trial, result = auto_scheduler.MeasureInput(task, state), _any_result()
    steps: list[Step] = json.loads(measure_record.dump_record_to_string(trial, result))["i"][1][1]
    return steps


def _any_result() -> auto_scheduler.MeasureResult:
    return auto_scheduler.MeasureResult([1.0], 0, "", 0, 0)


def one_thread_a_value(dag: auto_scheduler.ComputeDAG) -> Iterator[Step]:
    """The least that a GPU needs: a kernel for each stage."""
    for number, stage in enumerate(dag.init_state.stages):
        if isinstance(stage.op, te.ComputeOp):
            axes, size = len(stage.op.axis), math.prod(map(int, stage.op.output(0).shape))
            if axes != 1:  # A scalar has no loop to bind, and fusing none gives it one.
                yield ["FU", number, list(range(axes))]
            yield ["SP", number, 0, size, [_PLAIN_THREADS], 1]
            yield ["AN", number, 0, sketch.BLOCK]
            yield ["AN", number, 1, sketch.THREAD]


def _chosen(task: TaskSpec, config: Config | None) -> Any:
    return state_of(task["ansor"]["plain"] if config is None else config.payload)


@contextlib.contextmanager
def _replaying() -> Iterator[None]:
    try:
        yield
    except tvm.TVMError as error:
        raise InvalidConfigError(f"its steps do not apply: {wire.cause(error)}") from None


def instantiate(task: TaskSpec, config: Config | None) -> tuple[te.Schedule, Any]:
    restored = restore(task)
    with _replaying():
        schedule, tensors = restored.compute_dag.apply_steps_from_state(
            _chosen(task, config), restored.layout_rewrite_option
        )
    return schedule, list(tensors)


def too_many_virtual_threads(task: TaskSpec, count: int) -> str | None:
    """TVM writes the body out once for each, so hundreds would take it minutes."""
    most = task["ansor"]["hardware"][VIRTUAL_THREADS]
    problem = f"{count:,} virtual threads; Ansor allows {most}"
    if count > _HOPELESS_VIRTUAL_THREADS:
        raise InvalidConfigError(problem)
    return problem if count > most else None


def texts(task: TaskSpec, config: Config | None) -> dict[str, str]:
    """The schedule as Python, and its loop nest."""
    dag, state = restore(task).compute_dag, _chosen(task, config)
    with _replaying():
        loops = str(dag.infer_bound_from_state(state))
        return {"python": dag.print_python_code_from_state(state), "loops": loops}


class _OneRecord(auto_scheduler.ApplyHistoryBest):
    """A log of one record, which notes whether the build took it."""

    def __init__(self, task: auto_scheduler.SearchTask, state: Any) -> None:
        super().__init__([(auto_scheduler.MeasureInput(task, state), _any_result())])
        self.used = False

    def update(self, target: tvm.target.Target, key: str, state: Any) -> None:
        """Rewriting the weights' layout moves the state to a key that must then be asked for."""
        super().update(target, key, state)
        self.used = False

    def query(self, target: Any, key: str, is_complex: bool, dag: Any, name: str) -> Any:
        """Under Ansor, Relay has no GPU schedule for an untuned sum, such as Winograd's weights."""
        found = self._query_inside(target, key, name)
        if found is None and is_complex and "gpu" in target.keys:
            return state_of(list(one_thread_a_value(dag)))
        return found

    def _query_inside(self, target: tvm.target.Target, key: str, name: str) -> Any:
        found = super()._query_inside(target, key, name)
        self.used = self.used or found is not None
        return found


@contextlib.contextmanager
def in_relay(
    task: TaskSpec, config: Config | None, instruments: Sequence[Any] = ()
) -> Iterator[None]:
    """Surrounds `relay.build` as a user's own code would."""
    options = {"relay.backend.use_auto_scheduler": True}
    skipped = [] if task["ansor"]["rewrite"] else ["AutoSchedulerLayoutRewrite"]
    with (
        _OneRecord(restore(task), _chosen(task, config)) as history,
        tvm.transform.PassContext(3, None, skipped, instruments, options),
    ):
        yield
    if not history.used:
        raise EngineError("relay.build did not use this schedule")
