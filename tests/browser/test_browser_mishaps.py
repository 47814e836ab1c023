"""Things done in the wrong order, in real JupyterLab."""

import json
import socket

import psutil
import pytest
from lab import NOTEBOOK
from support import alive, until

pytestmark = pytest.mark.browser

PANEL = (
    "import os, workbench as wb\npanel = wb.Workbench(wb.ops.dense('4x32', '8x32'), 'cpu')\npanel"
)
WIDGETS = "import ipywidgets; print(len(ipywidgets.widgets.widget._instances))"
WATCHERS = "import threading; print(sum(t.name == 'workbench-keys' for t in threading.enumerate()))"
# From the first key in the seconds field, the kernel is busy until a file is there.
HOLD_UP = """
import time
def hold(change):
    while not os.path.exists("go"):
        time.sleep(0.02)
panel._tuning._fields["seconds"].control.observe(hold, "value")
"""
# As on a busy machine, every widget's module takes longer to load than anywidget allows.
SLOW_START = """() => {
    window.Blob = class extends Blob {
        constructor(parts, options) {
            const wait = "await new Promise((done) => setTimeout(done, 2200));";
            super(options?.type === "text/javascript" ? [wait, ...parts] : parts, options);
        }
    };
}"""
# And after a reload, an output's wait for its widget runs out while the widgets are being made.
LATE_LOOK = """const plain = setTimeout;
window.setTimeout = (action, ms, ...rest) => {
    if (ms !== 100 || !new Error().stack.includes("get_model")) return plain(action, ms, ...rest);
    const look = () => (globalThis.tvmWorkbench?.source ? action() : plain(look, 100));
    return plain(look, 2100);
};"""


def button(lab, label):
    return lab.page.locator(f".wb-root button:text-is('{label}'):visible")


@pytest.mark.usefixtures("own_kernel")
def test_a_run_outlasts_its_panel_and_is_resumed_after_a_restart(lab, expect):
    page = lab.page
    root, status = page.locator(".wb-root"), page.locator(".wb-status")
    lab.open(PANEL, "first")
    lab.start_cell(0)
    lab.field("seconds").fill("900")
    expect(button(lab, "Stop")).to_be_disabled()
    button(lab, "Tune").dblclick()
    expect(status).to_contain_text("s left")
    until(lambda: lab.points().count() >= 1)
    assert lab.python("first = panel; print(len(wb.list_runs()))") == "1"
    lab.command("kernelmenu:interrupt")

    lab.field("target").select_option("NVIDIA T4 (sm_75)")
    lab.field("tuner").select_option(index=1)
    expect(root).to_contain_text("This run is for another op or target")
    lab.tab("Race")
    for label in ("Tune", "Bench", "Survey", "Race"):
        expect(button(lab, label)).to_be_disabled()
    assert button(lab, "Resume").count() == button(lab, "Export").count() == 0
    until(lambda: "saved before the run ended" in json.dumps(lab.save()))

    counts = []
    for _ in range(3):
        lab.start_cell(0)
        lab.python("pass")
        expect(page.locator(".wb-elsewhere")).to_contain_text("dense 4×32 by 8×32 · fast tuner")
        counts.append(lab.python(WIDGETS))
    assert len(set(counts)) == 1
    lab.tab("Runs")
    page.locator(".wb-saved tr[data-key]").first.click()
    expect(status).to_contain_text("s left")
    assert lab.python("print(panel.run is first.run)") == "True"

    lab.start_cell(1)  # Its widgets were closed when its cell was run again.
    expect(status).to_have_count(2)
    expect(lab.field("seconds").last).to_have_value("900")
    expect(status.last).to_contain_text("s left")

    children = psutil.Process(int(lab.python("print(os.getpid())"))).children(recursive=True)
    assert children
    page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")
    expect(page.locator(".wb-dead > [role='alert']")).to_have_count(2)
    until(lambda: not any(map(alive, children)))

    lab.command("notebook:clear-all-cell-outputs")
    lab.start_cell(0)
    lab.tab("Runs")
    page.locator(".wb-saved tr[data-key]", has_text="interrupted").click()
    button(lab, "Resume").dblclick()
    expect(status).to_contain_text("s left")
    lab.start_cell(0)
    button(lab, "Stop it").dblclick()
    expect(page.locator(".wb-elsewhere")).to_be_hidden()
    until(lambda: lab.python("print([run.state for run in wb.list_runs()])") == "['stopped']")


@pytest.mark.usefixtures("own_page")
def test_a_slow_page_works_and_keys_are_polled_only_while_it_is_there(lab, expect):
    lab.open(PANEL)
    lab.page.evaluate(SLOW_START)
    lab.start_cell(0)
    lab.field("target").select_option("Remote device…")
    with socket.socket() as ours:  # It is bound and does not listen, so it refuses at once.
        ours.bind(("127.0.0.1", 0))
        lab.control("address").fill(f"127.0.0.1:{ours.getsockname()[1]}")
        lab.control("address").press("Enter")
        expect(lab.page.locator(".wb-remote")).to_contain_text("nothing listens on that port")
        assert lab.python(WATCHERS) == "1"
        lab.python("panel._form.remote._presence.seconds = 1")
        lab.save()
        lab.page.add_init_script(LATE_LOOK)
        lab.page.reload()
        expect(lab.page.locator(".wb-remote")).to_contain_text("nothing listens on that port")
        until(lambda: lab.python(WATCHERS) == "1")
        lab.command("notebook:clear-all-cell-outputs")  # The first page has said no goodbye.
        until(lambda: lab.python(WATCHERS) == "0")


def test_a_press_comes_after_all_that_was_typed_while_the_kernel_was_busy(lab, expect):
    lab.open(PANEL)
    lab.start_cell(0)
    expect(lab.page.locator(".wb-tasks")).to_contain_text("dense_pack")
    lab.unfold()
    assert lab.python(HOLD_UP) == ""
    for name, text in (("seconds", "500"), ("trials", "12")):
        lab.field(name).select_text()
        lab.page.keyboard.type(text)
    lab.press("Tune")
    (lab.folder / "go").touch()
    expect(lab.page.locator(".wb-status")).to_contain_text("finished after")
    assert lab.python("print(panel.run.header.budget.seconds, len(panel.run.trials))") == "500.0 12"


def test_running_a_cell_again_releases_its_view(lab):
    lab.open("shown")
    lab.python("import workbench as wb\nop = wb.ops.dense('4x32', '8x32')")
    for made, chart in [
        ("wb.race(op, ['random', 'grid'], target='cpu', trials=1).wait()", "compare"),
        ("wb.sweep(op, 'batch', [1], 'cpu', pytorch=False)", "sweep"),
        ("wb.replay(speed=1e9).wait()", "progress"),
        ("wb.Comparison.open('case-c')", "convergence"),
    ]:
        lab.python(f"shown = {made}")
        counts = []
        for _ in range(3):
            lab.start_cell(0)
            counts.append(lab.python(WIDGETS))
            until(lambda chart=chart: lab.chart("true", chart))
        assert counts[1] == counts[2], chart  # The first release makes a style that all share.
