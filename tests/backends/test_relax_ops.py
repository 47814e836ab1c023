"""Every op as a Relax module: its task, and real builds of it against numpy."""

import re

import drawing
import pytest
from hypothesis import Phase, given, settings
from support import ROOT

import workbench as wb
from workbench.ops import registry

pytestmark = pytest.mark.relax

_PAGE = ROOT / "docs/reference/ops.md"
MANUAL = re.findall(r"```python\n(import.*?)```", _PAGE.read_text(), re.DOTALL)[0]

# What few random ops would reach.
RARE = {
    "multiplier": wb.ops.conv2d("1x5x5x3", "3x3x3x2", groups=3, layout="NHWC", bias=True),
    "uneven": wb.ops.conv3d("1x2x3x4x4", "4x1x2x2x2", 1, (0, 1, 2, 1, 0, 0), (1, 2, 1), groups=2),
    "transposed": wb.ops.conv2d_transpose(
        "1x3x3x4", "3x2x2x4", 2, (1, 0, 0, 1), (1, 0), 2, "NHWC", "int8", bias=True, relu=True
    ),
    "too thin for tensor cores": wb.ops.conv2d_transpose(
        "1x2x1x2", "2x2x1x2", (2, 1), 0, (1, 0), dtype="float16", accumulator="float32", relu=True
    ),
    "grouped, unpadded": wb.ops.conv1d("1x8x6", "8x4x3", groups=2),
    "broadcast": wb.ops.batch_matmul("1x6x4", "3x6x5", True, False, "float16", "float32"),
}


def matches_numpy_and_compiles_for_cuda(op):
    (task,) = wb.extract(op, "cpu", engine="relax")
    assert op.name.replace("dense", "matmul").removeprefix("batch_") in task.name
    run = task.tune(trials=1, seed=0, warm_start=False).wait()
    assert run.best, (run.problem, [one.reason for one in run.trials])
    assert run.best.verified
    (task,) = wb.extract(op, "h100", engine="relax")
    kernel = task.kernel()
    assert ".entry" in kernel.text("ptx")
    assert all(launch.registers for launch in kernel.launches)


@settings(max_examples=6, phases=[Phase.generate])
@given(drawing.any_op())
def test_a_random_op_is_built_right(op):
    matches_numpy_and_compiles_for_cuda(op)


@pytest.mark.parametrize("op", RARE.values(), ids=RARE)
def test_a_rare_form_is_built_right(op):
    matches_numpy_and_compiles_for_cuda(op)


@pytest.fixture
def gated():
    """The manual's op, declared as a notebook's cell would, with some of its text replaced."""

    def declare(old="", new=""):
        assert old in MANUAL
        exec(MANUAL.replace(old, new), {"__name__": "__main__"})
        return wb.ops.gated("4x16", "8x16", "tanh")

    yield declare
    del registry.OPS["gated"]


def test_the_manuals_op_is_tuned_and_checked(gated):
    run = wb.tune(gated(), "cpu", engine="relax", trials=2, seed=0).wait()
    assert run.best.verified
    assert "tanh" in run.best.task.name


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("in_relax", "unused", "give it an in_relax method"),
        ("linear(data, weight)", "linear(data, wieght)", "Relax rejects gated.*wieght"),
        ("linear(data, weight)", "linear(weight, data)", "gives 8×4 float32, .* 4×8 float32"),
    ],
)
def test_a_faulty_op_of_the_users_own_is_told_why(gated, old, new, words):
    with pytest.raises(wb.InputError, match=words):
        wb.extract(gated(old, new), "cpu", engine="relax")


@pytest.mark.relax
def test_relaxs_own_attention_is_refused_in_words():
    @wb.ops.register
    class Attending(wb.ops.Op):
        name, data, output_shape = "attending", wb.ops.tensor("1x8x2x16"), (1, 8, 2, 16)
        in_relay = reference = None

        def in_relax(self, relax, data):
            return relax.op.nn.attention(data, data, data)

    del registry.OPS["attending"]
    with pytest.raises(wb.InputError, match="which MetaSchedule cannot schedule"):
        wb.extract(Attending.example(), "cpu", engine="relax")
