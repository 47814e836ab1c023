from __future__ import annotations

import base64
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from workbench import markup, ops, wording
from workbench.engine import client
from workbench.errors import InputError, InvalidConfigError, UnavailableError
from workbench.kernels import Kernel, Launch
from workbench.space import Config, Knob, Space
from workbench.space.knob import frozen
from workbench.targets import Target

if TYPE_CHECKING:
    from workbench.runs import Run


@dataclass(frozen=True, repr=False, eq=False)
class Task:
    """One implementation of an op on a target, with the space of configs that it can take."""

    name: str
    op: ops.Op | None  # None for a template of the user's own.
    target: Target
    space: Space
    flop: float
    args: tuple[Any, ...]  # As in AutoTVM's workload.
    default: bool = False  # Whether an untuned `relay.build` uses this one.
    custom: bool = False  # Whether its template is the user's own, and not part of TVM.
    _template: str | None = None  # That template, pickled. It is never stored.

    def kernel(
        self, config: int | Mapping[str, Any] | None = None, *, check: bool = True
    ) -> Kernel:
        """The code for a config, given as an index or as knob values; by default, untuned.

        A config that cannot run raises InvalidConfigError. With `check=False` it gives its code
        all the same, and the reason is in `Kernel.problem`.
        """
        return _kernel(self, None if config is None else self.space.config(config), check)

    def tune(self, **options: Any) -> Run:
        """Starts tuning and returns at once. The options are those of `workbench.tune`."""
        from workbench.tuning import session

        known = session.start.__kwdefaults__ or {}
        if unknown := sorted(options.keys() - known.keys()):
            raise TypeError(f"tune() got an {wording.unknown('option', unknown[0], known)}")
        return session.start([self], **options)

    def _for_engine(self) -> dict[str, Any]:
        if self.custom and self._template is None:
            raise UnavailableError(
                f"The template {self.name} belongs to the program that made this run, "
                "and a run holds no code."
            )
        return {
            "name": self.name,
            "args": self.args,
            "target": self.target.tvm,
            "flop": self.flop,
            "kinds": {knob.name: knob.kind for knob in self.space.knobs},
            "template": self._template,
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "op": self.op.to_dict() if self.op else None,
            "target": dataclasses.asdict(self.target),
            "knobs": [dataclasses.asdict(knob) for knob in self.space.knobs],
            "flop": self.flop,
            "args": self.args,
            "default": self.default,
            "custom": self.custom,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Task:
        return cls(
            stored["name"],
            ops.from_dict(stored["op"]) if stored["op"] else None,
            Target(**{key: frozen(value) for key, value in stored["target"].items()}),
            Space(tuple(Knob(**knob) for knob in stored["knobs"])),
            float(stored["flop"]),
            frozen(stored["args"]),
            stored["default"],
            stored["custom"],
        )

    def __repr__(self) -> str:
        return f"<Task {self.name}: {wording.count(self.space.size, 'config')}>"

    def _repr_html_(self) -> str:
        title = markup.tag("p", markup.tag("b", self.name), f" · {self.op or self.args}")
        return markup.join(title, self.target._repr_html_(), self.space._repr_html_())


@lru_cache(maxsize=32)
def _kernel(task: Task, config: Config | None, check: bool) -> Kernel:
    try:
        reply = client.call(
            "read_kernel",
            task=task._for_engine(),
            config=None if config is None else config.to_dict(),
            check=check,
        )
    except client.WorkerDiedError as death:
        raise InvalidConfigError(f"TVM could not build it. {death}") from None
    launches = ({key: frozen(value) for key, value in one.items()} for one in reply["launches"])
    return Kernel(
        task.name,
        Config.from_dict(reply["config"]) if config is None else config,
        tuple(Launch(**launch) for launch in launches),
        reply["problem"],
        reply.get("note"),
        reply["texts"],
        base64.b64decode(reply["cubin"]) if "cubin" in reply else None,
    )


class TaskList(list[Task]):
    """An op's tasks. `tasks["conv2d_nchw.cuda"]` finds one by name."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for task in self:
            if task.name == key:
                return task
        raise InputError("task", wording.unknown("task", key, (task.name for task in self)))

    def __getattr__(self, name: str) -> NoReturn:
        hint = f"; pick one first, as in tasks[0].{name}" if not name.startswith("_") else ""
        raise AttributeError(f"This is a list of tasks, and has no {name}{hint}")

    def _repr_html_(self) -> str:
        rows = [
            (i, t.name, len(t.space.knobs), f"{t.space.size:,}", "yes" if t.default else "")
            for i, t in enumerate(self)
        ]
        return markup.table(rows, ("", "task", "knobs", "configs", "used when untuned"))
