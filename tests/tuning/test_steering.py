"""Surveys, tuning a part of a space, trials by hand, and races."""

import codecs
import json
import shutil

import pytest
import templates  # noqa: F401 - registers them.
from support import CASE_B, stock_choice, until
from tvm import autotvm

import workbench as wb
from workbench.cuda import compiler
from workbench.runs import failures, metrics, summary
from workbench.space.region import Region

WITHIN = {"tile_oc.inner": wb.between(4, 8), "tile_ic": [-1, 2], "unroll_kw": True}


@pytest.fixture(scope="module")
def cuda_task():
    return wb.extract(wb.ops.conv2d((1, 16, 14, 14), (128, 16, 1, 1)), "t4")[0]


@pytest.fixture
def saved(finished, tmp_path):
    return wb.open(shutil.copytree(finished.folder, tmp_path / "copy"))


def test_a_survey_has_the_compilers_figures_and_no_times(cuda_task):
    within = {"auto_unroll_max_step": 0, "tile_f.thread": [32, 128], "tile_x.thread": 14}
    run = cuda_task.survey(10, seed=1, within=within).wait()
    assert (run.state, run.best, run.device, run.log.read_text()) == ("finished", None, None, "")
    assert all(trial.seconds is None for trial in run.trials)
    valid = [trial for trial in run.trials if not trial.failed]
    for trial in valid[:3]:
        launch = trial.kernel.main_launch
        compiled = {one.name: getattr(launch, one.name) for one in metrics.COMPILED}
        assert trial.figures == compiled | trial.kernel.behaviour().figures
        assert trial.occupancy == launch.occupancy is not None
    commonest = failures.breakdown(run.trials)[0]
    assert commonest.reason.endswith("threads per block; this GPU allows 1,024")
    assert valid
    assert summary.headline(run)[0] == f"{len(valid)}0% of the samples are valid"
    again = wb.open(run.folder)
    assert again.is_survey
    assert f"compiled for {cuda_task.target.arch}" in summary.caption(again)
    assert "A survey leaves its log empty" in wb.why_ignored(again).reasons[0].remedy
    assert [trial.figures for trial in again.trials] == [trial.figures for trial in run.trials]


def test_a_survey_of_a_vast_space_streams_and_stops():
    task = wb.extract(wb.ops.conv2d((1, 384, 96, 96), (768, 384, 3, 3), padding=1), "h100")[0]
    assert task.space.size > 10**10
    run = task.survey(100_000, seed=0)
    until(lambda: len(run.trials) >= 2)
    run.stop()
    count = len(run.trials)
    assert (run.wait().state, len(run.trials)) == ("stopped", count)


def test_a_survey_says_what_to_install_for_a_card_that_no_compiler_here_knows(monkeypatch, capsys):
    task = wb.extract(wb.ops.dense("2x8", "4x8"), "v100")[0]
    monkeypatch.setattr(compiler, "toolkits", list)
    run = task.survey(1).wait()
    assert run.state == "finished"
    assert summary.caption(run).endswith("generated for sm_70, nothing compiled and nothing timed")
    assert "No NVRTC here compiles for sm_70. Run: pip install" in capsys.readouterr().err


def test_a_survey_of_a_whole_space_gives_no_interval():
    task = wb.extract(wb.ops.dense("2x8", "4x8"), "t4")[0]
    assert summary.headline(task.survey(50).wait())[1] == f"they are all {len(task.space)} configs"


def test_a_survey_refuses_what_it_cannot_do(conv_task, cuda_task, runs_folder):
    with pytest.raises(wb.InputError, match="of GPU kernels"):
        conv_task.survey()
    for samples in (0, "many", 10**9):
        with pytest.raises(wb.InputError, match="samples"):
            cuda_task.survey(samples)
    assert not runs_folder.exists()


@pytest.mark.parametrize("tuner", ["fast", "random", "ga"])
def test_tuning_stays_within_a_region_and_stock_tvm_reads_its_log(conv_task, tuner):
    run = conv_task.tune(tuner=tuner, trials=50, within=WITHIN, seed=0).wait()
    inside = [
        config
        for config in conv_task.space
        if config["tile_oc"][1] in (4, 8) and config["tile_ic"] == (-1, 2) and config["unroll_kw"]
    ]
    assert sorted(trial.config.index for trial in run.trials) == [c.index for c in inside]
    assert run.best.verified
    assert tuner == "fast" or not any(trial.predicted for trial in run.trials)
    assert stock_choice(run) == (conv_task.name, run.best.config.index)
    assert wb.open(run.folder).within == run.within == Region.of(conv_task.space, WITHIN).narrowed


@pytest.mark.parametrize(
    ("within", "words"),
    [
        ({"tile_oc.iner": 4}, "Did you mean tile_oc.inner"),
        ({"tile_oc.inner": 5}, "no choice of tile_oc.* it takes 1, 2, 4, 8, 16$"),
        ("tile_oc", "is not a condition"),
    ],
)
def test_a_region_that_makes_no_sense_is_refused(conv_task, within, words):
    with pytest.raises(wb.InputError, match=words):
        conv_task.tune(within=within)


def test_a_users_template_is_narrowed_and_its_skipped_configs_keep_their_reasons():
    behaviours = ("fine", "raises", "fine again", "fine at last", *["rejected"] * 8)
    live = wb.live(autotvm.task.create("tests/unruly", behaviours, "llvm"))
    live.run.stop()
    run = live.run.tasks[0].tune(trials=9, within={"behaviour": behaviours[2:]}, seed=0).wait()
    assert sorted((t.config.index, t.state) for t in run.trials) == [(i, "ok") for i in (2, 3)]
    history = wb.open(run.folder).history
    assert failures.skipped(history.skipped) == [
        (history.screened, "the template rejects it: this tile is too wide")
    ]


class InOrder(autotvm.tuner.GridSearchTuner):
    pass


@pytest.mark.parametrize("tuner", ["fast", "grid", InOrder])
def test_each_trial_of_a_narrowed_template_builds_its_own_config(tuner):
    task = autotvm.task.create("tests/unruly", ("fine", "raises", "fine again", "last"), "llvm")
    within = {"behaviour": ["raises", "fine again"]}
    run = wb.extract(task)[0].tune(tuner=tuner, trials=2, within=within).wait()
    states = {trial.config["behaviour"]: trial.state for trial in run.trials}
    assert states == {"raises": "build_error", "fine again": "ok"}


def test_a_config_is_measured_into_a_new_run_and_checked(conv_task):
    trial = conv_task.measure(17)
    assert (trial.by_hand, trial.verified, trial.config.index) == (True, True, 17)
    (run,) = wb.list_runs()
    assert (run.tuner, run.state, run.best.seconds) == ("manual", "finished", trial.seconds)


def test_two_holders_of_a_saved_run_lose_none_of_each_others_trials(saved):
    other = wb.open(saved.folder)
    assert (saved.measure(3).number, other.measure(4).number) == (12, 13)
    again = wb.open(saved.folder)
    assert [(t.config.index, t.by_hand) for t in again.trials[12:]] == [(3, True), (4, True)]
    assert again.state == "finished"
    assert stock_choice(again) == (again.best.task.name, again.best.config.index)


@pytest.mark.parametrize("damage", ["a lost trial", "half a line", "UTF-16"])
def test_a_trial_can_be_added_to_a_damaged_run(saved, damage):
    path = saved.folder / "events.jsonl"
    lines = path.read_text().splitlines()
    if damage == "a lost trial":
        lost = next(t.number for t in saved.trials if t.verified is None and not t.retimed)
        lines = [line for line in lines if json.loads(line).get("trial") != lost]
    text = "\n".join(lines) + ('\n{"event": "meas' if damage == "half a line" else "\n")
    wide = codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le")
    path.write_bytes(wide if damage == "UTF-16" else text.encode())
    run = wb.open(saved.folder)
    before = [trial.config.index for trial in run.trials]
    trial = run.measure(5)
    again = wb.open(saved.folder)
    assert [one.config.index for one in again.trials] == [*before, 5]
    assert again.trials[-1].seconds == trial.seconds


def test_a_trial_joins_a_run_that_is_still_searching(conv_task):
    run = conv_task.tune(seconds=500, seed=0)
    until(lambda: run.trials)
    trial = run.measure(9)
    assert run.running
    with pytest.raises(wb.StorageError, match="still writing"):
        wb.open(run.folder).measure(9)
    until(lambda: len(run.trials) > trial.number + 1)
    run.stop()
    assert [t.number for t in wb.open(run.wait().folder).trials if t.by_hand] == [trial.number]


def test_a_recording_takes_no_trials(finished):
    with pytest.raises(wb.InputError, match="recording"):
        wb.replay(finished, speed=1e9).wait().measure(0)


def test_a_race_gives_each_tuner_the_same_budget_and_keeps_its_predictions():
    """XGBTuner first fits its model after 64 trials."""
    race = wb.race(wb.recorded_space("conv2d-direct"), ["fast", "xgb"], trials=70, seed=0).wait()
    assert [(run.tuner, len(run.trials)) for run in race.runs] == [
        (tuner, 70) for tuner in race.tuners
    ]
    for run in race.runs:
        predicted = [t for t in wb.open(run.folder).trials if t.predicted and t.seconds]
        assert predicted
        assert all(t.number >= 4 and 1e-3 < t.predicted / t.seconds < 1e3 for t in predicted)


def test_a_stopped_race_starts_no_more_tuners(conv_task):
    race = wb.race(conv_task, seconds=500)
    race.stop()
    assert [run.state for run in race.wait().runs] == ["stopped"]
    with pytest.raises(wb.InputError, match="Did you mean random"):
        wb.race(conv_task, ["fast", "randon"])


def test_the_nearest_valid_config_is_one_step_away_and_keeps_what_was_asked():
    task = wb.extract(CASE_B, "h100")[0]
    threads = {"tile_f": [-1, 1, 32, 1], "tile_y": [-1, 1, 7, 1], "tile_x": [-1, 1, 7, 1]}
    invalid = task.space.config({**task.space[0], **threads})
    with pytest.raises(wb.InvalidConfigError, match="1,568 threads per block"):
        task.kernel(invalid)
    near = task.nearest_valid(invalid)
    assert dict(near) == {**invalid, "tile_f": (-1, 1, 16, 1)}
    assert task.nearest_valid(near) == near
    kept = task.nearest_valid(invalid, keep="tile_f.thread")
    assert task.kernel(kept).main_launch.threads == 32 * 7
    hopeless = {**task.space[0], "tile_f": [-1, 1, 128, 1]}  # Too many along z by itself.
    assert task.nearest_valid(hopeless, keep=["tile_f.thread"])["tile_f"] == (-1, 1, 64, 1)
