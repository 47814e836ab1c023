"""The manual: its examples run, its links lead somewhere, and its references are whole."""

import argparse
import ast
import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import fleet
import networks
import pytest
from support import ROOT

import workbench as wb
from workbench.cli import arguments, doctor, main
from workbench.engine import interpreters
from workbench.engine.messages import Engine

FORMATS = ROOT / "tests/formats"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = {path.name: path for path in [ROOT / "README.md", *MANUAL]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
NEEDS = {"engines.md": pytest.mark.relax, "models.md": pytest.mark.pytorch}

# Commands by their first words, and a block by its page and language.
NOT_RUN = {
    "tvm-workbench lab": "never ends; tests/lab.py starts it",
    "tvm-workbench tracker": "never ends; the examples get one on a free port",
    "tvm-workbench serve": "never ends; the examples get one on a free port",
    "make run": "installs from the network, and never ends",
    "make test": "is what runs this file",
    "pip install": "installs from the network",
    "conda": "needs conda and the network",
    "ssh": "needs another machine",
    "architecture.md mermaid": "is a diagram",
    "export.md cpp": "is a part of an export's main.cpp, which that page's commands build and run",
}
# What a page's Python prints when it has worked. A run that found nothing would print None.
PRINTS = {
    "README.md": ["__global__", "<Trial"],
    "comparing.md": ["two_stages", "one_stage"],
    "engines.md": ["__global__", "<Trial"],
    "exploring.md": ["__global__", "<Trial"],
    "kernels.md": ["-way conflict", "By estimate", "By the counters"],
    "logs.md": ["False\n"],
    "models.md": [" True\nTrue\n"],
    "own-kernels.md": ["<Trial", "prim_func"],
    "python.md": ["__global__", "<Trial"],
    "remote.md": ["<Trial"],
    "templates.md": ["__global__"],
    "tuning.md": ["<Race"],
}


class Block(NamedTuple):
    page: str
    language: str
    code: str
    is_output: bool  # Text that directly follows a block of Python.

    @property
    def is_for_relax(self):
        return "from tvm import relax" in self.code


def blocks_of(page):
    text, python_end = PAGES[page].read_text(), None
    for found in FENCE.finditer(text):
        follows = python_end is not None and not text[python_end : found.start()].strip()
        is_output = follows and found[1] == "text"
        yield Block(page, found[1], inspect.cleandoc("\n" + found[2]) + "\n", is_output)
        python_end = found.end() if found[1] == "python" else None


BLOCKS = [block for page in PAGES for block in blocks_of(page)]


def code_of(page, language):
    own = (one for one in BLOCKS if (one.page, one.language) == (page, language))
    return "\n".join(one.code for one in own if not one.is_for_relax)


def lines_of(script):
    """Each command's words, and the exit code that its comment promises."""
    for line in script.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            promised = re.search(r"# exits (\d)", line)
            yield words, int(promised[1]) if promised else 0


def excuse(words):
    """The entry of NOT_RUN that covers a command."""
    spelled = "tvm-workbench lab" if words == ["tvm-workbench"] else " ".join(words)
    return next((start for start in NOT_RUN if f"{spelled} ".startswith(f"{start} ")), None)


def runnable(page):
    return [(words, status) for words, status in lines_of(code_of(page, "sh")) if not excuse(words)]


def pages_where(has_examples):
    return [pytest.param(page, marks=NEEDS.get(page, ())) for page in PAGES if has_examples(page)]


def kernels_file():
    """The functions that the manual defines, as a reader would keep them in a file."""
    pages = ("checks.md", "own-kernels.md")
    nodes = [node for page in pages for node in ast.parse(code_of(page, "python")).body]
    kept = (ast.Import, ast.ImportFrom, ast.FunctionDef)
    return "\n\n".join(ast.unparse(node) for node in nodes if isinstance(node, kept))


@pytest.fixture(scope="module")
def tracker():
    tracker = fleet.tracker()
    with fleet.together(tracker, fleet.server(tracker)):
        fleet.wait_for_devices(tracker, 1)
        yield tracker


@pytest.fixture
def supplied(request, tmp_path, monkeypatch):
    """Puts the files that some examples name in an empty folder, and gives them our tracker."""
    monkeypatch.chdir(tmp_path)

    def finished():
        return request.getfixturevalue("finished")

    def two_layers(path):
        logs = (FORMATS / name / "autotvm.log" for name in ("1", "2-model"))
        path.write_text("".join(log.read_text() for log in logs))

    def own_python(path):
        path.parent.mkdir(parents=True)
        path.write_text(f'#!/bin/sh\nexec "{interpreters.python_for("relax")}" "$@"\n')
        path.chmod(0o755)
        # `engine use` must not change the real choice, and the engine must stay in reach.
        monkeypatch.setenv("TVM_WORKBENCH_RELAX_PYTHON", interpreters.python_for("relax"))
        monkeypatch.setenv("TVM_WORKBENCH_ENGINES", str(tmp_path / "engines"))

    makers = {
        "conv-run": lambda path: shutil.copytree(finished().folder, path),
        "conv.log": lambda path: shutil.copy(finished().log, path),
        "layers.log": two_layers,
        "model.onnx": lambda path: networks.save(networks.convnet("batch"), path),
        "kernels.py": lambda path: path.write_text(kernels_file()),
        "tvm-env/bin/python": own_python,
    }

    def supply(code):
        for name, make in makers.items():
            if name in code:
                make(Path(name))
        address = r"[\w.-]*[a-z.][\w-]*:\d{4,5}\b"
        code = re.sub(address, lambda _: request.getfixturevalue("tracker").address, code)
        return code.replace("~/", f"{tmp_path}/")

    return supply


@pytest.mark.parametrize("page", pages_where(lambda page: code_of(page, "python")))
def test_the_python_runs(page, supplied, capsys):
    code = supplied(code_of(page, "python"))
    Path("example.py").write_text(code)
    # Loading TVM takes seconds, so only the pages that would change this process get a new one.
    if re.search(r"wb\.(enable_|prepare_tvm|Workbench|ops\.register)|to_torch", code):
        out = output_of(sys.executable, "example.py")
    else:
        runpy.run_path("example.py", run_name="__main__")
        out = capsys.readouterr().out
    shown = [one.code for one in BLOCKS if one.page == page and one.is_output]
    assert [text for text in (*PRINTS.get(page, ()), *shown) if text not in out] == [], out
    assert [run.problem for run in wb.list_runs() if run.state != "finished"] == []


def output_of(*words):
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.relax
def test_the_python_for_an_export_of_relax_runs(tmp_path, monkeypatch):
    (block,) = (one for one in BLOCKS if one.is_for_relax)
    run = wb.tune(wb.ops.dense((8, 64), (32, 64)), "cpu", engine="relax", trials=2).wait()
    monkeypatch.chdir(run.export(tmp_path / "export"))
    check = "assert np.allclose(output.numpy(), np.load('expected_output.npy'), atol=1e-3)"
    output_of(interpreters.python_for("relax"), "-I", "-c", block.code + check)


@pytest.mark.parametrize("page", pages_where(runnable))
def test_the_commands_run(page, supplied):
    commands = runnable(page)
    script = supplied("\n".join(shlex.join(words) for words, _ in commands))
    for line, (_, status) in zip(script.splitlines(), commands, strict=True):
        program, *words = shlex.split(line)
        if program == "tvm-workbench":
            assert main(words) == status, line
        else:
            assert (program, words[0]) == ("make", "-C"), f"list `{line}` in NOT_RUN"
            assert "OK:" in output_of(program, *words)


def test_every_block_is_run_or_listed():
    others = {
        f"{b.page} {b.language}" for b in BLOCKS if b.language not in ("python", "sh", "text")
    }
    commands = [words for page in PAGES for words, _ in lines_of(code_of(page, "sh"))]
    assert others | set(filter(None, map(excuse, commands))) == set(NOT_RUN)
    for page, path in PAGES.items():
        assert path.read_text().count("```") == 2 * sum(one.page == page for one in BLOCKS), page


def test_what_is_not_run_is_well_formed():
    for page in PAGES:
        for words, _ in lines_of(code_of(page, "sh")):
            if words[0] == "tvm-workbench" and excuse(words):
                assert arguments.parse(words[1:]).command.__name__ == excuse(words).split()[1]
            elif words[0] == "make" and excuse(words):
                assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    program = (ROOT / "workbench/exporting/templates/call_graph.cpp").read_text()
    calls = re.compile(r'\w+\.GetFunction\("\w+"\)')
    assert set(calls.findall(code_of("export.md", "cpp"))) == set(calls.findall(program))


@pytest.mark.parametrize(
    ("folder", "most_pages", "most_words"), [("docs", 27, 32_700), ("docs/guide", 6, 6_000)]
)
def test_the_manual_stays_short(folder, most_pages, most_words):
    pages = list((ROOT / folder).rglob("*.md"))
    assert 0 < len(pages) <= most_pages
    assert sum(len(page.read_text().split()) for page in pages) <= most_words


def test_each_page_has_its_own_name_and_is_in_the_readme():
    assert len(PAGES) == 1 + len(MANUAL)
    table = section("README.md", "Documentation")
    assert [page for page in MANUAL if f"]({page.relative_to(ROOT)})" not in table] == []


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        path = PAGES[page].parent / file if file else PAGES[page]
        return path.exists() and (not anchor or anchor in anchors(path))

    links = re.findall(r"\]\((?!https://)([^)]+)\)", prose(PAGES[page]))
    assert [link for link in links if not leads_somewhere(link)] == []


def test_the_files_that_the_architecture_names_exist():
    names = re.findall(r"`([a-z_/]+\.py)`", PAGES["architecture.md"].read_text())
    folders = [ROOT / name for name in ("", "tests", "workbench", "workbench/engine")]
    folders += [ROOT / "workbench/engine/relay", *(ROOT / "tests").iterdir()]
    assert [name for name in names if not any((one / name).exists() for one in folders)] == []


def section(page, heading):
    return PAGES[page].read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_cells(text):
    return re.findall(r"^\| (.*?) \|", text, re.MULTILINE)


def test_an_engines_methods_are_documented():
    listed = re.findall(
        r"`(\w+)`", " ".join(first_cells(section("architecture.md", "Adding an engine")))
    )
    assert sorted(listed) == sorted(["extract", *(name for name in vars(Engine) if name[0] != "_")])


def texts_in(node):
    """The strings in some code, less its docstrings, with a mark for each value of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(one.value if isinstance(one, ast.Constant) else "\0" for one in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def test_each_message_in_troubleshooting_is_in_the_source():
    texts = [(ROOT / "Makefile").read_text()]
    for path in (ROOT / "workbench").rglob("*.py"):
        texts += texts_in(ast.parse(path.read_text()))

    def is_said(message):
        pattern = re.compile(".*".join(map(re.escape, message.split("…"))))
        return any(map(pattern.search, texts))

    ours, _ = PAGES["troubleshooting.md"].read_text().split("\n## Other programs' messages\n")
    messages = re.findall(r"`(.*?)`", " ".join(first_cells(ours)))
    assert messages
    assert [message for message in messages if not is_said(message)] == []


def test_each_row_of_doctor_is_explained():
    assert first_cells(section("troubleshooting.md", "Doctor"))[2:] == list(doctor._CHECKS)


def commands_of(parser):
    nested = (one for one in parser._actions if isinstance(one, argparse._SubParsersAction))
    return {name: command for one in nested for name, command in one.choices.items()}


def flags_of(parser):
    """Those of its subcommands too, but not an op's fields, which ops.md has."""
    own = (one for one in parser._actions if not one.dest.startswith("op_"))
    flags = {flag for one in own for flag in one.option_strings if flag.startswith("--")}
    return flags.union(*map(flags_of, commands_of(parser).values()))


def test_every_command_and_flag_is_documented_and_exists():
    def flags_in(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    parser, synopsis = arguments._parser(), code_of("command-line.md", "text")
    documented = {}
    for name, rest in re.findall(r"^tvm-workbench \[?(\w+)(.*(?:\n .*)*)", synopsis, re.MULTILINE):
        documented[name] = documented.get(name, set()) | flags_in(rest)
    assert set(documented) == set(commands_of(parser))
    # These are described once, for all the commands that have them.
    shared = {"--help", "--json"} | flags_in(section("command-line.md", "Remote devices"))
    shared.remove("--target")
    of_op = {"--shape", "--args", "--reference"}
    for name, command in commands_of(parser).items():
        real = flags_of(command)
        assert documented[name] <= real, name
        assert real - shared - (of_op if commands_of(command) else set()) <= documented[name], name
    assert flags_of(parser) <= flags_in(PAGES["command-line.md"].read_text())


def test_every_field_of_an_op_is_documented():
    fields = {field.name for op in wb.ops.registry.BUILT_IN.values() for field in op.fields()}
    assert [name for name in fields if f"`{name}`" not in PAGES["ops.md"].read_text()] == []


def test_every_chart_is_documented():
    manual = PAGES["exploring.md"].read_text()
    assert [name for name in wb.charts.__all__ if f"| `{name}(" not in manual] == []


def test_every_public_name_and_argument_is_documented_and_exists():
    manual = PAGES["python.md"].read_text()
    for name in set(dir(wb)) - {"__version__"}:
        public = getattr(wb, name)
        assert re.search(rf"(wb\.|`){name}\b", manual), name
        if written := re.search(rf"^\| `wb\.{name}\(([^…`]*)\)`", manual, re.MULTILINE):
            given = [one.partition("=")[0] for one in written[1].split(", ") if one]
            real = list(inspect.signature(public).parameters)
            # The panel's other arguments are those of wb.extract.
            assert given == (real[:2] if name == "Workbench" else real), name
    for function in (wb.extract, wb.tune):
        names = list(inspect.signature(function).parameters)[2:]
        assert [name for name in names if not re.search(rf"`{name}[`=]", manual)] == []
