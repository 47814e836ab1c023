"""The tuner and the budget, as fields."""

from collections.abc import Callable
from typing import Any

import ipywidgets

from workbench.errors import InputError
from workbench.runs.header import Budget
from workbench.tuning import TUNERS
from workbench.widgets import parts


class TuningForm:
    def __init__(self, on_change: Callable[[], None]) -> None:
        tuners = [(f"{name}: {description}", name) for name, description in TUNERS.items()]
        self._fields = {
            "tuner": parts.Field("tuner", ipywidgets.Dropdown(options=tuners), 290),
            "seconds": parts.Field("seconds", ipywidgets.Text("30", placeholder="no limit"), 72),
            "trials": parts.Field("trials", ipywidgets.Text(placeholder="no limit"), 72),
        }
        self.widgets = [field.widget for field in self._fields.values()]
        for field in self._fields.values():
            parts.on_change(field.control, on_change)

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
