"""Logs of every format, as people store them and as crashes leave them."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_logs import PUBLIC, ansor, autotvm, metaschedule, old, text, write
from support import ROOT

import workbench as wb
from workbench import cli
from workbench.logs import limits, line_parser, lines, records
from workbench.logs.line_parser import Shortcuts

EXPECTED = json.loads((PUBLIC / "EXPECTED.json").read_text()) if PUBLIC.exists() else {}
ROWS = [autotvm(3e-3), old(2e-3), ansor(1e-3), metaschedule(4e-3), autotvm(0, error=4)]
TIMES = [3e-3, 2e-3, 1e-3, 4e-3, None]
STORED = {
    "plain": lambda text: text.encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "comments": lambda text: ("# tuned\n\n" + text.replace("\n", "\n  \n")).encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "byte-order marks": lambda text: b"".join(x.encode("utf-8-sig") for x in text.splitlines(True)),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "PowerShell's >>": lambda text: (
        text[: (at := text.index("\n") + 1)].encode() + text[at:].encode("utf-16")
    ),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "several gzips": lambda text: b"".join(
        gzip.compress(x.encode()) for x in text.splitlines(True)
    ),
    "joined with no newline": lambda text: text.replace("\n", "").encode(),
}


def counts(path, capsys):
    assert cli.main(["log", str(path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", EXPECTED)
def test_public_logs_have_their_known_counts(name, capsys):
    expected = EXPECTED[name]
    found = counts(PUBLIC / name, capsys)
    assert found.pop("problems") == []
    assert found == pytest.approx(expected)
    run = wb.open(PUBLIC / name)
    assert (len(run.trials), len(run.tasks)) == (expected["records"], expected["tasks"])
    assert (run.best and run.best.seconds) == pytest.approx(expected["best_seconds"])
    assert all(trial.task.space[trial.config.index] == trial.config for trial in run.trials)


@pytest.mark.parametrize("how", STORED)
@pytest.mark.parametrize("piece", [5, 2**20])
def test_however_it_is_stored(how, piece, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_PIECE", piece)
    (path := tmp_path / "log").write_bytes(STORED[how](text(*ROWS)))
    found = list(records.read(path))
    assert [record.seconds for record in found] == TIMES
    assert [r.format for r in found[:4]] == ["autotvm-0.2", "autotvm-0.1", "ansor", "metaschedule"]
    if how in ("CRLF", "CR", "PowerShell"):
        assert [record.line for record in found] == [1, 2, 3, 4, 5]


def test_broken_lines_are_numbered_and_the_rest_loads(tmp_path, capsys):
    whole = json.dumps(autotvm(5e-3))
    rows = [
        "Traceback",
        autotvm(1e-3),
        autotvm(-1.0),
        whole[:50] + whole,
        {"input": []},
        whole[:90],
    ]
    found = counts(write(tmp_path / "log", *rows), capsys)
    assert (found["records"], found["best_seconds"]) == (2, 1e-3)
    assert found["problems"] == [
        "line 1: it is not JSON",
        "line 3: its costs, [-1.0], are not times",
        "line 4: it is cut short or damaged",
        "line 5: it has no field 'config'",
        "line 6: it is cut short or damaged",
    ]
    wb.open(tmp_path / "log")
    assert "line 3 was skipped" in capsys.readouterr().err


def test_a_gzip_that_is_cut_short_gives_what_it_has(tmp_path):
    packed = gzip.compress(text(*(autotvm(1 / n) for n in range(1, 300))).encode())
    (path := tmp_path / "log.gz").write_bytes(packed[: len(packed) // 2])
    *found, last = records.read(path)
    assert 50 < len(found) < 299
    assert last.text == "the compressed file is cut short"


@pytest.mark.parametrize(
    "data", [b"", b"# no\n", b"a,b\n1,2\n", b'{"a": 1}', b"\x80\x04N.", b"\x1f\x8bxyz"]
)
def test_a_file_that_is_no_log_says_so(data, tmp_path, capsys):
    (path := tmp_path / "log").write_bytes(data)
    assert cli.main(["log", str(path)]) == 2
    assert "is not an AutoTVM, Ansor or MetaSchedule tuning log" in capsys.readouterr().err


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(wb.InputError, match="is not a file"):
        wb.open(tmp_path / "pipe")


def test_limits(tmp_path, monkeypatch):
    def refused(data, words):
        (path := tmp_path / "log").write_bytes(data)
        with pytest.raises(wb.StorageError, match=words):
            wb.open(path)

    first = text(autotvm(1e-3)).encode()
    for depth in (100, 100_000):
        deep = first.replace(b"[64]", b"[" * depth + b"]" * depth)
        refused(first + deep, "line 2, is nested deeper than the limit of 64")
    refused(first + b"x" * (limits.LINE_LENGTH + 1), "line 2, is longer than the limit of 16 MiB")
    monkeypatch.setattr(limits, "LINES", 1000)
    refused(first + b"\n" * 1000, "limit of 1,000 lines")
    monkeypatch.setattr(limits, "FILE_BYTES", 2**12)
    refused(first * 100, "larger than the limit of 4 KiB")
    refused(gzip.compress(first * 100), "larger than the limit of 4 KiB")


def test_opening_and_charting_need_no_tvm(tmp_path):
    script = (
        "import sys, psutil, workbench as wb; wb.charts.progress(wb.open(sys.argv[1]));"
        "assert 'tvm' not in sys.modules and not psutil.Process().children()"
    )
    subprocess.run([sys.executable, "-c", script, write(tmp_path / "log", *ROWS)], check=True)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=4,
)


@st.composite
def damaged(draw):
    """A record with one value replaced, or with a stretch of its text cut out."""
    line = json.dumps(draw(st.sampled_from(ROWS)))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(line)))
        return line[:start] + line[start + draw(st.integers(0, 12)) :]
    node = row = json.loads(line)
    while True:
        key = draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node)))))
        if not (node[key] and isinstance(node[key], list | dict) and draw(st.integers(0, 5))):
            node[key] = draw(JUNK)
            return json.dumps(row)
        node = node[key]


@settings(max_examples=400)
@given(line=damaged())
def test_no_damage_harms_the_other_records(line, tmp_path_factory):
    if quick := Shortcuts().record(1, line):
        assert repr(list(line_parser.parse(1, line))) == repr([quick])
    path = write(tmp_path_factory.getbasetemp() / "damaged.log", *ROWS, line, *ROWS)
    run = wb.open(path)
    kept = [trial.seconds for trial in run.trials if trial.config.payload["line"] != 6]
    assert kept == TIMES * 2
    for trial in run.trials:
        assert trial.task.space[trial.config.index] == trial.config
        assert trial in run.select(task=trial.task)
        assert "Trial" in trial._repr_html_()


def test_the_shortcut_takes_tvms_own_spelling():
    for row in ROWS[:3]:
        line = json.dumps(row)
        assert [Shortcuts().record(1, line)] == list(line_parser.parse(1, line))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:200], "it is cut short"),
        (lambda text: "<html>", "it is not JSON from character 1 on"),
        (lambda text: "[]", "a field has a wrong value"),
        (lambda text: json.dumps(json.loads(text) | {"started": "x"}), "a field has a wrong value"),
    ],
)
def test_a_damaged_header_is_described_plainly(damage, words, tmp_path):
    header = Path(shutil.copytree(ROOT / "tests" / "formats/1", tmp_path / "run"), "run.json")
    header.write_text(damage(header.read_text()))
    with pytest.raises(wb.StorageError, match=f"is damaged: {words}"):
        wb.open(header.parent)
