import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from support import ROOT

import workbench as wb
from workbench.cli import lab
from workbench.course import puzzles
from workbench.cuda import toolkit

NOTEBOOK, PAGE = ROOT / "notebooks/puzzles.ipynb", ROOT / "docs/reference/puzzles.md"
MEMORY, SHARED, ARITHMETIC = "memory", "shared memory", "arithmetic"


def named(names):
    return lambda *values: dict(zip(names.split(), values, strict=True))


layout, block, bounds = named("WIDTH ITEMS PITCH"), named("THREADS ITEMS"), named("THREADS BLOCKS")
cases, config = named("A B C D"), named("THREADS_X THREADS_Y ROWS COLUMNS DEPTH PAD")

RIGHT = {
    "coalesce": ["item * 256 + thread", "2047 - (thread / 32 * 256 + (item << 5) + thread % 32)"],
    "widen": [layout(4, 4, 1032), layout(4, 4, 1088)],
    "occupancy": [block(512, 8), block(768, 15), block(384, 11)],
    "spill": [bounds(128, 3), bounds(384, 1)],
    "waves": [block(1024, 7), block(256, 21)],
    "banks": ["row * 32 + (column ^ row)", "column * 32 + (row - column + 32) % 32"],
    "bound": [cases(SHARED, MEMORY, ARITHMETIC, SHARED)],
    "search": [config(16, 16, 4, 4, 16, 0), config(32, 8, 8, 2, 32, 0)],
}
# Each with words that only its own hint has.
WRONG = {
    "coalesce": [
        ("thread * 2 + item % 2 + item / 2 * 512", "8 sectors where 4"),
        ("(item * 256 + thread + 1) % 2048", "5 sectors where 4"),
        ("thread", "both get index 0"),
        ("item * 512 + thread", "reaches 3,839"),
        ("(item * 256 + thread - 8) % 2048", "index -8"),  # As in C, and unlike Python.
    ],
    "widen": [
        (layout(2, 2, 1032), "loads 8 bytes"),
        (layout(4, 4, 1026), "byte 4,104"),
        (layout(4, 4, 1028), "16.5 sectors"),
        (layout(4, 8, 1032), "32 bytes apart"),
        (layout(4, 2, 1032), "no whole vector"),
    ],
    "occupancy": [
        (block(256, 16), "83%, limited by shared memory"),
        (block(1024, 5), "67%, limited by threads"),
        (block(256, 1), "makes 256 outputs"),
        (block(768, 16), "51,200 bytes"),
    ],
    "spill": [
        (bounds(256, 2), "128 registers and spills"),
        (bounds(256, 1), "More threads would not spill"),
        (bounds(1024, 3), "3,072 threads"),
    ],
    "waves": [
        (block(1024, 4), "6 waves, 86.4% full"),
        (block(512, 20), "only 19 blocks"),
        (block(672, 11), "occupancy is 98%"),
    ],
    "banks": [
        ("row * 33 + column", "4,220 bytes"),
        ("column * 32 + row", "store of a row has a 32-way"),
        ("row * 32 + (column ^ row & 7)", "load of a column has a 4-way"),
        ("row ^ column", "both get index 1"),
        ("row * 100001 + column", "12,400,252 bytes"),
    ],
    "bound": [
        (cases(SHARED, SHARED, ARITHMETIC, SHARED), "B needs 3 cycles of shared memory"),
        (cases(SHARED, MEMORY, MEMORY, SHARED), "C needs 20 cycles of memory"),
        (cases(SHARED, MEMORY, ARITHMETIC, ARITHMETIC), "cycles of arithmetic"),
        (cases("memry", MEMORY, MEMORY, MEMORY), "Did you mean memory?"),
    ],
    "search": [
        (config(16, 16, 4, 4, 32, 1), "Rows of 33 floats"),
        (config(16, 16, 8, 8, 16, 0), "only 64 blocks"),
        (config(64, 16, 4, 2, 32, 0), "(recorded), 10.9% longer"),
        (config(32, 32, 8, 8, 32, 0), "could not run"),
        (config(64, 32, 1, 1, 8, 0), "at most 1,024 threads"),
    ],
}


@pytest.fixture(autouse=True)
def fresh_budget(monkeypatch):
    monkeypatch.setattr(puzzles, "search", puzzles.Search())


def check(name, answer):
    return getattr(puzzles, name).check(answer)


def cell_of(notebook, name):
    (cell,) = (
        one for one in notebook.cells if one.metadata.get("nbgrader", {}).get("grade_id") == name
    )
    return cell


def starting_answer(name):
    return eval(cell_of(nbformat.read(NOTEBOOK, 4), f"{name}-answer").source.partition(" = ")[2])


@pytest.mark.parametrize("name", puzzles.__all__)
def test_the_starting_answer_fails_and_right_ones_pass(name):
    assert check(name, starting_answer(name)).passed is False
    for answer in RIGHT[name]:
        assert (feedback := check(name, answer)), feedback


@pytest.mark.parametrize("name", puzzles.__all__)
def test_each_wrong_answer_gets_its_own_hint(name):
    hints = [check(name, answer) for answer, _ in WRONG[name]]
    assert [hint.passed for hint in hints] == [False] * len(hints)
    for hint, (_, words) in zip(hints, WRONG[name], strict=True):
        assert [one for one in hints if words in one.text] == [hint], hint


@pytest.mark.parametrize("name", puzzles.__all__)
def test_nonsense_gets_a_message_and_stays_text(name):
    assert check(name, None).passed is None
    right = RIGHT[name][0]
    nonsense = [3, [], {}, "", "<b>", {"<b>": 1}, {1: 2}, object]
    if isinstance(right, dict):
        nonsense += [dict.fromkeys(right, one) for one in ("<b>", -1, 4.0, None, [4])]
    for answer in nonsense:
        feedback = check(name, answer)
        assert feedback.passed is False, answer
        assert "<b>" not in feedback._repr_html_()


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("0); return; (0", "Cannot read"),
        ("item * 256 + threadIdx.x", "Use thread, item"),
        ("thread // 2", "Cannot read"),
        ("thread * 0.5", "Cannot read"),
        ("thread\0", "Cannot read"),
        ("thread / item", "divides by zero"),
        ("1 << thread", "0 to 31 bits"),
        ("thread * 65536 * 65536", "too large"),
        ("9" * 50, "too large"),
        ("-" * 199 + "1", "index -1"),
        ("1+" * 5000 + "1", "at most 200"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_an_index_is_arithmetic_and_nothing_else(index, words):
    assert words in check("coalesce", index).text


def test_a_machine_that_cannot_grade_says_so(monkeypatch):
    monkeypatch.setattr(toolkit, "disassembler", lambda: None)
    feedback = check("coalesce", "thread + 256 * item")
    assert feedback.passed is None
    assert "nvdisasm" in feedback.text


def test_each_bound_leads_by_a_wide_margin():
    for case, bound in RIGHT["bound"][0].items():
        *_, second, first = sorted((needs := puzzles.bound.cycles(case)).values())
        assert needs[bound] == first > 2 * second


def test_the_sixteenth_config_is_not_measured_and_repeats_are_free():
    slow, fast = wb.recorded_space("cuda-matmul").space.sample(15, seed=0), RIGHT["search"][0]
    for used, one in enumerate(slow, 1):
        assert f"used {used} of 15" in check("search", one).text
        assert f"used {used} of 15" in check("search", dict(slow[0])).text
    refusal = check("search", fast)
    assert refusal.passed is False
    assert refusal.text.startswith("All 15 measurements are spent.")


def test_doing_what_the_hints_say_wins_the_search():
    task = wb.recorded_space("cuda-matmul")
    assert sum(one <= 1.1 * task.optimum for one in filter(None, task.recorded_times)) == 10
    mine = starting_answer("search")
    for _ in range(10):
        hint = check("search", mine).text
        if "shared value" in hint:
            mine[min("ROWS", "COLUMNS", key=mine.get)] *= 2
        elif "global value" in hint:
            is_tall = mine["THREADS_Y"] * mine["ROWS"] > mine["THREADS_X"] * mine["COLUMNS"]
            mine["THREADS_X" if is_tall else "THREADS_Y"] *= 2
        elif "16 bytes" in hint:
            mine["PAD"] = 0
        elif "barriers" in hint:
            mine["DEPTH"] *= 2
    assert check("search", mine)


def test_the_notebook_and_the_page_have_every_puzzle():
    notebook = nbformat.read(NOTEBOOK, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    graded = [cell.id for cell in notebook.cells if "points" in cell.metadata.get("nbgrader", {})]
    assert graded == re.findall(r"^\| `(\w+)`", PAGE.read_text(), re.MULTILINE)
    assert sorted(graded) == puzzles.__all__


def hand_in(folder, student, answers):
    notebook = nbformat.read(folder / lab.FOLDER / NOTEBOOK.name, 4)
    for name, answer in answers.items():
        cell = cell_of(notebook, f"{name}-answer")
        cell.source = f"{cell.source.partition(' = ')[0]} = {answer!r}"
    cell_of(notebook, "banks").source = "1"  # nbgrader must put the real one back.
    (folder / "handed-in").mkdir(exist_ok=True)
    nbformat.write(notebook, folder / f"handed-in/{student}.ipynb")


def test_nbgrader_marks_a_class_by_the_pages_commands(tmp_path):
    lab.copy_notebooks(tmp_path / lab.FOLDER)
    hand_in(tmp_path, "ada", {name: answers[0] for name, answers in RIGHT.items()})
    hand_in(tmp_path, "bob", {"spill": RIGHT["spill"][1], "widen": "?", "waves": None})
    (commands,) = re.findall(r"```text\n(.*?)```", PAGE.read_text(), re.DOTALL)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", commands],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = csv.DictReader((tmp_path / "grades.csv").read_text().splitlines())
    marks = {row["student_id"]: (float(row["score"]), float(row["max_score"])) for row in rows}
    assert marks == {"ada": (8, 8), "bob": (1, 8)}
    # Wrong answers raise nothing, so Run All gets to the end.
    executed = nbformat.read(tmp_path / "autograded/bob/puzzles/puzzles.ipynb", 4)
    outputs = [one for cell in executed.cells for one in cell.get("outputs", ())]
    assert {one.output_type for one in outputs} == {"display_data", "execute_result"}
