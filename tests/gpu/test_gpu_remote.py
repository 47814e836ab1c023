"""CUDA through a tracker: with `serve`, and with one of TVM's own servers."""

import sys

import fleet
import pytest
from support import CASE_B, stock_choice

import workbench as wb
from workbench.cuda import cards

pytestmark = pytest.mark.gpu

STOCK_WITH_CUDA = """
import sys, workbench as wb
from tvm import rpc
wb.enable_cuda()
port, tracker = int(sys.argv[1]), ("127.0.0.1", int(sys.argv[2]))
server = rpc.Server("127.0.0.1", port, port + 1, tracker_addr=tracker, key="stock")
server.proc.join()
"""


@pytest.fixture(scope="module")
def tracker():
    with fleet.tracker() as tracker:
        stock = fleet.Service(
            lambda port: [sys.executable, "-c", STOCK_WITH_CUDA, port, tracker.port], "bind to"
        )
        with fleet.together(fleet.server(tracker, device="gpu", flags=["--gpus", "0"]), stock):
            fleet.wait_for_devices(tracker, 1)
            fleet.wait_for_devices(tracker, 1, "stock")
            yield tracker


@pytest.mark.parametrize(("key", "timer"), [("lab", "cuda-graph"), ("stock", "time-evaluator")])
def test_each_task_of_case_b_ends_with_a_winner_that_matches_numpy(tracker, key, timer):
    target, card = wb.remote(tracker.address, key), cards.installed().cards[0]
    assert (target.label, target.arch) == (card.name, f"sm_{card.capability}")
    for task in wb.extract(CASE_B, target):
        run = task.tune(trials=20, seed=0).wait()
        assert (run.state, run.device, run.best.verified) == ("finished", card.name, True)
        assert (run.best.timing.timer, bool(run.best.server)) == (timer, True)
        assert stock_choice(run) == (task.name, run.best.config.index)


def test_a_target_for_another_card_is_refused(tracker):
    with pytest.raises(wb.InputError, match="cannot run kernels built for sm_52"):
        wb.remote(tracker.address, "lab", target="cuda -arch=sm_52")


def test_a_fault_and_a_hang_each_cost_one_trial_and_no_server(tracker):
    import templates  # noqa: F401 - registers them.
    from tvm import autotvm

    target = wb.remote(tracker.address, "lab")
    behaviours = ("fine", "faults", "fine again", "hangs", "fine at last")
    task = autotvm.task.create("tests/unruly_gpu", behaviours, target.tvm)
    live = wb.live(task, on=target)
    option = wb.measure_option(n_parallel=1, run_timeout=2, on=target)
    autotvm.tuner.GridSearchTuner(task).tune(len(behaviours), option, callbacks=[live])
    states = [trial.state for trial in live.run.trials]
    assert states == ["ok", "run_error", "ok", "run_timeout", "ok"], live.run.trials
    assert "CUDA_ERROR_" in live.run.trials[1].reason
