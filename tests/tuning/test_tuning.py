import dataclasses
import json

import pytest
from support import stock_choice, until

import workbench as wb
from workbench import backends
from workbench.engine import clock
from workbench.engine.seats import Errand
from workbench.ops import user_code
from workbench.runs import summary
from workbench.tuning import experience
from workbench.tuning.referee import Referee


def test_a_run_ends_with_a_verified_best_that_stock_tvm_takes_from_the_log(finished):
    assert (finished.state, len(finished.trials)) == ("finished", 12)
    assert finished.best.verified
    assert finished.best.retimed
    assert finished.best.seconds == min(trial.seconds for trial in finished.trials if trial.ok)
    assert (finished.best.timing.scope, finished.best.op_timing.scope) == ("kernel", "op")
    assert finished.best.timing.device == finished.device
    assert finished.untuned_seconds > 0
    assert any(trial.predicted for trial in finished.trials)
    assert stock_choice(finished) == (finished.best.task.name, finished.best.config.index)
    frame = finished.to_dataframe()
    assert frame.loc[finished.best.number, "tile_oc"] == finished.best.config["tile_oc"]
    assert frame["seconds"].min() == finished.best.seconds


@pytest.mark.parametrize("tuner", list(backends.DEFAULT.tuners))
def test_every_tuner_shares_its_trials_among_an_ops_tasks(tuner):
    run = wb.tune(wb.ops.dense("4x32", "8x32"), "cpu", tuner=tuner, trials=8, seed=1).wait()
    assert run.best.verified
    assert 2 <= len(run.trials) <= 8 if tuner == "droplet" else len(run.trials) == 8
    names = {"dense_nopack.x86", "dense_pack.x86", "dense_packed.workbench"}
    assert {trial.task.name for trial in run.trials} == names
    assert len({(trial.task, trial.config) for trial in run.trials}) == len(run.trials)
    assert stock_choice(run) == (run.best.task.name, run.best.config.index)


@pytest.mark.parametrize("tuner", ["fast", "xgb"])
def test_stop_keeps_what_was_measured(conv_task, tuner):
    run = conv_task.tune(tuner=tuner, seconds=500)
    assert run.state == "running"
    until(lambda: len(run.trials) >= 3)
    run.stop()
    kept = len(run.trials)
    assert not run.running
    assert run.best.seconds == min(trial.seconds for trial in run.trials if trial.ok)
    assert run.wait().state == "stopped"
    assert len(run.trials) == len(wb.open(run.folder).trials) == kept


def test_stopping_at_once_is_no_failure(conv_task):
    run = conv_task.tune()
    run.stop()
    assert (run.wait().state, run.best, run.problem) == ("stopped", None, None)


def test_each_phase_says_at_once_that_it_waits_for_the_device(conv_task, monkeypatch):
    shown = []

    def miss_the_device(referee, *_):
        patience = referee._measurer._patience
        patience._served = since = clock.now() - 2
        patience.wait(Errand(None, [], 1, since), "Cannot reach the tracker.", busy=False)
        shown.append(referee._writer.run.job.activity)

    for phase in ("poll", "play_off", "settle"):
        monkeypatch.setattr(Referee, phase, miss_the_device)
    conv_task.tune(trials=1, tuner="random").wait()
    assert shown[-2:] == ["Waiting for the device to come back. Cannot reach the tracker."] * 2


def test_a_budget_in_seconds_ends_the_run(conv_task):
    run = conv_task.tune(seconds=3).wait()
    assert run.state == "finished"
    assert 0 < len(run.trials) < len(conv_task.space)


def test_early_stopping_ends_the_run(conv_task):
    run = conv_task.tune(trials=400, early_stopping=3).wait()
    assert 4 <= len(run.trials) < 100


def test_a_space_smaller_than_the_budget_is_tried_once_over():
    task = wb.extract(wb.ops.conv2d("1x2x3x3", "2x2x3x3"), "cpu")[0]
    run = task.tune(trials=1000).wait()
    assert sorted(trial.config.index for trial in run.trials) == list(range(len(task.space)))


def test_a_seed_repeats_the_choices():
    task = wb.extract(wb.ops.dense((4, 16), (8, 16)), "cpu")["dense_nopack.x86"]

    def tried(tuner, seed):
        run = task.tune(tuner=tuner, trials=5, seed=seed, warm_start=False).wait()
        return {trial.config.index for trial in run.trials}

    for tuner in ("fast", "random"):
        assert tried(tuner, 7) == tried(tuner, 7) != tried(tuner, 8)


def test_a_warm_start_tries_an_earlier_best_first_and_can_be_turned_off(conv_task):
    earlier = conv_task.tune(tuner="random", trials=8, seed=3).wait()
    assert experience.gather([conv_task], "another device") == []
    for warm_start in (False, True):
        run = conv_task.tune(
            trials=2, seed=5, warm_start=warm_start, out=earlier.folder / str(warm_start)
        )
        tried = {trial.config for trial in run.wait().trials}
        assert (earlier.best.config in tried) == warm_start


@pytest.mark.parametrize(
    "options",
    [
        {"trials": 0},
        {"trials": 1.5},
        {"seconds": "soon"},
        {"seconds": float("nan")},
        {"tuner": "xbg"},
        {"seed": -1},
        {"gpus": [0]},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_before_anything_is_made(conv_task, options, runs_folder):
    with pytest.raises(wb.InputError) as caught:
        conv_task.tune(**options)
    assert [caught.value.field] == list(options)
    assert not runs_folder.exists()


def spoiled(task, wrong_unless_divisible_by):
    from templates import Spoiler
    from tvm import autotvm

    stock = autotvm.task.create(task.name, task.args, task.target.tvm)
    template = Spoiler(stock.func, wrong_unless_divisible_by), stock.config_space
    return dataclasses.replace(task, template=user_code.pack(template, "task", task.name))


def test_a_wrong_kernel_is_marked_and_the_next_takes_over(conv_task):
    task = spoiled(conv_task, 2)
    for seed in range(8):  # Which config is fastest is for the machine to say.
        run = task.tune(tuner="random", trials=4, seed=seed).wait()
        wrong = [trial for trial in run.trials if trial.state == "wrong"]
        if wrong and run.best:
            break
    assert run.best.config.index % 2 == 1
    assert all(trial.config.index % 2 == 0 and trial.seconds is None for trial in wrong)
    assert "differ from numpy" in wrong[0].reason
    assert stock_choice(run) == (task.name, run.best.config.index)
    assert json.loads(run.log.read_text().splitlines()[wrong[0].number])["result"][1] == 5


def test_a_run_with_no_right_kernel_fails_and_says_why(conv_task, capsys):
    run = spoiled(conv_task, 10**9).tune(tuner="random", trials=8).wait()
    assert (run.state, run.best) == ("failed", None)
    assert "8 wrong result" in run.problem
    assert run.problem in capsys.readouterr().err
    assert summary.headline(run) == []
    assert sum("not checked" in trial.reason for trial in run.trials) == 5
