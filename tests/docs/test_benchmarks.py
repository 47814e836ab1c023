"""The benchmarks are too slow for CI or need a GPU, so a rename could break them unseen."""

import ast
import pkgutil

from support import ROOT, python


def names_of_ours(source):
    """Each dotted name that starts with something imported from the workbench."""
    nodes, imported = list(ast.walk(ast.parse(source))), {"wb": "workbench"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("workbench"):
            imported |= {one.asname or one.name: f"{node.module}.{one.name}" for one in node.names}
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
            yield f"{imported[node.value.id]}.{node.attr}"


def test_the_benchmarks_use_only_names_that_exist():
    sources = [path.read_text() for path in (ROOT / "benchmarks").glob("*.py")]
    names = {name for source in sources for name in names_of_ours(source)}
    assert "workbench.engine.timing.take" in names
    for name in sorted(names):
        pkgutil.resolve_name(name)


def test_what_they_borrow_from_the_tests_brings_none_of_the_tests_shortcuts():
    code = "import sys, fleet, forms, lab; print('conftest' in sys.modules)"
    assert python(code, PYTHONPATH=ROOT / "tests")[0] == "False\n"
