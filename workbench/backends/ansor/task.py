"""Ansor's task, and the compute that it has for an op."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench import ops
from workbench.backends.sketched import SketchedTask
from workbench.engine import client
from workbench.engine.messages import TaskSpec
from workbench.errors import UnavailableError
from workbench.space.sketch_space import SketchSpace

_STORED = ("key", "digest", "hardware", "rewrite")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AnsorTask(SketchedTask):
    """A compute for the auto-scheduler. Its knobs are the decisions in a schedule."""

    kind = "ansor"
    schedule_languages = ("python", "loops")

    compute: Mapping[str, Any] = field(default_factory=dict)  # A run stores it without its DAG.

    @property
    def has_code(self) -> bool:
        return self.op is not None or "dag" in self.compute

    @property
    def identity(self) -> tuple[object, ...]:
        return self.name, self.target.tvm, self.compute["key"], self.compute["digest"]

    def for_engine(self) -> TaskSpec:
        compute = dict(self.compute)
        if "dag" not in compute:
            if self.op is None:
                raise UnavailableError(self.lacks_code)
            compute = compute_of_op(self.op, self.target.tvm) | compute
        return {
            "name": self.name,
            "args": self.args,
            "target": self.target.tvm,
            "flop": self.flop,
            "reference": self.reference,
            "ansor": compute | {"sketches": self._stored_sketches},
        }

    @functools.cached_property
    def _stored_sketches(self) -> list[dict[str, Any]]:
        return self.space.stored_sketches()

    def to_dict(self) -> dict[str, Any]:
        own = {name: self.compute[name] for name in _STORED}
        return super().to_dict() | {"ansor": own | {"sketches": self._stored_sketches}}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> AnsorTask:
        fields = cls.stored_fields(stored)
        space = fields["space"] = SketchSpace.of(fields["space"].knobs, stored["ansor"])
        space[0]  # A damaged sketch shows here, and not in some view.
        compute = {name: stored["ansor"][name] for name in _STORED}
        return cls(**fields, compute=compute)


def compute_of_op(op: ops.Op, target: str) -> dict[str, Any]:
    return dict(_compute_of_op(json.dumps(ops.pack(op)), target))


@functools.lru_cache(maxsize=16)
def _compute_of_op(op: str, target: str) -> dict[str, Any]:
    return client.relay.ansor_compute_of_op(op=json.loads(op), target=target)
