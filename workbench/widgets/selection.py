"""The one config that every view looks at."""

from dataclasses import dataclass

from workbench.runs import Trial
from workbench.runs.logged_task import LoggedTask
from workbench.tasks import Task


@dataclass(frozen=True)
class Selection:
    """A config of a task. It is the untuned one where `index` is None."""

    task: Task
    index: int | None = None
    trial: int | None = None  # The trial that tried it, if one did.
    turned: str | None = None  # The knob or factor that was turned by hand to get here.

    @classmethod
    def of(cls, trial: Trial) -> "Selection":
        return cls(trial.task, trial.config.index, trial.number)

    @property
    def key(self) -> tuple[Task, int | None]:
        return self.task, self.index

    @property
    def title(self) -> str:
        if self.trial is not None:
            return f"Trial {self.trial:,}"
        if self.index is not None and isinstance(self.task, LoggedTask):
            return "Not in the log"
        return "Untuned" if self.index is None else f"Config {self.index}"
