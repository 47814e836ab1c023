"""A search as a worker does it for a run, in either engine: what it is asked, and what it says."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from workbench.engine import worker
from workbench.engine.measurer import Measurer
from workbench.engine.messages import Drop, Event, Request, Start, Tried
from workbench.engine.outcome import Outcome
from workbench.engine.search_loop import Entry, Loop, Proposal, Rivalry
from workbench.ops import user_code
from workbench.space import Config, Space
from workbench.space.region import Region
from workbench.space.rule import Rule


class Search:
    """Runs loops for one request, and sends each of their trials to the caller."""

    def __init__(
        self,
        request: Request,
        engine: str,
        emit: Callable[[Event], None] = worker.emit,
        inbox: Callable[[], Iterable[Drop | Start]] = worker.inbox,
    ) -> None:
        self.request, self.emit, self._inbox = request, emit, inbox
        self.rule = Rule(
            request.rule, user_code.unpack(request.predicate) if request.predicate else None
        )
        self.sent = 0
        self.dropped: set[int] = set()
        self.measurer = Measurer(
            request.devices, request.builders, engine=engine, shelf_folder=request.shelf
        )
        # For a searcher that samples: resumed, it must not draw what it began with.
        self.fresh_seed = request.seed + 7919 * len(request.earlier)

    def allows(self, config: Config, figures: Mapping[str, int] = {}) -> bool:
        return self.rule.allows(self.request.knobs, config, figures)

    def region_of(self, space: Space) -> Region:
        """For a request of one task."""
        places = self.request.places
        return Region(space, places[0]) if places else Region.of(space, None)

    def run(
        self, entries: Sequence[Entry], trials: int | None = None, rivalry: Rivalry | None = None
    ) -> None:
        """`trials` is these entries' share of the budget; by default, all of it."""
        loop, request = Loop(self.measurer, entries, self._report, rivalry), self.request
        for one in entries if self.rule else ():
            one.task, one.allows = one.task | {"rule": request.rule}, self.allows
        by_place = {entry.place: entry for entry in entries}
        for trial in request.earlier:
            if entry := by_place.get(trial.task):
                loop.take_up(entry, trial.index or 0, trial.outcome)
        loop.run(trials or request.trials, request.early_stopping)

    def _report(self, loop: Loop, entry: Entry, proposal: Proposal, outcome: Outcome) -> None:
        self.sent += 1
        screening = loop.screened, loop.skipped
        self.emit(Tried(entry.place, proposal.index, outcome, proposal.predicted, *screening))
        for told in self._inbox():
            if isinstance(told, Drop):
                self.dropped.add(told.task)
                loop.drop(told.task)

    @contextlib.contextmanager
    def timing_untuned(self) -> Iterator[None]:
        """Times the untuned kernel beside the search in this block."""
        if (place := self.request.untuned) is None:
            yield
            return
        baseline = self.measurer.measure(self.request.tasks[place], None, thorough=True)

        def report() -> None:
            if baseline.exception() is None:  # Otherwise the trials meet the same, and raise it.
                self.emit(Tried(place, None, baseline.result()))

        reporting = threading.Thread(target=report)
        reporting.start()
        yield
        reporting.join()
