"""bfloat16 in ops, users' functions and exports. Models are in test_model_references.py."""

import subprocess
import sys

import pytest
from tvm import autotvm, te

import workbench as wb


def staged(factor):
    """TVM widens the inner copy to float32, and left alone puts the raw bits into it."""
    data = te.placeholder((8, 64), "bfloat16", "data")
    autotvm.get_config().define_knob("unused", [0, 1])
    output = te.compute(data.shape, lambda i, j: data[i, j] * te.const(factor, "bfloat16"), "out")
    schedule = te.create_schedule(output.op)
    schedule.cache_read(data, "local", [output])
    return schedule, [data, output]


@pytest.mark.parametrize(("factor", "right"), [(2, True), (-2, False), (2.25, False)])
def test_a_users_function_is_compared_by_value(factor, right):
    (task,) = wb.extract(staged, "cpu", args=(factor,), reference=lambda data: 2 * data)
    assert task.measure(0).verified is right


@pytest.mark.parametrize(
    "op",
    [
        wb.ops.dense("5x96", "24x96", dtype="bfloat16", bias=True, silu=True),
        wb.ops.conv2d("1x8x6x6", "8x8x3x3", padding=1, dtype="bfloat16", bias=True, gelu=True),
    ],
    ids=str,
)
def test_an_op_is_tuned_checked_and_exported(op, tmp_path):
    run = wb.tune(op, "cpu", trials=4).wait()
    assert run.best.verified
    folder = run.export(tmp_path / "out")
    for command in ["make", "-s"], [sys.executable, "run.py"]:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
