"""Tunes all of a model's layers on one budget."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

from workbench.engine import worker
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import Activity, Request, Start
from workbench.engine.relay import stock_tuners, tuners
from workbench.engine.relay.fast_tuner import FastSearcher
from workbench.engine.search_loop import Entry, Rivalry
from workbench.engine.search_worker import Search
from workbench.search import sharing

_BORROW_AT = (0, 12, 40, 120)  # A task's trials, at which it looks at what similar layers found.
_LENDERS = 2


class _Layers(Rivalry):
    """Gives each trial to the layer that is expected to save the model the most."""

    def __init__(self, searchers: Sequence[FastSearcher], stakes: Sequence[sharing.Stake]) -> None:
        """Both are by task. The tasks of one layer have the same stake."""
        self._searchers, self._stakes = searchers, stakes
        self._untuned = {stake: stake.seconds for stake in stakes}
        self._borrowed: dict[Entry, int] = defaultdict(int)

    def next_turn(self, entries: Sequence[Entry]) -> Entry:
        teams: dict[sharing.Stake, list[Entry]] = defaultdict(list)
        for entry in entries:
            teams[self._stakes[entry.place]].append(entry)
        standings = {stake: [one.standing for one in team] for stake, team in teams.items()}
        stake = max(teams, key=lambda stake: stake.expected_gain(standings[stake]))
        entry = teams[stake][sharing.next_turn(standings[stake], opening=2)]
        if self._borrowed[entry] < sum(entry.standing.started >= n for n in _BORROW_AT):
            self._borrowed[entry] += 1
            self._borrow(self._searchers[entry.place])
        return entry

    def _borrow(self, ours: FastSearcher) -> None:
        """What suits one layer is a good start for another of the same template."""
        alike = (one for one in self._searchers if one.task.name == ours.task.name)
        lenders = [one.search for one in alike if one is not ours and one.has_timed]
        for lender in sorted(lenders, key=ours.search.distance)[:_LENDERS]:
            ours.search.recall(lender.experience(), tries=2)

    def improves(self, entry: Entry, seconds: float) -> bool:
        return not entry.dropped and self._stakes[entry.place].note(seconds)

    def drop(self, entry: Entry) -> None:
        """Its times were those of wrong kernels, so its layer has more to gain than it seemed."""
        super().drop(entry)
        stake = self._stakes[entry.place]
        trusted = (one.entry for one in self._searchers if not one.entry.dropped)
        team = (one.standing.best_seconds for one in trusted if self._stakes[one.place] is stake)
        stake.seconds = min([self._untuned[stake], *team])


def tune_model(
    request: Request, layers: list[int], counts: list[int], untuned: list[int | None]
) -> None:
    """Gets ready, says so, and starts when the caller sends the layers' untuned times.

    `layers` is by task. `counts` and `untuned`, the task that an untuned build uses, are by layer.
    """
    search = Search(request, RELAY)
    tasks = tuners.restored(request)
    searchers = tuners.fast_searchers(request, tasks) if request.tuner == "fast" else []
    worker.emit(Activity(None, ready=True))
    while not isinstance(start := next(worker.inbox(), None), Start):
        time.sleep(0.01)
    # A layer that does not work untuned is taken to be as slow as the slowest that does.
    slowest = max(filter(None, start.untuned), default=1.0)
    stakes = [
        sharing.Stake(count, seconds or slowest, ceiling=ceiling)
        for count, seconds, ceiling in zip(counts, start.untuned, start.ceilings, strict=True)
    ]
    for earlier in request.earlier:
        if earlier.outcome.timing:
            stakes[layers[earlier.task]].note(earlier.outcome.timing.seconds)
    if searchers:
        for place, seconds in zip(untuned, start.untuned, strict=True):
            if seconds and place is not None and not request.earlier:
                searchers[place].know_untuned(seconds)
        rivalry = _Layers(searchers, [stakes[layer] for layer in layers])
        search.run([one.entry for one in searchers], rivalry=rivalry)
    else:
        weights = [math.sqrt(stakes[i].total) / layers.count(i) for i in layers]
        stock_tuners.run_in_turn(search, tasks, weights)
