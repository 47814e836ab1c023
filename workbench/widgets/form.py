"""The op and the target, as fields. The op's own declaration says which there are."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from workbench import ops, wording
from workbench.cuda import cards
from workbench.errors import InputError
from workbench.ops.declaring import Field as OpField
from workbench.targets import presets
from workbench.widgets import parts

_CUSTOM, _OTHER = "custom", "other"
_FIRST_PRESETS = {"conv2d": "ResNet-18 C2", "dense": "BERT attention"}


def _typed(field: OpField, value: Any) -> str:
    value = field.shortest(value)
    if not isinstance(value, tuple):
        return str(value)
    return wording.shape(value) if field.required else ", ".join(map(str, value))


def _targets() -> list[tuple[str, str]]:
    local = [(f"This GPU ({card.name})", "gpu") for card in cards.installed().cards[:1]]
    named = [(f"{card.label} ({card.arch})", name) for name, card in presets.PRESETS.items()]
    return [*local, ("This CPU", "cpu"), *named, ("TVM target string…", _OTHER)]


class Form:
    """`op` is None for as long as a field is wrong. `on_change` is called after every edit."""

    def __init__(self, op: ops.Op | None, target: str, on_change: Callable[[], None]) -> None:
        self.op: ops.Op | None = None
        self._on_change = on_change
        self._filling = False
        self._kind = parts.Field("op", ipywidgets.Dropdown(options=list(ops.OPS)), 90)
        self._preset = parts.Field("preset", ipywidgets.Dropdown(), 190)
        self._target = parts.Field("target", ipywidgets.Dropdown(options=_targets()), 250)
        self._target_text = parts.Field("target string", ipywidgets.Text("cuda -arch=sm_86"), 250)
        self._fields = {name: self._make_fields(kind) for name, kind in ops.OPS.items()}
        self._shapes = parts.row(cls="wb-fields")
        choosers = (self._kind, self._preset, self._target, self._target_text)
        self.top = parts.row(*(field.widget for field in choosers), cls="wb-fields")
        self.widget = parts.column(self.top, self._shapes)
        self._fill(op or ops.PRESETS[_FIRST_PRESETS["conv2d"]], target)
        self._watch(self._kind, lambda: self.set(ops.PRESETS[_FIRST_PRESETS[self._kind.value]]))
        self._watch(self._preset, lambda: self.set(ops.PRESETS.get(self._preset.value)))
        for field in (self._target, self._target_text):
            self._watch(field, self.set)

    def _watch(self, field: parts.Field, action: Callable[[], None]) -> None:
        parts.on_change(field.control, lambda: None if self._filling else action())

    def _make_fields(self, kind: type[ops.Op]) -> dict[str, parts.Field]:
        made = {}
        for field in kind.fields():
            if len(field.options) == 1:
                continue
            control = (
                ipywidgets.Dropdown(options=field.options) if field.options else ipywidgets.Text()
            )
            width = 140 if field.required else 90 if field.options else 72
            made[field.name] = parts.Field(field.name, control, width, field.help)
            self._watch(made[field.name], self.set)
        return made

    @property
    def target(self) -> str:
        chosen: str = self._target.value
        return self._target_text.value if chosen == _OTHER else chosen

    def set(self, op: ops.Op | None = None, target: str | None = None) -> None:
        self._fill(op, target)
        self._on_change()

    def _fill(self, op: ops.Op | None, target: str | None) -> None:
        self._filling = True
        try:
            if op:
                self._write(op)
            if target:
                listed = target in dict(self._target.control.options).values()
                self._target.control.value = target if listed else _OTHER
                if not listed:
                    self._target_text.control.value = target
            parts.set_visible(self._target_text.widget, self._target.value == _OTHER)
            self._read()
        finally:
            self._filling = False

    def _write(self, op: ops.Op) -> None:
        self._kind.control.value = op.name
        fields = self._fields[op.name]
        for field in op.fields():
            if field.name in fields:
                fields[field.name].control.value = _typed(field, getattr(op, field.name))
        self._shapes.children = [field.widget for field in fields.values()]
        names = [name for name, preset in ops.PRESETS.items() if preset.name == op.name]
        self._preset.control.options = [*names, _CUSTOM]

    def _read(self) -> None:
        kind, fields = ops.OPS[self._kind.value], self._fields[self._kind.value]
        problems: dict[str, str] = {}
        for field in (field for field in kind.fields() if field.name in fields):
            try:
                field.read(fields[field.name].value)
            except InputError as error:
                problems[error.field] = error.problem
        self.op = None
        try:
            self.op = kind(**{name: field.value for name, field in fields.items()})
        except InputError as error:
            problems[error.field] = error.problem
        for name, shown in fields.items():
            shown.complain(problems.get(name))
        for shown in (self._target, self._target_text):
            shown.complain(None)
        self._preset.control.value = next(
            (n for n, p in ops.PRESETS.items() if p == self.op), _CUSTOM
        )

    def complain(self, error: InputError) -> bool:
        """Shows the error beside its field, if that is one of this form's."""
        target = self._target_text if self._target.value == _OTHER else self._target
        field = {**self._fields[self._kind.value], "target": target}.get(error.field)
        if field:
            field.complain(error.problem)
        return field is not None
