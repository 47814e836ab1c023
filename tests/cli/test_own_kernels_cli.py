"""The command line with users' templates and TE functions, and with Ansor."""

import ast
import json
from pathlib import Path

import forms
import pytest

from workbench.cli import main
from workbench.kernels import nests

FORMS = Path(forms.__file__)
PADDED = [f"{FORMS}:padded", "--args", str(forms.SMALL), "--target", "cpu"]
CONV = ["conv2d", "--data", "1x64x56x56", "--weight", "64x64x3x3", "--target", "h100"]
MINE = """\
from tvm import autotvm, te

@autotvm.template("mine/doubled")
def doubled(n):
    data = te.placeholder((n,), name="data")
    out = te.compute((n,), lambda i: data[i] * 2, name="out")
    schedule, config = te.create_schedule(out.op), autotvm.get_config()
    config.define_split("tile", out.op.axis[0], num_outputs=2)
    config["tile"].apply(schedule, out, out.op.axis[0])
    return schedule, [data, out]

def twice(data):
    return data * 2

def thrice(data):
    return data * 3

def broken():
    return te.placeholdr((4,))

size = 4
"""


@pytest.fixture
def cli(capsys):
    def call(*words, status=0):
        code = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert code == status, err
        return json.loads(out) if "--json" in words else out if status == 0 else err

    return call


@pytest.fixture
def mine(tmp_path):
    from tvm.autotvm.task.task import TASK_TABLE

    class Reloadable:
        """Each command is a process of its own to a user, and registers the template anew."""

        def __format__(self, name):
            TASK_TABLE.pop("mine/doubled", None)
            return f"{tmp_path}/mine.py:{name}"

    (tmp_path / "mine.py").write_text(MINE)
    return Reloadable()


def test_a_te_function_is_tuned_by_ansor_and_its_run_takes_it_back(cli, tmp_path):
    assert "Sketch 2:\n" in cli("tasks", *PADDED)
    run, compute = tmp_path / "run", ("--compute", f"{FORMS}:padded")
    done = cli("tune", *PADDED, "--trials", 3, "--out", run, "--json")
    assert done["best"]["verified"]
    schedule = cli("kernel", *PADDED, "--config", done["best"]["config"], "--show", "python")
    assert ast.parse(schedule).body
    assert ".split(" in schedule
    assert cli("log", run, *compute, "--show", "python") == schedule
    (tmp_path / "copy.json").write_bytes((run / "ansor.json").read_bytes())
    assert ".split(" in cli("log", tmp_path / "copy.json", *compute, "--show", "python")

    assert "--compute" in cli("resume", run, "--trials", 1, status=2)
    assert "--compute" in cli("log", tmp_path / "copy.json", "--show", "source", status=2)
    other = cli("export", run, "--compute", f"{FORMS}:one_stage", "--out", tmp_path / "x", status=2)
    assert "--compute: the run tuned padded" in other
    assert cli("resume", run, *compute, "--trials", 1, "--json")["trials"] == 4
    assert cli("export", run, *compute, "--out", tmp_path / "kit", "--json")["task"] == "padded"
    page = Path(cli("report", run, *compute, "--out", tmp_path / "r.html").strip()).read_text()
    body = page.partition("<body>")[2]
    assert "wb-stages" in body
    assert "<h3>Schedule</h3>" in body
    assert "numpy" not in body


def test_a_template_is_checked_against_the_reference_that_is_named(cli, mine, tmp_path):
    flags = "--args", 64, "--target", "cpu", "--trials", 2, "--reference"
    said = cli("tune", f"{mine:doubled}", *flags, f"{tmp_path}/numpy_one.py:twice", status=2)
    assert "--reference: there is no file" in said
    (tmp_path / "numpy_one.py").write_text(MINE[MINE.index("def twice") :])
    said = cli("tune", f"{mine:doubled}", *flags, f"{tmp_path}/numpy_one.py:twice")
    assert "✓ matches your reference" in said
    wrong = f"{tmp_path}/numpy_one.py:thrice"
    done = cli("tune", f"{mine:doubled}", *flags, wrong, "--json", status=1)
    assert done["best"] is None
    again = "resume", done["run"], "--trials", 1, "--compute"
    assert "--reference" in cli(*again, f"{mine:doubled}", status=2)
    assert cli(*again, f"{mine:doubled}", "--reference", wrong, "--json", status=1)["trials"] == 3


def test_a_function_is_benched(cli, mine):
    (row,) = cli("bench", f"{mine:doubled}", "--args", 64, "--target", "cpu", "--json")
    assert (row["kind"], row["verified"]) == ("untuned", True)


def test_ansor_is_chosen_for_an_op_with_no_gpu(cli):
    (task,) = cli("tasks", *CONV, "--tuner", "ansor", "--json")
    assert task["name"] == "conv2d.ansor"
    assert "shared" in task["sketches"][0]
    assert "__global__" in cli("kernel", *CONV, "--task", "conv2d.ansor")
    survey = "survey", *CONV, "--tuner", "ansor", "--samples", 4, "--json", "--seed"
    assert cli(*survey, 1)["trials"] == 4
    none_valid = cli(*survey, 2, status=1)
    assert sum(failure["count"] for failure in none_valid["failures"]) == 4


@pytest.mark.parametrize(
    ("command", "name", "flags", "words"),
    [
        ("tasks", "broken", [], "mine.py, line 19"),
        ("tasks", "dubled", [], "Did you mean doubled?"),
        ("tasks", "size", [], "it is not a function"),
        ("tasks", "doubled", ["--args", "(4"], "--args: needs Python literals"),
        ("kernel", "doubled", [], "--args: mine/doubled(n)"),
        ("tasks", "doubled", ["--args", "4", "--tuner", "anser"], "Did you mean ansor?"),
        ("bench", "doubled", ["--args", "64", "--sweep", "n"], "give a function other --args"),
    ],
)
def test_bad_input_is_named(cli, mine, command, name, flags, words):
    assert words in cli(command, format(mine, name), *flags, "--target", "cpu", status=2)


def test_folding_a_nest_keeps_what_is_inside_what():
    nest = "for i.0\n for j.0\n  for k.0\n   a = ...\n  for i.1\n   for j.1\n    b = ..."
    assert nests.folded(nest) == "for i.0, j.0\n  for k.0\n    a = ...\n  for i.1, j.1\n    b = ..."
