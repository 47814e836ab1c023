"""A task that is whole as it stands, in the form: a recorded space, or one that the user gave."""

from collections.abc import Callable

import ipywidgets

from workbench import wording
from workbench.markup import Html, join, tag
from workbench.tasks import Task
from workbench.tuning import recorded_spaces
from workbench.widgets import parts

FIRST_SPACE = "conv2d-direct"


class TaskForm:
    def __init__(self, given: Task | None, on_change: Callable[[], None]) -> None:
        """With none given, it offers the recorded spaces."""
        self._given, self.widgets = given, []
        if given is None:
            menu = ipywidgets.Dropdown(options=recorded_spaces.recorded_spaces(), value=FIRST_SPACE)
            self._space = parts.Field("space", menu, 190)
            self.widgets = [self._space.widget]
            parts.on_change(menu, on_change)

    @property
    def task(self) -> Task:
        return self._given or recorded_spaces.recorded_space(self._space.value)

    def choose(self, name: str) -> None:
        self._space.control.value = name

    def summary(self) -> Html:
        task = self.task
        if task.optimum is None:
            check = task.unchecked or f"checked against {task.checked_against}"
            return join(tag("b", task.work), f" · for {task.target.label} · {check}")
        known = f"every time is from the {task.device_name()}"
        best = f"the optimum is {wording.duration(task.optimum)}"
        return join(tag("b", task.op or task.name), f" · {known} · {best}")
