import functools
import json
import math
import os
import re
import shutil
import signal
import threading

import forms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import python, until
from tvm import autotvm, te

import workbench as wb
from workbench import cli
from workbench.comparing import answers, contest, curves, storage
from workbench.runs import ranking
from workbench.runs.header import Budget

GOOD = ["three_stages", "two_stages", "one_stage", "padded"]


def scaled(size, factor=2.0):
    data = te.placeholder((size,), name="data")
    return [data, te.compute((size,), lambda i: data[i] * factor, name="out")]


def added(size):
    data = te.placeholder((size,), name="data")
    return [data, te.compute((size,), lambda i: data[i] + data[i], name="out")]


def tripled(size):
    return scaled(size, 3.0)


def longer(size):
    return scaled(size + 1)


def mistaken(size):
    return scaled(size)[5]


def crashing(size):
    os.abort()


def picky(size):
    data, out = added(size)
    config = autotvm.get_config()
    config.define_knob("factor", [4, 8, 16])
    schedule = te.create_schedule(out.op)
    schedule[out].split(out.op.axis[0], config["factor"].val)
    if config["factor"].val == 16:
        raise ValueError("too wide for me")
    return schedule, [data, out]


def checked(listed, **options):
    """A comparison that is stopped once its checks are over."""
    comparison = wb.compare(listed, "cpu", args=(64,), trials=500, **options)
    until(lambda: comparison.record.checked or comparison.state != "running")
    comparison.stop()
    return comparison.wait()


@pytest.fixture(scope="module")
def case_c(tmp_path_factory):
    """With a smaller image and fewer filters."""
    listed = [getattr(forms, name) for name in [*GOOD, "padded_too_far"]]
    out = tmp_path_factory.mktemp("case-c")
    return wb.compare(listed, "cpu", args=(32, 3, 8, 7, 2, 3), trials=2, seeds=[0], out=out).wait()


def test_case_c_leaves_out_the_form_that_reads_too_far(case_c):
    faulty = case_c.forms["padded_too_far"]
    assert "data" in faulty.problems[0]
    wrong = re.match(r"([\d,]+) of 2,048 outputs differ", faulty.problems[-1])[1]
    assert 246 < int(wrong) <= 248  # A few are off by less than rounding.
    assert faulty.runs == []
    assert "padded_too_far is not tuned" in answers.sameness(case_c.record)


def test_case_c_times_the_rest_on_equal_budgets(case_c):
    assert case_c.state == "finished"
    for form in map(case_c.forms.get, GOOD):
        (run,) = form.runs
        assert (form.problems, len(run.trials)) == ([], 2)
        assert form.best.verified
        assert len(set(form.times[0])) > 1
    assert "luck is not measured" in " ".join(str(case_c).split())


def test_case_c_says_what_became_of_each_intermediate(case_c):
    stages = {stage.name: stage for stage in case_c.forms["three_stages"].stages}
    assert stages["products"].whole_bytes == 4 * 8 * 16 * 16 * 3 * 7 * 7
    assert f"products is {stages['products'].place}" in answers.fate(list(stages.values()))
    assert "windows" in case_c.diff("two_stages", "one_stage")
    assert case_c.diff("padded", "padded", "kernel") == ""
    with pytest.raises(wb.UnavailableError, match="padded_too_far has no best"):
        case_c.diff("padded", "padded_too_far")
    with pytest.raises(wb.InputError, match="Did you mean padded"):
        case_c.diff("paded", "one_stage")


def test_it_reopens_with_every_answer_and_no_tvm(case_c):
    out, _ = python(f"""
        import sys, workbench as wb
        from workbench.engine import client
        opened = wb.Comparison.open({str(case_c.folder)!r})
        print(opened, opened.diff("two_stages", "padded", "kernel"), sep="\\n", end="")
        assert not client._servers and not {{"tvm", "plotly"}} & sys.modules.keys()
    """)
    assert out == f"{case_c}\n{case_c.diff('two_stages', 'padded', 'kernel')}"


def test_its_forms_bring_back_every_trials_kernel(case_c):
    listed = [getattr(forms, name) for name in GOOD]
    with pytest.raises(wb.UnavailableError):
        _ = wb.Comparison.open(case_c.folder).forms["padded"].best.kernel
    opened = wb.Comparison.open(case_c.folder, listed)
    assert opened.forms["padded"].best.kernel.tir == case_c.forms["padded"].best.kernel.tir


def test_a_shipped_one_is_called_a_recording(case_c, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "RECORDINGS", tmp_path)
    shutil.copytree(case_c.folder, tmp_path / "mine")
    assert f"recorded on {case_c.device}" in str(wb.Comparison.open("mine"))
    assert f"measured on {case_c.device}" in str(wb.Comparison.open(case_c.folder))
    with pytest.raises(wb.InputError, match="The recordings are: mine"):
        wb.Comparison.open("yours")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"version": 99}, "Update TVM Workbench"),
        ({"forms": 3}, "is damaged"),
        ({"forms": [{"times": [[0]]}]}, "wrong value .* at forms.0..times"),
        ({"forms": [{"times": [[float("nan")]]}]}, "wrong value .* at forms.0..times"),
        ({"budget": {}}, "no budget"),
        ({"format": "other"}, "not written by"),
    ],
)
def test_a_damaged_file_is_named(case_c, tmp_path, change, said):
    stored = json.loads((case_c.folder / storage.FILE).read_text())
    (tmp_path / storage.FILE).write_text(json.dumps(stored | change))
    with pytest.raises(wb.StorageError, match=said):
        wb.Comparison.open(tmp_path)


def test_an_ops_templates_meet_ansor_as_whole_ops_over_seeds(monkeypatch):
    monkeypatch.setattr(contest, "_ROUND_TRIALS", 2)
    comparison = wb.compare(wb.ops.dense((4, 8), (8, 8)), "cpu", trials=4, seeds=[0, 1]).wait()
    assert comparison.state == "finished"
    tuners = {name: [run.tuner for run in form.runs] for name, form in comparison.forms.items()}
    assert tuners == {"AutoTVM": ["fast"] * 2, "Ansor": ["ansor"] * 2}
    assert {len(run.trials) for form in comparison.forms.values() for run in form.runs} == {4}
    assert "as whole ops" in answers.basis(comparison.record)
    assert comparison.record.ranking.over_seeds
    assert "T.prim_func" in comparison.texts("AutoTVM", "Ansor", "schedule")[1].text
    traces = wb.charts.convergence(comparison).data
    assert [trace.name for trace in traces if trace.name] == ["AutoTVM", "Ansor"]
    assert sum(trace.fill == "tonexty" for trace in traces) == 2


def test_the_majority_is_believed_and_no_form_sinks_the_rest():
    found = checked([tripled, scaled, added, longer, mistaken, crashing]).forms
    assert (found["scaled"].problems, found["added"].problems) == ([], [])
    assert "outputs differ from the result of scaled" in found["tripled"].problems[0]
    assert "it takes (65 float32), and scaled takes (64 float32)" in found["longer"].problems[0]
    assert "scaled(size)[5]" in found["mistaken"].problems[0]
    assert "died" in found["crashing"].problems[0]


def test_a_tie_blames_neither_until_there_is_a_reference():
    tied = checked([scaled, tripled])
    assert "Nothing shows which is right" in answers.sameness(tied.record)
    assert [form.runs for form in tied.forms.values()] == [[], []]
    found = checked([scaled, added, tripled], reference=lambda data: 3 * data).forms
    assert [bool(form.problems) for form in found.values()] == [True, True, False]
    assert "the reference" in found["added"].problems[0]


def test_stop_keeps_the_trials_and_gives_no_verdict():
    task = wb.extract(added, "cpu", args=(64,))[0]
    comparison = wb.compare({"a": task, "b/<b>": functools.partial(scaled, 64)}, trials=500)
    until(lambda: comparison.forms["a"].trials or comparison.state != "running")
    comparison.stop()
    assert (comparison.wait().state, comparison.winner) == ("stopped", None)
    opened = wb.Comparison.open(comparison.folder)
    assert 0 < len(opened.forms["a"].runs[0].trials) < 500
    assert "No verdict: it was stopped" in str(opened)


def in_pieces(form):
    def template(size):
        data, out = form(size)
        config, schedule = autotvm.get_config(), te.create_schedule(out.op)
        config.define_knob("factor", [1, 2, 4, 8, 16, 32])
        schedule[out].split(out.op.axis[0], config["factor"].val)
        return schedule, [data, out]

    return template


def test_a_stopped_comparison_goes_on_to_its_verdict():
    def stopped(comparison, trials):
        until(lambda: len(comparison.forms["added"].trials) >= trials or not comparison.job.busy)
        comparison.stop()
        assert (comparison.wait().state, comparison.record.problem) == ("stopped", None)
        return comparison

    listed, given = {"added": in_pieces(added), "scaled": in_pieces(scaled)}, {"args": (64,)}
    folder = stopped(stopped(wb.compare(listed, "cpu", trials=5, **given), 0).resume(), 1).folder
    with pytest.raises(wb.InputError, match="holds no code"):
        wb.Comparison.open(folder).resume()
    with pytest.raises(wb.InputError, match="is of added, scaled"):
        wb.compare(dict(reversed(listed.items())), "cpu", resume=folder, **given)
    changed = wb.compare(listed | {"added": in_pieces(tripled)}, "cpu", resume=folder, **given)
    assert changed.wait().record.problem == "forms: added has changed since it was tuned"
    ended = wb.compare(listed, "cpu", resume=folder, **given).wait()
    assert (ended.state, [len(one.trials) for one in ended.forms.values()]) == ("finished", [5, 5])
    assert all(form.seconds for form in ended.forms.values())
    with pytest.raises(wb.InputError, match="has finished"):
        ended.resume()


def test_a_template_meets_a_function_and_its_failures_are_told():
    comparison = wb.compare([picky, scaled], "cpu", args=(64,), trials=3, seconds=300).wait()
    ((name, count, reason),) = answers.failure_rows(comparison.record)
    assert (name, count[:2], "too wide for me" in reason) == ("picky", "1 ", True)
    assert "3 trials, 1 failed" in str(comparison)
    assert all(form.seconds for form in comparison.forms.values())


def test_an_interrupt_stops_it():
    comparison = wb.compare([scaled, added], "cpu", args=(64,), seconds=3000)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()  # Not in this thread.
    with pytest.raises(KeyboardInterrupt):
        comparison.wait()
    assert comparison.wait().state == "stopped"


@pytest.mark.parametrize(
    ("listed", "options", "said"),
    [
        (scaled, {}, "forms: needs a list"),
        ([scaled], {}, "forms: a comparison takes 2 to 8, not 1"),
        ([scaled, "added"], {}, "forms: each must be"),
        ({1: scaled, 2: added}, {}, "forms: their names"),
        ([scaled, added], {"args": ()}, "args: scaled"),
        ([scaled, added], {"trials": 0}, "trials:"),
        ([scaled, added], {"seeds": 1.5}, "seeds:"),
        ([scaled, added], {"seeds": [1, 1]}, "seeds: needs a count, or different"),
        ([scaled, added], {"reference": 3}, "reference:"),
        ([scaled, added], {"gpus": [0]}, "gpus:"),
        ([scaled, added], {"out": "."}, "out: .* is not empty"),
        (wb.ops.dense((4, 32), (16, 32)), {}, "args: is for functions"),
    ],
)
def test_bad_input_is_refused_at_the_call(listed, options, said, runs_folder):
    with pytest.raises(wb.InputError, match=said):
        wb.compare(listed, "cpu", **{"args": (64,)} | options)
    assert not runs_folder.exists()


def test_the_command(case_c, capsys):
    words = [f"{forms.__file__}:{name}" for name in ("one_stage", "padded_too_far")]
    args = ",".join(map(str, forms.SMALL))
    flags = ["--args", args, "--target", "cpu", "--trials", "2", "--json"]
    assert cli.main(["compare", *words, *flags]) == 1
    good, bad = json.loads(capsys.readouterr().out)["forms"]
    assert (good["trials"], bad["trials"], bad["seconds"]) == (2, 0, None)
    assert good["seconds"] > 0

    cli.main(["compare", str(case_c.folder)])
    assert str(case_c) in capsys.readouterr().out
    assert cli.main(["compare", *words, "--args", "1x2"]) == 2
    assert "--args: needs Python literals" in capsys.readouterr().err


@given(st.integers(1, 5000), st.none() | st.floats(0.1, 1e4))
def test_the_turns_add_up_to_the_budget(trials, seconds):
    turns = contest.turns(Budget(seconds, trials))
    assert sum(turn.trials for turn in turns) == trials
    assert sum(turn.seconds or 0 for turn in turns) == pytest.approx(seconds or 0)
    assert len(turns) <= 4


def drawn(rng, means, seeds, lucks):
    return {
        str(place): [
            mean * rng.lognormal(0, luck) * rng.lognormal(0, 0.08, 5) for _ in range(seeds)
        ]
        for place, (mean, luck) in enumerate(zip(means, lucks, strict=True))
    }


@pytest.mark.parametrize(
    ("seeds", "lucks"),
    [(1, [0, 0]), (1, [0] * 4), (2, [0.3] * 2), (2, [0.3] * 4), (3, [0.3] * 4), (3, [0.02, 0.5])],
)
def test_equal_forms_are_seldom_told_apart(seeds, lucks):
    rng = np.random.default_rng(0)
    rankings = [ranking.rank(drawn(rng, [1] * len(lucks), seeds, lucks)) for _ in range(600)]
    assert np.mean([len(one.level) < len(lucks) for one in rankings]) < 0.08


def test_a_real_difference_is_found():
    rng = np.random.default_rng(0)
    winners = [ranking.rank(drawn(rng, [2, 1, 3], 3, [0.05] * 3)).winner for _ in range(100)]
    assert winners.count("1") > 90


def test_steady_timings_do_not_outweigh_the_luck_of_seeds():
    a, b = ([[time] * 5 for time in seeds] for seeds in ([1.0, 1.6, 1.2], [1.5, 1.1, 1.7]))
    assert ranking.rank({"a": a, "b": b}).winner is None
    assert ranking.rank({"a": a[:1], "b": b[:1]}).winner == "a"
    assert ranking.rank({"a": a[:1], "b": [[1.02] * 5]}).winner is None


TIMES = st.floats(1e-6, 1)


@given(
    st.dictionaries(
        st.text(max_size=2), st.lists(st.lists(TIMES, min_size=1), min_size=1), min_size=1
    )
)
def test_the_fastest_is_never_called_slower(times):
    found = ranking.rank(times)
    assert found.seconds[found.level[0]] == min(found.seconds.values())
    for name, (low, high) in found.ranges.items():
        assert low * 0.999 <= found.seconds[name] <= high * 1.001


@given(st.lists(st.lists(st.none() | TIMES), max_size=4))
def test_a_curve_never_rises_and_stays_in_its_band(seeds):
    found = curves.curve(seeds)
    known = ~np.isnan(found.middle)
    assert np.all(np.diff(found.middle[known]) <= 1e-12)
    assert np.all(found.low[known] * 0.999 <= found.middle[known])
    assert np.all(found.middle[known] <= found.high[known] * 1.001)
    assert known.any() == any(map(any, seeds))


def test_gaps_and_late_gains_come_from_the_curves():
    early, late = curves.curve([[2, None, 9, 3]]), curves.curve([[8, 4, 4, 2], [8, 4, None, 2]])
    gaps = [curves.gap([early, late], share) for share in (0.25, 0.5, 1)]
    assert gaps == pytest.approx([4, 2, 1])
    assert (early.late_gain, late.late_gain) == pytest.approx((0, 0.5))
    assert math.isnan(curves.curve([[None, 1], [2, 2]]).middle[0])
