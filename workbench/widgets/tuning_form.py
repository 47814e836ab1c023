"""The tuner and the budget, as fields."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets

from workbench import backends, wording
from workbench.backends import TUNERS
from workbench.errors import InputError
from workbench.runs.header import Budget
from workbench.tuning.options import RECORDED_TRIALS, built_in
from workbench.widgets import parts


def _entries(tuners: Sequence[str]) -> list[tuple[str, str]]:
    return [(f"{name}: {TUNERS.get(name, 'your searcher')}", name) for name in tuners]


class TuningForm:
    """`on_switch` is called in place of `on_change` when the new tuner needs other tasks."""

    def __init__(
        self, tuner: str, on_change: Callable[[], None], on_switch: Callable[[], None]
    ) -> None:
        self._given = [] if built_in(tuner) else [tuner]
        self._wanted, self._offered = tuner, [*TUNERS, *self._given]
        self._typed: dict[str, str] | None = None  # The budget, while a recorded space has its own.
        self._on_change, self._on_switch = on_change, on_switch
        self._filling = False
        self._menu = ipywidgets.Dropdown(options=_entries(self._offered), value=tuner)
        self._fields = {
            "tuner": parts.Field("tuner", self._menu, 305),
            "seconds": parts.Field("seconds", ipywidgets.Text("30", placeholder="no limit"), 72),
            "trials": parts.Field("trials", ipywidgets.Text(placeholder="no limit"), 72),
        }
        self.widgets = [field.widget for field in self._fields.values()]
        parts.rare(*self.widgets)
        for field in self._fields.values():
            parts.on_change(field.control, self._pick if field.control is self._menu else on_change)

    @property
    def own_tuner(self) -> str | None:
        """The user's choice, if that has tasks of its own and not a template's."""
        return None if self._wanted in backends.DEFAULT.tuners else built_in(self._wanted)

    def _pick(self) -> None:
        if not self._filling:
            before, self._wanted = self.own_tuner, self._menu.value
            (self._on_change if before == self.own_tuner else self._on_switch)()

    def offer(self, tuners: Sequence[str]) -> None:
        """The user's choice comes back when it is on offer again."""
        self._filling, tuners = True, [*tuners, *self._given]
        try:
            if self._offered != list(tuners):
                self._offered, self._menu.options = list(tuners), _entries(tuners)
            self._menu.value = self._wanted if self._wanted in tuners else tuners[0]
        finally:
            self._filling = False

    def count_trials(self, is_recorded: bool) -> None:
        """A recorded space's trials take no time, so seconds would use the whole of it up."""
        if is_recorded != (self._typed is not None):
            now = {name: self._fields[name].value for name in ("seconds", "trials")}
            wanted = self._typed or {"seconds": "", "trials": now["trials"] or str(RECORDED_TRIALS)}
            self._typed = now if is_recorded else None
            for name, text in wanted.items():
                self._fields[name].control.value = text

    def want(self, own_tuner: str | None) -> None:
        """It shows at the next `offer`."""
        if own_tuner != self.own_tuner:
            self._wanted = own_tuner or backends.usual_tuner()

    def follow(self, tuner: str, budget: Budget) -> None:
        """Takes a run's tuner, which shows at the next `offer`, and its budget."""
        self._wanted = tuner
        if budget.seconds or budget.trials:
            for name, limit in (("seconds", budget.seconds), ("trials", budget.trials)):
                self._fields[name].control.value = f"{limit:.10g}" if limit else ""

    def options(self) -> dict[str, Any]:
        """Raises InputError for a field that is wrong."""
        typed = {name: self._fields[name].value.strip() or None for name in ("seconds", "trials")}
        if not any(typed.values()):
            raise InputError("seconds", "give seconds, trials or both")
        limits = {name: value for name, value in vars(Budget(**typed)).items() if value}
        whole = {
            name: int(value) if value == int(value) else value for name, value in limits.items()
        }
        return {"tuner": self._fields["tuner"].value, **whole}

    def options_if_valid(self) -> dict[str, Any] | None:
        try:
            return self.options()
        except InputError:
            return None

    @property
    def summary(self) -> list[str]:
        """The budget, and the tuner unless it is the first on offer."""
        if (options := self.options_if_valid()) is None:
            return []
        seconds, trials = options.get("seconds"), options.get("trials")
        limits = seconds and f"{seconds:g} s", trials and wording.count(trials, "trial")
        tuner = [f"tuner {options['tuner']}"] * (options["tuner"] != self._offered[0])
        return [f"for {' or '.join(filter(None, limits))}", *tuner]

    def check(self) -> bool:
        """Whether the fields are valid. One that is not gets its message."""
        for field in self._fields.values():
            field.complain(None)
        try:
            self.options()
        except InputError as error:
            self.complain(error)
            return False
        return True

    def complain(self, error: InputError) -> bool:
        """Shows the error beside its field, if that is one of this form's."""
        if field := self._fields.get(error.field):
            field.complain(error.problem)
        return field is not None
