"""A build that will be timed again is made once, and never stands in for another."""

import random
import tempfile
from pathlib import Path

import workbench as wb
from workbench.engine import client, shelf
from workbench.engine.measurer import for_retiming
from workbench.engine.messages import Built

OP = wb.ops.dense("4x16", "8x16")


def test_the_end_of_a_run_times_the_searchs_own_builds_and_leaves_none(builds):
    task = wb.extract(OP, "cpu")[0]
    before = set(Path(client.scratch()).glob("*/*/kernel.so"))
    run = task.tune(trials=1, seed=0, within="tile_k.inner * tile_x.inner >= 2").wait()
    assert (run.best.retimed, run.best.verified) == (True, True)
    # The untuned kernel, with no config, may be asked for before it is there.
    assert [build for build in builds if build[1]] == [("build_op", run.best.config)]
    assert set(Path(client.scratch()).glob("*/*/kernel.so")) <= before


def test_only_the_very_same_build_is_taken_from_the_shelf(builds):
    first, second = (wb.extract(op, "cpu")[0] for op in (OP, OP.resized("batch", 8)))
    cases = [(first, None), (first, first.space[0]), (first, first.space[1]), (second, None)]
    with for_retiming(first.devices()[0], 1, "relay") as measurer:
        for task, config in cases * 2:
            assert measurer.measure(task.for_engine(), config, thorough=True).result().timing
        for keep in (False, True, True):
            checked = measurer.check(first.for_engine(), first.space[0], wb.ops.pack(OP), keep)
            assert checked.result().timing.scope == "op"
    assert [method for method, _ in builds] == ["build_kernel"] * 4 + ["build_op"] * 2


def test_only_the_fastest_trials_stay(tmp_path):
    kept, times = shelf.Shelf(str(tmp_path)), random.Random(0).sample(range(100), 100)
    for seconds in times:
        files = tempfile.mkdtemp(dir=tmp_path)
        kept.keep_trial(str(seconds), Built(libraries=[files]), files, seconds)
    found = {seconds: built for seconds in times if (built := kept.find(str(seconds)))}
    assert sorted(found) == list(range(24))
    folders = {str(one) for one in tmp_path.iterdir() if one.is_dir()}
    assert folders == {built.libraries[0] for built in found.values()}


def test_an_ops_kernel_is_read_once_though_its_task_is_opened_again(finished):
    again = wb.open(finished.folder)
    assert again.best.task is not finished.best.task
    assert again.best.kernel.source is finished.best.kernel.source
    plain, fused = (
        wb.extract(wb.ops.dense("4x16", "8x16", relu=relu), "h100")[0] for relu in (False, True)
    )
    assert ["max_nan(" in one.kernel().source for one in (plain, fused)] == [False, True]
