"""Accesses, linked code, counters and recorded spaces, in real JupyterLab with no GPU."""

import os
import re
from pathlib import Path

import pytest
from support import until

pytestmark = pytest.mark.browser

TRANSPOSE = f"""\
import sys; sys.path.append({str(Path(__file__).parents[1])!r})
import own_cuda, workbench as wb
panel = wb.Workbench(own_cuda.transpose())
panel"""
SEARCHER = """\
import workbench as wb
class Backwards:
    def __init__(self, space, seed): self.left = space.sample(100, seed)
    def ask(self): return self.left.pop() if self.left else None
    def tell(self, config, seconds): pass
panel = wb.Workbench()
panel"""


def in_both_themes(lab, name):
    if os.environ.get("SCREENSHOTS"):
        lab.look(name)
        lab.theme("Dark")
        lab.look(f"{name}-dark")
        lab.theme("Light")


def test_padding_cures_a_conflict_and_a_line_leads_to_its_sass(lab, expect):
    lab.open(TRANSPOSE)
    lab.start_cell(0)
    page = lab.page
    lab.tab("Kernel")
    warned = page.locator(".wb-source-warned")
    expect(warned).to_have_attribute("title", "shared load of tile: 32-way conflict")
    expect(warned).to_have_text("8")
    lab.press("Accesses")
    chosen, picture = page.locator(".wb-accesses [aria-current]"), page.locator(".wb-accesses svg")
    expect(chosen).to_contain_text("shared load of tile4▲ 32-way conflict")
    expect(picture).to_have_attribute("aria-label", re.compile("^32 wavefronts"))
    in_both_themes(lab, "conflict")
    lab.tab("Why")
    expect(page.locator(".wb-bound")).to_contain_text("has a 32-way conflict. Try PAD = 1.")
    lab.tab("Kernel")
    lab.control("PAD").select_option("1")
    expect(chosen).to_contain_text("shared load of tile4no conflict")
    expect(picture).to_have_attribute("aria-label", re.compile("^1 wavefront"))
    page.locator(".wb-accesses tr", has_text="global load of source").click()
    expect(picture).to_have_attribute("aria-label", re.compile("^4 sectors"))
    lab.look("sectors")

    lab.press("Linked")
    cuda, ptx, sass = (page.locator(".wb-source-frame:visible").nth(at) for at in range(3))
    expect(sass).to_contain_text("SASS")
    cuda.locator(".wb-source-line[data-line='6']").click(position={"x": 40, "y": 8})
    lit = ".wb-source-line.wb-source-linked"
    expect(sass.locator(lit)).to_contain_text(["BAR.SYNC"])
    expect(ptx.locator(lit)).to_contain_text(["bar.sync"])
    expect(sass.locator(f"{lit} [title]")).to_have_attribute("title", re.compile("^BAR: Waits"))
    sass.locator(".wb-source-line", has_text="STG.E").click(position={"x": 40, "y": 8})
    expect(cuda.locator(lit)).to_contain_text(["result[y * n + x]"])
    in_both_themes(lab, "linked")

    lab.tab("Diff")
    expect(page.locator(".wb-differs", has_text="excess wavefronts")).to_contain_text("1,550%0%")


def test_a_recording_has_counters_and_folded_source_to_edit(lab, expect):
    lab.open("import workbench as wb\nwb.replay(speed=1e9).wait()")
    lab.start_cell(0)
    page = lab.page
    lab.tab("Why")
    expect(page.locator(".wb-bound")).to_contain_text("By the counters, it is bound by")
    expect(page.locator(".wb-counters")).to_contain_text("estimate")
    expect(page.locator(".wb-stalls")).to_contain_text("waiting for")
    lab.look("counters")
    lab.tab("Kernel")
    folded = page.locator(".wb-source-folded").first
    expect(folded).to_contain_text("more lines like that")
    loop = page.locator(".wb-source-loop")
    expect(loop).to_contain_text("for (int ci_inner")
    page.locator(".wb-source-scroller:visible").evaluate("one => one.scrollTo(0, 0)")
    expect(loop).to_have_count(0)
    lab.press("Main loop")
    expect(loop).to_be_visible()
    lab.look("folded")
    line = folded.locator("..").get_attribute("data-line")
    folded.click()
    expect(page.locator(f".wb-source-line[data-line='{line}']")).to_contain_text(" = ")
    lab.press("Accesses")
    lab.press("→")
    expect(page.locator(".wb-accesses")).to_contain_text("Request 2 of")
    lab.look("accesses")
    lab.press("Edit this")
    expect(lab.source()).to_contain_text("task = wb.extract(wb.ops.conv2d(")
    lab.look("edit")


def test_a_recorded_space_is_tuned_in_a_click_and_a_searcher_races_on_it(lab, expect):
    lab.open(SEARCHER)
    lab.start_cell(0)
    page = lab.page
    expect(page.locator(".wb-offer")).to_be_visible()
    lab.look("opening", ".wb-root")
    lab.press("Try a recorded H100")
    until(lambda: lab.python("print(panel.run and panel.run.state)") == "finished")
    assert lab.python("print(len(panel.run.trials))") == "200"
    expect(page.locator(".wb-root")).to_contain_text("H100 80GB HBM3 (recorded)")
    expect(page.locator(".wb-plot-progress .legend")).to_contain_text("optimum")
    lab.look("recorded", ".wb-root")
    lab.press("landscape")
    until(lambda: lab.chart("chart.data[0].type") == "heatmap")
    in_both_themes(lab, "landscape")

    def hovers():  # A chart that is being redrawn misses the pointer.
        x, y = lab.at("progress", 0, 0)
        page.mouse.move(x + 1, y)
        page.mouse.move(x, y)
        page.wait_for_timeout(300)
        return page.locator(".hoverlayer .hovertext").count()

    until(hovers)
    page.mouse.click(*lab.at("progress", 0, 0))
    expect(page.locator(".wb-side h4")).not_to_contain_text("best")
    lab.press("Measure this")
    until(lambda: lab.python("print(len(panel.run.trials))") == "201")

    lab.tab("Space")
    lab.control("condition").fill("threads >= 256 and tile_rc.inner == 8")
    lab.look("condition")
    lab.press("Tune those")
    until(
        lambda: lab.python("print(panel.run.header.rule != '', panel.run.state)") == "True finished"
    )
    assert lab.python("print(min(t.figures['threads'] for t in panel.run.trials) >= 256)") == "True"

    lab.tab("Race")
    lab.control("tuner xgb").uncheck()
    lab.control("tuner Backwards").check()
    lab.control("seeds").fill("3")
    lab.press("Race")
    legend = page.locator(".wb-plot-compare .legend")
    expect(legend).to_contain_text("Backwards tuner, median of 3 seeds")
    expect(page.locator("p.wb-verdict")).to_contain_text(re.compile("^Best kernel · .*Backwards"))
    lab.look("race")
