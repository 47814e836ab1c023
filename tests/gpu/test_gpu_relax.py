import pytest
from support import CASE_B

import workbench as wb

pytestmark = [pytest.mark.gpu, pytest.mark.relax]


def test_case_b_ends_with_a_winner_that_matches_numpy():
    run = wb.tune(CASE_B, "gpu", engine="relax", trials=32, seed=0).wait()
    assert (run.state, run.best.verified) == ("finished", True), run.problem
    assert (run.best.timing.timer, run.best.op_timing.timer) == ("cuda-graph", "cuda-graph")
    assert run.untuned_seconds > 0
    assert all(trial.state != "wrong" for trial in run.trials)
    assert run.best.figures["registers"] == run.best.kernel.main_launch.registers


def test_float16_runs_on_tensor_cores():
    op = wb.ops.dense((128, 512), (256, 512), dtype="float16")
    run = wb.tune(op, "gpu", engine="relax", trials=16, seed=0).wait()
    assert run.best.verified, run.problem
    assert "mma_sync" in run.best.kernel.source
