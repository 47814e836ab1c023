"""Brushing, clicking, turning knobs and comparing, in real JupyterLab."""

import re
import shutil

import pytest
from support import PATIENCE, until

from workbench.runs import replay

pytestmark = pytest.mark.browser

PANEL = "import workbench as wb\npanel = wb.Workbench({})\npanel"
WINOGRAD = "conv2d_nchw_winograd.cuda"
# The texts in Explore's charts that touch each other or are cut off. Some are on a slant.
COLLISIONS = r"""() => [...document.querySelectorAll(".wb-explore .wb-plot")].flatMap((plot) => {
    const frame = plot.getBoundingClientRect();
    const all = [...plot.querySelectorAll("svg text")];
    const texts = all.filter((text) => /[^\s\u200b]/.test(text.textContent));
    const corners = (text, from) => {
        const { x, y, width, height } = text.getBBox();
        const move = from.getScreenCTM().inverse().multiply(text.getScreenCTM());
        const [xs, ys] = [[x - 1, x + width + 1], [y + 2, y + height - 2]];
        return xs.flatMap((a) => ys.map((b) => new DOMPoint(a, b).matrixTransform(move)));
    };
    const apart = (one, other) => ["x", "y"].some((side) => {
        const [a, b] = [one, other].map((text) => corners(text, one).map((point) => point[side]));
        return Math.max(...a) < Math.min(...b) || Math.max(...b) < Math.min(...a);
    });
    return texts.flatMap((text, place) => {
        const { left, right, top } = text.getBoundingClientRect();
        const cut = left < frame.left - 1 || right > frame.right + 1 || top < frame.top - 1;
        const hit = texts.slice(0, place).filter((one) => !apart(text, one) && !apart(one, text));
        return [...(cut ? ["the edge"] : []), ...hit.map((one) => one.textContent)]
            .map((what) => `${text.textContent} meets ${what}`);
    });
})"""


@pytest.fixture
def explored(lab, expect):
    """The panel on the Explore tab of a saved GPU run."""
    shutil.copytree(replay.SHIPPED, lab.folder / "workbench-runs/saved")
    lab.open(PANEL.format(""))
    lab.start_cell(0)
    lab.tab("Runs")
    lab.page.locator("tr[data-key]:visible").first.click()
    expect(lab.page.locator(".wb-tasks")).to_contain_text("winograd")
    lab.tab("Explore")
    until(lambda: lab.chart("true", "importance"))
    return lab


def selected(lab):
    return [
        int(number) for number in lab.python("print(*(t.number for t in panel.selected))").split()
    ]


def lit(lab):
    return lab.chart("[...chart.data[1].customdata]", "scatter")


def test_a_brush_a_lasso_and_a_click_each_reach_every_view(explored, expect, recorded):
    lab, page = explored, explored.page
    own = [trial for trial in recorded.trials if trial.task.name == WINOGRAD]
    count, rows = page.locator(".wb-count:visible"), page.locator(".wb-trials:visible tbody tr")

    # tile_y's threads are 1, 2, 4 … 64, evenly spaced.
    lab.drag(*lab.brush_path("tile_y.thread", 0.62, 0.86))
    brushed = [trial for trial in own if trial.config["tile_y"][2] in (16, 32)]
    expect(count).to_have_text(f"{len(brushed)} of {len(own)}")
    assert selected(lab) == [trial.number for trial in brushed]
    until(lambda: lit(lab) == [trial.number for trial in brushed if trial.ok])
    fastest = min((trial for trial in brushed if trial.ok), key=lambda trial: trial.seconds)
    expect(rows.first).to_have_attribute("data-value", str(fastest.number))
    lab.tab("Progress")
    until(lambda: lab.chart("chart.data[1].selectedpoints?.length") == len(lit(lab)))
    lab.tab("Explore")

    # A second brush, on a smooth axis, narrows the first.
    lab.drag(*lab.brush_path("threads", 0.75, 0.98))
    expect(page.locator(".wb-chip:visible")).to_have_count(2)
    both = [recorded.trials[number] for number in selected(lab)]
    threads = [trial.figures["threads"] for trial in both]
    assert both == [
        t for t in brushed if min(threads) <= t.figures.get("threads", 0) <= max(threads)
    ]
    assert 0 < len(both) < len(brushed)
    lab.press("Clear")
    until(
        lambda: not lab.chart("chart.data[0].dimensions.some(d => d.constraintrange)", "parallel")
    )

    # tile_x's threads are 1, 2, 4, 7, 14 …
    corners = [(2.5, 8), (4.5, 8), (4.5, 10), (2.5, 10), (2.5, 8.1)]
    lab.drag(*(lab.at("scatter", *corner) for corner in corners))
    expect(page.locator(".wb-chip:visible")).to_contain_text("picked")
    lassoed = {trial.number for trial in own if trial.ok and trial.config["tile_x"][2] in (7, 14)}
    picked = set(selected(lab))
    # A pixel is 0.33 µs there, and the pointer lands on whole ones.
    assert {n for n in lassoed if recorded.trials[n].seconds < 9.5e-6} <= picked
    assert picked <= {n for n in lassoed if recorded.trials[n].seconds < 10.5e-6}
    until(lambda: lab.chart("chart.data[0].line.color.length", "parallel") == len(picked))
    lab.press("Clear")
    expect(count).to_have_count(0)

    cell = [
        lab.chart(f"chart.layout.{a}axis.ticktext.indexOf('{n}')", "heatmap")
        for a, n in (("x", 14), ("y", 8))
    ]
    page.mouse.move(*lab.at("heatmap", *cell))
    page.wait_for_selector(".wb-plot-heatmap .hovertext")
    page.mouse.click(*lab.at("heatmap", *cell))
    inside = [t for t in own if (t.config["tile_x"][2], t.config["tile_y"][2]) == (14, 8)]
    expect(count).to_have_text(f"{len(inside)} of {len(own)}")
    lab.control("top").select_option("5")
    expect(rows).to_have_count(5)
    five = sorted((trial for trial in inside if trial.ok), key=lambda trial: trial.seconds)[:5]
    page.locator(".wb-trials:visible th", has_text="time").click()
    expect(rows.first).to_have_attribute("data-value", str(five[-1].number))
    rows.first.click()
    expect(page.locator(".wb-side h4")).to_have_text(f"Trial {five[-1].number}")

    # The brushes outlive a reload, and the Python view reproduces it all.
    lab.save()
    page.reload()
    until(lambda: lab.chart("chart.data[0].line.color.length", "parallel") == 5)
    for title in ("Why", "Diff", "Race", "Trials", "Kernel", "Python"):
        lab.tab(title)
    expect(lab.source()).to_contain_text("shown.select(")
    lab.python("panel.kernel")
    outcome = lab.python(
        "import contextlib, io\n"
        "with contextlib.redirect_stdout(io.StringIO()): exec(panel.code.split('# What Tune')[0])\n"
        "print(kernel.source == panel.kernel.source, *(trial.number for trial in selected))\n"
        "print(*scatter.data[1].customdata, len(comparison.data), bool(changes), len(tiling.data))"
    )
    numbers = " ".join(map(str, sorted(trial.number for trial in five)))
    assert outcome == f"True {numbers}\n{numbers} 2 True 2"


def test_explore_has_one_key_and_no_labels_collide_in_a_small_window(explored, expect):
    lab, page = explored, explored.page
    size = page.viewport_size
    page.set_viewport_size(size | {"width": 1200})
    try:
        for task, knob in ((WINOGRAD, "tile_y"), ("conv2d_nchw.cuda", "tile_f")):
            lab.control("task").select_option(task)
            expect(page.locator(".wb-plot-parallel .axis-title", has_text=knob)).to_have_count(3)
            until(lambda: not page.evaluate(COLLISIONS))
            assert page.locator(".wb-explore :is(.wb-key, .colorbar)").count() == 1
        lab.drag(*lab.brush_path("tile_x.thread", 0.4, 0.9))  # Under names on a slant.
        expect(page.locator(".wb-chip:visible")).to_contain_text("tile_x thread")
        page.set_viewport_size(size | {"width": 1030})  # As 1280 with the file browser open.
        until(lambda: lab.chart("chart.layout.width < 560", "parallel"))
        until(lambda: not page.evaluate(COLLISIONS))
    finally:
        page.set_viewport_size(size)


def test_two_trials_side_by_side_and_a_report(explored, expect, recorded, tmp_path):
    lab, page = explored, explored.page
    best = recorded.best
    other = next(
        t
        for t in recorded.trials
        if t.task is best.task and (t.seconds or 0) > 1.2e-5 and t.number > 30
    )
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("bgemm_local")  # The tuned one, of three kernels.
    lab.tab("Diff")
    lab.control("right").fill(str(other.number))
    page.keyboard.press("Enter")
    lab.control("left").fill(str(best.number))
    page.keyboard.press("Enter")
    titles = page.locator(".wb-source-title:visible")
    expect(titles).to_have_text([f"Trial {best.number}", f"Trial {other.number}"])
    expect(page.locator(".wb-halves")).to_contain_text(
        f"{other.seconds / best.seconds:.2f}× slower"
    )
    differing = page.locator(".wb-halves table").first.locator(".wb-differs td:first-child")
    expect(differing).to_have_text([k for k in best.config if best.config[k] != other.config[k]])
    expect(page.locator(".wb-source-line.wb-source-new:visible").first).to_be_visible()
    lab.press("Swap")
    expect(titles).to_have_text([f"Trial {other.number}", f"Trial {best.number}"])
    lab.press("Against untuned")
    expect(titles).to_have_text(["Untuned", f"Trial {best.number}"])
    lab.control("right").fill(str(other.number))
    page.keyboard.press("Enter")
    expect(titles).to_have_text(["Untuned", f"Trial {other.number}"])
    lab.press("Against the best")
    expect(titles).to_have_text([f"Trial {best.number}", f"Trial {other.number}"])
    lab.control("left").fill("<b>9")
    page.keyboard.press("Enter")
    expect(page.locator(".wb-note:visible")).to_contain_text("'<b>9' is not a trial")

    with page.expect_download() as download:
        lab.press("Report")
    download.value.save_as(tmp_path / "report.html")
    report, trouble = page.context.browser.new_page(offline=True), []
    report.set_default_timeout(PATIENCE * 1000)
    report.on(
        "request", lambda request: request.url.startswith("http") and trouble.append(request.url)
    )
    report.on("pageerror", trouble.append)
    report.goto((tmp_path / "report.html").as_uri())
    expect(report.locator(".js-plotly-plot .main-svg:first-child")).to_have_count(13)
    expect(report.locator("body")).to_contain_text(f"best {best.result}")
    expect(report.locator(".wb-code")).to_contain_text("__global__")
    assert trouble == []
    report.close()


@pytest.mark.usefixtures("no_gpu")
def test_turning_knobs_and_surveying_with_no_gpu(lab, expect):
    page = lab.page
    lab.open(PANEL.format('wb.ops.conv2d("1x16x28x28", "64x16x1x1"), "t4"'))
    lab.start_cell(0)
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("__global__")
    lab.control("tile_f.thread").select_option("16")
    expect(lab.source()).to_contain_text("__launch_bounds__(16)")
    expect(page.locator(".wb-source-line.wb-source-new").first).to_contain_text("(16)")
    expect(page.locator(".wb-proof")).to_be_visible()
    assert "((int)blockIdx.z)" not in lab.source().inner_text()
    lab.press("Exact")
    expect(lab.source()).to_contain_text("((int)blockIdx.z)")

    # Five turns, faster than any of them can be answered. Only the last may be shown.
    lab.control("tile_x.thread").focus()
    for _ in range(5):
        page.keyboard.press("ArrowDown")
    expect(page.locator(".wb-side")).to_contain_text("28×1×16 = 448 threads")
    expect(lab.control("tile_x.thread")).to_have_value("28")
    expect(lab.source()).to_contain_text("__launch_bounds__(448)")
    expect(page.locator(".wb-source-stale")).to_have_count(0)

    lab.control("tile_y.thread").select_option("4")
    problem = page.locator(".wb-problem")
    expect(problem).to_contain_text("1,792 threads per block; this GPU allows 1,024")
    expect(page.locator("button:text-is('Measure this')")).to_be_disabled()
    lab.press("Use the nearest valid")
    expect(lab.source()).to_contain_text("__launch_bounds__(896)")
    expect(lab.control("tile_y.thread")).to_have_value("4")
    lab.press("Measure this")
    expect(page.locator(".wb-side")).to_contain_text("needs an NVIDIA GPU")

    lab.tab("Why")
    expect(page.locator(".wb-facts")).to_contain_text("28 of 32 warps")
    until(lambda: lab.chart("chart.data.length", "roofline") == 2)
    lab.tab("Space")
    expect(page.locator(".wb-space")).to_contain_text(
        "block 7 × virtual thread 1 × thread 4 × inner 1"
    )
    for knob in ("tile_y", "auto_unroll_max_step"):
        page.locator(f"[data-key=pin][data-value={knob}]").click()
    lab.field("trials").fill("16")
    lab.field("seconds").fill("")
    lab.press("Survey here")
    expect(page.locator(".wb-status")).to_contain_text("16 samples")
    expect(page.locator(".wb-spread")).to_contain_text("nothing timed")
    assert lab.python("print({t.config['tile_y'] for t in panel.run.trials})") == "{(-1, 1, 4, 1)}"
    valid = int(lab.python("print(sum(not t.failed for t in panel.run.trials))"))
    until(lambda: lab.chart("chart.data[0].x[0]") == valid)
    lab.tab("Explore")
    until(lambda: lab.chart("chart.data[0].dimensions.at(-1).name", "parallel") == "occupancy")
    assert not re.search(r"\d [µm]s\b", page.locator(".wb-body").inner_text())


def test_measuring_by_hand_tuning_only_here_and_racing(lab, expect):
    page = lab.page
    lab.open(PANEL.format('wb.ops.conv2d("1x4x4x4", "16x4x1x1"), "cpu"'))
    lab.start_cell(0)
    for number, factor in enumerate(("4", "16")):
        lab.control("tile_oc.inner").select_option(factor)
        expect(page.locator(".wb-side h4")).to_contain_text("Config")
        lab.press("Measure this")
        expect(page.locator(".wb-side h4")).to_contain_text(f"Trial {number}")
    expect(page.locator(".wb-spread")).to_contain_text("chosen by hand")
    assert lab.python("print([t.config['tile_oc'][1] for t in panel.run.trials])") == "[4, 16]"

    lab.tab("Explore")
    until(lambda: lab.chart("true", "parallel"))
    lab.drag(*lab.brush_path("tile_oc.inner", 0.45, 0.8))
    expect(page.locator(".wb-chip:visible")).to_contain_text("tile_oc inner 4, 8")
    lab.field("trials").fill("8")
    lab.press("Tune only here")
    expect(page.locator(".wb-status")).to_contain_text("8 trials")
    expect(page.locator(".wb-status")).to_contain_text("finished")
    assert (
        lab.python("print({t.config['tile_oc'][1] for t in panel.run.trials} <= {4, 8})") == "True"
    )

    lab.tab("Race")
    page.locator(".wb-compare label", has_text="chosen by hand").click()
    until(lambda: lab.chart("chart.data.length", "compare") == 2)
    lab.control("tuner xgb").click()
    lab.control("seconds").fill("2")
    page.keyboard.press("Enter")
    lab.press("Race")
    expect(page.locator("button:text-is('Stop the race')")).to_be_visible()
    expect(page.locator("button:text-is('Race')")).to_be_enabled()
    names = "chart.data.map(trace => trace.name.split(':')[0])"
    until(lambda: lab.chart(names, "compare") == ["fast tuner", "random tuner"])
    lab.tab("Progress")
    expect(page.locator(".wb-spread")).to_contain_text(re.compile("(fast|random) tuner"))
    expect(page.locator(".wb-root")).not_to_contain_text("another op")
