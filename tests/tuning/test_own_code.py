"""People's own AutoTVM code, with the workbench's parts in it."""

import pytest
import templates  # noqa: F401 - registers them.
from support import python, stock_choice
from tvm import autotvm

import workbench as wb


@pytest.fixture
def topi_task(conv_task):
    return autotvm.task.create(conv_task.name, conv_task.args, conv_task.target.tvm)


def test_a_stock_tuner_with_our_measuring_and_callback(topi_task, tmp_path):
    live, log = wb.live(topi_task), tmp_path / "own.log"
    tuner = autotvm.tuner.RandomTuner(topi_task)
    tuner.tune(6, wb.measure_option(), callbacks=[live, autotvm.callback.log_to_file(str(log))])
    run = live.run
    assert (run.state, len(run.trials), run.best.verified) == ("finished", 6, True)
    assert run.best.config.index == tuner.best_config.index == stock_choice(run)[1]
    assert len(list(autotvm.record.load_from_file(log))) == 6
    assert wb.open(run.folder).best.kernel.tir == run.best.kernel.tir

    tuner.tune(2, wb.measure_option(), callbacks=[live])
    assert (run.state, len(run.trials), len(wb.open(run.folder).trials)) == ("finished", 8, 8)


@pytest.mark.parametrize("fast", [False, True])
def test_stop_ends_the_users_own_tuner(topi_task, fast):
    live = wb.live(topi_task)
    tuner = (wb.FastTuner if fast else autotvm.tuner.GATuner)(topi_task)
    option = wb.measure_option(n_parallel=2)
    tuner.tune(100, option, callbacks=[live, lambda *_: live.run.stop()])
    assert live.run.state == "stopped"
    assert len(live.run.trials) <= 4
    assert tuner.has_next()


def test_a_template_that_builds_only_for_its_owner_is_left_unchecked():
    task = autotvm.task.create("tests/unruly", ("fine", "raises"), "llvm")
    live, tuner = wb.live(task), autotvm.tuner.GridSearchTuner(task)
    trial = autotvm.MeasureInput(task.target, task, task.config_space.get(1))
    live(tuner, [trial], [autotvm.MeasureResult((1e-6,), 0, 0.1, 0)])
    assert (live.run.best.config["behaviour"], live.run.best.verified) == ("raises", None)


def test_a_live_template_that_reads_out_of_bounds_is_warned_of(capsys):
    wb.live(autotvm.task.create("tests/unruly_gpu", ("faults",), "llvm")).run.stop()
    assert "reads outside data" in capsys.readouterr().err


def test_a_template_of_ones_own_is_checked_against_its_unscheduled_compute():
    task = autotvm.task.create("tests/scale", (64,), "llvm")
    live = wb.live(task)
    autotvm.tuner.GridSearchTuner(task).tune(4, wb.measure_option(), callbacks=[live])
    assert live.run.best.verified
    assert "def main" in live.run.best.kernel.tir
    with pytest.raises(wb.UnavailableError, match="holds no code"):
        wb.open(live.run.folder).best.kernel  # noqa: B018


def test_each_way_of_failing_costs_one_trial_and_gives_its_reason():
    expected = {
        "fine": ("ok", None),
        "aborts": ("run_error", "Aborted"),
        "segfaults": ("run_error", "Segmentation fault"),
        "hangs": ("run_timeout", "still running after 2 s"),
        "rejected": ("invalid", "this tile is too wide"),
        "raises": ("build_error", "no such stage"),
        "build aborts": ("build_error", "Aborted"),
        "build hangs": ("build_timeout", "still building after 3 s"),
        "fine again": ("ok", None),
    }
    task = autotvm.task.create("tests/unruly", tuple(expected), "llvm")
    live, option = wb.live(task), wb.measure_option(build_timeout=3, run_timeout=2)
    autotvm.tuner.GridSearchTuner(task).tune(len(expected), option, callbacks=[live])
    assert [trial.config["behaviour"] for trial in live.run.trials] == list(expected)
    for trial, (state, words) in zip(live.run.trials, expected.values(), strict=True):
        assert trial.state == state
        assert words in trial.reason if words else trial.seconds > 0
    assert "<b>" not in str(wb.charts.progress(live.run).data)


def test_the_fast_tuner_is_an_autotvm_tuner_that_calls_back_for_each_trial(topi_task, tmp_path):
    batches, log = [], str(tmp_path / "fast.log")
    tuner = wb.FastTuner(topi_task, seed=0)
    callbacks = [
        lambda _, inputs, results: batches.append(len(inputs)),
        autotvm.callback.log_to_file(log),
    ]
    tuner.tune(10, wb.measure_option(), callbacks=callbacks)
    assert isinstance(tuner, autotvm.tuner.Tuner)
    assert batches == [1] * 10
    best = autotvm.apply_history_best(log).query(topi_task.target, topi_task.workload)
    assert best.index == tuner.best_config.index

    warm = wb.FastTuner(topi_task, seed=1)
    warm.load_history(autotvm.record.load_from_file(log))
    assert best.index in [config.index for config in warm.next_batch(2)]


def test_the_fast_tuner_ends_the_live_run_when_its_time_is_up(topi_task):
    live = wb.live(topi_task)
    wb.FastTuner(topi_task).tune(10**6, wb.measure_option(), callbacks=[live], seconds=3)
    assert live.run.state == "finished"


def test_the_fast_tuner_works_with_stock_rpc_measuring_on_loopback(topi_task):
    from tvm import rpc
    from tvm.rpc import tracker

    hub = tracker.Tracker("127.0.0.1", port=9190, port_end=9290, silent=True)
    server = rpc.Server("127.0.0.1", 9290, 9390, key="k", tracker_addr=("127.0.0.1", hub.port))
    runner = autotvm.RPCRunner("k", "127.0.0.1", hub.port, n_parallel=1, number=1, repeat=1)
    live = wb.live(topi_task)
    try:
        option = autotvm.measure_option(autotvm.LocalBuilder(timeout=60, n_parallel=1), runner)
        wb.FastTuner(topi_task).tune(2, option, callbacks=[live])
    finally:
        server.terminate()
        hub.terminate()
    assert live.run.best.verified
    assert live.run.device == "the device of your own runner"


def test_a_callback_is_for_one_task(topi_task):
    with pytest.raises(wb.InputError, match="one AutoTVM task"):
        wb.live([topi_task])
    other = autotvm.task.create("tests/scale", (8,), "llvm")
    with pytest.raises(wb.InputError, match="another task"):
        autotvm.tuner.RandomTuner(other).tune(
            1, wb.measure_option(), callbacks=[wb.live(topi_task)]
        )


def test_enable_cuda_serves_relay_export_and_stock_builders(tmp_path):
    out, _ = python(f"""
        import tvm, workbench as wb
        from tvm import autotvm, relay
        wb.enable_cuda(); wb.enable_cuda()
        x, w = relay.var("x", shape=(8, 64)), relay.var("w", shape=(32, 64))
        module, target = tvm.IRModule.from_expr(relay.nn.dense(x, w)), "cuda -arch=sm_80"
        built = relay.build(module, target)
        print("__global__" in built.get_lib().imported_modules[0].get_source())
        built.export_library({str(tmp_path / "dense.so")!r})
        tvm.runtime.load_module({str(tmp_path / "dense.so")!r})

        *_, task = autotvm.task.extract_from_program(module, {{}}, target)
        assert task.name.endswith('.workbench')
        builder = autotvm.LocalBuilder(timeout=60, n_parallel=1)
        builder.set_task(task)
        trial = autotvm.MeasureInput(task.target, task, task.config_space.get(0))
        (result,) = builder.build([trial])
        print(result.error)
    """)
    assert out.split() == ["True", "None"]


def test_a_tvm_with_its_own_cuda_keeps_its_code_generator(tmp_path):
    code = """
        import tvm, workbench as wb
        tvm.register_func("target.build.cuda", lambda *_: "their own")
        wb.enable_cuda()
        print(tvm.get_global_func("target.build.cuda")(tvm.IRModule(), None))
    """
    assert python(code, TVM_WORKBENCH_CACHE=tmp_path) == ("their own\n", "")
    assert not list(tmp_path.glob("*.so"))


@pytest.mark.parametrize("batches", [0, 1])
def test_stop_ends_a_live_run_whose_tuner_has_died(topi_task, batches):
    def interrupt(*_):
        raise KeyboardInterrupt

    live, tuner = wb.live(topi_task), autotvm.tuner.RandomTuner(topi_task)
    with pytest.raises(KeyboardInterrupt):
        tuner.tune(50, wb.measure_option(n_parallel=2), callbacks=[*[live] * batches, interrupt])
    live.run.stop()
    assert (live.run.wait().state, len(live.run.trials)) == ("stopped", 2 * batches)
    assert tuner.has_next()


def test_mixing_up_the_two_kinds_of_task_is_explained(conv_task, topi_task):
    with pytest.raises(wb.InputError, match=r"autotvm\.task\.create"):
        wb.live(conv_task)
    with pytest.raises(wb.InputError, match=r"task\.tune"):
        wb.tune(conv_task)
    with pytest.raises(TypeError, match="Did you mean trials"):
        conv_task.tune(n_trial=2)
    assert conv_task.kernel(topi_task.config_space.get(5)).config == conv_task.space[5]
