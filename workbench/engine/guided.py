"""The fast tuner's search, as a searcher of any space."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from workbench.engine.outcome import Outcome
from workbench.engine.search_loop import Proposal, Searcher
from workbench.search.search import ExhaustedError, Search
from workbench.space import Space

_MOST_SUGGESTED = 60


class Guided(Searcher):
    def __init__(self, search: Search) -> None:
        self.search = search

    def ask(self) -> Proposal | None:
        try:
            index = self.search.ask()
        except ExhaustedError:
            return None
        return Proposal(index, self.search.space[index], self.search.predicted_seconds(index))

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        self.search.tell_excess(proposal.index, -1.0)
        self.learn(proposal.index, outcome)

    def refuse(self, proposal: Proposal) -> None:
        self.search.tell_excess(proposal.index, 2.0)

    def take_up(self, index: int, outcome: Outcome) -> None:
        self.search.cross_off(index)
        self.learn(index, outcome)

    def learn(self, index: int, outcome: Outcome) -> None:
        self.search.tell(index, outcome.timing.seconds if outcome.timing else None, outcome.cost)


def indices_of(suggested: Iterable[Mapping[str, Any]], space: Space) -> list[int]:
    """Of the first that lie in the space, which may have been narrowed."""
    inside = (one for one in suggested if all(one[k.name] in k.choices for k in space.knobs))
    return [space.config(one).index or 0 for one in itertools.islice(inside, _MOST_SUGGESTED)]
