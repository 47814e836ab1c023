"""The panel on a small screen with the file browser open, in real JupyterLab."""

import contextlib
import itertools
import re
import shutil

import pytest
from support import ROOT, until

pytestmark = pytest.mark.browser

# What is drawn past the right edge of its tab, and is not inside something that scrolls.
SPILLED = """() => {
    const page = document.querySelector(".widget-tab-contents");
    const scrolls = (one) => one !== page && (
        getComputedStyle(one).overflowX !== "visible" || scrolls(one.parentElement));
    const edge = page.getBoundingClientRect().right;
    return [...page.querySelectorAll("*")]
        .filter((one) => one.checkVisibility() && one.getBoundingClientRect().right > edge)
        .filter((one) => !scrolls(one.parentElement))
        .map((one) => one.outerHTML.slice(0, 80));
}"""
CUT = """all => all
    .filter((one) => one.scrollWidth > one.clientWidth || one.getBoundingClientRect().right
        > one.parentElement.getBoundingClientRect().right + 1)
    .map((one) => one.textContent)"""
PLACES = """all => all.map((one) => {
    const [own, root] = [one, one.closest(".wb-root")].map((box) => box.getBoundingClientRect());
    return [Math.round(own.x - root.x), Math.round(own.y - root.y)];
})"""
BRUSH = """with wb.widgets.parts.LOCK:
    wanted = {"threads": wb.between(64, 512), "shared_bytes": wb.between(2000, 40000)}
    panel._view.state.require(wanted, panel.run.best.task)
    panel._view.state.pick_trial(panel.selected[0].number)"""
NO_GAIN = """from unittest import mock
for name in ("runs.history.LEAST_GAIN", "tuning.referee.CLEAR_RATIO"):
    mock.patch(f"workbench.{name}", 1e9).start()"""
# Each tab, and a part of it that is among the last to be drawn.
TABS = {
    "Progress": ".wb-plot-progress .point",
    "Explore": ".wb-plot-scatter .point",
    "Trials": ".wb-trials td",
    "Space": ".wb-space td",
    "Kernel": ".wb-source-bar",
    "Why": ".wb-plot-roofline .point",
    "Diff": ".wb-halves td:text-is('occupancy')",
    "Race": ".wb-plot-compare .point",
    "Bench": ".wb-bench button",
    "Runs": ".wb-saved td",
    "Python": ".wb-source-bar",
}


@pytest.fixture
def laptop(lab, expect):
    before = lab.page.viewport_size
    lab.page.set_viewport_size({"width": 1280, "height": 720})
    lab.open("import workbench as wb\npanel = wb.Workbench(target='h100')\npanel")
    lab.command("filebrowser:activate")
    lab.start_cell(0)
    expect(lab.page.locator(".wb-tasks")).to_contain_text("winograd")
    yield lab
    lab.page.set_viewport_size(before)


def test_nothing_spills_or_is_cut_short(laptop, expect):
    lab, page = laptop, laptop.page
    runs = lab.python("print(wb.folders.runs())")
    shutil.copytree(ROOT / "tests/formats/1", f"{runs}/laptop", dirs_exist_ok=True)
    lab.tab("Runs")
    page.locator(".wb-recordings tr[data-key='conv2d-gpu']").click()
    expect(page.locator(".wb-badge")).to_be_visible()
    assert lab.python("panel._view.show_run(wb.replay(speed=1e9).wait())") == ""
    expect(page.locator(".wb-status")).to_contain_text("finished")
    assert lab.python(BRUSH) == ""
    for width, theme in ((1280, "Dark"), (1280, "Light"), (1024, "Light")):
        lab.theme(theme)
        page.set_viewport_size({"width": width, "height": 720})
        for title, last in TABS.items():
            lab.tab(title)
            page.locator(f"{last}:visible").first.wait_for()
            lab.look(f"laptop-{width}-{theme}-{title}")
            with contextlib.suppress(AssertionError):  # A chart takes a moment to fit.
                until(lambda: page.evaluate(SPILLED) == [], 10)
            assert page.evaluate(SPILLED) == [], (width, title)
            expect(page.locator(".wb-chip:visible")).to_have_text([re.compile("✕$")] * 2)
            words = page.locator(".wb-chip:visible, .wb-tabs .lm-TabBar-tabLabel")
            assert words.evaluate_all(CUT) == []
            if title == "Runs":
                rows = page.locator(".wb-saved tr[data-key]").all()
                assert max(row.bounding_box()["height"] for row in rows) < 60  # Three lines.


def test_a_newcomer_sees_little_and_loses_nothing(laptop, expect):
    lab, page = laptop, laptop.page
    captions, summary = page.locator(".wb-caption:visible"), page.locator(".wb-summary")
    expect(captions).to_have_text(
        ["op", "preset", "target", "data", "weight", "strides", "padding", "dtype"]
    )
    expect(page.locator(".wb-tabs .lm-TabBar-tab")).to_have_count(6)
    lab.look("calm-first", ".wb-root")
    lab.press("Tune")
    lab.press("Play a recording")
    expect(page.locator(".wb-plot-progress .point").first).to_be_visible()
    tune = page.locator("button:text-is('Tune')")
    for part in (tune, page.locator(".wb-headline"), page.locator(".wb-plot-progress")):
        expect(part).to_be_in_viewport(ratio=0.99)
    lab.look("calm-running", None)

    lab.tab("Kernel")
    expect(page.locator(".wb-side")).to_contain_text("registers")
    before, root = lab.source().bounding_box(), page.locator(".wb-root").bounding_box()
    lab.press("Enlarge")
    expect(tune).to_be_hidden()
    until(lambda: lab.source().bounding_box()["width"] > root["width"] - 50)
    assert lab.source().bounding_box()["height"] > before["height"] + 100
    lab.look("calm-enlarged", ".wb-root")
    lab.press("Shrink")

    lab.field("op").select_option("dense")
    expect(captions.nth(3)).to_have_text("data, M×K")
    lab.field("relu").check()
    lab.field("tuner").select_option(index=1)
    page.locator(".wb-tasks label", has_text="dense_mma").click()
    lab.look("calm-unfolded", ".wb-root")
    lab.press("More options")
    expect(summary).to_be_visible()
    expect(summary).to_have_text("for 30 s · tuner xgb · only dense_mma.workbench · relu")


def test_the_chart_stays_in_view_under_the_longest_headline(laptop, expect):
    lab, page = laptop, laptop.page
    lab.field("target").select_option("This CPU")
    lab.field("data").fill("1x64x8x8")
    lab.field("trials").fill("2")
    lab.press("More options")
    expect(page.locator(".wb-tasks")).to_contain_text("NCHWc")
    assert lab.python(NO_GAIN) == ""
    try:
        lab.press("Tune")
        expect(page.locator(".wb-status")).to_contain_text("finished")
        expect(page.locator(".wb-headline")).to_contain_text("no gain")
        lab.look("calm-no-gain", None)
        for part in ("button:text-is('Tune')", ".wb-headline", ".wb-plot-progress"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    finally:
        lab.python("mock.patch.stopall()")


def test_no_field_moves_when_a_message_appears(laptop, expect):
    lab, page = laptop, laptop.page
    controls = page.locator(".wb-field:visible :is(input, select), .wb-tabs")
    row = page.locator(".wb-row:has(> .wb-tasks)")
    lab.unfold()
    wrong = {"strides": "-1", "weight": "64x32x3x3", "data": "1x56x56x64", "seconds": "soon"}
    for width, (name, typed) in itertools.product((1280, 1024), wrong.items()):
        page.set_viewport_size({"width": width, "height": 720})
        page.wait_for_timeout(500)  # The panel takes a height for settled once it has lasted.
        until(lambda: row.evaluate("row => row.style.minHeight"))
        before, was = controls.evaluate_all(PLACES), lab.field(name).input_value()
        lab.field(name).fill(typed)
        message = page.locator(".wb-error:visible, .wb-advice:visible")
        expect(message).to_have_count(1)
        lab.look(f"laptop-{width}-{name}", ".wb-root")
        assert controls.evaluate_all(PLACES) == before
        box, root = message.bounding_box(), page.locator(".wb-root").bounding_box()
        assert box["x"] + box["width"] <= root["x"] + root["width"]
        lab.field(name).fill(was)
        expect(message).to_have_count(0)
        expect(page.locator(".wb-tasks")).to_contain_text("winograd")
