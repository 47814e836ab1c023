"""Ops that users declare."""

import re

import numpy as np
import pytest
from support import ROOT, python

import workbench as wb
from workbench.cli import main

_PAGE = ROOT / "docs/reference/ops.md"
_EXAMPLE = re.search(r"```python\n(import.*?)```", _PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture(autouse=True)
def _forget_ops():
    before = dict(wb.ops.OPS)
    yield
    wb.ops.OPS.clear()
    wb.ops.OPS.update(before)


def declare(**changes):
    """As a notebook's cell does: the class can be imported from nowhere."""
    scope = {"__name__": "__cell__"}
    exec(_EXAMPLE.replace("@wb.ops.register\n", ""), scope)
    kind = next(one for one in scope.values() if isinstance(one, type))
    for name, value in changes.items():
        setattr(kind, name, value)
    return wb.ops.register(kind)


def test_the_manuals_op_is_tuned_checked_benched_and_swept():
    declare()
    op = wb.ops.gated("4x16", "8x16")
    run = wb.tune(op, "cpu", trials=4).wait()
    assert run.best.verified
    assert wb.open(run.folder).tasks[0].op == op
    assert any(row.kind == "tuned" and row.verified for row in wb.bench(op, "cpu"))
    assert wb.sweep(op, "data[0]", [1, 2], "cpu", pytorch=False).benches[1].op.data == (2, 16)
    assert "__global__" in wb.extract(op, "h100")[0].kernel().source
    assert "wb.ops.gated(data=(4, 16)" in wb.Workbench(op, "cpu").code

    out, _ = python(f"""
        import workbench as wb
        run = wb.open({str(run.folder)!r})
        print(run.tasks[0].op, run.best.verified, len(run.trials), bool(run.best.kernel.source))
    """)
    assert out == "None True 4 True\n"
    assert "pickled" not in (run.folder / "run.json").read_text()


def test_a_wrong_result_is_marked_and_cannot_win_until_the_op_is_declared_again():
    declare(reference=lambda self, data, weight: data @ weight.T)
    wrong = wb.bench(wb.ops.gated("4x16", "8x16"), "cpu", pytorch=False)
    assert ({row.verified for row in wrong}, wrong.best) == ({False}, None)
    assert "differ from numpy" in wrong[0].reason
    declare()
    assert wb.bench(wb.ops.gated("4x16", "8x16"), "cpu", pytorch=False).best


def test_an_op_with_no_template_can_still_be_timed():
    class Elementwise(wb.ops.Op):
        scores = wb.ops.tensor("4x16")
        output_shape = property(lambda self: self.scores)

    @wb.ops.register
    class Softmax(Elementwise):
        name = "softmax"

        def in_relay(self, relay, scores):
            return relay.nn.softmax(scores)

        def reference(self, scores):
            return np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)

    assert wb.bench(Softmax("4x16"), "cpu").best.name == "softmax.x86"
    with pytest.raises(wb.InputError, match="None of the preset targets has"):
        wb.extract(Softmax("4x16"), "cpu")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"name": "dense"}, "is taken"),
        ({"name": "two words"}, "needs a name"),
        ({"output_shape": (4, 9)}, "gives 4×8 float32, but its output_shape"),
        ({"in_relay": lambda self, relay, *_: relay.nn.dens()}, "no attribute 'dens'"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(changes, words):
    with pytest.raises(wb.InputError, match=words):
        wb.extract(declare(**changes)("4x16", "8x16"), "cpu")


def test_a_fault_in_the_reference_is_named():
    kind = declare(reference=lambda self, data, weight: data @ weight)
    with pytest.raises(wb.InputError, match="reference of gated raised ValueError"):
        wb.bench(kind("4x16", "8x16"), "cpu")


def test_the_command_line_takes_one_from_a_file(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(_EXAMPLE)
    flags = ["--data", "4x16", "--weight", "8x16", "--activation", "tanh", "--target", "cpu"]
    assert main(["bench", f"{tmp_path}/mine.py:Gated", *flags]) == 0
    assert "activation tanh" in capsys.readouterr().out
    (tmp_path / "mine.py").write_text("\n1 / 0")
    assert main(["tasks", f"{tmp_path}/mine.py:gated", *flags]) == 2
    assert "mine.py, line 2: `1 / 0` raised ZeroDivisionError" in capsys.readouterr().err


def test_a_reference_in_a_file_may_use_scipy(tmp_path):
    """In a process of its own, where the file is loaded before SciPy is."""
    source = _EXAMPLE.replace("np.tanh(sums)", "erf(sums)").replace('"tanh"', '"erf"')
    (tmp_path / "mine.py").write_text("from scipy.special import erf\n" + source)
    flags = ["--data", "4x16", "--weight", "8x16", "--activation", "erf", "--target", "cpu"]
    out, _ = python(f"""
        from workbench.cli import main
        print(main({["tasks", f"{tmp_path}/mine.py:Gated", *flags]!r}))
    """)
    assert "dense_pack.x86" in out
    assert out.endswith("\n0\n")
