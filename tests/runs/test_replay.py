import pytest
from support import until

import workbench as wb
from workbench.runs import replay, summary


@pytest.mark.parametrize("name", replay.shipped())
def test_each_shipped_recording_is_labelled_and_came_from_a_gpu(name):
    run = wb.replay(name, speed=1e9).wait()
    assert repr(run).startswith("<Recording on NVIDIA")
    assert "Recording" in wb.charts.progress(run).layout.title.text
    assert (run.state, run.best.verified) == ("finished", True)
    assert "__global__" in run.best.kernel.source


def test_the_fast_and_the_stock_tuner_are_among_them():
    assert {"fast", "xgb"} <= {wb.open(folder).tuner for folder in replay.shipped().values()}


def test_a_paused_recording_stays_put_and_seeks_both_ways(recorded):
    def until_then(seconds):
        return [trial.number for trial in recorded.trials if trial.elapsed <= seconds]

    run = wb.replay(at=10, paused=True)
    for seconds in (10, 20, 2.5, 0):
        assert (run.running, run.playback.position) == (True, seconds)
        assert [trial.number for trial in run.trials] == until_then(seconds)
        earlier, run = run, run.playback.seek({10: 20, 20: 2.5}.get(seconds, 0))
        assert earlier.wait().state == "stopped"
    run.playback.speed = 1e6
    run.playback.play()
    assert run.wait().best.config == recorded.best.config
    assert len(run.playback.seek(1e9).trials) == len(recorded.trials)


def test_pausing_holds_the_trials_back():
    run = wb.replay(speed=0.5, at=5)
    seen = len(run.trials)
    until(lambda: len(run.trials) > seen)
    run.playback.pause()
    held = run.playback.position
    assert run.wait(0.3).running
    assert run.playback.position == held
    assert all(trial.elapsed <= held for trial in run.trials)
    run.stop()


def test_a_log_can_be_played(finished, tmp_path):
    log = tmp_path / "theirs.log"
    log.write_bytes(finished.log.read_bytes())
    run = wb.replay(log, speed=1e6).wait()
    assert run.is_recording
    assert [t.seconds for t in run.trials] == pytest.approx([t.seconds for t in finished.trials])
    assert run.best.kernel.source == finished.best.kernel.source


@pytest.mark.parametrize("given", [{"speed": 0}, {"at": -1}, {"at": float("nan")}])
def test_bad_input_is_named(given):
    with pytest.raises(wb.InputError) as caught:
        wb.replay(**given)
    assert [caught.value.field] == list(given)


def test_a_recording_says_so_when_its_search_is_over():
    early, late = (summary.status(wb.replay(at=at, paused=True)) for at in (10, 35))
    assert early.endswith("20 s left")
    assert late.endswith("time is up; finishing…")
