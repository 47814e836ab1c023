import json
import random
import shutil
import time

import pytest
from support import ROOT, start_python, stock_choice, until

import workbench as wb
from workbench.cli import main

SMALL = wb.ops.dense("2x8", "4x8")


def tried(run):
    return [(trial.task.name, trial.config.index) for trial in run.trials]


@pytest.mark.parametrize("tuner", ["fast", "xgb", "ga", "random", "grid", "droplet"])
def test_resuming_keeps_every_trial_and_repeats_none(tuner):
    task = wb.extract(SMALL, "cpu")["dense_nopack.x86"]
    first = task.tune(tuner=tuner, trials=3, seed=0).wait()
    before, untuned = tried(first), first.untuned_seconds
    run = wb.resume(first.folder, trials=3).wait()
    assert tried(run)[:3] == before
    assert len(set(tried(run))) == len(run.trials)
    assert len(run.trials) == 6 or tuner == "droplet"  # It ends where it has converged.
    assert run.untuned_seconds <= untuned
    assert (run.state, run.best.verified) == ("finished", True)
    assert tried(wb.open(run.folder)) == tried(run)
    assert stock_choice(run) == (task.name, run.best.config.index)


def test_a_reopened_run_is_given_its_predicate_again():
    def is_even(config):
        return config.index % 2 == 0

    task = wb.extract(SMALL, "cpu")["dense_nopack.x86"]
    first = task.tune(tuner="random", trials=1, within=is_even).wait()
    run = wb.open(first.folder).resume(trials=4, within=is_even).wait()
    assert [index % 2 for _, index in tried(run)] == [0] * 5


@pytest.mark.parametrize("tuner", ["fast", "random"])
def test_a_part_of_a_space_is_resumed_until_it_is_used_up(tuner):
    task = wb.extract(SMALL, "cpu")["dense_nopack.x86"]
    within = {name: task.space[0][name] for name in ("tile_y", "tile_x")}
    run = task.tune(tuner=tuner, trials=2, within=within).wait()
    outside = run.measure(len(task.space) - 1)
    assert run.resume(trials=50).wait() is run
    inside = [c.index for c in task.space if all(c[name] == v for name, v in within.items())]
    assert sorted(index for _, index in tried(run)) == [*inside, outside.config.index]
    assert len(run.resume().wait().trials) == len(inside) + 1


def test_with_no_budget_it_takes_what_is_left_or_else_as_much_again():
    run = wb.tune(SMALL, "cpu", trials=8)
    until(lambda: run.trials)
    run.stop()
    assert len(run.wait().trials) < 8
    assert len(wb.resume(run.folder).wait().trials) == 8
    assert len(wb.resume(run.folder, trials=2).wait().trials) == 10


_TUNING = """
    import time, workbench as wb
    from pathlib import Path
    out = Path({out!r})
    op = wb.ops.dense("4x64", "16x64")
    run = wb.resume(out) if out.exists() else wb.tune(op, "cpu", trials=10_000, out=out)
    while True:
        print(len(run.trials), flush=True)
        time.sleep(0.005)
"""


def test_kill_9_at_random_moments_loses_no_trial_and_repeats_none(tmp_path):
    rng, kept = random.Random(0), []
    for _ in range(5):
        owner = start_python(_TUNING.format(out=str(tmp_path / "run")))
        while int(owner.stdout.readline()) <= len(kept):
            pass
        time.sleep(rng.uniform(0, 1))
        owner.kill()
        seen = max([len(kept) + 1, *map(int, owner.communicate()[0].split())])
        run = wb.open(tmp_path / "run")
        assert run.state == "interrupted"
        assert len(run.trials) >= seen
        assert tried(run)[: len(kept)] == kept
        assert all(map(json.loads, run.log.read_text().splitlines()))
        kept = tried(run)
    run.resume(trials=1).wait()
    assert len(set(tried(run))) == len(kept) + 1 == len(run.log.read_text().splitlines())
    assert stock_choice(run) == (run.best.task.name, run.best.config.index)


def test_a_half_written_event_is_left_behind(finished, tmp_path):
    copy = shutil.copytree(finished.folder, tmp_path / "copy")
    with (copy / "events.jsonl").open("a") as events:
        events.write('{"elapsed": 9, "event": "meas')
    run = wb.resume(copy, trials=1).wait()
    assert len(wb.open(copy).trials) == len(run.trials) == len(finished.trials) + 1


def test_only_one_process_goes_on_with_a_run():
    run = wb.tune(SMALL, "cpu", seconds=500)
    with pytest.raises(wb.InputError, match="still going"):
        run.resume()
    with pytest.raises(wb.StorageError, match="Another process"):
        wb.resume(run.folder)
    run.stop()
    run.wait()


@pytest.mark.parametrize(
    ("name", "words"),
    [("1-survey", "a survey"), ("2-model", "does not hold net"), ("1", "times are from")],
)
def test_what_cannot_go_on_says_why_and_is_left_as_it_was(name, words, tmp_path):
    copy = shutil.copytree(ROOT / "tests/formats" / name, tmp_path / "copy")
    header = json.loads((copy / "run.json").read_text())
    header["tasks"][0]["target"]["features"] = []
    (copy / "run.json").write_text(json.dumps(header | {"device": "another processor"}))
    before = {file: file.read_bytes() for file in copy.iterdir()}
    with pytest.raises(wb.InputError, match=words):
        wb.resume(copy)
    assert {file: file.read_bytes() for file in copy.iterdir()} == before


def test_the_command(finished, tmp_path, capsys):
    copy = shutil.copytree(finished.folder, tmp_path / "copy")
    assert main(["tune", "--resume", str(copy), "--trials", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trials"] == len(finished.trials) + 2
    assert main(["tune", f"--resume={tmp_path}/nothing"]) == 2
    assert "--resume: " in capsys.readouterr().err
