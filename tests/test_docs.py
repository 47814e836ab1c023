import re

import pytest
from support import ROOT, python

import workbench as wb

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/exploring.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    out, _ = python("\n".join(blocks))
    assert "__global__" in out
    assert out.splitlines()[-1].startswith("<Trial")


@pytest.mark.parametrize("page", ["docs/own-kernels.md", "docs/ansor.md"])
def test_the_examples_of_own_kernels_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out, _ = python("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)))
    assert out.splitlines()[-1].startswith("<Trial")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\(([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_chart_is_documented():
    manual = (ROOT / "docs/exploring.md").read_text()
    assert [name for name in wb.charts.__all__ if f"| `{name}(" not in manual] == []


def test_every_public_name_is_documented_and_exists():
    manual = (ROOT / "docs/python.md").read_text()
    for name in set(dir(wb)) - {"__version__"}:
        assert getattr(wb, name)
        assert re.search(rf"(wb\.|`){name}\b", manual), name
