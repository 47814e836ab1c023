import pytest
from support import CASE_A, CASE_B, python, stock_choice, until

import workbench as wb
from workbench.cuda import cards

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("op", [CASE_A, CASE_B], ids=["A", "B"])
def test_twenty_trials_of_each_task_give_a_winner_that_matches_numpy(op):
    for task in wb.extract(op):
        run = task.tune(trials=20, seed=0).wait()
        assert run.best.verified
        assert run.device == cards.installed().cards[0].name
        assert run.best.timing.timer == "cuda-graph"
        assert run.untuned_seconds > 0
        assert all(trial.state != "wrong" for trial in run.trials)
        assert stock_choice(run) == (task.name, run.best.config.index)
        assert "__global__" in run.best.kernel.source


def test_a_stock_tuner_can_be_stopped_and_its_failures_have_reasons():
    run = wb.extract(CASE_B, "gpu")[0].tune(tuner="xgb", seconds=500, seed=0)
    until(lambda: sum(t.ok for t in run.trials) >= 2 and any(not t.ok for t in run.trials))
    run.stop()
    assert run.best.verified
    assert any("this GPU allows" in trial.reason for trial in run.trials if not trial.ok)


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.dense("8x512", "128x512"),
        wb.ops.dense("128x768", "768x768", "float16"),
        wb.ops.conv2d("1x128x28x28", "128x128x3x3", padding=1, dtype="int8"),
    ],
    ids=str,
)
def test_other_types_end_with_a_checked_winner(op):
    run = wb.tune(op, "gpu", trials=24, seed=0).wait()
    assert run.best.verified
    assert stock_choice(run) == (run.best.task.name, run.best.config.index)


def test_a_fault_and_a_hang_each_cost_one_trial():
    import templates  # noqa: F401 - registers them.
    from tvm import autotvm

    behaviours = ("fine", "faults", "fine again", "hangs", "fine at last")
    task = autotvm.task.create("tests/unruly_gpu", behaviours, wb.extract(CASE_B)[0].target.tvm)
    live, option = wb.live(task), wb.measure_option(n_parallel=1, run_timeout=2)
    autotvm.tuner.GridSearchTuner(task).tune(len(behaviours), option, callbacks=[live])
    assert [trial.state for trial in live.run.trials] == [
        "ok",
        "run_error",
        "ok",
        "run_timeout",
        "ok",
    ]
    assert "CUDA_ERROR_" in live.run.trials[1].reason


def test_a_users_own_build_runs_after_enable_cuda():
    out, _ = python("""
        import numpy as np, tvm, workbench as wb
        from tvm import relay
        from tvm.contrib import graph_executor
        wb.enable_cuda()
        x, w = relay.var("x", shape=(8, 64)), relay.var("w", shape=(32, 64))
        built = relay.build(tvm.IRModule.from_expr(relay.nn.dense(x, w)), "cuda")
        data, weight = (np.random.rand(n, 64).astype("float32") for n in (8, 32))
        executor = graph_executor.GraphModule(built["default"](tvm.cuda()))
        executor.run(x=data, w=weight)
        print(np.allclose(executor.get_output(0).numpy(), data @ weight.T, rtol=1e-4))
    """)
    assert out == "True\n"


def test_a_region_is_tuned_and_a_trial_by_hand_joins_the_run():
    task = wb.extract(CASE_B, "gpu")[0]
    run = task.tune(trials=30, seed=0, within={"tile_f.thread": 16}).wait()
    assert {trial.config["tile_f"][2] for trial in run.trials} == {16}
    assert any(trial.predicted for trial in run.trials)
    best = run.best
    assert best.figures["registers"] == best.kernel.main_launch.registers
    again = run.measure(best.config)
    assert again.by_hand
    assert again.timing.timer == "cuda-graph"
    assert wb.open(run.folder).best.verified
