"""The order of saved runs."""

import json
import os
import shutil

from support import ROOT

import workbench as wb


def test_runs_are_listed_by_when_they_started_however_their_files_are_dated(runs_folder):
    for name, started, written in (("b", 2e8, 30), ("c", 3e8, 10), ("a", 1e8, 20)):
        header = shutil.copytree(ROOT / "tests/formats/1", runs_folder / name) / "run.json"
        header.write_text(json.dumps(json.loads(header.read_text()) | {"started": started}))
        os.utime(header, (written, written))
    assert [run.folder.name for run in wb.list_runs()] == ["c", "b", "a"]
    assert [run.folder.name for run in wb.list_runs(limit=1)] == ["c"]
