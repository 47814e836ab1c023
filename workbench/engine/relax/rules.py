"""Which of MetaSchedule's rules make design spaces, and the intrinsics that they need."""

import importlib
import json
import logging
from functools import cache
from typing import Any
from unittest import mock

import tvm
from tvm.s_tir import TensorIntrin
from tvm.s_tir import meta_schedule as ms

from workbench import folders, notices, ops
from workbench.cuda import toolkit
from workbench.engine import worker
from workbench.engine.relax.startup import INTRINSICS

TENSOR_CORES = "cuda-tensorcore"
_FIRST_WITH_TENSOR_CORES = 75  # As MetaSchedule has it.
_quiet = logging.Logger(__name__, logging.CRITICAL)


def for_op(op: ops.Op, target: tvm.target.Target) -> str:
    """Intrinsics are for float16 alone: most of TVM's int8 tensor-core schedules do not compile."""
    is_half = target.kind.name == "cuda" and op.dtype == "float16"
    if is_half and toolkit.capability_of(target.attrs["arch"]) >= _FIRST_WITH_TENSOR_CORES:
        return TENSOR_CORES
    return str(target.kind.name)


def _schedule_rules(rules: str) -> list[ms.ScheduleRule]:
    if rules != TENSOR_CORES:
        return list(ms.ScheduleRule.create(rules))
    _register_intrinsics()
    every = list(ms.ScheduleRule.create(rules))
    # The first of two tiles for WMMA. The second, for MMA, needs Python functions of TVM's too.
    _, mma = (rule for rule in every if type(rule).__name__ == "MultiLevelTilingTensorCore")
    return [rule for rule in every if not rule.same_as(mma)]


def context(
    function: tvm.IRModule, target: tvm.target.Target, rules: str, **options: Any
) -> ms.TuneContext:
    generator = ms.space_generator.PostOrderApply(
        sch_rules=_schedule_rules(rules), postprocs=rules, mutator_probs=rules
    )
    options = {"num_threads": 1, "rand_state": 1, "logger": _quiet} | options
    return ms.TuneContext(function, target=target, space_generator=generator, **options)


@cache
def _register_intrinsics() -> None:
    kept = folders.cache() / f"tensor-intrinsics-{tvm.__version__}.json"
    with worker.off_the_clock(), folders.exclusive("tensor-intrinsics"):
        if not kept.exists():
            notices.notify(
                "Reading TVM's tensor-core intrinsics. This happens once, in about 10 s."
            )
            kept.with_suffix(".partial").write_text(json.dumps(_parsed()))
            kept.with_suffix(".partial").replace(kept)
    for name, pair in json.loads(kept.read_text()).items():
        TensorIntrin.register(name, *tvm.ir.load_json(pair), override=True)


def _parsed() -> dict[str, str]:
    found, register_one = {}, TensorIntrin.register

    def noting(name: str, description: object, body: object, override: bool = False) -> None:
        found[name] = tvm.ir.save_json(tvm.runtime.convert([description, body]))
        register_one(name, description, body, override)

    with mock.patch.object(TensorIntrin, "register", noting):
        importlib.import_module(f"{INTRINSICS}.cuda")
    return found
