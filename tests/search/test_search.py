import json
import math
import random
import statistics

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASE_B, ROOT

import workbench as wb
from workbench.engine import timing
from workbench.search import evidence, sharing
from workbench.search.encoding import Encoding
from workbench.search.search import Search

KNOBS = [
    wb.Knob("tile", "split", [(-1, 1), (-1, 2), (-1, 3), (-1, 6)], 6),
    wb.Knob("tail", "split", [(-1, 1, 1), (-1, 4, 1), (-1, 1, 4)], 7),
    wb.Knob("order", "reorder", [(0, 1), (1, 0)]),
    wb.Knob("marks", "annotate", [("none", "vec"), ("unroll", "none")]),
    wb.Knob("word", "option", ["left", None, (1, 2)]),
    wb.Knob("only", "option", [True]),
]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(KNOBS), max_size=4, unique=True), st.randoms(use_true_random=False))
def test_any_space_is_covered_exactly_once(knobs, rng):
    space = wb.Space(tuple(knobs))
    search, asked = Search(space, seed=0), []
    while not search.exhausted:
        asked.append(search.ask())
        search.tell(asked[-1], rng.choice([None, 1.0, 0.1 + rng.random()]), 0.1 + rng.random())
    assert sorted(asked) == list(range(len(space)))


def trials_to_near_best(space, seconds, order):
    goal = 1.05 * min(filter(None, seconds))
    for count, index in enumerate(order, 1):
        if seconds[index] and seconds[index] <= goal:
            return count
    return len(space)


def asking(search, seconds):
    while not search.exhausted:
        index = search.ask()
        yield index
        search.tell(index, seconds[index])


@pytest.fixture(scope="module")
def table():
    stored = json.loads((ROOT / "benchmarks/tables/c2-cpu.json").read_text())
    task = wb.extract(wb.ops.from_dict(stored["op"]), stored["target"])[stored["task"]]
    return task.space, stored["seconds"]


def test_the_search_needs_fewer_trials_than_chance_on_measured_times(table):
    space, seconds = table
    ours = [trials_to_near_best(*table, asking(Search(space, seed=s), seconds)) for s in range(8)]
    shuffles = (random.Random(s).sample(range(len(space)), len(space)) for s in range(200))
    chance = [trials_to_near_best(*table, order) for order in shuffles]
    assert statistics.mean(ours) < statistics.mean(chance) / 2


def test_experience_of_a_similar_shape_is_tried_first():
    small, large = (
        wb.extract(wb.ops.PRESETS[f"ResNet-18 {n}"], "h100")[0].space for n in ("C12", "C9")
    )
    tiles = {"tile_f": (-1, 2, 16, 1), "tile_x": (-1, 1, 7, 1), "tile_rc": (-1, 32)}
    search = Search(large, on_gpu=True, seed=0)
    search.recall(
        evidence.Experience(small, [0, small.config({**small[0], **tiles}).index], [9, 1])
    )
    assert large[search.ask()] == {**large[0], **tiles}


def test_a_step_moves_one_prime_factor():
    space = wb.extract(CASE_B, "h100")[0].space
    knob = space.knobs[0]
    near = Encoding(space).neighbours(0, knob.choices.index((-1, 2, 16, 1)))
    assert len(near) == 9
    assert (-1, 1, 32, 1) in [knob.choices[place] for place in near]


def test_what_is_remembered_is_bounded_and_keeps_the_fastest():
    times = evidence.Times()
    for trial, seconds in enumerate(np.random.default_rng(0).permutation(5000) + 1.0):
        times.add([trial], seconds)
    _, kept = times.arrays()
    assert len(kept) <= evidence.KEPT_LATEST + 2 * evidence.KEPT_FASTEST
    assert kept[:100].tolist() == list(range(1, 101))


def test_the_budget_favours_the_leader_and_starves_nobody():
    standings = [sharing.Standing() for _ in range(3)]
    for _ in range(600):
        turn = sharing.next_turn(standings)
        standing = standings[turn]
        standing.started = standing.finished = standing.cost = standing.started + 1
        standing.best_seconds = [3.0, 1.0, math.inf][turn]
    slow, fast, broken = (standing.started for standing in standings)
    assert fast > 420
    assert min(slow, broken) >= 15


class Steady:
    name, most_calls, first_counts_from = "steady", 1000, 1.0

    def __init__(self):
        self.calls = 0

    def warm_up(self, seconds):
        pass

    def sample(self, seconds, calls, repeats):
        self.calls += calls * repeats
        return [seconds] * (repeats - 1) + [seconds * (10 if repeats > 1 else 1)]


def test_samples_can_be_made_longer_within_bounds(monkeypatch):
    for text, windows in (("", (1e-3, 5e-3)), ("4", (4e-3, 2e-2))):
        monkeypatch.setenv("TVM_WORKBENCH_SAMPLE_SCALE", text)
        assert timing.windows_for("cpu") == pytest.approx(windows)
    for text in ("long", "0", "-1", "nan", "101"):
        monkeypatch.setenv("TVM_WORKBENCH_SAMPLE_SCALE", text)
        with pytest.raises(wb.UnavailableError, match="SAMPLE_SCALE needs a number above 0"):
            timing.windows_for("cpu")


def test_only_contenders_are_timed_thoroughly_and_an_outlier_is_dropped(monkeypatch):
    monkeypatch.delenv(timing.SCALE_VARIABLE, raising=False)
    effort = {}
    for seconds in (1e-5, 5e-5):
        timer = Steady()
        samples, _ = timing.take(timer, seconds, timing.windows_for("cuda"), fastest=1e-5)
        assert set(samples) == {seconds}
        effort[seconds] = timer.calls * seconds
    assert effort[1e-5] > 10 * effort[5e-5]


def test_a_slow_contender_goes_straight_to_its_thorough_samples():
    timer = Steady()
    samples, _ = timing.take(timer, 0.1, timing.windows_for("cpu"), fastest=0.1)
    assert samples == [0.1] * 3
    assert timer.calls == 1 + 5
