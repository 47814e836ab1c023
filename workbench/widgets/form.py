"""The op and the target, as fields. The op's own declaration says which there are."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import ipywidgets

from workbench import ops, wording
from workbench.cuda import cards
from workbench.errors import InputError
from workbench.ops import base
from workbench.ops.fields import Field as OpField
from workbench.ops.registry import BUILT_IN
from workbench.ops.windowed import Windowed
from workbench.targets import Target, named, presets
from workbench.tasks import Task
from workbench.tuning import recorded_spaces
from workbench.widgets import controls, parts
from workbench.widgets.function_form import FunctionForm, Own
from workbench.widgets.model_form import Given, ModelForm
from workbench.widgets.remote_row import RemoteRow
from workbench.widgets.task_form import TaskForm

_CUSTOM, _OTHER, _REMOTE, _MODEL = "custom", "other", "remote", "a whole model"
_RECORDED = "a recorded space"
_FIRST_PRESET = "ResNet-18 C2"
_COMMON = ("strides", "padding", "dtype", "causal")  # The other optional fields fold away.


def _typed(field: OpField, value: Any) -> str | bool:
    value = field.shortest(value)
    if not isinstance(value, tuple):
        return value if field.is_flag else str(value)
    return wording.shape(value) if field.example else ", ".join(map(str, value))


def _control(field: OpField) -> tuple[ipywidgets.Widget, int]:
    """With its width."""
    if field.is_flag:
        return ipywidgets.Checkbox(indent=False), 24
    if field.options:
        return ipywidgets.Dropdown(options=field.options), 86
    return ipywidgets.Text(), 136 if field.example else 78 if field.name == "padding" else 54


def _is_rare(kind: type[ops.Op], field: OpField) -> bool:
    return kind in BUILT_IN.values() and not field.required and field.name not in _COMMON


def _targets() -> list[tuple[str, str]]:
    local = [(f"This GPU ({card.name})", "gpu") for card in cards.installed().cards[:1]]
    others = [(entry.label, name) for name, entry in named.NAMED.items()]
    cuda = [(f"{card.label} ({card.arch})", name) for name, card in presets.PRESETS.items()]
    here = [*local, ("This CPU", "cpu")]
    return [*here, ("Remote device…", _REMOTE), *others, *cuda, ("TVM target string…", _OTHER)]


def _first(kind: type[ops.Op]) -> ops.Op:
    listed = (ops.PRESETS[_FIRST_PRESET], *ops.PRESETS.values())
    return next((op for op in listed if type(op) is kind), None) or kind.example()


class Form:
    """`op` is None while a field is wrong, and while the form is on a `model`, on `own` or on a
    `whole` task.

    `on_change` is called after every edit.
    """

    def __init__(
        self,
        subject: ops.Op | Given | Own | Task | None,
        target: str | Target,
        on_change: Callable[[], None],
    ) -> None:
        self.op: ops.Op | None = None
        self._given = subject if isinstance(subject, Given) else Given()
        self._on_change = on_change
        self._filling = False
        self._kinds = dict(ops.OPS)
        self._own = FunctionForm(subject, self.set) if isinstance(subject, Own) else None
        self._task = TaskForm(subject, self.set) if isinstance(subject, Task) else None
        menu = ipywidgets.Dropdown(options=self._menu())
        self._kind = parts.Field("op", menu, 260 if self._own or self._task else 140)
        self._preset = parts.Field("preset", ipywidgets.Dropdown(), 170)
        self._target = parts.Field("target", ipywidgets.Dropdown(options=_targets()), 200)
        self._target_text = parts.Field("target string", ipywidgets.Text("cuda -arch=sm_86"), 250)
        self._made: dict[type[ops.Op], dict[str, parts.Field]] = {}
        self._latest: dict[type[ops.Op], ops.Op] = {}  # To come back to.
        self._shapes = parts.row(cls="wb-fields")
        self._fix: ops.Op | None = None
        self._advice = parts.Clickable(lambda _key, _value: self.set(self._fix), "wb-advice")
        choosers = (self._kind, self._preset, self._target, self._target_text)
        self.top = parts.row(*(field.widget for field in choosers), cls="wb-fields")
        self.widget = parts.column(self.top, self._shapes, self._advice)
        self._remote: RemoteRow | None = None  # Made when it is first chosen.
        if isinstance(target, Target):  # Whoever passes one has asked for its device.
            self._remote_row().fill(target, connected=True)
        if isinstance(subject, Given | Own | Task):
            self._kind.control.value = _MODEL if isinstance(subject, Given) else self._menu()[0]
            self._fill(None, target)
        else:
            self._fill(subject or ops.PRESETS[_FIRST_PRESET], target)
        self._watch(self._kind, self._change_kind)
        self._watch(self._preset, lambda: self.set(ops.PRESETS.get(self._preset.value)))
        for field in (self._target, self._target_text):
            self._watch(field, self.set)

    def _menu(self) -> list[str]:
        own = [f"{self._own.name}, your function"] if self._own else []
        given = [f"{self._task.task.name}, your task"] if self._task else []
        return [*own, *given, *self._kinds, _MODEL, _RECORDED]

    def _watch(self, field: parts.Field, action: Callable[[], None]) -> None:
        parts.on_change(field.control, lambda: None if self._filling else action())

    def _change_kind(self) -> None:
        kind = self._kinds.get(self._kind.value)
        self.set(None if kind is None else self._latest.get(kind) or _first(kind))

    @cached_property
    def _model_form(self) -> ModelForm:
        return ModelForm(self._given, self.set)

    @property
    def model(self) -> ModelForm | None:
        return self._model_form if self._kind.value == _MODEL else None

    @property
    def own(self) -> FunctionForm | None:
        return self._own if self._kind.control.index == 0 else None

    @cached_property
    def _recorded(self) -> TaskForm:
        return TaskForm(None, lambda: None if self._filling else self.set())

    @property
    def whole(self) -> TaskForm | None:
        if self._kind.value == _RECORDED:
            return self._recorded
        return self._task if self._kind.control.index == 0 else None

    def set_whole(self, task: Task) -> bool:
        """Whether it has that task to offer."""
        is_given, name = self._task and self._task.task.same_as(task), recorded_spaces.name_of(task)
        if not (is_given or name):
            return False
        self._filling = True
        self._kind.control.value = self._menu()[0] if is_given else _RECORDED
        if name and not is_given:
            self._recorded.choose(name)
        self.set()
        return True

    @property
    def _fields(self) -> dict[str, parts.Field]:
        """Made on first use, since every widget slows the panel's first paint."""
        if self.model or self.own or self.whole:
            return {}
        kind = self._kinds[self._kind.value]
        if kind not in self._made:
            made = self._made[kind] = {}
            for field in (field for field in kind.fields() if len(field.options) != 1):
                made[field.name] = parts.Field(field.name, *_control(field), field.help)
                if _is_rare(kind, field):
                    parts.rare(made[field.name].widget)
                self._watch(made[field.name], self._turn if field.name == "layout" else self.set)
        return self._made[kind]

    def _turn(self) -> None:
        """Shapes that were right follow the layout."""
        layout = self._fields["layout"].value
        self.set(self.op.in_layout(layout) if isinstance(self.op, Windowed) else None)

    def _remote_row(self) -> RemoteRow:
        if self._remote is None:
            self._remote = RemoteRow(self.set)
        return self._remote

    @property
    def remote(self) -> RemoteRow | None:
        return self._remote_row() if self._target.value == _REMOTE and not self.whole else None

    @property
    def target(self) -> str | Target | None:
        """None until a remote device has said what it is."""
        if self.remote:
            return self.remote.target
        chosen: str = self._target.value
        return self._target_text.value if chosen == _OTHER else chosen

    def set(self, op: ops.Op | None = None, target: str | Target | None = None) -> None:
        self._fill(op, target)
        self._on_change()

    def _fill(self, op: ops.Op | None, target: str | Target | None) -> None:
        self._filling = True
        try:
            if op:
                self._write(op)
            if isinstance(target, Target):
                self._target.control.value = _REMOTE
                self._remote_row().fill(target)
            elif target:
                listed = target in dict(self._target.control.options).values()
                self._target.control.value = target if listed else _OTHER
                if not listed:
                    self._target_text.control.value = target
            is_typed = self._target.value == _OTHER
            parts.set_visible(self._target.widget, not self.whole)
            parts.set_visible(self._target_text.widget, is_typed and not self.whole)
            parts.set_visible(self._preset.widget, not (self.model or self.own or self.whole))
            row = [self.remote.widget] if self.remote else []
            self.widget.children = [self.top, *row, self._shapes, self._advice]
            if self._remote and not row:
                self._remote.disconnect()
            self._read()
        finally:
            self._filling = False

    def _write(self, op: ops.Op) -> None:
        self._kinds |= ops.OPS | {op.name: type(op)}
        self._kind.control.options = self._menu()
        self._kind.control.value = op.name
        for field in op.fields():
            if field.name in self._fields:
                self._fields[field.name].control.value = _typed(field, getattr(op, field.name))
        self._shapes.children = [field.widget for field in self._fields.values()]
        names = [name for name, preset in ops.PRESETS.items() if preset.name == op.name]
        self._preset.control.options = [*names, _CUSTOM]

    def _read(self) -> None:
        fields = self._fields
        for shown in (*fields.values(), self._target, self._target_text):
            shown.complain(None)
        self._advice.show()
        self.op, unreadable = None, False
        if self.model:
            self._shapes.children = [self.model.widget]
            return
        if self.whole:
            self._shapes.children = self.whole.widgets
            return
        if self.own:
            self._shapes.children = self.own.widgets
            self.own.read()
            return
        kind = self._kinds[self._kind.value]
        for field in (field for field in kind.fields() if field.name in fields):
            try:
                field.read(fields[field.name].value)
            except InputError as error:
                unreadable = self.complain(error)
        try:
            self.op = None if unreadable else kind(**{k: one.value for k, one in fields.items()})
        except InputError as error:
            if not self.complain(error):
                self._advice.show(parts.note(str(error)))
        if self.op:
            self._latest[kind] = self.op
            for name, letters in base.letters(self.op).items():
                if name in fields:
                    fields[name].caption.show(f"{name}, {letters}")
        matching = (name for name, preset in ops.PRESETS.items() if preset == self.op)
        self._preset.control.value = next(matching, _CUSTOM)

    @property
    def unusual(self) -> list[str]:
        """The fields that fold away and are not at their defaults."""
        if self.op is None:
            return []
        given, kind = base.given_fields(self.op), type(self.op)
        changed = (one for one in kind.fields() if _is_rare(kind, one) and one.name in given)
        return [wording.setting(one.name, given[one.name]) for one in changed]

    def complain(self, error: InputError) -> bool:
        """Shows the error beside its field, if that is one of this form's."""
        if (part := self.model or self.own) and part.complain(error):
            return True
        if self.remote and error.field in ("tracker", "server", "key", "target"):
            self.remote.complain(error)
            return True
        target = self._target_text if self._target.value == _OTHER else self._target
        field = {**self._fields, "target": target}.get(error.field)
        if field and error.fix:
            self._fix = error.fix
            parts.set_class(field.widget, "wb-invalid", True)
            problem = parts.capitalised(error.problem).removesuffix(".")
            fix = controls.button(f"Use {error.fix}", "fix", cls="wb-fix")
            self._advice.show(parts.note(f"{problem}."), controls.bar(fix))
        elif field:
            field.complain(error.problem)
        return field is not None
