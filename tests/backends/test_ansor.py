import json

import forms
import numpy as np
import pytest
import tvm
from support import ROOT
from tvm import auto_scheduler, relay, te, topi

import workbench as wb
from workbench.engine.relay import extraction
from workbench.engine.relay.ansor import cost_model, states

PUBLIC = ROOT.parent / "shared/logs/ansor_conv2d.json"


def softmax(rows, columns):
    data = te.placeholder((rows, columns), name="data")
    return [data, topi.nn.softmax(data)]


def total(length):
    data, k = te.placeholder((length,), name="data"), te.reduce_axis((0, length), "k")
    return [data, te.compute((1,), lambda _: te.sum(data[k], axis=k), name="total")]


def matmul(n):
    a, b = (te.placeholder((n, n), name=name) for name in "ab")
    k = te.reduce_axis((0, n), "k")
    return [a, b, te.compute((n, n), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")]


def conv2d_layer(n, h, w, co, ci, kh, kw, stride, padding):
    data, kernel = te.placeholder((n, ci, h, w)), te.placeholder((co, ci, kh, kw))
    bias = te.placeholder((1, co, 1, 1))
    out = topi.nn.conv2d_nchw(data, kernel, stride, padding, dilation=1, out_dtype="float32")
    return [data, kernel, bias, topi.nn.relu(out + bias)]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    out = tmp_path_factory.mktemp("ansor")
    return wb.tune(forms.padded, "cpu", args=forms.SMALL, trials=20, seed=0, out=out).wait()


def lowered(task, steps):
    schedule, tensors = states.instantiate(task.for_engine(), wb.Config({}, payload=steps))
    return tvm.lower(schedule, tensors).script()


@pytest.mark.parametrize("target", ["cpu", "t4", "mali"])
@pytest.mark.parametrize(
    ("function", "args"), [(forms.padded, forms.SMALL), (softmax, (16, 64)), (total, (4096,))]
)
def test_a_schedule_that_ansor_samples_is_the_config_with_its_decisions(function, args, target):
    task = wb.extract(function, target, args=args)[0]
    stock = states.restore(task.for_engine())
    params = {"evolutionary_search_population": 24, "sample_init_min_population": 8}
    policy = auto_scheduler.SketchPolicy(stock, auto_scheduler.RandomModel(), params, 7, 0)
    sampled = [states.steps_of(stock, one) for one in policy.sample_initial_population()][:8]
    configs = [task.space.nearest_to(steps) for steps in sampled]
    pairs = zip(configs, sampled, strict=True)
    same = [lowered(task, config.payload) == lowered(task, steps) for config, steps in pairs]
    # Where a stage's outer loops all have length 1, Ansor makes inner ones parallel. No knob does.
    assert sum(same) >= len(same) - 2 * (target == "cpu")
    assert [task.space.nearest_to(one.payload).index for one in configs] == [
        one.index for one in configs
    ]


def test_any_config_of_the_space_computes_the_same_thing():
    task = wb.extract(forms.two_stages, "cpu", args=forms.SMALL)[0]
    rng = np.random.default_rng(0)
    inputs = [rng.random(shape, np.float32) for shape in ((1, 3, 16, 16), (8, 3, 3, 3))]
    expected = wb.ops.conv2d(*(one.shape for one in inputs), strides=2, padding=1)
    for config in task.space.sample(12, seed=1):
        built = tvm.build(*states.instantiate(task.for_engine(), config), "llvm")
        built(*map(tvm.nd.array, inputs), out := tvm.nd.empty((1, 8, 8, 8)))
        np.testing.assert_allclose(out.numpy(), expected.reference(*inputs), rtol=1e-4)


def test_trials_stream_in_with_knobs_and_later_with_predictions(tuned):
    assert (tuned.tuner, tuned.state, tuned.best.verified) == ("ansor", "finished", True)
    assert len({json.dumps(trial.config.payload) for trial in tuned.trials}) == 20
    assert len({trial.elapsed for trial in tuned.trials}) == 20
    assert {"sketch", "out.f", "out.unroll", "padded.at"} <= set(tuned.to_dataframe().columns)
    assert tuned.trials[0].predicted is None
    assert any(trial.predicted for trial in tuned.trials)


def test_stock_ansor_builds_the_best_from_the_log(tuned):
    auto_scheduler.register_workload("padded", forms.padded, override=True)
    stock = auto_scheduler.SearchTask(forms.padded, forms.SMALL, target=tuned.tasks[0].target.tvm)
    assert stock.print_best(str(tuned.log)) == tuned.best.kernel.text("python")
    assert tvm.build(*stock.apply_best(str(tuned.log)), "llvm")
    assert len(list(auto_scheduler.load_records(str(tuned.log)))) == 20
    assert wb.extract(stock)[0].same_as(tuned.tasks[0])


def test_a_run_resumes_in_a_narrowed_space_and_tries_nothing_twice():
    task = wb.extract(matmul, "cpu", args=(32,))[0]
    first = task.tune(trials=4, seed=0, within={"c.unroll": 16, "c.j.inner": 8}).wait()
    run = wb.open(first.folder, compute=matmul).resume(trials=4).wait()
    assert len({json.dumps(trial.config.payload) for trial in run.trials}) == 8
    assert {(t.config["c.unroll"], t.config["c.j"][-1]) for t in run.trials} == {(16, 8)}
    assert run.measure(task.space.sample(1, 0)[0].index).by_hand


def test_a_small_space_is_used_up_and_the_run_ends():
    run = wb.tune(lambda: topi.exp(te.placeholder((8,))), "cpu", trials=50).wait()
    assert run.state == "finished"
    assert 0 < len(run.trials) < 50


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.conv2d((1, 8, 8, 8), (3, 3, 8, 8), layout="NHWC", bias=True, relu=True),
        wb.ops.conv2d((1, 8, 8, 8), (8, 1, 3, 3), groups=8),
        wb.ops.conv1d((1, 4, 32), (8, 4, 3)),
        wb.ops.conv3d((1, 4, 4, 4, 4), (4, 4, 3, 3, 3)),
        wb.ops.conv2d_transpose((1, 4, 4, 4), (4, 8, 3, 3), strides=2),
        wb.ops.batch_matmul((2, 8, 16), (2, 8, 16)),
        wb.ops.dense((8, 64), (16, 64), dtype="int8"),
    ],
    ids=str,
)
def test_each_op_tunes_and_a_real_build_matches_numpy(op):
    run = wb.tune(op, "cpu", tuner="ansor", trials=1, seed=0).wait()
    assert (run.tasks[0].name, run.best.verified) == (f"{op.name}.ansor", True)
    assert "def main" in wb.open(run.folder).best.kernel.tir


def test_stock_relay_finds_an_ops_record():
    op = wb.ops.conv2d((1, 4, 4, 4), (4, 4, 3, 3))
    run = wb.extract(op, "cpu")[0].tune(tuner="ansor", trials=1).wait()
    weights = {"weight": np.ones((4, 4, 3, 3), "float32")}
    module, target = extraction.relay_module(op), tvm.target.Target(run.tasks[0].target.tvm)
    (stock,), _ = auto_scheduler.extract_tasks(module, weights, target)
    assert auto_scheduler.load_best_record(str(run.log), stock.workload_key, target)[0]
    options = {"relay.backend.use_auto_scheduler": True}
    with (
        auto_scheduler.ApplyHistoryBest(str(run.log)),
        tvm.transform.PassContext(3, config=options),
    ):
        assert relay.build(module, target, params=weights)


def test_a_very_long_dense_tunes_and_each_failed_trial_has_its_cause():
    op = wb.ops.dense((1, 25088), (512, 25088))
    run = wb.tune(op, "cpu", tuner="ansor", trials=3, seed=0).wait()
    assert (len(run.trials), run.best.verified) == (3, True)
    survey = wb.extract(op, "t4", tuner="ansor")[0].survey(12, seed=0).wait()
    reasons = [trial.reason for trial in survey.trials if trial.failed]
    assert any("bytes of shared memory per block" in reason for reason in reasons)
    assert all("allows" in reason or "still building" in reason for reason in reasons)


def test_cuda_schedules_are_explored_with_no_gpu(tmp_path):
    op = wb.ops.conv2d((1, 4, 4, 4), (2, 2, 4, 8), padding=1, layout="NHWC")
    task = wb.extract(op, "h100", tuner="ansor")[0]
    config = task.nearest_valid(task.space.sample(1, seed=0)[0].index)
    kernel = task.kernel(config)
    assert ".shared" in task.sketches[0]
    assert "__shared__" in kernel.source
    assert 'te.thread_axis("threadIdx.x")' in kernel.text("python")
    assert "__shared__" not in task.kernel().source
    assert task.build(config, out=tmp_path / "conv.o").stat().st_size


def test_samples_keep_to_the_targets_own_limits():
    task = wb.extract(matmul, "mali", args=(128,))[0]
    for config in task.space.sample(30, seed=0):
        (_, virtual_i, threads_i, *_), (_, virtual_j, threads_j, *_) = config["c.i"], config["c.j"]
        assert virtual_i == virtual_j == 1
        assert threads_i * threads_j <= 256


def test_autotvms_tuners_and_models_are_refused():
    with pytest.raises(wb.InputError, match="xgb needs a template; matmul takes ansor"):
        wb.tune(matmul, "cpu", args=(8,), tuner="xgb")
    with pytest.raises(wb.InputError, match="not a whole model"):
        wb.tune(extraction.relay_module(wb.ops.dense((4, 8), (4, 8))), "cpu", tuner="ansor")


def test_a_count_that_aborts_tvms_extractor_costs_only_those_features():
    task = states.restore(wb.extract(matmul, "cpu", args=(302,))[0].for_engine())
    small = states.restore(wb.extract(matmul, "cpu", args=(32,))[0].for_engine())
    assert cost_model.extract_features(task, [states.state_of([])] * 2, 1) == [None, None]
    assert cost_model.extract_features(small, [states.state_of([])], 1)[0].any()
    assert wb.tune(matmul, "cpu", args=(302,), trials=2).wait().best.verified


def test_an_imported_log_shows_source_once_its_compute_is_given(tuned, tmp_path):
    (log := tmp_path / "theirs.json").write_text(tuned.log.read_text())
    with pytest.raises(wb.UnavailableError, match="compute="):
        wb.open(log).best.kernel  # noqa: B018
    run = wb.open(log, compute=[matmul, forms.padded])
    for number in (0, 7, run.best.number):
        assert run.trials[number].kernel.tir == tuned.trials[number].kernel.tir
    with pytest.raises(wb.InputError, match="matches no workload"):
        wb.open(log, compute=[matmul, softmax])


@pytest.mark.skipif(not PUBLIC.exists(), reason="needs the public logs")
def test_the_log_of_tvms_tutorial_shows_its_cuda():
    kernel = wb.open(PUBLIC, compute=conv2d_layer).best.kernel
    assert kernel.problem is None
    assert "__global__" in kernel.source
    assert "line 2 of the log" in kernel.note


def test_an_ops_inputs_keep_their_names_in_knobs_and_stages():
    (task,) = wb.extract(wb.ops.dense((8, 32), (16, 32), bias=True), "t4", tuner="ansor")
    shared = {"data.shared", "weight.shared"}
    assert {f"{name}.vector" for name in shared} <= {knob.name for knob in task.space.knobs}
    assert shared <= {stage.name for stage in task.kernel(task.nearest_valid(0)).stages}
    tensors = states.restore(task.for_engine()).compute_dag.tensors[:3]
    assert {one.name: one.shape[0] for one in tensors} == {"data": 8, "weight": 16, "bias": 1}


def test_format_3_opens_whole():
    run = wb.open(ROOT / "tests/formats/3-ansor", compute=forms.padded)
    expected = json.loads((ROOT / "tests/formats/3-ansor.expected.json").read_text())
    assert [[t.config.index, t.state, t.seconds, t.verified] for t in run.trials] == expected
    assert all(run.tasks[0].space[t.config.index].payload == t.config.payload for t in run.trials)
    assert "def main" in run.best.kernel.tir


@pytest.mark.parametrize("target", ["cpu", "t4"])
def test_an_op_with_a_bias_is_built_with_its_schedule(target, tmp_path):
    op = wb.ops.conv2d((1, 4, 4, 4), (2, 2, 4, 8), padding=1, bias=True, layout="NHWC")
    (task,) = wb.extract(op, target, tuner="ansor")
    assert task.build(task.nearest_valid(0), out=tmp_path / "op.o").stat().st_size > 0
