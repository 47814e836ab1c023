"""The task that MetaSchedule extracts from an op's module."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypedDict

import tvm
from tvm.s_tir import analysis
from tvm.s_tir import meta_schedule as ms

from workbench import ops, wording
from workbench.engine import worker
from workbench.engine.relax import designs, modules, rules, tvm_targets
from workbench.errors import InputError
from workbench.ops.registry import Packed
from workbench.space import Knob
from workbench.targets import limits

_SECONDS = 120
_WARP, _ANY_NUMBER = 32, 2**30


class Extracted(TypedDict):
    name: str
    args: list[Any]
    note: str | None
    function: str
    rules: str
    database: dict[str, Any]
    knobs: Sequence[Knob]
    designs: list[dict[str, Any]]


def extract(op: Packed, target: str) -> Extracted:
    """The heaviest task. Any others rearrange data, and are left as TVM builds them untuned."""
    whole, machine = ops.unpack(op), tvm_targets.target_of(target)
    with worker.work_limit(_SECONDS):
        if not (found := modules.tasks_in(modules.with_constant_weights(whole), machine)):
            raise InputError("op", f"Relax gives MetaSchedule nothing to schedule for {whole}")
        task = max(found, key=lambda one: analysis.estimate_tir_flops(one.dispatched[0]))
        function, chosen = task.dispatched[0], rules.for_op(whole, machine)
        try:
            knobs, sketches = designs.of(rules.context(function, machine, chosen))
        except tvm.s_tir.ScheduleError:  # The tensor cores' rule fails on some axes of length 1.
            chosen = str(machine.kind.name)
            knobs, sketches = designs.of(rules.context(function, machine, chosen))
    workload = ms.database.Workload(function)
    record = ms.database.TuningRecord(tvm.s_tir.Trace([], {}), workload, [], machine, [])
    tensors = ms.arg_info.ArgInfo.from_entry_func(function, True)
    others = [one.task_name for one in found if not one.same_as(task)]
    note = f"Relax also extracts {wording.count(len(others), 'lighter task')}, left untuned: "
    return {
        "name": f"{task.task_name}.relax",
        "args": [["TENSOR", list(map(int, one.shape)), str(one.dtype)] for one in tensors],
        "note": f"{note}{', '.join(others)}." if others else None,
        "function": tvm.ir.save_json(function),
        "rules": chosen,
        "database": {
            "workload": workload.as_json(),
            "target": record.as_json()[2],
            "hardware": [limits.MAX_THREADS, _ANY_NUMBER, _WARP],
        },
        "knobs": knobs,
        "designs": [dataclasses.asdict(design) for design in sketches],
    }
