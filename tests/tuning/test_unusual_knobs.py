"""Templates whose choices are objects, or whose space has holes."""

import dataclasses

import pytest
from tvm import autotvm, te

import workbench as wb


@dataclasses.dataclass
class Factor:
    value: int  # All that a config shows of it.
    times: float


def keep(stage):
    pass


def unroll(stage):
    stage.unroll(stage.op.axis[0])


def scaled(times, how=keep):
    autotvm.get_config().add_flop(8)
    x = te.placeholder((8,), name="x")
    y = te.compute((8,), lambda i: x[i] * times, name="y")
    schedule = te.create_schedule(y.op)
    how(schedule[y])
    return schedule, [x, y]


@wb.template("tests/twins", reference=lambda x: 2 * x)
def twins():
    config = autotvm.get_config()
    config.define_knob("factor", [Factor(8, 3.0), Factor(8, 2.0)])
    return scaled(config["factor"].val.times)


@wb.template("tests/functions")
def functions():
    config = autotvm.get_config()
    config.define_knob("how", [keep, unroll])
    config.define_knob("idle", [0, 1, 2])
    config.multi_filter(lambda chosen: chosen["idle"].val < 2)
    return scaled(2.0, config["how"].val)


def test_choices_that_read_alike_are_told_apart(tmp_path):
    run = wb.extract(twins, "cpu")[0].measure(0).run
    right = run.measure(1)
    assert [trial.state for trial in run.trials] == ["wrong", "ok"]
    assert run.measure(right.config).config.index == 1
    assert (run.export(tmp_path / "out") / "Makefile").exists()


@pytest.fixture(scope="module")
def task():
    return wb.extract(functions, "cpu")[0]


def test_functions_as_choices_take_a_predicate_and_reopen(task):
    run = task.tune(trials=2, within=lambda config: config["idle"] == 1).wait()
    assert {trial.config["how"] for trial in run.trials} == {"<function keep>", "<function unroll>"}
    assert "for" in wb.open(run.folder, compute=functions).trials[0].task.kernel(0).tir


def test_a_config_that_the_template_filters_out_is_invalid(task):
    with pytest.raises(wb.InvalidConfigError, match="multi_filter leaves it out"):
        task.kernel(len(task.space) - 1)
