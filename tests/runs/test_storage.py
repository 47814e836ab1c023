import contextlib
import errno
import json
import shutil
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT, python, until

import workbench as wb
from workbench.engine.outcome import Outcome, State
from workbench.runs import events, files, writer


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


def facts(run):
    trials = [
        (t.config, t.config.index, t.state, t.timing, t.elapsed, t.verified) for t in run.trials
    ]
    return trials, run.best.number, run.untuned_seconds, run.state, run.device, run.tasks[0].op


def test_a_reopened_run_is_the_same_run(finished):
    for path in (finished.folder, finished.log, str(finished.folder / "run.json")):
        assert facts(wb.open(path)) == facts(finished)
    assert wb.open(finished.folder).best.kernel.source == finished.best.kernel.source


def test_format_1_opens_whole():
    run = wb.open(ROOT / "tests/formats/1")
    expected = json.loads((ROOT / "tests/formats/1.expected.json").read_text())
    assert {
        "op": repr(run.tasks[0].op),
        "tasks": {task.name: len(task.space) for task in run.tasks},
        "device": run.device,
        "state": run.state,
        "trials": [[t.config.index, t.state, t.seconds, t.verified] for t in run.trials],
        "best": run.best.number,
        "untuned_seconds": run.untuned_seconds,
    } == expected
    assert "def main" in run.best.kernel.tir


@pytest.mark.parametrize("name", ["1-survey", "1-by-hand"])
def test_format_1s_optional_fields_open_whole(name):
    run = wb.open(ROOT / "tests/formats" / name)
    assert {
        "tuner": run.tuner,
        "within": {knob: len(choices) for knob, choices in run.within.items()},
        "parts": list(run.tasks[0].space.knobs[0].parts),
        "trials": [
            [t.config.index, t.state, t.seconds, t.predicted, t.by_hand, t.figures]
            for t in run.trials
        ],
    } == json.loads((ROOT / f"tests/formats/{name}.expected.json").read_text())


@pytest.mark.parametrize(
    ("name", "kind"),
    [("1", "autotvm"), ("2-model", "autotvm"), ("3-ansor", "ansor"), ("4-relax", "metaschedule")],
)
def test_an_older_format_gets_its_kind_and_is_then_stored_whole(name, kind, tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats" / name, tmp_path / "run")
    old = wb.open(folder)
    assert {task.kind for task in old.tasks} == {kind}
    with contextlib.closing(writer.reopen(wb.open(folder))) as writing:
        writing.extend(old.header.budget)
    assert json.loads((folder / "run.json").read_text())["version"] == 5
    new = wb.open(folder)
    assert [one.to_dict() for one in new.tasks] == [one.to_dict() for one in old.tasks]
    assert facts(new) == facts(old)


def test_a_models_result_follows_a_run_that_goes_on(tmp_path):
    run = wb.open(shutil.copytree(ROOT / "tests/formats/2-model", tmp_path / "run"))
    model, first = run.model, run.trials[0]
    assert model.verified
    with contextlib.closing(writer.reopen(run)) as writing:
        failed = Outcome(State.RUN_ERROR, "it crashed")
        place = run.tasks.index(first.task)
        writing.record(events.measured(len(run.trials), place, first.config, failed))
    assert sum(layer.trials for layer in model.layers) == len(run.trials)
    assert (model.after, model.verified) == (None, None)  # It has yet to be built again.
    assert repr(run.model) == repr(wb.open(run.folder).model)


def test_format_5_opens_whole():
    run = wb.open(ROOT / "tests/formats/5")
    expected = json.loads((ROOT / "tests/formats/5.expected.json").read_text())
    assert [[t.config.index, t.state, t.seconds, t.verified] for t in run.trials] == expected
    assert "def main" in run.best.kernel.tir


def test_a_remote_run_opens_whole_with_its_tracker_long_gone():
    run = wb.open(ROOT / "tests/formats/1-remote")
    assert {
        "remote": vars(run.tasks[0].target.remote),
        "trials": [[t.config.index, t.seconds, t.server] for t in run.trials],
    } == json.loads((ROOT / "tests/formats/1-remote.expected.json").read_text())
    assert "def main" in run.best.kernel.tir


def test_runs_are_listed_newest_first_past_a_damaged_one(conv_task, runs_folder, capsys):
    first, second = (conv_task.tune(trials=1).wait() for _ in range(2))
    (runs_folder / "broken").mkdir()
    (runs_folder / "broken/run.json").write_text("{")
    assert [run.folder for run in wb.list_runs()] == [second.folder, first.folder]
    assert "broken" in capsys.readouterr().err
    assert wb.open(first.folder.name).folder == first.folder


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n\r\n")]
)
def test_files_as_editors_save_them_read_the_same(finished, copy, encoding, newline, capsys):
    for path in (copy / "run.json", copy / "events.jsonl"):
        path.write_bytes(path.read_text().replace("\n", newline).encode(encoding))
    assert facts(wb.open(copy)) == facts(finished)
    assert capsys.readouterr().err == ""


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1))
def test_a_file_cut_anywhere_keeps_every_whole_trial(finished, copy, share):
    whole = (finished.folder / "events.jsonl").read_text()
    kept = whole[: int(share * len(whole))]
    (copy / "events.jsonl").write_text(kept)
    complete = [line for line in kept.splitlines() if line in whole.splitlines()]
    assert len(wb.open(copy).trials) == sum('"measured"' in line for line in complete)


def test_a_broken_line_is_reported_and_does_not_shift_later_verdicts(finished, copy, capsys):
    lines = (copy / "events.jsonl").read_text().splitlines()
    lost = next(t for t in finished.trials if t.number != finished.best.number)
    place = [i for i, line in enumerate(lines) if '"measured"' in line][lost.number]
    lines[place] = lines[place][:40]
    (copy / "events.jsonl").write_text("\n".join(lines))
    run = wb.open(copy)
    assert f"line {place + 1}," in capsys.readouterr().err
    assert (run.best.config, run.best.seconds) == (finished.best.config, finished.best.seconds)
    assert [t.config for t in run.trials] == [t.config for t in finished.trials if t is not lost]


def test_what_is_not_a_run_says_so(copy, tmp_path):
    with pytest.raises(wb.InputError, match="does not exist"):
        wb.open(tmp_path / "nowhere")
    with pytest.raises(wb.InputError, match="is not a run"):
        wb.open(tmp_path)
    header = json.loads((copy / "run.json").read_text())
    for changes, words in [
        ({"version": 99}, "format 99"),
        ({"format": "other"}, "not written by"),
        ({"tasks": [header["tasks"][0] | {"kind": "other"}]}, "no tasks of the kind 'other'"),
        ({"tasks": [{}]}, "damaged: 'target' is missing"),
    ]:
        (copy / "run.json").write_text(json.dumps(header | changes))
        with pytest.raises(wb.StorageError, match=words):
            wb.open(copy)


def test_a_run_never_overwrites_another(conv_task, finished, copy):
    with pytest.raises(wb.InputError, match="already holds a run"):
        conv_task.tune(trials=1, out=copy)
    with pytest.raises(wb.StorageError, match="Cannot create a run"):
        conv_task.tune(trials=1, out=copy / "run.json" / "inside")
    assert facts(wb.open(copy)) == facts(finished)


def test_a_full_disk_fails_the_run_and_spoils_nothing():
    out, err = python("""
        import resource, workbench as wb
        task = wb.extract(wb.ops.conv2d("1x8x8x8", "8x8x3x3"), "cpu")[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        run = task.tune(trials=50).wait()
        print(run.state, 0 < len(run.trials) - 1 <= len(wb.open(run.folder).trials))
    """)
    assert out.split() == ["failed", "True"]
    assert "Cannot write to" in err
    assert "skipped" not in err


def test_what_a_full_disk_refused_is_written_ahead_of_later_events(copy, capsys):
    run = wb.open(copy)
    outcome, number = Outcome(State.OK, timing=run.best.timing), len(run.trials)
    writing = writer.reopen(run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "append", Mock(side_effect=OSError(errno.ENOSPC, "No space")))
        with pytest.raises(wb.StorageError, match="No space"):
            writing.record(events.measured(number, 0, run.best.config, outcome))
    writing.record(events.checked(number, outcome))
    writing.close()
    again = wb.open(run.folder)
    assert (len(again.trials), again.trials[-1].verified) == (number + 1, True)
    assert len(again.log.read_text().splitlines()) == number + 1
    assert "skipped" not in capsys.readouterr().err


def test_a_replay_fills_up_over_time_and_can_be_stopped(finished):
    run = wb.replay(finished, speed=0.2)
    until(lambda: run.trials)
    run.stop()
    assert run.wait().state == "stopped"
    assert len(run.trials) < len(finished.trials)
    assert facts(wb.replay(finished, speed=1000).wait()) == facts(finished)


@pytest.mark.relax
def test_format_4_opens_whole():
    run = wb.open(ROOT / "tests/formats/4-relax")
    expected = json.loads((ROOT / "tests/formats/4-relax.expected.json").read_text())
    assert [[t.config.index, t.state, t.seconds, t.verified] for t in run.trials] == expected
    assert all(run.tasks[0].space[t.config.index].payload == t.config.payload for t in run.trials)
    assert "def main" in run.best.kernel.tir
