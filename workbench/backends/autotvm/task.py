"""The task of one template."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench import notices, templates, upward
from workbench.engine.messages import TaskSpec
from workbench.errors import InputError, UnavailableError
from workbench.ops import base
from workbench.ops.fused import Fused
from workbench.tasks import Task
from workbench.templates.template import Template


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AutoTvmTask(Task):
    kind = "autotvm"

    template: str | None = None  # The user's own, pickled. It is never stored.

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> AutoTvmTask:
        return cls(**cls.stored_fields(stored))

    @property
    def tuners(self) -> tuple[str, ...]:
        """Another backend's tuners leave the template aside, and tune what it computes."""
        if isinstance(self.op, Fused):
            return super().tuners
        others = (one for one in upward.backends.ALL if one.can_adopt(self))
        return *super().tuners, *(tuner for one in others for tuner in one.tuners)

    @property
    def is_ours(self) -> bool:
        return self.name in templates.OFFERS and not self.custom

    @property
    def our_template(self) -> Template | None:
        return templates.of(self.name, self.args, self.target) if self.is_ours else None

    @property
    def on_tensor_cores(self) -> bool:
        return bool(re.search(r"tensorcore|_(wg)?mma(_tf32)?\.workbench", self.name))

    @property
    def fails_as_a_whole(self) -> bool:
        """A user's template may well be wrong for some configs and right for others."""
        return self.op is not None

    @property
    def identity(self) -> tuple[object, ...]:
        digest = self.code.digest if self.code else None
        return self.name, self.args, self.target.tvm, self._epilogue, digest

    @property
    def has_code(self) -> bool:
        return not self.custom or self.template is not None

    def as_built(self) -> Task:
        """A log's task, or one made by hand, may spell its arguments otherwise than Relay does."""
        if self.op is None or self.custom:
            return self
        with notices.muted():
            offered = self.backend.extract(self.op, self.target)
        if not (namesakes := [one for one in offered if one.name == self.name]):
            raise InputError("task", f"Relay does not compute {self.op} with {self.name}")
        return next((one for one in namesakes if one.args == self.args), namesakes[0])

    @property
    def _epilogue(self) -> dict[str, Any] | None:
        return base.epilogue(self.op) if self.op else None

    def for_engine(self) -> TaskSpec:
        if not self.has_code:
            raise UnavailableError(f"The template {self.lacks_code}")
        return {
            "name": self.name,
            "args": self.args,
            "target": self.target.tvm,
            "flop": self.flop or 1.0,  # AutoTVM refuses none, and ranks by this over the time.
            "kinds": {knob.name: knob.kind for knob in self.space.knobs},
            "template": self.template,
            "epilogue": self._epilogue,
            "reference": self.reference,
        }
