"""A searcher that thinks on a thread beside the builders, a round of configs at a time.

Stock Ansor and MetaSchedule search, build, measure and train by turns. Here all four go on at once,
in rounds that are small enough for the model to guide all but the first few trials.
"""

import math
import queue
import random
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar, NamedTuple

from workbench.engine import search_worker, worker
from workbench.engine.messages import Activity
from workbench.engine.outcome import Outcome
from workbench.engine.search_loop import BuildLimit, Entry, Proposal, Searcher
from workbench.space import Config
from workbench.space.sketch_space import SketchSpace

_BUILD_SECONDS = 15  # Stock Ansor's limit. A first few get it, and later ones what the best took.
_LEAST_BUILD_SECONDS = 4
LEAST_ROUND = 8
_EMPTY_ROUNDS = 4  # In a row, after which the space counts as used up.


class Choice(NamedTuple):
    config: Config
    predicted: float | None


class Proposer(ABC):
    """Thinks for `run`. Only one thread calls it."""

    name: ClassVar[str]

    def __init__(self, search: search_worker.Search, space: SketchSpace) -> None:
        self.region, self.random = search.region_of(space), random.Random(search.fresh_seed)
        self.round = max(LEAST_ROUND, 2 * search.request.builders)
        self.results: queue.SimpleQueue[tuple[Config, float | None]] = queue.SimpleQueue()
        self._seen: set[str] = set()

    @abstractmethod
    def learn(self, results: list[tuple[Config, float | None]]) -> None:
        """Those since the last round. A failure has no seconds."""

    @abstractmethod
    def choose(self) -> list[Choice]:
        """About a round of configs, each from `if_new`."""

    def if_new(self, drawn: Config) -> Config | None:
        """The most alike in the region, unless that was chosen before."""
        config = self.region.whole.config(self.region.space.closest(drawn))
        is_new = repr(config.payload) not in self._seen
        self._seen.add(repr(config.payload))
        return config if is_new else None

    def rounds(self) -> Iterator[list[Choice]]:
        """They end when the space is used up."""
        empty = 0
        while empty < _EMPTY_ROUNDS:
            results = [self.results.get() for _ in range(self.results.qsize())]
            self._seen.update(repr(config.payload) for config, _ in results)
            self.learn(results)
            empty = 0 if (found := self.choose()) else empty + 1
            yield found


def run(search: search_worker.Search, proposer: Proposer) -> None:
    """Spends the whole budget on the request's one task."""
    (task,), trials = search.request.tasks, search.request.trials
    limit = BuildLimit(_LEAST_BUILD_SECONDS, _BUILD_SECONDS, factor=3, cost_of_best=math.inf)
    search.run([Entry(0, task, _Rounds(proposer, trials or math.inf), limit)])


class _Rounds(Searcher):
    def __init__(self, proposer: Proposer, wanted: float) -> None:
        self._proposer, self._region, self._wanted = proposer, proposer.region, wanted
        self._rounds, self._thread = proposer.rounds(), ThreadPoolExecutor(1)
        self._thinking: Future[list[Choice] | None] | None = None
        self._waiting: list[Choice] = []
        self._exhausted = False
        self._asked = self._told = 0

    def ask(self) -> "Proposal | Future[list[Choice] | None] | None":
        if self._thinking and self._thinking.done():
            found, self._thinking = self._thinking.result(), None
            self._waiting += found or []
            self._exhausted = found is None
        choice = self._waiting.pop(0) if self._waiting else None
        self._asked += choice is not None
        self._think_ahead()
        if choice:
            index = self._region.space.config(choice.config).index or 0
            return Proposal(index, choice.config, choice.predicted)
        if self._thinking and self._asked == self._told:
            worker.emit(Activity(f"{self._proposer.name} is choosing the next schedules"))
        return self._thinking

    def _think_ahead(self) -> None:
        is_short = len(self._waiting) <= self._proposer.round // 2
        is_needed = self._asked + len(self._waiting) < self._wanted
        if is_short and is_needed and not (self._thinking or self._exhausted):
            self._thinking = self._thread.submit(lambda: next(self._rounds, None))

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        self._told += 1
        self.take_up(proposal.index, outcome)

    def refuse(self, proposal: Proposal) -> None:
        self._wanted += 1  # It is no trial, so another must be chosen in its place.
        super().refuse(proposal)

    def take_up(self, index: int, outcome: Outcome) -> None:
        config = self._region.whole[self._region.index_in_whole(index)]
        self._proposer.results.put((config, outcome.timing.seconds if outcome.timing else None))
