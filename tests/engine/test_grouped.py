"""TVM's grouped convolution for CPUs has configs that divide by zero, or drop channels."""

import pytest

import workbench as wb

GROUPED = wb.ops.conv2d("1x128x14x14", "128x4x3x3", padding=1, groups=32)


@pytest.mark.parametrize("target", ["avx2", "raspberry-pi-4"])
@pytest.mark.parametrize(
    ("knob", "tile", "reason"),
    [
        ("tile_ic", 12, "tile_ic takes 12 channels at a time, which must divide a group's 6"),
        ("tile_ic", 4, "tile_ic takes 4 channels at a time, which must divide a group's 6"),
        ("tile_oc", 2, "tile_oc takes 2 filters at a time, which must divide a group's 3"),
    ],
)
def test_a_tile_that_misfits_a_group_is_skipped_with_its_reason(target, knob, tile, reason):
    (task,) = wb.extract(wb.ops.conv2d("1x12x4x4", "6x6x3x3", groups=2), target)
    with pytest.raises(wb.InvalidConfigError, match=reason):
        task.kernel({**task.space[0], knob: [-1, tile]})
    assert task.kernel({**task.space[0], "tile_ic": [-1, 3], "tile_oc": [-1, 3]}).problem is None


def test_the_fast_tuner_spends_no_trial_on_them():
    run = wb.tune(GROUPED, "cpu", trials=6, seed=0).wait()
    assert {trial.state for trial in run.trials} <= {"ok", "build_timeout"}
    assert run.best.verified


def test_a_stock_tuner_is_told_that_they_are_invalid():
    run = wb.tune(GROUPED, "cpu", tuner="random", trials=6, seed=0).wait()
    failed = [trial for trial in run.trials if not trial.ok]
    assert failed
    assert all(trial.state == "invalid" and "a group's 4" in trial.reason for trial in failed)
