"""An op's task under the relax engine."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from workbench import ops
from workbench.backends.sketched import SketchedTask
from workbench.engine import client
from workbench.engine.interpreters import RELAX
from workbench.engine.messages import TaskSpec
from workbench.errors import DamageError, EngineError, InputError
from workbench.space.knob import frozen
from workbench.space.trace_space import TraceSpace
from workbench.targets import Target
from workbench.tasks import fit

if TYPE_CHECKING:
    from workbench.engine.relax.extraction import Extracted
    from workbench.engine.relax.methods import Methods

# What a database needs, so that a run can write its own with no TVM.
_STORED = ("workload", "target", "hardware")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RelaxTask(SketchedTask):
    """A function that Relax extracts. Its knobs are the decisions that MetaSchedule samples."""

    kind = "metaschedule"

    space: TraceSpace
    database: Mapping[str, Any] = field(default_factory=dict)

    @property
    def identity(self) -> tuple[object, ...]:
        return self.name, self.target.tvm, self.database["workload"][0]

    def for_engine(self) -> TaskSpec:
        """The function is made anew from the op. The stored one is only ever copied out."""
        assert self.op is not None
        made = _extracted(json.dumps(ops.pack(self.op)), self.target.tvm)
        own = {"function": made["function"], "rules": made["rules"]} | self._designs
        return TaskSpec(
            name=self.name, args=self.args, flop=self.flop, target=self.target.tvm, relax=own
        )

    @functools.cached_property
    def _designs(self) -> dict[str, Any]:
        return {"designs": self.space.stored_sketches(), "hardware": self.database["hardware"]}

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"relax": {**self.database, **self._designs}}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> RelaxTask:
        fields = cls.stored_fields(stored)
        space = fields["space"] = TraceSpace.of(fields["space"].knobs, stored["relax"])
        space[0]  # A damaged design shows here, and not in some view.
        if fields["op"] is None:
            raise DamageError("its task has no op")
        return cls(**fields, database={name: stored["relax"][name] for name in _STORED})


def of_op(op: ops.Op, target: object) -> RelaxTask:
    client.start(RELAX)  # It loads while the target is resolved.
    resolved = fit.target_holding(op, target)
    fit.check_one_schedule(op, "MetaSchedule")
    _check_target(resolved)
    try:
        made = _extracted(json.dumps(ops.pack(op)), resolved.tvm)
    except client.WorkerDiedError as death:
        raise EngineError(f"Relax cannot take {op} for {resolved.label}. {death}") from None
    space, own = (
        TraceSpace.of(made["knobs"], made["database"] | {"designs": made["designs"]}),
        made["database"],
    )
    known = {"op": op, "target": resolved, "flop": float(op.flop), "args": frozen(made["args"])}
    return RelaxTask(
        made["name"], space=space, default=True, note=made["note"], database=own, **known
    )


def _check_target(target: Target) -> None:
    if target.remote:
        raise InputError("engine", "relax measures on this machine only; remote devices need relay")
    if target.kind not in ("llvm", "cuda"):
        raise InputError("engine", f"relax takes processors and CUDA; {target.kind} needs relay")


@functools.lru_cache(maxsize=16)
def _extracted(op: str, target: str) -> Extracted:
    relax = cast("type[Methods]", client.engine(RELAX))
    return relax.extract(json.loads(op), target)
