import forms
import pytest
import templates

import workbench as wb

pytestmark = pytest.mark.gpu


def test_a_misaligned_address_fails_one_trial_and_the_search_goes_on():
    run = wb.tune(templates.staged_rows, "gpu", args=(0, 1, 4, 2, 8), tuner="grid", trials=5).wait()
    by_padding = {trial.config["padding"]: trial for trial in run.trials}
    assert {padding for padding, trial in by_padding.items() if trial.ok} == {0, 4, 8}
    for padding in (1, 2):
        assert by_padding[padding].state == "run_error"
        assert "GPU fault, misaligned address" in by_padding[padding].reason
    assert run.best.verified


def test_an_illegal_address_fails_one_trial_and_the_search_goes_on():
    run = wb.tune(templates.gather, "gpu", args=(1, 2**30, 2**29, 2), tuner="grid", trials=4).wait()
    faulted = [trial for trial in run.trials if trial.state == "run_error"]
    assert {trial.config["stride"] for trial in faulted} == {2**30, 2**29}
    for trial in faulted:
        assert "GPU fault, illegal address" in trial.reason
    assert (run.best.config["stride"], run.best.verified) == (1, True)


def test_stock_ansor_builds_the_best_of_a_te_function_from_the_log(tmp_path):
    from tvm import auto_scheduler

    run = wb.tune(forms.one_stage, "gpu", args=forms.CASE_C, trials=48, seed=0).wait()
    assert run.best.verified
    trial, _ = auto_scheduler.load_best_record(str(run.log))
    dag = auto_scheduler.ComputeDAG(forms.one_stage(*forms.CASE_C))
    assert dag.print_python_code_from_state(trial.state) == run.best.kernel.text("python")
    assert (run.export(tmp_path / "out") / "standalone.cu").exists()


def test_a_very_long_dense_tunes_with_ansor_and_each_failure_has_its_cause():
    op = wb.ops.dense((1, 25088), (4096, 25088))
    run = wb.tune(op, "gpu", tuner="ansor", trials=48, seed=0).wait()
    assert (len(run.trials), run.best.verified) == (48, True)
    assert all(trial.reason for trial in run.trials if trial.failed)


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.conv2d((1, 14, 14, 64), (3, 3, 64, 64), padding=1, layout="NHWC", relu=True),
        wb.ops.conv2d((1, 16, 14, 14), (16, 1, 3, 3), groups=16, bias=True),
        wb.ops.conv2d((1, 32, 14, 14), (32, 32, 3, 3), dtype="int8"),
        wb.ops.conv2d_transpose((1, 16, 8, 8), (16, 8, 3, 3), strides=2),
        wb.ops.conv3d((1, 8, 6, 6, 6), (8, 8, 3, 3, 3)),
        wb.ops.conv1d((1, 16, 64), (16, 16, 3)),
        wb.ops.batch_matmul((4, 32, 64), (4, 32, 64), dtype="float16"),
    ],
    ids=str,
)
def test_ansor_gives_each_op_a_kernel_that_matches_numpy(op):
    run = wb.tune(op, "gpu", tuner="ansor", trials=8, seed=0).wait()
    assert run.best, run.problem
    assert run.best.verified
