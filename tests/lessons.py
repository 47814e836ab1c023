"""Executes a lesson as a reader would, and holds its prose to what its cells gave.

A Markdown cell states each claim again as `<!-- holds: EXPRESSION -->`, which readers do not see.
The expression is evaluated at that point of the lesson.
"""

import re

import nbformat
from nbclient import NotebookClient
from support import ROOT

LESSONS = sorted((ROOT / "notebooks").glob("[0-9][0-9]-*.ipynb"))
_CLAIM = re.compile(r"<!-- holds: (.*?) -->", re.DOTALL)
_SOLUTION = re.compile(r"<summary>Solution</summary>.*?```python\n(.*?)```", re.DOTALL)


def read(path):
    return nbformat.read(path, as_version=4)


def text(path):
    return "\n".join(cell.source for cell in read(path).cells)


def claims(cell):
    return _CLAIM.findall(cell.source) if cell.cell_type == "markdown" else []


def is_grader(cell):
    return cell.cell_type == "code" and "course.grade(" in cell.source


def with_checks(notebook):
    """After each claim comes its assertion; after a solution, its code and the grader again."""
    cells, grader = [], None
    for cell in notebook.cells:
        cells.append(cell)
        grader = cell if is_grader(cell) else grader
        if cell.cell_type == "markdown" and (solution := _SOLUTION.search(cell.source)):
            cells += [_added(solution[1], "solution"), _added(grader.source, "solved")]
        for claim in claims(cell):
            cells.append(_added(f"assert ({claim}), {f'Not true: {claim}'!r}", "claim"))
    notebook.cells = cells
    return notebook


def _added(source, tag):
    return nbformat.v4.new_code_cell(source, metadata={"tags": [tag]})


def execute(path, folder):
    notebook = with_checks(read(path))
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, timeout=600, resources=resources, store_widget_state=False).execute()
    return notebook


def shown(cell):
    """The text of a cell's outputs."""
    texts = (one.get("text") or one.get("data", {}).get("text/plain", "") for one in cell.outputs)
    return "\n".join(texts)
