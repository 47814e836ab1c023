import shutil
import subprocess

import own_cuda
import pytest

import workbench as wb

pytestmark = pytest.mark.gpu
needs_ncu = pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")


def test_it_is_tuned_checked_resumed_reported_and_exported(tmp_path):
    task = own_cuda.scale("gpu")
    run = task.tune(trials=8, seed=0).wait()
    assert (run.state, run.best.verified) == ("finished", True), run.problem
    with pytest.raises(wb.InputError, match="compute="):
        wb.resume(run.folder)
    run = wb.open(run.folder, compute=task).resume(trials=100).wait()
    assert len({trial.config for trial in run.trials}) == task.space.size == 17
    assert [t.config["BLOCK"] for t in run.trials if t.state == "invalid"] == [2048]
    file = run.export(tmp_path / "out") / "scale.cu"
    assert f"#define BLOCK {run.best.config['BLOCK']}\n" in file.read_text()
    if shutil.which("nvcc"):
        subprocess.run(["nvcc", "-cubin", file, "-o", tmp_path / "scale.cubin"], check=True)


def test_each_way_to_go_wrong_costs_one_trial():
    trials = own_cuda.unruly("gpu").measure(range(7))
    states = ["ok", "run_timeout", "run_error", "wrong", "wrong", "build_error", "ok"]
    assert [trial.state for trial in trials] == states
    assert trials[0].run.best.verified


def test_with_no_reference_there_is_no_check_mark():
    trial = own_cuda.scale("gpu", reference=None).measure(0)
    assert (trial.ok, trial.verified) == (True, None)


@pytest.mark.parametrize("name", ["conv2d_nchw_winograd.cuda", "conv2d_mma.workbench"])
def test_a_generated_kernel_is_edited_and_checked(name, capsys):
    task = wb.extract(wb.ops.conv2d("1x32x14x14", "32x32x3x3", padding=1), "gpu")[name]
    text, names = wb.edit(task, task.nearest_valid(0)), {"task": task}
    exec(text, names)
    assert [line[-2:] for line in capsys.readouterr().out.splitlines()] == ["µs", "µs"]
    assert names["mine"].measure(0).verified
    known = wb.cuda_arguments(task, names["config"])
    spoiled = names["source"].replace("blockIdx.x", "(blockIdx.x / 2)")
    assert wb.cuda_task(spoiled, launches=names["launches"], **known).measure(0).state == "wrong"


@needs_ncu
def test_counters_see_the_conflict_that_was_predicted_and_are_stored():
    for trial, ways in zip(own_cuda.transpose("gpu").measure([0, 1]), (32, 1), strict=True):
        counters, requests = trial.profile(), 2048 * 2048 / 32
        assert counters["shared_wavefronts"] == pytest.approx((1 + ways) * requests, rel=0.05)
        assert counters["global_sectors"] == trial.kernel.behaviour().figures["sectors"]
        assert 8 in {stall.line for stall in counters.stalls}
        stored = wb.open(trial.run.folder).trials[trial.number]
        assert (dict(stored.counters), stored.seconds) == (dict(counters), trial.seconds)


@needs_ncu
def test_the_main_launch_of_several_is_the_one_that_is_profiled():
    op = wb.ops.conv2d("1x32x14x14", "32x32x3x3", padding=1)
    task = wb.extract(op, "gpu")["conv2d_nchw_winograd.cuda"]
    trial = task.measure(task.nearest_valid({**task.space[0], "tile_y": [-1, 1, 8, 2]}))
    estimate = trial.kernel.behaviour().figures["instructions"]
    assert trial.profile()["instructions_executed"] == pytest.approx(estimate, rel=0.05)
    assert str(wb.bottleneck(trial)).startswith("By the counters")
