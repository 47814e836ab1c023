"""The one loop of every search: it asks searchers for configs, measures them, and tells them.

It keeps every builder busy, and owns the budget, early stopping and the limits on builds.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from workbench.engine import clock
from workbench.engine.measurer import BUILD_SECONDS, Measurer
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome, State
from workbench.search import sharing
from workbench.space import Config

# After this many in a row, screened configs count as trials, so that a hopeless run ends.
_MOST_SKIPPED = 500
_MOST_REFUSED = 20_000  # In a row, after which a task counts as having no more to try.


@dataclass(frozen=True, eq=False)
class Proposal:
    index: int  # In the searcher's space, which may have been narrowed.
    config: Config
    predicted: float | None = None  # The seconds that the searcher's model expects.


class Searcher(ABC):
    """Chooses the configs of one task. The loop calls it from one thread."""

    @abstractmethod
    def ask(self) -> "Proposal | Future[Any] | None":
        """The next config; or a future, to be asked again once that is done; or None for no more.

        It is asked again before it has been told of its earlier proposals.
        """

    @abstractmethod
    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        """How a proposal went. These come in any order."""

    @abstractmethod
    def take_up(self, index: int, outcome: Outcome) -> None:
        """Before the first `ask`: a trial of the run that is being resumed."""

    def skips(self, proposal: Proposal, outcome: Outcome) -> bool:
        """Before `tell`, of a config that was screened out: whether to count it as no trial."""
        return False

    def refuse(self, proposal: Proposal) -> None:
        """In place of `tell`, of a config that the user's conditions leave out."""
        self.tell(proposal, Outcome(State.INVALID, "it is not within the conditions"))


@dataclass
class BuildLimit:
    """Good kernels seldom build slowly, so a build gets a few times what the best one took."""

    least: float = BUILD_SECONDS
    most: float = BUILD_SECONDS
    factor: float = 1.0
    cost_of_best: float = 0.0  # Infinite for a searcher whose first builds get the most.
    _best_seconds: float = math.inf
    _cut_off: int = 0
    _others: int = 0

    @property
    def seconds(self) -> float:
        eased = self.least * (self._cut_off + 3) / (self._others + 3)  # Where it cuts most off.
        return min(self.most, max(self.least, eased, self.factor * self.cost_of_best))

    def note(self, outcome: Outcome) -> None:
        self._cut_off += outcome.state is State.BUILD_TIMEOUT
        self._others += outcome.state is not State.BUILD_TIMEOUT
        if outcome.timing and outcome.timing.seconds < self._best_seconds:
            self._best_seconds, self.cost_of_best = outcome.timing.seconds, outcome.cost


@dataclass(eq=False)
class Entry:
    """One task's part in a search."""

    place: int  # Among the run's tasks.
    task: TaskSpec
    searcher: Searcher
    limit: BuildLimit = field(default_factory=BuildLimit)
    standing: sharing.Standing = field(default_factory=sharing.Standing)
    dropped: bool = False  # Its kernels were found to be wrong.
    allows: Callable[[Config, Mapping[str, int]], bool] = lambda config, figures: True
    refused: int = 0  # In a row.

    def note(self, outcome: Outcome) -> None:
        self.limit.note(outcome)
        self.standing.finished += 1
        self.standing.cost += max(outcome.cost, 0 if outcome.timing else sharing.FAILURE_SECONDS)
        if outcome.timing:
            self.standing.best_seconds = min(self.standing.best_seconds, outcome.timing.seconds)


class Rivalry:
    """How tasks share a budget. These compute one op, so those that could still win get more."""

    def __init__(self) -> None:
        self._best_seconds = math.inf

    def next_turn(self, entries: Sequence[Entry]) -> Entry:
        return entries[sharing.next_turn([entry.standing for entry in entries])]

    def improves(self, entry: Entry, seconds: float) -> bool:
        """Takes a trial's time, and says whether early stopping should count from it."""
        before, self._best_seconds = self._best_seconds, min(self._best_seconds, seconds)
        return seconds < before

    def drop(self, entry: Entry) -> None:
        entry.dropped = True


Report = Callable[["Loop", Entry, Proposal, Outcome], None]


class Loop:
    """`report` is called after each trial. It may `drop` a task, or set `halted`."""

    def __init__(
        self,
        measurer: Measurer,
        entries: Sequence[Entry],
        report: Report,
        rivalry: Rivalry | None = None,
    ) -> None:
        self.entries = entries
        self.trials = 0
        self.screened = 0
        self.skipped: list[str] = []  # Why, for those screened since the last trial.
        self.halted = False
        self._measurer, self._report, self._rivalry = measurer, report, rivalry or Rivalry()
        self._active = list(entries)
        self._in_flight: dict[Future[Outcome], tuple[Entry, Proposal]] = {}
        self._since_best = self._skipped_in_a_row = 0
        self._most_trials = self._patience = sys.maxsize

    @property
    def trials_left(self) -> int:
        return min(self._most_trials - self.trials, self._patience - self._since_best)

    def take_up(self, entry: Entry, index: int, outcome: Outcome) -> None:
        """A trial from before the run was resumed. It uses none of this budget."""
        entry.searcher.take_up(index, outcome)
        entry.standing.started += 1
        entry.note(outcome)
        if outcome.timing:
            self._rivalry.improves(entry, outcome.timing.seconds)

    def drop(self, place: int) -> None:
        for entry in self.entries:
            if entry.place == place:
                self._rivalry.drop(entry)
        self._active = [entry for entry in self._active if not entry.dropped]

    def run(
        self, trials: int | None, early_stopping: int | None, seconds: float | None = None
    ) -> None:
        """Returns when a limit is reached or the searchers have no more."""
        self._most_trials = sys.maxsize if trials is None else trials
        self._patience = early_stopping or sys.maxsize
        deadline = None if seconds is None else clock.now() + seconds
        while self.trials_left > 0 and not self.halted:
            thinking = self._fill()
            left = None if deadline is None else deadline - clock.now()
            if not (self._in_flight or thinking) or (left is not None and left <= 0):
                return
            wait([*self._in_flight, *thinking], left, FIRST_COMPLETED)
            if done := next(filter(Future.done, self._in_flight), None):
                self._collect(*self._in_flight.pop(done), done.result())

    def _fill(self) -> "list[Future[Any]]":
        """Starts as many builds as there is room for. Returns what a searcher is waiting for."""
        room = min(self._measurer.depth, self._most_trials - self.trials)
        while self._active and len(self._in_flight) < room:
            entry = self._rivalry.next_turn(self._active)
            answer = entry.searcher.ask()
            if isinstance(answer, Future):
                return [answer]
            if answer is None or entry.refused > _MOST_REFUSED:
                self._active.remove(entry)
                continue
            if self._refuses(entry, answer, {}):
                continue
            limit = entry.limit.seconds
            future = self._measurer.measure(entry.task, answer.config, build_seconds=limit)
            self._in_flight[future] = entry, answer
            entry.standing.started += 1
        return []

    def _refuses(self, entry: Entry, proposal: Proposal, figures: Mapping[str, int]) -> bool:
        if is_refused := not entry.allows(proposal.config, figures):
            entry.searcher.refuse(proposal)
            entry.refused += 1
        return is_refused

    def _collect(self, entry: Entry, proposal: Proposal, outcome: Outcome) -> None:
        if self._refuses(entry, proposal, outcome.figures or outcome.footprint):
            entry.standing.started -= 1
            return
        entry.refused = 0
        skips = outcome.screened and entry.searcher.skips(proposal, outcome)
        self._skipped_in_a_row = self._skipped_in_a_row + 1 if skips else 0
        if 0 < self._skipped_in_a_row <= _MOST_SKIPPED:
            self.screened += 1
            self.skipped.append(outcome.reason or "")
            entry.standing.started -= 1
            entry.standing.cost += outcome.cost
            return
        entry.searcher.tell(proposal, outcome)
        entry.note(outcome)
        self.trials += 1
        self._since_best += 1
        if outcome.timing and self._rivalry.improves(entry, outcome.timing.seconds):
            self._since_best = 0
        self._report(self, entry, proposal, outcome)
        self.skipped = []
