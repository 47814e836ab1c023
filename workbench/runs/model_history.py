"""The state that a model's run adds up to. Trials compete only within their layer."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence

from workbench.engine.outcome import Outcome
from workbench.runs.events import Event, WholeBuild, outcome_of
from workbench.runs.history import CLEAR_WIN, History, fastest
from workbench.runs.trial import Trial
from workbench.tasks import Task

BUILDS = ("untuned", "tuned")


def _reference_in(event: WholeBuild) -> tuple[str | None, str | None]:
    name, problem = event["reference"], event.get("unchecked")
    # Stored runs may have compared an ONNX model with TVM's own import of it, which shows nothing.
    if name and (stood_in := re.fullmatch(r".* \(not ONNX Runtime: (.*)\)", name, re.DOTALL)):
        return None, f"From ONNX Runtime: {stood_in[1]}"
    return name, problem


class ModelHistory(History):
    """`leader` and `confirmed` are the trials that save the model the most time."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        super().__init__(tasks)
        self.baselines: dict[int, Outcome] = {}  # By layer, as are the next two.
        self.leaders: dict[int, Trial] = {}
        self.tried: Counter[int] = Counter()
        self.builds: dict[str, Outcome] = {}  # Of the whole model.
        self.reference: str | None = None  # What the last build's outputs were compared with.
        self.unchecked: str | None = None  # Or why there was nothing to compare them with.

    def apply(self, event: Event) -> None:
        elapsed = float(event["elapsed"])
        if event["event"] == "untuned":
            self.baselines[self.tasks[event["task"]].layer or 0] = outcome_of(event)
        elif event["event"] == "built" and event["build"] in BUILDS:
            figures = event.get("figures", {})
            self.builds[event["build"]] = dataclasses.replace(outcome_of(event), figures=figures)
            self.reference, self.unchecked = _reference_in(event)
        else:
            super().apply(event)
        self.elapsed = max(self.elapsed, elapsed)
        self.changes += 1
        winners = sorted(self.winners.values(), key=self._saving, reverse=True)
        self.leader = next(iter(winners), None)
        self.confirmed = next((trial for trial in winners if self._is_checked(trial)), None)

    def _enter(self, trial: Trial) -> None:
        layer = trial.task.layer or 0
        self.tried[layer] += 1
        self.builds.pop("tuned", None)  # A resumed run has yet to build and check its new winners.
        if leader := fastest([self.leaders.get(layer), trial]):
            self.leaders[layer] = leader

    def _rank_again(self, changed: Trial) -> None:
        layer = changed.task.layer or 0
        if leader := fastest(trial for trial in self.trials if trial.task.layer == layer):
            self.leaders[layer] = leader
        else:
            self.leaders.pop(layer, None)

    def leader_for(self, task: Task) -> Trial | None:
        return self.leaders.get(task.layer or 0)

    def untuned_for(self, task: Task) -> Outcome | None:
        return self.baselines.get(task.layer or 0)

    def untuned_seconds(self, layer: int) -> float | None:
        outcome = self.baselines.get(layer)
        return outcome.timing.seconds if outcome and outcome.timing else None

    def seconds_of(self, build: str) -> float | None:
        outcome = self.builds.get(build)
        return outcome.timing.seconds if outcome and outcome.timing else None

    def beats_untuned(self, trial: Trial) -> bool:
        untuned = self.untuned_seconds(trial.task.layer or 0)
        return bool(trial.seconds and (untuned is None or untuned >= CLEAR_WIN * trial.seconds))

    @property
    def discarded(self) -> bool:
        """Layers that are faster alone can be slower together, as changes of layout add up."""
        before, after = map(self.seconds_of, BUILDS)
        return "tuned" in self.builds and (after is None or (before or after) < after)

    @property
    def winners(self) -> dict[int, Trial]:
        """By layer, the trials that a build under the log uses. The other layers stay untuned."""
        return {
            layer: trial
            for layer, trial in ({} if self.discarded else dict(self.leaders)).items()
            if self.beats_untuned(trial) and (self.ending is None or self._is_checked(trial))
        }

    @property
    def left_out(self) -> frozenset[Task]:
        winners = self.winners
        return frozenset(task for task in self.tasks if task.layer not in winners)

    @property
    def found_any(self) -> bool:
        return bool(self.leaders)

    def _is_checked(self, trial: Trial) -> bool:
        return bool(trial.verified or "tuned" in self.builds)

    def _saving(self, trial: Trial) -> float:
        untuned = self.untuned_seconds(trial.task.layer or 0) or 0
        return trial.task.count * (untuned - (trial.seconds or 0))
