"""Users' functions that are ordinary enough, and unlike a convolution."""

import json
import os
import re
import sys

import pytest
from support import ROOT, python

import workbench as wb
from workbench.cli import main
from workbench.runs import summary
from workbench.space import Knob, Space
from workbench.space.region import Region


def transposed(n):
    from tvm import te

    a = te.placeholder((n, 2 * n), name="a")
    return [a, te.compute((2 * n, n), lambda i, j: a[j, i], name="b")]


def first_row(n):
    from tvm import te

    a = te.placeholder((n, n), name="a")
    return [a, te.compute((n,), lambda i: a[0, i], name="b")]


def transpose(n, idle_knobs=0):
    from tvm import autotvm, te

    a, b = transposed(n)
    s, config = te.create_schedule(b.op), autotvm.get_config()
    config.define_split("tile", b.op.axis[1], num_outputs=2)
    config["tile"].apply(s, b, b.op.axis[1])
    for number in range(idle_knobs):
        config.define_knob(f"idle{number}", list(range(10)))
    return s, [a, b]


def dot(n):
    from tvm import te

    a, b = te.placeholder((n,), name="a"), te.placeholder((n,), name="b")
    k = te.reduce_axis((0, n), "k")
    return [a, b, te.compute((), lambda: te.sum(a[k] * b[k], axis=k), name="c")]


@pytest.mark.parametrize(
    ("function", "tuner"), [(transpose, "fast"), (transpose, "xgb"), (transposed, "ansor")]
)
def test_a_kernel_with_no_arithmetic_has_its_speed_in_bytes(function, tuner):
    run = wb.tune(function, "cpu", args=(16,), tuner=tuner, trials=2).wait()
    assert run.best.verified
    assert "T.prim_func" in run.best.kernel.tir
    for best in (run.best, wb.open(run.folder).best):
        assert best.flops is None
        assert best.bytes_per_second == 2 * 16 * 32 * 4 / best.seconds
        assert re.fullmatch(r"[\d.]+ [kMGT]B/s", summary.speed(best))


def test_what_a_slice_leaves_unread_is_not_counted():
    assert wb.extract(first_row, "cpu", args=(16,))[0].moved_bytes == 2 * 16 * 4


def test_a_scalar_has_an_untuned_cuda_kernel():
    kernel = wb.extract(dot, "t4", args=(256,))[0].kernel()
    assert "c[0] = (c[0] + (a[k] * b[k]));" in kernel.source
    assert [launch.grid for launch in kernel.launches] == [(1, 1, 1)]


@pytest.mark.gpu
def test_a_scalar_is_tuned_on_a_gpu():
    run = wb.tune(dot, "gpu", args=(256,), trials=4).wait()
    assert run.untuned_seconds > 0
    assert run.best.verified


@pytest.mark.parametrize(
    ("tuner", "idle_knobs"), [("fast", 19), ("fast", 25), ("random", 19), ("ga", 19)]
)
def test_a_space_too_large_for_64_bits_is_tuned_whole(tuner, idle_knobs):
    task = wb.extract(transpose, "cpu", args=(1, idle_knobs))[0]
    assert task.space.size == 10**idle_knobs
    assert task.kernel(task.space.size - 1).config["idle0"] == 9
    run = task.tune(tuner=tuner, trials=8 if tuner == "fast" else 3, seed=0).wait()
    assert (run.state, run.best.verified) == ("finished", True)
    assert any(trial.config[f"idle{idle_knobs - 1}"] for trial in run.trials)
    assert [one.config for one in wb.open(run.folder).trials] == [one.config for one in run.trials]


def test_tuners_in_a_users_own_process_take_such_a_space_too():
    code = """
        import workbench as wb
        from test_unusual_functions import transpose
        from tvm import autotvm
        from workbench.engine.relay import stock_tuners

        @wb.template
        def counted():
            autotvm.get_config().add_flop(1)
            return transpose(1, 19)

        task = autotvm.task.create("counted", (), "llvm")
        assert max(one.index for one in wb.FastTuner(task, seed=0).next_batch(60)) > 2**63
        model = stock_tuners.STOCK["xgb"](task).cost_model
        print(model._get_feature([1, 10**19 - 1])[:, -19:].astype(int).tolist())
    """
    out, _ = python(code, PYTHONPATH=os.pathsep.join([str(ROOT / "tests"), *sys.path]))
    assert json.loads(out) == [[1] + [0] * 18, [9] * 19]


SCRIPT = """
import argparse, sys
from tvm import autotvm, te

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int, default=8)
SIZE = parser.parse_args().size
assert sys.argv == [__file__]

@autotvm.template
def doubled():
    argparse.ArgumentParser().parse_args()
    a = te.placeholder((SIZE,), name="a")
    b = te.compute((SIZE,), lambda i: a[i] * 2, name="b")
    autotvm.get_config().define_split("tile", b.op.axis[0], num_outputs=2)
    return te.create_schedule(b.op), [a, b]

decorator = autotvm.template("unused")
"""


def test_a_script_with_arguments_of_its_own_and_a_nameless_template(tmp_path, capsys, monkeypatch):
    (file := tmp_path / "script.py").write_text(SCRIPT)
    words = ["tasks", f"{file}:doubled", "--target", "cpu", "--json"]
    monkeypatch.setattr(sys, "argv", ["tvm-workbench", *words])
    assert main() == 0
    (task,) = json.loads(capsys.readouterr().out)
    assert (task["name"], task["space_size"]) == ("doubled", 4)
    assert sys.argv[1:] == words
    assert main(["tasks", f"{file}:decorator", "--target", "cpu"]) == 2
    assert "autotvm.template('unused') is a decorator" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ([2, 16], "the factors must multiply to 64, and 2 × 16 is 32"),
        ([-1, 5], "the factors must multiply to 64, which 5 does not divide"),
        ([64, 0], "the factors must be positive, and multiply to 64"),
        (16, "it needs 2 factors (outer × inner) that multiply to 64"),
        ([2, 2, 16], "it needs 2 factors (outer × inner) that multiply to 64"),
        ([1, 64], "the template does not offer that split, and its nearest is [2, 32]"),
    ],
)
def test_a_wrong_split_is_told_its_rule(value, why):
    space = Space((Knob("tile_rc", "split", tuple((-1, 2**i) for i in range(6)), 64),))
    with pytest.raises(wb.InputError) as caught:
        space.config({"tile_rc": value})
    assert caught.value.problem == f"tile_rc cannot be {value}; {why}"
    with pytest.raises(wb.InputError, match=re.escape(why)):
        Region.of(space, {"tile_rc": value})


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("tune", "--trials --seconds --tuner --early-stopping --seed --out --target"),
        ("survey", "--samples"),
        ("kernel", "--config --show"),
        ("bench", "--sweep"),
        ("tasks", "--json"),
    ],
)
def test_a_commands_help_lists_its_options(command, flags, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert {*flags.split()} <= {*capsys.readouterr().out.split()}
