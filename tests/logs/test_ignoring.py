"""Each verdict is held against what TVM itself does with the same file."""

import copy
import gzip
import json
import math
from unittest import mock

import pytest
import templates  # noqa: F401 - it registers tests/scale.
import tvm
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT
from tvm import autotvm, relay
from tvm.relay.backend import te_compiler

import workbench as wb
from workbench import cli
from workbench.engine.relay import extraction
from workbench.ignoring.verdict import CONVERT

PUBLIC = ROOT.parent / "shared/logs"
CUDA, X86, MALI = "cuda -arch=sm_90", "llvm -mcpu=core-avx2", "opencl -device=mali"
CONV = wb.ops.conv2d((1, 8, 14, 14), (16, 8, 3, 3), padding=1)
DENSE = wb.ops.dense((4, 16), (8, 16))
CODES = {"split": "sp", "reorder": "re", "annotate": "an", "option": "ot"}
ANSOR = {
    "i": [['["abc", [4, 16]]', "llvm", [2, 64, 64, 0, 0, 0, 0, 0], "", 0, []], [[], []]],
    "r": [[0.001], 0, 0.5, 1],
    "v": "v0.6",
}
D_SHAPES = ["--data", "1x1024x1024x3", "--weight", "3x3x3x4", "--padding", "same"]


def row(task, index=0, seconds=1e-3, error=0, target=None):
    config = task.space.config(index)
    entity = [[knob.name, CODES[knob.kind], config[knob.name]] for knob in task.space.knobs]
    record = {
        "input": [target or task.target.tvm, task.name, task.args, {}],
        "config": {"index": index, "code_hash": None, "entity": entity},
        "result": [[1e9 if error else seconds], error, 0.5, 1.6e9],
        "version": 0.2,
    }
    return json.loads(json.dumps(record))


def as_old(record):
    config = {"i": record["config"]["index"], "t": "direct", "c": None}
    task = [*record["input"], [record["input"][1], *record["input"][2]]]
    return {
        "i": [*task, config | {"e": record["config"]["entity"]}],
        "r": record["result"],
        "v": 0.1,
    }


def text_of(*rows):
    return "".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in rows)


@pytest.fixture
def write(tmp_path):
    def write(*rows):
        (tmp_path / "tuning.log").write_text(text_of(*rows))
        return tmp_path / "tuning.log"

    return write


@pytest.fixture(scope="module")
def direct():
    return wb.extract(CONV, CUDA)["conv2d_nchw.cuda"]


@pytest.fixture(scope="module")
def winograd():
    return wb.extract(CONV, CUDA)["conv2d_nchw_winograd.cuda"]


def stock(path, tasks, target):
    """The template and config that TVM takes, or None, or "raises"."""
    try:
        history = autotvm.apply_history_best(str(path))
    except Exception:
        return "raises"
    asked = tvm.target.Target(target)
    found = [(one.name, history._query_inside(asked, (one.name, *one.args))) for one in tasks]
    found = [(name, config) for name, config in found if config is not None]
    name, config = min(found, key=lambda pair: pair[1].cost, default=(None, None))
    return name and (name, config.index)


def kinds(findings):
    return {one.kind for one in findings}


def of_kind(findings, kind):
    (found,) = (one for one in findings if one.kind == kind)
    return found


def judged(path, op=CONV, target=CUDA):
    """The verdict, once TVM has agreed with it."""
    verdict = wb.why_ignored(path, op, target)
    taken = stock(path, wb.extract(op, target), wb.extract(op, target)[0].target.tvm)
    ours = (verdict.template, verdict.record.index) if verdict.used else None
    assert ours == (None if taken == "raises" else taken)
    assert bool(verdict.reasons) != verdict.used
    assert (taken == "raises") == bool(kinds(verdict.reasons) & FATAL)
    return verdict


def remedied(path, remedy):
    """Runs the command that a remedy gives."""
    files = {"LOG": str(path), "NEW": f"{path}.new"}
    words = remedy.partition("tvm-workbench ")[2].split()
    assert cli.main([files.get(word, word) for word in words]) == 0
    return files["NEW"]


FATAL = {"compressed", "encoding", "blank-line", "broken-line"}
FATAL |= {"mixed-formats", "other-tuner", "target-rejected"}


def test_a_good_log_is_used_without_remark(write, direct, winograd):
    verdict = judged(write("# tuned", row(direct, 1, 3e-3), row(winograd, 2, 2e-3), row(direct, 3)))
    assert (verdict.record.line, verdict.template, verdict.warnings) == (4, direct.name, ())
    assert repr(verdict) == "<Verdict: used, line 4: conv2d_nchw.cuda, config 3, 1 ms>"


@pytest.mark.parametrize(
    ("change", "fields"),
    [
        ({"strides": 2}, ("strides",)),
        ({"padding": 0, "dilation": 2}, ("padding", "dilation")),
        ({"data": (2, 8, 14, 14)}, ("batch",)),
        ({"weight": (32, 8, 3, 1)}, ("filters", "window width")),
        ({"dtype": "float16"}, ("dtype",)),
        ({"dtype": "float16", "accumulator": "float16"}, ("dtype", "out_dtype")),
    ],
)
def test_the_fields_that_differ_are_named(write, direct, change, fields):
    far = row(direct)
    far["input"][2][:2] = ["TENSOR", [9, 9, 9, 9], "int8"], ["TENSOR", [9, 9, 5, 5], "int8"]
    op = wb.ops.conv2d(**{"data": CONV.data, "weight": CONV.weight, "padding": 1} | change)
    (reason,) = judged(write(far, row(direct)), op).reasons
    assert (reason.kind, reason.fields) == ("workload", fields)


def test_the_same_padding_in_another_spelling_is_another_workload(write, direct):
    record = row(direct)
    record["input"][2][2:4] = 1, "SAME"
    (reason,) = judged(path := write(record)).reasons
    assert reason.fields == ("strides", "padding")
    assert "mean the same" in reason.text
    assert of_kind(wb.why_ignored(path).warnings, "never-asked").fields == reason.fields


def test_each_near_miss_gets_its_own_reason(write, direct):
    rows = row(direct, error=1), row(direct, error=7), row(direct, target="llvm")
    verdict = judged(write(*rows, as_old(row(direct))))
    assert kinds(verdict.reasons) == {"failed", "target", "old-format"}
    assert "code 7 (running it took too long)" in of_kind(verdict.reasons, "failed").text


def test_another_targets_template(write, direct):
    verdict = judged(write(row(direct)), target=X86)
    assert kinds(verdict.reasons) == {"template", "target"}
    assert "another target's" in of_kind(verdict.reasons, "template").text


def test_another_operator(write, direct):
    (reason,) = judged(write(row(direct)), DENSE).reasons
    assert "only other operators" in reason.text


def test_another_layout_is_not_called_another_shape(write, direct):
    verdict = judged(write(row(direct)), CONV.in_layout("NHWC"))
    assert kinds(verdict.reasons) == {"layout", "template"}


def test_an_op_with_no_template(write, direct):
    verdict = wb.why_ignored(write(row(direct)), CONV.in_layout("NHWC"), X86)
    assert kinds(verdict.reasons) == {"no-template"}


def test_an_old_name_is_told_from_another_template(write, direct):
    record = row(direct)
    record["input"][1] = "topi_nn_conv2d"
    record["input"][2].insert(5, "NCHW")
    verdict = judged(path := write(as_old(record)))
    assert [one.kind for one in verdict.reasons] == ["old-format", "template"]
    assert {one.remedy for one in verdict.reasons} == {CONVERT}
    assert judged(remedied(path, CONVERT)).used


def test_a_renamed_template(write):
    record = row(wb.extract(DENSE, CUDA)["dense_small_batch.gpu"])
    record["input"][1] = "dense_small_batch.cuda"
    (reason,) = judged(write(record), DENSE).reasons
    assert reason.remedy.startswith("Replace dense_small_batch.cuda with dense_small_batch.gpu")


def _without(record, name):
    record = copy.deepcopy(record)
    del record["config"][name]
    return record


SPOILED = {
    "gzip": ("compressed", lambda r: gzip.compress(text_of(r).encode())),
    "utf-16": ("encoding", lambda r: text_of(r).encode("utf-16")),
    "mark": ("encoding", lambda r: text_of(r).encode("utf-8-sig")),
    "latin-1": ("encoding", lambda r: text_of("# café", r).encode("latin-1")),
    "blank": ("blank-line", lambda r: text_of(r, "").encode()),
    "half": ("broken-line", lambda r: text_of(r, r)[:-40].encode()),
    "joined": ("broken-line", lambda r: (json.dumps(r) + text_of(r)).encode()),
    "indented comment": ("broken-line", lambda r: text_of(r, " # done").encode()),
    "no hash": ("broken-line", lambda r: text_of(r, _without(r, "code_hash")).encode()),
    "mixed": ("mixed-formats", lambda r: text_of(r, ANSOR).encode()),
    "ansor": ("other-tuner", lambda r: text_of(ANSOR).encode()),
    "option": ("target-rejected", lambda r: text_of(r).replace("-arch", "-old=1 -arch").encode()),
    "empty": ("empty", lambda r: b""),
    "comments": ("empty", lambda r: b"# nothing yet\n"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_files_that_tvm_cannot_load(tmp_path, direct, name):
    kind, spoil = SPOILED[name]
    (path := tmp_path / "tuning.log").write_bytes(spoil(row(direct)))
    (reason,) = judged(path).reasons
    assert reason.kind == kind
    if name not in ("empty", "comments", "ansor", "option", "no hash"):
        assert judged(remedied(path, reason.remedy)).used


@pytest.mark.parametrize("name", ["3-ansor", "4-relax"])
def test_another_tuners_run_is_not_called_useless(name):
    verdict = wb.why_ignored(ROOT / "tests/formats" / name)
    assert (verdict.used, kinds(verdict.reasons)) == (False, {"other-tuner"})
    assert verdict.headline.endswith("is another tuner's log, which TVM loads without AutoTVM.")


@pytest.mark.parametrize(("costs", "line"), [((1, 0.0), 2), ((math.nan, 1), 1), ((1, math.nan), 1)])
def test_costs_that_are_no_times_rank_as_in_tvm(write, direct, costs, line):
    rows = (row(direct, index, cost) for index, cost in enumerate(costs))
    assert judged(write(*rows)).record.line == line


@pytest.mark.parametrize(
    ("target", "fields", "shared"),
    [("cuda -arch=sm_75", ("arch",), "key cuda"), (MALI, ("kind", "device", "arch"), "key gpu")],
)
def test_another_architectures_record_is_warned_of(write, direct, target, fields, shared):
    warning = of_kind(judged(write(row(direct, target=target))).warnings, "architecture")
    assert warning.fields == fields
    assert shared in warning.text


def test_a_log_of_two_cards_is_warned_of_with_no_op(write, direct):
    path = write(row(direct, 1, 2e-3), row(direct, 2, target="cuda -arch=sm_75"))
    assert "hides" in of_kind(wb.why_ignored(path).warnings, "architecture").remedy


def test_the_model_comes_before_speed(write, direct):
    path = write(row(direct, 1, 5e-3, target=f"{CUDA} -model=h100"), row(direct, 2))
    verdict = judged(path, target=f"{CUDA} -model=h100")
    assert (verdict.record.index, kinds(verdict.warnings)) == (1, {"faster-record"})


def test_other_implementations(write, direct, winograd):
    assert kinds(judged(write(row(winograd))).warnings) == {"other-implementation"}
    verdict = wb.why_ignored(write(row(direct, 1, 2e-3), row(winograd)), direct)
    assert (verdict.template, kinds(verdict.warnings)) == (direct.name, {"other-implementation"})


def built_with(path, op, target):
    """The templates that a real build lowers with a record, and the records' indices."""
    select, taken = te_compiler.select_implementation, set()

    def note(*call, **options):
        implementation, outputs = select(*call, **options)
        if workload := autotvm.task.get_workload(outputs):
            config = autotvm.DispatchContext.current.query(call[4], workload)
            taken.update([] if config.is_fallback else [(workload[0], config.index)])
        return implementation, outputs

    with (
        autotvm.apply_history_best(str(path)),
        mock.patch.object(te_compiler, "select_implementation", note),
        tvm.transform.PassContext(opt_level=3),
    ):
        te_compiler.get().clear()
        relay.build(extraction.relay_module(op), target)
    return taken


def test_real_builds_agree(write):
    nopack, pack = (wb.extract(DENSE, X86)[f"dense_{name}.x86"] for name in ("nopack", "pack"))
    path = write(row(nopack, 3, target="llvm -mcpu=skylake-avx512"), row(pack, 5, 2e-3))
    verdict = judged(path, DENSE, X86)
    assert built_with(path, DENSE, X86) == {(verdict.template, verdict.record.index)}
    assert of_kind(verdict.warnings, "architecture").fields == ("mcpu",)

    path = write(row(nopack, error=4), as_old(row(pack)))
    assert kinds(judged(path, DENSE, X86).reasons) == {"failed", "old-format"}
    assert built_with(path, DENSE, X86) == set()

    stale = row(nopack)
    stale["config"]["entity"][0][0] = "tile_old"
    path = write(stale)
    for verdict in (judged(path, DENSE, X86), wb.why_ignored(path)):
        assert of_kind(verdict.warnings, "knobs").fields == (nopack.space.knobs[0].name, "tile_old")
    with pytest.raises((KeyError, tvm.TVMError), match=nopack.space.knobs[0].name):
        built_with(path, DENSE, X86)


def test_a_split_fits_with_its_first_factor_spelled_out(write, direct):
    record = row(direct)
    record["config"]["entity"][0][2] = [16, 1, 1, 1]
    assert judged(write(record)).warnings == ()
    record["config"]["entity"][0][2] = [-1, 5, 1, 1]
    assert of_kind(judged(write(record)).warnings, "knobs").fields == ("tile_f",)


def test_a_users_own_template(write, direct):
    task = autotvm.task.create("tests/scale", (64,), "llvm")
    trial = autotvm.MeasureInput(task.target, task, task.config_space.get(3))
    path = write(autotvm.record.encode(trial, autotvm.MeasureResult((1e-3,), 0, 1, 1)))
    with autotvm.apply_history_best(str(path)), task.target:
        taken = autotvm.DispatchContext.current.query(task.target, task.workload)
    assert wb.why_ignored(path, task).record.index == taken.index == 3
    (reason,) = wb.why_ignored(path, autotvm.task.create("tests/scale", (32,), "llvm")).reasons
    assert "n is 64 in the log and 32 here" in reason.text
    assert "none of this TVM's" in of_kind(judged(path, DENSE, X86).reasons, "template").text
    assert kinds(wb.why_ignored(path).warnings) == {"never-asked"}


def test_a_model_is_judged_layer_by_layer(write):
    data = relay.var("data", shape=(4, 16))
    first = relay.nn.dense(data, relay.var("a", shape=(8, 16)))
    model = tvm.IRModule.from_expr(relay.nn.dense(first, relay.var("b", shape=(4, 8))))
    verdict = wb.why_ignored(write(*map(row, wb.extract(DENSE, X86))), model)
    assert len(verdict.records) == 1
    assert "layer 1" in of_kind(verdict.warnings, "partly-used").text
    assert "For layer 1" in of_kind(verdict.warnings, "workload").text


@pytest.fixture
def case_d(write):
    tensors = ["TENSOR", [1, 1024, 1024, 3], "float32"], ["TENSOR", [3, 3, 3, 4], "float32"]
    task = [MALI, "topi_nn_conv2d", [*tensors, 1, "SAME", 1, "NCHW", "float32"], {}]
    config = {"index": 7, "entity": [["tile_co", "sp", [3, 1, 1]]]}
    failed = ({"input": task, "config": config, "result": [[1e9], n, 1, 1]} for n in (1, 4, 4))
    return write(*map(as_old, failed))


def test_case_d_has_all_of_its_causes(case_d):
    own = autotvm.task.create("tests/scale", (1024,), MALI)
    verdict = wb.why_ignored(case_d, own)
    assert stock(case_d, [own], MALI) is None
    assert [one.kind for one in verdict.reasons] == ["old-format", "failed", "layout", "template"]
    _, failed, layout, template = (one.text for one in verdict.reasons)
    assert "2 with code 4 (it failed on the device" in failed
    assert "1 with code 1" in failed
    assert "look like NHWC and HWIO" in layout
    assert "Your own template tests/scale" in template
    assert kinds(wb.why_ignored(case_d).reasons) == {"old-format", "failed", "layout"}


def test_case_d_on_the_command_line(case_d, capsys):
    assert cli.main(["why", str(case_d), "conv2d", *D_SHAPES, "--target", "mali", "--json"]) == 1
    document = json.loads(capsys.readouterr().out)
    assert (document["used"], document["record"]) == (False, None)
    found = [reason["kind"] for reason in document["reasons"]]
    assert found == ["layout", "old-format", "failed", "layout", "template"]
    assert "--layout NHWC" in document["reasons"][0]["remedy"]


def test_the_command_line(write, direct, capsys):
    path = str(write(row(direct)))
    conv = ["conv2d", "--data", "1x8x14x14", "--weight", "16x8x3x3", "--padding", "1"]
    assert cli.main(["why", path, *conv]) == 0
    assert "It takes line 1" in capsys.readouterr().out
    assert cli.main(["why", path, "--target", X86, *conv]) == 1
    assert cli.main(["why", path, "--target", X86]) == 1
    assert cli.main(["why", f"{path}.missing"]) == 2
    assert cli.main(["why", str(write("name,seconds"))]) == 2
    assert "is not an AutoTVM" in capsys.readouterr().err


def test_a_run_or_its_folder():
    run = wb.open(ROOT / "tests/formats/1")
    verdict = wb.why_ignored(run, run.tasks[0])
    assert (verdict.template, verdict.record.index) == stock(
        run.log, run.tasks[:1], run.tasks[0].target.tvm
    )
    assert wb.why_ignored(run.folder, run.tasks[0]) == verdict


def test_a_logs_words_stay_text(write, direct):
    record = row(direct)
    record["input"][1] = "<img src=x>\x1b[2J"
    verdict = judged(write(record))
    assert "&lt;img" in verdict._repr_html_()
    assert "<img" not in verdict._repr_html_()
    assert "\x1b" not in str(verdict)


TARGETS = [CUDA, "cuda -arch=sm_75", f"{CUDA} -model=h100", "llvm -model=h100", "llvm", MALI]
MUTATIONS = {
    "none": lambda r: r,
    "failed": lambda r: r | {"result": [[1e9], 4, 1, 1]},
    "several costs": lambda r: r | {"result": [[1e-4, 5e-3], 0, 1, 1]},
    "old": as_old,
    "renamed": lambda r: json.dumps(r).replace(".cuda", ".mine"),
    "strides": lambda r: json.dumps(r).replace("[1, 1], [1, 1, 1, 1]", "[2, 2], [1, 1, 1, 1]"),
    "floats": lambda r: json.dumps(r).replace("[1, 1, 1, 1], [1, 1]", "[1, 1, 1, 1], [1.0, 1]"),
    "commented": lambda r: "#" + json.dumps(r),
    "return": lambda r: json.dumps(r) + "\r",
    "sorted": lambda r: json.dumps(r, sort_keys=True, separators=(",", ":")),
}
FAULTS = ["", "{", " ", "[]", json.dumps(ANSOR)]
LINES = st.tuples(
    st.booleans(), st.sampled_from(TARGETS), st.integers(1, 4), st.sampled_from(list(MUTATIONS))
)


@settings(max_examples=80)
@given(
    lines=st.lists(LINES, min_size=1, max_size=6),
    fault=st.sampled_from([None] * 20 + FAULTS),
    target=st.sampled_from(TARGETS[:3]),
)
def test_mutated_logs(tmp_path_factory, direct, winograd, lines, fault, target):
    rows = [
        MUTATIONS[mutation](row(direct if plain else winograd, index, time * 1e-3, target=its))
        for index, (plain, its, time, mutation) in enumerate(lines)
    ]
    path = tmp_path_factory.getbasetemp() / "mutated.log"
    other = row(wb.extract(DENSE, X86)[0])
    path.write_bytes(text_of(*rows, *[fault] * (fault is not None), other).encode())
    judged(path, target=target)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs the public logs")
def test_public_logs():
    expected = json.loads((PUBLIC / "EXPECTED.json").read_text())
    paths = [one for one in PUBLIC.iterdir() if one.name.startswith(("a", "ms_"))]
    assert len(paths) >= len(expected) > 0
    for path in paths:
        try:
            history = autotvm.apply_history_best(str(path)).best_by_targetkey
        except Exception:
            history = None
        verdict = wb.why_ignored(path)
        assert (history is None) == bool(kinds(verdict.reasons) & FATAL), path.name
        taken = {(trial.task.name, trial.config.index) for trial, _ in (history or {}).values()}
        assert {(one.template, one.index) for one in verdict.records} == taken, path.name
