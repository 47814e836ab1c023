"""The search loop's rules, on made-up outcomes that arrive in a seeded, random order."""

import random
import threading
from concurrent.futures import Future

from hypothesis import given
from hypothesis import strategies as st

from workbench.engine.outcome import Outcome, State, Timing
from workbench.engine.search_loop import BuildLimit, Entry, Loop, Proposal, Searcher

SCREENED = Outcome(State.INVALID, "too wide", screened=True)
FAILED = Outcome(State.BUILD_ERROR, "no such stage")
CUT_OFF = Outcome(State.BUILD_TIMEOUT, "still building")


def timed(seconds, cost=0.1):
    return Outcome(State.OK, timing=Timing((seconds,), "wall-clock", "kernel", "none"), cost=cost)


class Table:
    """A measurer whose task is a list of outcomes."""

    def __init__(self, depth=1, seed=0):
        self.depth, self.started, self._random = depth, 0, random.Random(seed)

    def measure(self, task, config, build_seconds):
        self.started += 1
        future = Future()
        threading.Timer(self._random.random() / 1000, future.set_result, [task[config]]).start()
        return future


class InOrder(Searcher):
    def __init__(self, size, skipping=True):
        self.left, self.told, self._skipping = list(range(size)), [], skipping

    def ask(self):
        return Proposal(index := self.left.pop(0), index) if self.left else None

    def tell(self, proposal, outcome):
        self.told.append(proposal.index)

    def take_up(self, index, outcome):
        self.left.remove(index)

    def skips(self, proposal, outcome):
        return self._skipping


def looping(*tasks, measurer=None, then=lambda loop, entry: None, **options):
    entries = [Entry(i, task, InOrder(len(task), **options)) for i, task in enumerate(tasks)]
    reported = []

    def report(loop, entry, proposal, outcome):
        reported.append((entry.place, proposal.index))
        then(loop, entry)

    return Loop(measurer or Table(), entries, report), reported


OUTCOMES = st.sampled_from([SCREENED, FAILED]) | st.floats(1e-6, 1).map(timed)


@given(
    st.lists(st.lists(OUTCOMES, max_size=8), min_size=1, max_size=3),
    st.integers(1, 30),
    st.integers(1, 5),
    st.integers(),
)
def test_the_budget_is_spent_exactly_and_no_build_is_wasted(tasks, trials, depth, seed):
    loop, reported = looping(*tasks, measurer=(table := Table(depth, seed)))
    loop.run(trials, None)
    countable = sum(one is not SCREENED for task in tasks for one in task)
    assert len(set(reported)) == len(reported) == min(trials, countable)
    assert table.started == len(reported) + loop.screened
    told = [(entry.place, index) for entry in loop.entries for index in entry.searcher.told]
    assert sorted(told) == sorted(reported)


def test_early_stopping_counts_from_the_last_gain():
    loop, reported = looping([timed(3), timed(4), timed(2), FAILED, timed(2), timed(1)])
    loop.run(None, 2)
    assert len(reported) == 5


def test_a_resumed_search_must_beat_its_earlier_best():
    loop, reported = looping([timed(1), timed(4), timed(3), timed(2)])
    loop.take_up(loop.entries[0], 0, timed(1))
    loop.run(None, 2)
    assert reported == [(0, 1), (0, 2)]


def test_screened_configs_are_trials_for_a_searcher_that_does_not_skip():
    loop, reported = looping([SCREENED, timed(1)], skipping=False)
    loop.run(2, None)
    assert (reported, loop.screened) == ([(0, 0), (0, 1)], 0)


def test_a_hopeless_search_ends():
    loop, reported = looping([SCREENED] * 600, measurer=Table(8))
    loop.run(3, None)
    assert (len(reported), loop.screened) == (3, 500)


def test_a_dropped_task_gets_no_more_turns():
    loop, reported = looping([timed(1)] * 9, [timed(2)] * 3, then=lambda loop, _: loop.drop(0))
    loop.run(None, None)
    assert reported == [(0, 0), (1, 0), (1, 1), (1, 2)]


def test_a_searcher_that_is_thinking_is_waited_for_until_the_time_is_up():
    loop, reported = looping([timed(1)])
    searcher, thinking = loop.entries[0].searcher, Future()
    ask = searcher.ask
    searcher.ask = lambda: ask() if thinking.done() else thinking
    loop.run(1, None, seconds=0.02)
    assert reported == []
    threading.Timer(0.02, thinking.set_result, [None]).start()
    loop.run(1, None)
    assert reported == [(0, 0)]


def test_a_builds_limit_follows_the_best_and_eases_where_it_cuts_most_off():
    limit = BuildLimit(least=2, most=10, factor=3)
    assert limit.seconds == 2
    limit.note(timed(1, cost=1))
    limit.note(timed(2, cost=9))
    assert limit.seconds == 3
    for _ in range(7):
        limit.note(CUT_OFF)
    assert limit.seconds == 4
    limit.note(timed(0.5, cost=9))
    assert limit.seconds == 10


def test_a_task_that_fails_quickly_does_not_take_the_trials():
    failing = Outcome(State.BUILD_ERROR, "no such stage", cost=0.02)
    loop, reported = looping([timed(1, cost=0.5)] * 300, [timed(3, cost=0.5), *[failing] * 300])
    loop.run(300, None)
    assert 6 <= sum(place for place, _ in reported) <= 15
