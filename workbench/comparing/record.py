"""All that a comparison knows, whether it is going on or was reopened."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

from workbench import wording
from workbench.comparing import curves
from workbench.job import Job
from workbench.kernels.stages import Stage
from workbench.runs import Run, Trial, ranking
from workbench.runs.header import Budget
from workbench.runs.history import fastest


@dataclass(frozen=True)
class Text:
    language: str
    text: str


@dataclass(repr=False, eq=False)
class Form:
    """What a comparison has found out about one form."""

    name: str
    problems: list[str] = field(default_factory=list)  # Why it is not tuned.
    runs: list[Run] = field(default_factory=list)  # One for each seed.
    stages: tuple[Stage, ...] = ()  # Of its best kernel.
    standard: str | None = None  # What it was found to match: "numpy", "reference" or "others".
    alike: list[str] = field(default_factory=list)  # The forms that give the same.
    remarks: list[str] = field(default_factory=list)  # What could not be checked or timed.
    times: list[list[float]] = field(default_factory=list)  # For each run, its best timed again.
    texts: dict[str, Text] = field(default_factory=dict)  # The best "schedule" and "kernel".

    @property
    def seconds(self) -> float | None:
        """Its seeds' bests, timed again at the end: their geometric mean."""
        means = [statistics.geometric_mean(times) for times in self.times if times]
        return statistics.geometric_mean(means) if means else None

    @property
    def best(self) -> Trial | None:
        """The fastest checked trial of any seed."""
        bests = [run.history.best for run in self.runs]
        again = [(statistics.geometric_mean(t), i) for i, t in enumerate(self.times) if t]
        return bests[min(again)[1]] if again else fastest(bests)

    @property
    def trials(self) -> list[Trial]:
        return [trial for run in self.runs for trial in run.trials]

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def curve(self, ended: bool) -> curves.Curve:
        seeds = ([trial.seconds for trial in run.trials] for run in self.runs)
        return curves.curve(seeds, ended=ended)

    def __repr__(self) -> str:
        if self.problems:
            return f"<Form {self.name}: not tuned, {self.problems[0]}>"
        seconds = self.seconds or (self.best.seconds if self.best else None)
        return f"<Form {self.name}: {wording.duration(seconds) if seconds else 'no time'}>"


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
