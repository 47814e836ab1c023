"""What every engine, and every kind of task, must do. Nothing here asks which it has."""

import contextlib
import json
import math
import subprocess
import sys
import zlib

import own_cuda
import pytest
from support import until

import workbench as wb
from workbench.engine import interpreters
from workbench.engine.measurer import Measurer

OP = wb.ops.dense((4, 16), (8, 16), bias=True, relu=True)
CONV = wb.ops.conv2d((1, 4, 7, 7), (32, 4, 3, 3), padding=1)
OWN_KNOBS = {"BLOCK": [32, 64, 128, 2048], "ITEMS": range(1, 65)}
# How to extract each, or else how to make it. conftest.py marks the runs of "cuda" as a GPU's.
KINDS = {
    "autotvm": {"engine": "relay"},
    "ansor": {"engine": "relay", "tuner": "ansor"},
    "metaschedule": {"engine": "relax"},
    "recorded": lambda target: wb.recorded_space("conv2d-direct"),
    "cuda": lambda target: own_cuda.scale("gpu" if target == "cpu" else target, knobs=OWN_KNOBS),
}
NEEDS = {"metaschedule": [pytest.mark.relax]}

# Each finds the best time in a log with stock TVM alone.
STOCK_READERS = {
    "autotvm": """
from tvm import autotvm
rows = [row for row in autotvm.record.load_from_file(log) if not row[1].error_no]
seconds = min(sum(result.costs) / len(result.costs) for _, result in rows)
""",
    "ansor": """
from tvm import auto_scheduler
costs = [cost.value for cost in auto_scheduler.load_best_record(log)[1].costs]
seconds = sum(costs) / len(costs)
""",
    "metaschedule": """
import os
import numpy as np
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms
database = ms.database.JSONDatabase(work_dir=os.path.dirname(log))
data, weight, bias = (np.ones(shape, "float32") for shape in ((4, 16), (8, 16), (8,)))
builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((4, 16), "float32"))
with builder.function("main", [x]):
    with builder.dataflow():
        y = relax.op.nn.relu(relax.op.linear(x, relax.const(weight), relax.const(bias)))
        y = builder.emit_output(y)
    builder.emit_func_output(y)
target = database.get_all_tuning_records()[0].target
(task,) = ms.relax_integration.extract_tasks(relax.get_pipeline("zero")(builder.get()), target)
record = database.query_tuning_record(task.dispatched[0], target, task.task_name)
seconds = np.mean([float(one) for one in record.run_secs])
built = ms.relax_integration.compile_relax(database, builder.get(), target, None)
main = relax.VirtualMachine(built, tvm.cpu())["main"]
assert (main(tvm.runtime.tensor(data)).numpy() == 17).all()
""",
    "cuda": """
import json
seconds = min(filter(None, (json.loads(line)["seconds"] for line in open(log))))
""",
}
STOCK_READERS["recorded"] = STOCK_READERS["autotvm"]


def tasks_of(kind, op, target):
    how = KINDS[kind]
    return [how(target)] if callable(how) else wb.extract(op, target, **how)


def threads_of(knob):
    """What a knob's value gives to the block's threads, if it gives any."""
    if "thread" in knob.parts:
        return lambda value: knob.factors(value)[knob.parts.index("thread")]
    return int if knob.name == "BLOCK" else None


def python_of(run):
    engine = run.tasks[0].engine
    return (engine in interpreters.ENGINES and interpreters.python_for(engine)) or sys.executable


def check_mark(task):
    return None if task.unchecked else True


@pytest.fixture(scope="module", params=[pytest.param(k, marks=NEEDS.get(k, [])) for k in KINDS])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def task(kind):
    tasks = tasks_of(kind, OP, "cpu")
    return next((task for task in tasks if task.default), tasks[0])


@pytest.fixture(scope="module")
def cuda_task(kind):
    return tasks_of(kind, CONV, "t4")[0]


@pytest.fixture(scope="module")
def run(task, tmp_path_factory):
    return task.tune(trials=10, seed=0, out=tmp_path_factory.mktemp("run")).wait()


def test_a_config_is_its_knobs_and_its_index(task, cuda_task):
    for space in (task.space, cuda_task.space):
        assert any(knob.kind == "split" for knob in space.knobs) == task.is_generated
        for config in space.sample(20, seed=0):
            assert space.config(dict(config)).index == config.index
            assert space[config.index] == config
            assert space.explain(config).keys() == config.keys()


def test_trials_arrive_one_at_a_time_and_end_with_a_checked_best(task, run):
    assert (run.state, len(run.trials), run.best.verified) == ("finished", 10, check_mark(task))
    ends = [trial.elapsed for trial in run.trials]
    assert ends == sorted(set(ends))
    assert len({trial.config.index for trial in run.trials}) == 10
    timer, languages = ("cuda-graph", "cuda") if task.target.is_gpu else ("wall-clock", "asm")
    assert (run.best.timing.timer, run.best.timing.scope) == (timer, "kernel")
    if not task.unchecked:
        assert (run.best.op_timing.timer, run.best.op_timing.scope) == (timer, "op")
    assert run.untuned_seconds > 0
    assert {languages, *["tir"] * task.is_generated} <= {*run.best.kernel.languages}


def test_the_best_is_timed_again_and_not_built_again(task, builds):
    run = task.tune(trials=2, seed=0).wait()
    rebuilt = [config for method, config in builds if method == "build_kernel" and config]
    assert run.best.retimed
    assert rebuilt == [] or task.unchecked  # A recording's builds are look-ups, and leave no file.


def test_stock_tvm_finds_the_best_in_the_runs_log(kind, run):
    python = python_of(run)
    code = f"log = {str(run.log)!r}\n{STOCK_READERS[kind]}\nprint(seconds)"
    done = subprocess.run([python, "-I", "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == pytest.approx(run.best.seconds, rel=1e-4)
    assert min(t.seconds for t in wb.open(run.log).trials if t.ok) == pytest.approx(
        run.best.seconds
    )


def test_a_run_opens_whole_with_no_engine(run):
    code = f"""
import json, workbench as wb
from workbench.engine import client
run = wb.open({str(run.folder)!r})
assert len(run.to_dataframe()) == len(run.trials) and wb.charts.parallel(run).data
assert not client._servers
print(json.dumps([[t.config.index, t.seconds, t.verified] for t in run.trials]))
"""
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert json.loads(out) == [[t.config.index, t.seconds, t.verified] for t in run.trials]


def test_a_stopped_run_resumes_and_repeats_nothing(task):
    run = task.tune(seconds=300, seed=1)
    until(lambda: len(run.trials) >= 3)
    run.stop()
    before = [trial.config.index for trial in run.wait().trials]
    assert (run.state, run.best.verified) == ("stopped", check_mark(task))
    stored = wb.open(run.folder, compute=task if task.custom else None)
    after = [trial.config.index for trial in wb.resume(stored, trials=4).wait().trials]
    assert after[: len(before)] == before
    assert len(set(after)) == len(after) == len(before) + 4


def test_a_pinned_knob_stays_pinned(task):
    knob = max(task.space.knobs, key=lambda knob: (knob.kind == "split", knob.size))
    dial = f"{knob.name}.{knob.parts[-1]}" if knob.kind == "split" else knob.name
    frame = task.tune(trials=3, seed=0, within={dial: 2}).wait().to_dataframe()
    assert frame[dial].tolist() == [2, 2, 2]


def test_configs_that_a_predicate_refuses_cost_no_trials(task):
    def allowed(config):
        return zlib.crc32(repr(sorted(config.items())).encode()) % 16 == 0

    run = task.tune(trials=3, seed=0, within=allowed).wait()
    assert [allowed(trial.config) for trial in run.trials] == [True] * 3


def test_a_config_can_be_measured_by_hand(task, run):
    trial = task.measure(dict(run.best.config))
    assert (trial.by_hand, trial.verified, trial.config) == (
        True,
        check_mark(task),
        run.best.config,
    )


def test_cuda_is_read_and_turned_with_no_gpu(cuda_task):
    untuned = cuda_task.kernel()
    assert "__global__" in untuned.source
    assert untuned.launches[0].registers > 0
    config = cuda_task.nearest_valid(cuda_task.space.sample(1, seed=3)[0])
    knob = max(filter(threads_of, cuda_task.space.knobs), key=lambda knob: knob.size)
    threads, before = threads_of(knob), config[knob.name]
    value = min((one for one in knob.choices if threads(one) != threads(before)), key=threads)
    kernel = cuda_task.kernel(config)
    other = cuda_task.kernel({**config, knob.name: value}, check=False)
    assert {"cuda", "ptx", *["tir"] * cuda_task.is_generated} <= {*kernel.languages}
    assert kernel.main_launch.threads * threads(value) == other.main_launch.threads * threads(
        before
    )
    assert kernel.diff(other)


def test_an_invalid_config_says_which_limit_it_breaks(cuda_task):
    knobs = cuda_task.space.knobs
    values = {knob.name: knob.choices[0] for knob in knobs}
    most = {knob: max(knob.choices, key=threads_of(knob)) for knob in filter(threads_of, knobs)}
    values |= {knob.name: value for knob, value in most.items()}
    count = math.prod(threads_of(knob)(value) for knob, value in most.items())
    with pytest.raises(
        wb.InvalidConfigError, match=f"{count:,} threads per block; this GPU allows"
    ):
        cuda_task.kernel(values)


def test_a_survey_compiles_and_times_nothing(cuda_task):
    survey = cuda_task.survey(4, seed=0).wait()
    assert (survey.state, len(survey.trials)) == ("finished", 4)
    assert all(t.seconds is None and (t.reason or t.figures["registers"]) for t in survey.trials)


def test_a_builder_that_has_built_the_untuned_kernel_builds_others(kind):
    task = tasks_of(kind, OP, "t4")[0]
    config = task.nearest_valid(task.space.sample(1, seed=0)[0])
    with contextlib.closing(Measurer([], 1, engine=task.engine)) as measurer:
        builds = [measurer.compile(task.for_engine(), one, 60) for one in (config, None, config)]
        assert [build.result().reason for build in builds] == [None] * 3


def test_the_best_is_exported_with_a_program_that_checks_it(run, tmp_path):
    folder = wb.export(run, tmp_path / "out")
    assert (folder / "README.md").read_text().count(run.device)
    if run.tasks[0].target.is_gpu:  # tests/gpu runs those.
        assert any("__global__" in file.read_text() for file in folder.glob("*.cu"))
        return
    done = subprocess.run([python_of(run), "-I", folder / "run.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout[:3]) == (0, "OK:"), done.stderr


def test_it_is_compared_with_the_default_engines_task(task):
    if task.target.is_gpu:
        pytest.skip("the other form runs on the CPU")
    forms = {"ours": task, "default": wb.extract(OP, "cpu")[0]}
    comparison = wb.compare(forms, trials=2).wait()
    assert comparison.state == "finished"
    for form in comparison.forms.values():
        assert (form.problems, form.remarks, len(form.times[0])) == ([], [], 7)


def test_its_kind_is_stored(kind, run):
    stored = json.loads((run.folder / "run.json").read_text())
    assert (stored["version"], stored["tasks"][0]["kind"]) == (5, kind)
    assert wb.open(run.folder).tasks[0].same_as(run.tasks[0])


@pytest.mark.relax
def test_metaschedules_tensor_cores_build_with_float32_sums():
    task = wb.extract(
        wb.ops.dense((128, 512), (256, 512), dtype="float16"), "h100", engine="relax"
    )[0]
    kernel = task.kernel(task.nearest_valid(task.space.sample(1, seed=0)[0]))
    assert "wmma::accumulator, 16, 16, 16, float>" in kernel.source
