import re
import sys

import lessons
import nbformat
import pytest
from lessons import LESSONS
from support import ROOT

import workbench as wb
from workbench import course

NEEDS = {"05": [pytest.mark.relax], "13": [pytest.mark.opencl]}
ABOUT_CUDA_ALONE = ("06-ladder", "08-plain-cuda")


@pytest.mark.lesson
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=NEEDS.get(path.name[:2], ())) for path in LESSONS],
)
def test_a_lesson_runs_its_claims_hold_and_only_its_solution_passes(path, tmp_path):
    notebook = lessons.execute(path, tmp_path)
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    unsolved, solved = map(lessons.shown, filter(lessons.is_grader, notebook.cells))
    assert "✓" not in unsolved
    assert "✓ Correct" in solved


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_has_every_part_and_no_outputs(path):
    notebook = lessons.read(path)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    text = lessons.text(path)
    assert notebook.cells[0].source.splitlines()[0].endswith("?")
    for part in ("**Predict", "course.reveal(", "## Exercise", "<summary>Solution"):
        assert part in text
    assert "plain TVM" in text or path.stem in ABOUT_CUDA_ALONE
    assert any(map(lessons.claims, notebook.cells))
    assert [cell for cell in code if cell.outputs or cell.execution_count] == []
    assert "widgets" not in notebook.metadata


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_listed_by_its_title_and_leads_to_the_next(path):
    text = lessons.text(path)
    number, title = text.splitlines()[0].removeprefix("# ").split(". ", 1)
    assert int(number) == int(path.name[:2])
    assert f"{number}. [{title}]({path.name})" in lessons.text(path.with_name("workbench.ipynb"))
    guide = (ROOT / "docs/guide/course.md").read_text()
    assert f"[{number}. {title}](../../notebooks/{path.name})" in guide
    links = set(re.findall(r"\]\((?!https:)([\w./-]+\.\w+)[#)]", text))
    assert links <= {one.name for one in path.parent.glob("*.ipynb")}  # Only these are copied.
    assert path == LESSONS[-1] or LESSONS[LESSONS.index(path) + 1].name in links


@pytest.mark.parametrize("has_own_python", [False, True])
def test_lesson_5_installs_only_an_engine_that_is_needed(has_own_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_WORKBENCH_ENGINES", str(tmp_path))
    monkeypatch.setenv("TVM_WORKBENCH_RELAX_PYTHON", sys.executable if has_own_python else "")
    monkeypatch.setattr(wb, "install_engine", (installed := []).append)
    exec(lessons.read(LESSONS[4]).cells[1].source, {})
    assert installed == ([] if has_own_python else ["relax"])


def test_without_pytorch_lesson_10_has_the_same_layers_in_onnx(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    names = {}
    for cell in lessons.read(ROOT / "notebooks/10-models.ipynb").cells:
        if cell.cell_type == "code" and "tasks" not in names:
            exec(cell.source, names)
    assert "PyTorch is not installed" in capsys.readouterr().out
    assert [layer.count for layer in names["tasks"].layers] == [1, 2, 1]


@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        ({"padding": 1, "strides": 2}, True),
        ({"strides": 2}, False),
        ({"padding": 2, "strides": 2, "dilation": 2, "dtype": "float16"}, False),
    ],
)
def test_lesson_2_takes_one_change_and_no_more(settings, passes):
    (grader,) = filter(lessons.is_grader, lessons.read(LESSONS[1]).cells)
    shapes = (1, 512, 7, 7), (512, 512, 3, 3)
    names = {"wb": wb, "course": course, "targets": {"CUDA": "cuda -arch=sm_90"}}
    names |= {"op": wb.ops.conv2d(*shapes, padding=1), "answer": wb.ops.conv2d(*shapes, **settings)}
    exec(grader.source.replace("course.grade(", "feedback = course.grade("), names)
    assert names["feedback"].passed is passes
