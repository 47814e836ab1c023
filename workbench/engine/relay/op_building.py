"""Builds a whole op as a user would, with `relay.build`."""

from pathlib import Path
from typing import Any

import tvm
from tvm import autotvm, relay

from workbench import ops
from workbench.engine import wire, worker
from workbench.engine.relay import building, extraction, templates
from workbench.errors import EngineError
from workbench.ops import comparison


class _OneRecord(autotvm.task.ApplyHistoryBest):
    """A log of one record, which notes whether the build took it."""

    def __init__(self, task: autotvm.task.Task, entity: Any) -> None:
        entity.cost = 1.0
        trial = autotvm.MeasureInput(task.target, task, entity)
        super().__init__([(trial, autotvm.MeasureResult((entity.cost,), 0, 0, 0))])
        self.used = False

    def _query_inside(self, target: tvm.target.Target, workload: Any) -> Any:
        found = super()._query_inside(target, workload)
        self.used = self.used or found is not None
        return found


def build_op(
    task: wire.Message, config: wire.Message, op: wire.Message, folder: str, seconds: float
) -> wire.Message:
    """Builds the op as a user would: `relay.build` under the log, with a constant weight."""
    whole, restored = ops.from_dict(op), templates.restore(task)
    history = _OneRecord(restored, templates.entity_of(task, config))
    try:
        with (
            worker.work_limit(seconds),
            history,
            tvm.transform.PassContext(opt_level=3),
            building.generating(restored.target),
        ):
            weight = comparison.sample_inputs(whole)[1]
            relay.backend.te_compiler.get().clear()
            module = extraction.relay_module(whole)
            built = relay.build(module, restored.target, params={"weight": weight})
        if not history.used:
            raise EngineError("relay.build never asked for this task's config")
        constants = Path(folder, "constants.params")
        tvm.runtime.save_param_dict_to_file(built.get_params(), str(constants))
        library = building.export(built.get_lib(), Path(folder, "op"))
    except Exception as error:
        return building.failure(error)
    return {"library": library, "graph": built.get_graph_json(), "constants": str(constants)}
