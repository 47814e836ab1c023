"""All that a comparison knows, whether it is going on or was reopened."""

from dataclasses import dataclass, field
from pathlib import Path

from workbench.comparing.form import Form
from workbench.job import Job
from workbench.runs import Run, ranking
from workbench.runs.header import Budget


@dataclass(eq=False)
class Record:
    folder: Path
    forms: list[Form]
    device: str
    budget: Budget  # For each form and seed.
    seeds: list[int]
    started: float  # Unix time.
    versions: dict[str, str] = field(default_factory=dict)
    subject: str | None = None  # The op, where every form is of that one.
    state: str = "running"
    problem: str | None = None
    checked: bool = False
    tied: bool = False  # The forms differ, and nothing says which is right.
    is_recording: bool = False
    job: Job = field(default_factory=Job)

    @property
    def running(self) -> bool:
        return self.state == "running"

    @property
    def tuned(self) -> list[Form]:
        return [form for form in self.forms if self.checked and not form.problems]

    @property
    def whole_ops(self) -> bool:
        """Whether the final times take in more than the kernels that were tuned."""
        return any(run.tasks[0].op for form in self.forms for run in form.runs)

    @property
    def ranking(self) -> ranking.Ranking | None:
        times = {form.name: list(filter(None, form.times)) for form in self.forms if form.seconds}
        return ranking.rank(times) if times else None

    @property
    def fraction_done(self) -> float:
        trials, seconds = self.budget.trials, self.budget.seconds

        def spent(run: Run) -> float:
            by_trials = len(run.history.trials) / trials if trials else 0
            return min(max(by_trials, run.elapsed / seconds if seconds else 0), 1)

        searches = len(self.tuned) * len(self.seeds)
        return sum(spent(run) for form in self.tuned for run in form.runs) / max(searches, 1)

    @property
    def version(self) -> int:
        """Grows with every change, so that views know when to redraw."""
        return self.job.version + sum(run.job.version for form in self.forms for run in form.runs)
