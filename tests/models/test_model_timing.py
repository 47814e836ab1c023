"""Layers' untuned times on a busy machine. The times are made up."""

from concurrent.futures import Future

import pytest
from networks import convnet
from test_model_tuning import add_trial, begun

import workbench as wb
from workbench.engine import measurements
from workbench.engine.outcome import Outcome, State, Timing
from workbench.models import layer, untuned_times
from workbench.runs import events
from workbench.search.sharing import Stake


@pytest.fixture(scope="module")
def tasks():
    return wb.extract(convnet(), "cpu")


def timed(seconds, steady=True):
    timing = Timing((seconds,), "wall-clock", "kernel", "this CPU")
    return Outcome(State.OK, timing=timing, steady=steady)


@pytest.mark.parametrize(
    ("outcomes", "seconds", "steady"),
    [
        ([timed(2.1e-6), timed(2e-6)], 2e-6, True),
        ([timed(5.5e-3), timed(2e-6), timed(2.1e-6)], 2e-6, True),
        # Two stalls agree with each other, but the threads were seen waiting.
        ([timed(5.5e-3, False), timed(5.6e-3, False), timed(2e-6), timed(2e-6)], 2e-6, True),
        ([timed(5.5e-3, False)] * 5, 5.5e-3, False),
        ([timed(n * 1e-3) for n in (16, 1, 8, 2, 4)], 1e-3, False),
        ([Outcome(State.BUILD_ERROR, "no")], None, True),
    ],
)
def test_a_layer_is_timed_until_it_is_steady(tasks, outcomes, seconds, steady):
    left = iter(outcomes)

    def measure(_):
        job = Future()
        job.set_result(next(left))
        return job

    ((_, outcome),) = untuned_times.until_steady(tasks.layers[:1], measure, lambda: False)
    assert (outcome.timing and outcome.timing.seconds, outcome.steady) == (seconds, steady)
    assert next(left, None) is None


def test_waiting_for_a_core_is_noticed(monkeypatch):
    assert all(seconds >= 0 for seconds in measurements._waits().values())
    monkeypatch.setattr(measurements, "_waits", lambda: {"1": 50.0})
    watch = measurements.Contention()
    assert not watch.was_held_up
    monkeypatch.setattr(measurements, "_waits", lambda: {"1": 50.0, "2": 1e6})
    assert watch.was_held_up


def test_an_unsteady_time_is_flagged_and_does_not_steer_the_budget(tasks):
    writing = begun(tasks, [50e-6, 150e-6, 1.0])
    writing.record(events.untuned(tasks.index(tasks.layers[2].tasks[0]), timed(5.5e-3, False)))
    writing.close()
    model = wb.open(writing.run.folder).model
    assert [one.steady for one in model.layers] == [True, True, False]
    assert layer.columns(model.layers)["untuned"] == ["50 µs", "150 µs", "5.5 ms (unsteady)"]
    assert "layer 2 stayed unsteady" in model.notes[-1]
    first, twice, dense = (
        Stake(one.count, one.untuned_seconds, ceiling=ceiling).total
        for one, ceiling in zip(model.layers, layer.ceilings(model.layers), strict=True)
    )
    assert (first, twice) == (50e-6, 300e-6)
    assert dense < first / 100


def test_an_estimate_is_never_below_one_of_its_layers(tasks):
    writing = begun(tasks, [50e-6, 150e-6, 5.5e-3])
    writing.record(events.built("untuned", timed(400e-6), "ONNX Runtime"))
    add_trial(writing, tasks.layers[2].tasks[0], 2e-6)
    assert writing.run.model.estimated_seconds == pytest.approx(300e-6)
    writing.close()
