"""The source view, alone, in real JupyterLab."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

CELL = """
import ipywidgets
from workbench.widgets.code_view import CodeView

view = CodeView()
box = ipywidgets.VBox([view], layout={"height": "400px", "width": "800px"})
tabs = ipywidgets.Tab([box, ipywidgets.Label("other")])
tabs
"""
HOSTILE = '<img src=x onerror="window.attacked = 1"></div><script>window.attacked = 1</script>&lt;'


def kernel(name, length):
    body = [f"  {name}[{i}] = (a[{i % 7}] * b[{i % 13}]);" for i in range(length)]
    return [f'extern "C" __global__ void {name}(float* a) {{', *body, "}"]


PREAMBLE = ["#define uint unsigned int", "", 'extern "C" __global__ void first(float* a);']
LINES = [*PREAMBLE, *kernel("first", 200), *kernel("second", 100)]


def text(lines=LINES, **replaced):
    """`at7="x"` replaces line 7, counted from 1; None removes it."""
    lines = (replaced.get(f"at{number}", line) for number, line in enumerate(lines, 1))
    return "".join(f"{line}\n" for line in lines if line is not None)


class View:
    def __init__(self, lab):
        self.lab, self.page = lab, lab.page

    def __getitem__(self, name):
        return self.page.locator(f".wb-source-{name}")

    def run(self, code):
        assert self.lab.python(code) == ""

    def show(self, source, language="cuda", before=None):
        self.run(f"view.show({source!r}, {language!r}, filename='kernel.cu', before={before!r})")

    def line(self, number):
        return self.page.locator(f".wb-source-line[data-line='{number}']")

    def scroll(self, **position):
        self["scroller"].evaluate("(node, position) => node.scrollTo(position)", position)

    def clipboard(self):
        return self.page.evaluate("clipboardForTests.readText()")


@pytest.fixture(scope="module")
def lab(server):
    """These tests share a new kernel, and the view in it."""
    server.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    server.shut_down_kernel()
    server.open(CELL)
    server.start_cell(0)
    server.page.wait_for_selector(".wb-source")
    server.page.evaluate("window.clipboardForTests = navigator.clipboard, 0")
    yield server
    server.shut_down_kernel()


@pytest.fixture
def view(lab, expect):
    view = View(lab)
    view.run("tabs.selected_index = 0; view.show('x', 'python', filename='x.py')")
    view["search"].fill("")
    view.run("view.clear()")
    expect(view["frame"]).to_be_hidden()
    return view


def test_it_fills_its_parent_folds_the_preamble_and_goes_to_each_kernel(view, expect):
    view.show(text())
    expect(view["line"].first).to_have_text(LINES[3])
    expect(view["number-cell"].first).to_have_text("4")
    expect(view.line(4).locator(".wb-source-type")).to_have_text(["void", "float"])
    assert view.page.locator(".wb-source").bounding_box()["height"] == pytest.approx(400, abs=5)
    expect(view["fold"]).to_have_text("TVM's preamble, 3 lines")
    view["fold"].click()
    expect(view["line"].first).to_have_text(LINES[0])
    view["kernels"].select_option("second")
    expect(view.line(206)).to_be_in_viewport()
    view.scroll(top=0)
    expect(view["kernels"]).to_have_value("first")


def test_another_spelling_keeps_its_place_and_another_language_starts_at_the_top(view, expect):
    view.show(text())
    view["kernels"].select_option("second")
    expect(view.line(206)).to_be_in_viewport()
    view.show(text(at207="respelled();"))
    expect(view.line(207)).to_have_text("respelled();")
    view.show(text(), "tir")
    expect(view.line(1)).to_be_in_viewport()


def test_search_finds_what_is_off_screen_or_folded(view, expect):
    view.show(text(at150="  x = " + "y + " * 900 + "(Needle);", at300="  (needle) = (needle);"))
    view["search"].fill("(needle)")
    expect(view["matches"]).to_have_text("1 of 3")
    expect(view.line(150).locator(".wb-source-current")).to_be_in_viewport()
    for key, place in [("Enter", 2), ("Enter", 3), ("Enter", 1), ("Shift+Enter", 3)]:
        view["search"].press(key)
        expect(view["matches"]).to_have_text(f"{place} of 3")
    expect(view.line(300).locator(".wb-source-current")).to_be_in_viewport()
    view["search"].fill("#define")
    expect(view.line(1)).to_be_in_viewport()
    view["search"].fill("absent")
    expect(view["matches"]).to_have_text("No matches")


def test_keys_do_not_reach_the_notebook(view, expect):
    view.show(text())
    view.line(6).click()
    for key in ("b", "d", "d", "m", "Shift+Enter", "End"):
        view.page.keyboard.press(key)
    expect(view.line(len(LINES))).to_be_in_viewport()
    view.page.keyboard.press("Control+f")
    expect(view["search"]).to_be_focused()
    expect(view.page.locator(".jp-Cell")).to_have_count(1)
    expect(view.page.locator(".jp-InputPrompt")).to_have_text("[1]:")


def test_copy_and_download_give_the_whole_text(view, expect):
    view.show(text(at9="// µ"))
    with view.page.expect_download() as download:
        view["download"].click()
    assert download.value.suggested_filename == "kernel.cu"
    assert Path(download.value.path()).read_text(encoding="utf-8") == text(at9="// µ")
    view["copy"].click()
    expect(view["copy"]).to_have_text("Copied")
    assert view.clipboard() == text(at9="// µ")

    view.page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined }), 0")
    view.show(text())
    expect(view["copy"]).to_have_text("Copy")
    view["copy"].click()
    expect(view["copy"]).to_have_text("Copied")
    assert view.clipboard() == text()


def test_a_selection_is_copied_even_where_it_has_scrolled_away(view, expect):
    view.show(text())
    expect(view.line(7)).to_be_visible()
    start, end = view.line(5).bounding_box(), view.line(7).bounding_box()
    view.page.mouse.move(start["x"] + 1, start["y"] + 9)
    view.page.mouse.down()
    view.page.mouse.move(end["x"] + 500, end["y"] + 9, steps=4)
    view.page.mouse.up()
    view.page.keyboard.press("Control+c")
    assert view.clipboard() == "\n".join(LINES[4:7])
    view.scroll(top=3500)
    view.line(205).click(modifiers=["Shift"])
    view.page.keyboard.press("Control+c")
    assert view.clipboard() == "\n".join(LINES[4:205])
    view.page.keyboard.press("Control+a")
    view.page.keyboard.press("Control+c")
    assert view.clipboard() == "\n".join(LINES[3:])


def test_changes_are_marked_and_the_view_moves_only_if_it_shows_none(view, expect):
    edits = {"at100": "  first[95] = (a[4] * b[999]);", "at250": "  sync();", "at280": None}
    view.show(text(**edits), before=text())
    expect(view["changes"]).to_have_text("2 lines changed, 1 removed")
    expect(view.line(100)).to_be_in_viewport()
    expect(view["line.wb-source-new"]).to_have_count(1)
    expect(view["token"]).to_have_text("999")
    for step, number in [("next", 250), ("next", 280), ("next", 100), ("previous", 280)]:
        view[f"{step}-change"].click()
        expect(view["here"]).to_have_text(str(number))
        expect(view.line(number)).to_be_in_viewport()

    top = view["scroller"].evaluate("node => node.scrollTop")
    view.show(text(at10="early();", at282="late();"), before=text())
    expect(view.line(282)).to_have_text("late();")
    assert view["scroller"].evaluate("node => node.scrollTop") == top


def test_two_texts_are_aligned_and_scroll_together(view, expect):
    long = "  x = " + "y + " * 300
    left, right = text(at8=long + "1;"), text(at6=None, at8=long + "2;")
    view.run(f"view.compare({left!r}, {right!r}, 'cuda', titles=('trial 1', 'trial 2'))")
    expect(view["title"]).to_have_text(["trial 1", "trial 2"])
    expect(view["line.wb-source-gap"]).to_have_count(1)
    halves = view["line"].filter(has_text="x = y")
    before = [half.bounding_box() for half in halves.all()]
    assert before[0]["y"] == before[1]["y"]
    view["next-change"].click()
    view["next-change"].click()
    expect(view["token"]).to_have_text(["1", "2"])
    for token in view["token"].all():
        expect(token).to_be_in_viewport()
    view["search"].fill("second[50]")
    expect(view["matches"]).to_have_text("1 of 2")


def test_text_stays_text(view, expect):
    for language in ("cuda", "opencl", "tir", "ptx", "sass", "asm", "llvm", "python", "unknown"):
        view.show(f"{HOSTILE}\t{language}", language, before=HOSTILE)
        expect(view["line"]).to_have_text(f"{HOSTILE}\t{language}")
    view.run(f"view.compare({HOSTILE!r}, '', 'cuda', titles=({HOSTILE!r}, 'b'))")
    expect(view["title"].first).to_have_text(HOSTILE)
    view["search"].fill(HOSTILE)
    expect(view["matches"]).to_have_text("1 of 1")
    assert view.page.locator(".wb-source :is(img, script)").count() == 0
    assert view.page.evaluate("window.attacked") is None


def test_only_the_visible_part_of_a_huge_kernel_is_drawn(view, expect):
    view.run(r"""
lines = (f"a[{i}] = " + "b[1] + " * (800 if i % 50 == 0 else 9) + "0;" for i in range(20_001))
view.show("\n".join(lines), "cuda", filename="huge.cu")
""")
    expect(view.line(1)).to_be_in_viewport()
    view.scroll(top=10**7)
    expect(view.line(20_001)).to_contain_text("a[20000] = ")
    assert view["line"].count() < 80
    assert view.line(20_001).locator("span").count() < 100
    view["search"].fill("b[1]")
    expect(view["matches"]).to_contain_text(f"of {401 * 800 + 19_600 * 9:,}")


def test_it_catches_up_when_its_tab_is_shown_and_dims_while_stale(view, expect):
    view.run("tabs.selected_index = 1")
    expect(view.page.locator(".wb-source")).to_be_hidden()
    view.show(text(at150="changed();"), before=text())
    view.run("tabs.selected_index = 0")
    expect(view.line(150)).to_be_in_viewport()
    view.run("tabs.selected_index = 1")
    expect(view["scroller"]).to_be_hidden()
    view.run("tabs.selected_index = 0")
    expect(view.line(150)).to_be_in_viewport()
    view.run("view.stale = True")
    expect(view["page"]).to_have_css("opacity", "0.4")
    view.show(text())
    expect(view["page"]).to_have_css("opacity", "1")


def test_it_outlives_a_reload(view, expect):
    view.show(text(at150="changed();"), before=text())
    view.lab.save()
    view.page.reload()
    expect(view.line(150)).to_have_text("changed();", timeout=90_000)
    expect(view["changes"]).to_have_text("1 line changed")
