"""A model's run, from its layers' untuned times to the check of the whole."""

import json
import shutil

import networks
import numpy as np
import pytest
from networks import after_a_product, attention, convnet, node, save, tensor
from onnx import TensorProto
from support import ROOT, python, until

import workbench as wb
from workbench.charts import progress_data, report
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.engine.outcome import Outcome, State, Timing
from workbench.runs import events, reader, summary, writer
from workbench.runs.header import Budget, Header
from workbench.search import faults
from workbench.search.search import Search
from workbench.search.sharing import Stake, Standing
from workbench.space import Config
from workbench.targets.device import local_devices
from workbench.tuning.end_to_end import EndToEnd
from workbench.tuning.model_referee import ModelReferee

STORED = ROOT / "tests" / "formats" / "2-model"


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return wb.extract(save(convnet(), tmp_path_factory.mktemp("model") / "<b>net.onnx"), "cpu")


@pytest.fixture(scope="module")
def tuned(tasks, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return tasks.tune(trials=16, seed=0, warm_start=False, out=out).wait()


def stock_choices(run):
    """By layer, the task and the config that stock TVM takes from the run's log."""
    import tvm
    from tvm import autotvm

    log = autotvm.apply_history_best(str(run.log))
    target = tvm.target.Target(run.tasks[0].target.tvm)
    found = [(log._query_inside(target, (t.name, *t.args)), t) for t in run.tasks]
    slowest_first = sorted((one for one in found if one[0] is not None), key=lambda f: -f[0].cost)
    return {task.layer: (task.name, config.index) for config, task in slowest_first}


def winners(run):
    layers = (layer for layer in run.model.layers if layer.best)
    return {layer.number: (layer.best.task.name, layer.best.config.index) for layer in layers}


def timed(seconds):
    return Outcome(State.OK, timing=Timing((seconds,), "wall-clock", "kernel", "this CPU"))


def begun(tasks, untuned):
    """A run whose events the test writes."""
    header = Header(tuple(tasks), "fast", "this CPU", Budget(), 0, model=tasks.outline)
    writing = writer.create(header)
    for layer, seconds in zip(tasks.layers, untuned, strict=True):
        writing.record(events.untuned(tasks.index(layer.tasks[0]), timed(seconds)))
    return writing


def add_trial(writing, task, seconds, config=None):
    run = writing.run
    config = config or task.space[len(run.trials)]
    writing.record(events.measured(len(run.trials), run.tasks.index(task), config, timed(seconds)))


def test_a_run_ends_measured_and_checked(tuned):
    model = tuned.model
    assert (tuned.state, len(tuned.trials)) == ("finished", 16)
    assert (model.verified, model.reference) == (True, "ONNX Runtime")
    assert 0 < model.after <= model.before
    assert sum(layer.trials for layer in model.layers) == 16
    assert all(layer.best.verified for layer in model.layers if layer.best)
    assert stock_choices(tuned) == winners(tuned)
    assert "✓ matches ONNX Runtime" in summary.headline(tuned)
    assert reader.listed(tuned)[1] == "<b>net.onnx on 1×3×28×28"


def test_a_run_reopens_with_no_model_onnx_or_tvm(tuned):
    out, _ = python(
        f"""
        import sys, workbench as wb
        model = wb.open({str(tuned.folder)!r}).model
        print(model.after, model.estimated_seconds, {{"onnx", "tvm"}} & set(sys.modules))
        """
    )
    assert out == f"{tuned.model.after} {tuned.model.estimated_seconds} set()\n"


def test_names_from_the_file_stay_text(tasks, tuned):
    for page in (tasks._repr_html_(), tuned.model._repr_html_(), report.html(tuned)):
        assert "&lt;b&gt;net.onnx" in page
        assert "<b>net.onnx" not in page


def test_a_later_run_starts_warm_from_the_same_layer(tasks, tuned, runs_folder):
    from workbench.tuning import experience

    shutil.copytree(tuned.folder, runs_folder / "earlier")
    task = tasks.layers[1].tasks[0]
    nearest = experience.gather([task], tuned.device)[0]
    assert set(nearest.indices) == {t.config.index for t in tuned.select(task=task.label) if t.ok}


def test_the_estimate_and_the_log_take_only_layers_that_got_faster(tasks):
    writing = begun(tasks, [1e-3, 4e-3, 1e-3])
    run, (first, twice, dense) = writing.run, (layer.tasks[0] for layer in tasks.layers)
    add_trial(writing, first, 2e-3)
    add_trial(writing, dense, 0.99e-3)  # Within the noise.
    assert (run.model.estimated_seconds, stock_choices(run)) == (pytest.approx(10e-3), {})
    add_trial(writing, twice, 3e-3)
    add_trial(writing, first, 0.5e-3)
    assert summary.headline(run)[0] == "estimated 7.5 ms in the tunable layers"
    writing.record(events.built("untuned", timed(12e-3), "ONNX Runtime"))
    assert summary.headline(run)[0] == "estimated model time 9.5 ms"
    assert progress_data.collect(run).best.y == [12_000, 10_000, 9_500, 9_500]
    assert stock_choices(run) == winners(run) == {1: (twice.name, 2), 0: (first.name, 3)}
    assert run.history.leader.task is twice  # It saves the most, though it is the slowest.

    writing.record(events.built("tuned", timed(13e-3), "ONNX Runtime"))
    assert (run.model.after, winners(run), run.log.read_text()) == (12e-3, {}, "")
    assert "no faster than untuned" in summary.headline(run)[1]
    assert "13 ms" in run.model.notes[0]
    writing.close()


@pytest.mark.parametrize("numpy_sees_it", [True, False])
def test_a_config_that_spoils_the_model_cannot_win(tasks, numpy_sees_it):
    """No real build takes a tile of zero. The search's times for it are made up."""
    writing = begun(tasks, [1.0, 1.0, 1.0])
    run, (good, bad, _) = writing.run, (layer.tasks[0] for layer in tasks.layers)
    add_trial(writing, bad, 1e-6, wb.Config({**bad.space[0], "tile_oc": (-1, 0)}, 0))
    add_trial(writing, good, 1e-6)
    if not numpy_sees_it:
        writing.record(events.checked(0, timed(1e-6)))
    referee = ModelReferee(writing, tasks, local_devices(good.target), client.Scope(RELAY))
    referee.settle()
    referee.close()
    writing.close()
    assert [trial.verified for trial in run.trials] == [False, True]
    assert ("whole model" in run.trials[0].reason) is not numpy_sees_it
    assert 1 not in stock_choices(run)
    assert run.model.verified


def test_a_layer_that_no_op_fits_is_checked_alone_too():
    """Tiles of 1,000 leave out 24 of 4,024 terms, which the whole model's check could miss."""
    from tvm import relay

    x, w = (relay.var(name, shape=(4, 4024), dtype="uint8") for name in "xw")
    tasks = wb.extract(relay.Function([x, w], relay.nn.dense(x, w, out_dtype="int32")), "cpu")
    task = tasks["dense_nopack.x86"]
    assert task.op is None
    writing = begun(tasks, [1.0])
    right = task.space.config({**task.space[0], "tile_k": [-1, 8]})
    add_trial(writing, task, 2e-9, right)
    add_trial(writing, task, 1e-9, Config({**right, "tile_k": (-1, 1000)}, None))
    referee = ModelReferee(writing, tasks, local_devices(task.target), client.Scope(RELAY))
    referee._check_layers()
    referee.close()
    writing.close()
    assert [trial.verified for trial in writing.run.trials] == [True, False]
    assert "differ from the unscheduled compute's" in writing.run.trials[1].reason


def test_token_ids_and_a_stock_tuner():
    shapes = {"batch": 1, "tokens": 16}
    run = wb.tune(attention(), "cpu", shapes=shapes, tuner="random", trials=4).wait()
    assert (len(run.trials), run.model.verified) == (4, True)


def test_newer_forms_that_tvm_would_misread():
    made = after_a_product(
        node("Gelu", ["p"], ["exact"]),
        node("Gelu", ["p"], ["rough"], approximate="tanh"),
        node("Sub", ["rough", "exact"], ["gap"]),
        node("Add", ["gap", "floor"], ["raised"]),
        node("ReduceMin", ["raised", "axes"], ["y"]),
        dims=(3, 4, 8),
        opset=20,
        axes=[-1, -2],
        floor=np.float32(1e-3),
    )
    model = wb.tune(made, "cpu", trials=1).wait().model
    assert (model.verified, model.reference) == (True, "ONNX Runtime")


def test_a_model_that_differs_even_untuned_is_not_called_right():
    """The two draw different random numbers."""
    made = after_a_product(node("RandomNormalLike", ["p"], ["r"]), node("Add", ["p", "r"], ["y"]))
    run = wb.tune(made, "cpu", trials=1).wait()
    assert run.model.verified is False
    assert "✗ differs from ONNX Runtime" in summary.headline(run)
    assert run.model.notes[0].startswith("Even untuned")


def test_a_model_that_cannot_be_built_fails_with_the_cause(monkeypatch):
    monkeypatch.setattr(EndToEnd, "build", lambda *_: Outcome(State.BUILD_ERROR, "no such step"))
    run = wb.tune(after_a_product(node("Relu", ["p"], ["y"])), "cpu", trials=1).wait()
    assert run.problem == "net could not be built and run, tuned or untuned. no such step"


def test_no_layer_is_blamed_for_rounding_that_the_model_magnifies():
    """Sums in another order round to other float16s, and each sine magnifies that."""
    nodes, last = [], "x"
    for i in range(4):
        nodes += [node("MatMul", [last, "w"], [f"p{i}"]), node("Sin", [f"p{i}"], [last := f"s{i}"])]
    weight = np.random.default_rng(0).normal(0, 4, (256, 256)).astype("float16")
    nodes += [node("Cast", [last], ["y"], to=TensorProto.FLOAT)]
    made = networks.model(nodes, [tensor("x", (64, 256), TensorProto.FLOAT16)], {}, w=weight)
    tasks = wb.extract(made, "cpu")
    task, writing = tasks["dense_nopack.x86"], begun(tasks, [1.0])
    add_trial(writing, task, 1e-9, task.space.config({**task.space[0], "tile_k": [-1, 4]}))
    referee = ModelReferee(writing, tasks, local_devices(task.target), client.Scope(RELAY))
    referee.settle()
    referee.close()
    writing.close()
    assert (writing.run.trials[0].verified, writing.run.model.verified) == (True, False)
    assert "rounding" in writing.run.model.notes[0]


def test_a_relay_function_is_checked_against_a_plain_build():
    from tvm import relay

    x, w = relay.var("x", shape=(16, 32)), relay.var("w", shape=(32, 32))
    model = wb.tune(relay.Function([x, w], relay.nn.dense(x, w)), "cpu", trials=2).wait().model
    assert (model.verified, model.reference) == (True, "an unoptimised CPU build")


def test_stop_at_each_stage(tasks):
    early = wb.tune(convnet(), "cpu", seconds=600)
    early.stop()
    assert (early.wait().state, early.trials, early.model.after) == ("stopped", [], None)

    once = tasks.tune(seconds=600)
    until(lambda: once.history.valid)
    once.stop()
    assert (once.wait().state, once.model.verified) == ("stopped", True)

    twice = tasks.tune(seconds=600)
    until(lambda: twice.history.valid)
    twice.stop()
    twice.stop()
    assert (twice.wait().state, twice.model.after) == ("stopped", None)
    assert stock_choices(twice) == winners(twice)
    assert all(layer.best.verified for layer in twice.model.layers if layer.best)


def test_the_budget_follows_the_expected_gain():
    stakes = [Stake(1, 1.0), Stake(4, 1.0), Stake(1, 0.01)]
    standings = [Standing() for _ in stakes]
    for _ in range(100):
        _, chosen = max(
            zip(stakes, standings, strict=True), key=lambda s: s[0].expected_gain(s[1:])
        )
        chosen.started += 1
        chosen.finished += 1
        chosen.cost += 1
    once, four_times, tiny = (standing.started for standing in standings)
    assert (3 * once < four_times < 6 * once, tiny) == (True, 0)
    improving, stuck = Stake(1, 2.0), Stake(1, 1.0)
    assert (improving.note(1.0), stuck.note(1.5)) == (True, False)
    assert improving.expected_gain(standings[:1]) > stuck.expected_gain(standings[:1])


def test_the_search_avoids_dense_blocks_that_give_wrong_results():
    task = wb.extract(wb.ops.dense((128, 384), (384, 384)), "h100")["dense_large_batch.gpu"]
    search = Search(task.space, on_gpu=True, seed=0, faulty=faults.BY_TEMPLATE[task.name])
    for _ in range(60):
        config = task.space[index := search.ask()]
        assert config["tile_x"][2] == config["tile_y"][2]
        search.tell(index, 1 / config["tile_x"][2])


def test_the_stored_example_opens():
    run, expected = wb.open(STORED), json.loads(STORED.with_suffix(".expected.json").read_text())
    found = {name: getattr(run.model, name) for name in expected["model"]}
    assert found == expected["model"]
    assert stock_choices(run) == winners(run) != {}


@pytest.mark.gpu
def test_a_model_on_the_gpu():
    run = wb.tune(convnet(), "gpu", trials=24).wait()
    assert (run.model.verified, run.model.reference) == (True, "ONNX Runtime")
    assert stock_choices(run) == winners(run)


@pytest.mark.gpu
def test_a_large_dense_layer_finds_a_right_kernel():
    task = wb.extract(wb.ops.dense((128, 384), (384, 384)), "gpu")["dense_large_batch.gpu"]
    run = task.tune(trials=60, seed=0, warm_start=False).wait()
    assert run.best.verified
    assert State.WRONG not in {trial.state for trial in run.trials}
