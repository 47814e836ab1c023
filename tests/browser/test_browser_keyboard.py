"""The panel by the keyboard alone, in real JupyterLab."""

import re

import pytest
from lab import question
from support import until

pytestmark = pytest.mark.browser

BACK = "Shift+Tab"
STOP, TUNE = "button:text-is('Stop')", "button:text-is('Tune')"
RING = "getComputedStyle(document.activeElement).outlineStyle"
NAMELESS = re.compile(r"- '?(button|checkbox|combobox|radio|searchbox|slider|textbox)\b(?! \")")


def open_tab(lab, title):
    lab.tab_to(
        ".wb-tabs .lm-TabBar-tab",
        BACK if lab.has_focus(".wb-side *, .wb-page *, .wb-views *") else "Tab",
    )
    lab.page.keyboard.press("Home")
    while not lab.has_focus(f".wb-tabs .lm-TabBar-tab:has-text('{question(title)}')"):
        lab.page.keyboard.press("ArrowRight")
    lab.page.keyboard.press("Enter")
    lab.tab_to(view := f".wb-views [data-value='{title}']:visible")
    lab.page.keyboard.press("Enter")
    lab.page.locator(f"{view}[aria-pressed='true']").wait_for()


def assert_named_and_ringed(lab):
    assert not NAMELESS.findall(lab.page.locator(".wb-root").aria_snapshot())
    assert lab.page.evaluate(RING) == "solid"


def test_tune_pick_turn_brush_read_stop_and_leave(lab, expect):
    page, keys = lab.page, lab.page.keyboard
    status, title = page.locator(".wb-status"), page.locator(".wb-side h4")
    lab.open(
        "import workbench as wb\npanel = wb.Workbench(wb.ops.dense('4x32', '8x32'), 'cpu')\npanel"
    )
    lab.start_cell(0)
    expect(page.locator(".wb-tasks")).to_contain_text("dense_pack")
    page.locator(".jp-Cell").focus()
    lab.tab_to(".wb-root")
    lab.tab_to("button:text-is('Show CUDA')")
    keys.type("abxdd00m")
    keys.press("ArrowDown")
    assert lab.has_focus("button:text-is('Show CUDA')")
    assert page.locator(".jp-Cell").count() == page.locator(".jp-CodeCell").count() == 1
    assert page.locator(".jp-Dialog").count() == 0
    keys.press("Control+s")
    until(lambda: "wb-snapshot" in lab.path.read_text())

    lab.tab_to("button:text-is('More options')")
    keys.press("Enter")
    lab.tab_to(".wb-tasks input")
    for _ in range(2):  # To dense_pack.
        keys.press("ArrowDown")
    lab.tab_to(".wb-field-seconds input")
    keys.type("500")
    lab.tab_to(TUNE)
    keys.press("Enter")
    until(lambda: lab.points().count() >= 3)
    assert lab.has_focus(f".wb-buttons:has({TUNE})")
    keys.press("Enter")
    keys.press("Tab")
    assert lab.has_focus(STOP)

    lab.tab_to(".wb-plot-progress")
    for key in ("Home", "ArrowRight", "Enter"):
        keys.press(key)
    expect(title).to_have_text(re.compile(r"Trial 1\b"))
    expect(page.locator(".hovertext")).to_contain_text("trial 1:")
    assert_named_and_ringed(lab)

    open_tab(lab, "Trials")
    lab.tab_to(".wb-trials tr[data-key]")
    keys.press("End")
    slowest = page.evaluate("document.activeElement.dataset.value")
    lab.python("panel._view.page('Trials')._table._act('sort', 'seconds')")
    expect(page.locator("th[aria-sort='descending']")).to_be_visible()
    assert lab.has_focus(f".wb-trials tr[data-value='{slowest}']")
    keys.press("Enter")
    expect(title).to_have_text(re.compile(rf"Trial {slowest}\b"))
    assert_named_and_ringed(lab)

    lab.tab_to(".wb-side [name='tile_k.inner']")
    was = lab.control("tile_k.inner").input_value()
    keys.press("ArrowDown" if was == "1" else "ArrowUp")
    turned = str(2 if was == "1" else int(was) // 2)
    until(lambda: lab.python("print(panel._view.state.config['tile_k'][1])") == turned)
    assert lab.has_focus(".wb-side [name='tile_k.inner']")

    expect(status).to_contain_text("s left")
    lab.tab_to(STOP, BACK)
    keys.press("Space")
    expect(status).to_contain_text("stopped after")

    lab.tab_to("button:text-is('Read its code')")
    keys.press("Enter")
    expect(lab.source()).to_contain_text("T.prim_func")
    assert lab.has_focus(".wb-side .wb-controls")  # The button has gone.
    lab.tab_to(".wb-source-scroller", BACK)
    keys.press("Control+f")
    keys.type("prim_func")
    expect(page.locator(".wb-source-matches")).to_have_text("1 of 1")
    assert_named_and_ringed(lab)

    open_tab(lab, "Explore")
    lab.tab_to("summary:text-is('Axes')")
    keys.press("Enter")
    lab.tab_to("[name='range of']")
    keys.press("End")
    expect(lab.control("range to")).not_to_contain_text(re.compile("[nµm]s"))  # Now of trials.
    lab.tab_to("[name='range from']")
    keys.press("End")
    least = int(lab.control("range from").locator("option:checked").inner_text())
    lab.tab_to("button:text-is('Select')")
    keys.press("Enter")
    expect(page.locator(".wb-chip:visible")).to_contain_text(f"trial {least}")
    assert lab.python("print(panel.selected[0].number)") == str(least)
    assert_named_and_ringed(lab)
    keys.press("Escape")
    assert lab.has_focus(".wb-menu:not([open]) summary")

    for other in ("Space", "Diff", "Race", "Bench", "Runs"):
        open_tab(lab, other)
        until(lambda: lab.python("print(panel._view._tab)") == other)  # noqa: B023
        lab.tab_to(".wb-page:visible :is(button, input):visible")
        assert_named_and_ringed(lab)

    keys.press("Escape")
    keys.press("b")
    expect(page.locator(".jp-Cell")).to_have_count(2)


def test_zoom_about_a_trial_and_back(lab, expect):
    keys = lab.page.keyboard

    def ranges():
        return lab.chart("[chart._fullLayout.xaxis.range, chart._fullLayout.yaxis.range]")

    def spans():
        return [high - low for low, high in ranges()]

    lab.open("import workbench as wb\nwb.replay(speed=1e9).wait()")
    lab.start_cell(0)
    lab.page.wait_for_selector(".wb-plot-progress[tabindex]")
    lab.page.locator(".jp-Cell").focus()
    lab.tab_to(".wb-plot-progress")
    whole = spans()
    for key in ("Home", "ArrowRight", "+", "+", "+", "-", "Control+-"):
        keys.press(key)
    expect(lab.page.locator(".hovertext")).to_contain_text("trial 1:")
    near = pytest.approx([span / 4 for span in whole])
    until(lambda: spans() == near)

    keys.press("End")  # The chart follows.
    until(lambda: ranges()[0][0] < 447 < ranges()[0][1])
    keys.press("Enter")  # The zoom outlasts the redraw.
    until(lambda: lab.chart("chart.data.at(-1).customdata[0]") == 447)
    assert spans() == near
    keys.press("0")
    until(lambda: spans() == pytest.approx(whole, rel=0.05))
