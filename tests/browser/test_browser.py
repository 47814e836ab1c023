"""The panel in real JupyterLab."""

import json
import re

import psutil
import pytest
from support import alive, until

pytestmark = pytest.mark.browser


@pytest.mark.usefixtures("no_gpu")
def test_with_no_gpu_one_click_shows_cuda_and_tune_offers_the_recording(lab, expect):
    lab.shut_down_kernel()  # As a newcomer starts.
    lab.replace_page()
    page = lab.page
    lab.open()
    lab.start_cell(0)
    lab.press("Show CUDA")
    expect(lab.source()).to_contain_text("__global__")
    expect(page.get_by_text("Jupyter news")).to_have_count(0)
    assert json.loads(page.locator("#jupyter-config-data").text_content())["buildCheck"] is False
    lab.press("Random")
    expect(page.locator(".wb-side h4")).to_contain_text("Config")
    page.get_by_label("config index").fill("83")
    page.keyboard.press("Enter")
    expect(page.locator(".wb-side h4")).to_have_text("Config 83")
    lab.tab("Space")
    expect(page.locator(".wb-tabs")).to_contain_text("= 90,316,800 configs")

    lab.press("Tune")
    expect(page.locator(".wb-note")).to_contain_text("needs an NVIDIA GPU")
    lab.press("Play a recording")
    expect(page.locator(".wb-badge")).to_have_text("Recording")
    expect(page.locator(".wb-spread")).to_contain_text("measured on NVIDIA")
    until(lambda: lab.points().count() > 3)
    lab.tab("Trials")
    page.locator("tr[data-key]:visible").first.click()
    expect(page.locator(".wb-side")).to_contain_text("registers")


def test_pick_tune_watch_stop_click_and_read_cuda(lab, expect):
    page = lab.page
    lab.open()
    lab.start_cell(0)
    lab.field("preset").select_option("ResNet-18 C5")
    expect(page.locator(".wb-root")).to_contain_text("1×128×28×28 float32 · 12.8 MFLOP")
    lab.field("target").select_option("This CPU")
    lab.field("seconds").fill("500")
    lab.press("Tune")

    until(lambda: lab.points().count() >= 3)
    seen = lab.points().count()
    until(lambda: lab.points().count() > seen)
    expect(page.locator(".wb-status")).to_contain_text("s left")
    assert lab.python("print(6 * 7)") == "42"
    assert "untuned" in lab.chart("chart.data.map(trace => trace.name)")

    area = page.locator(".nsewdrag").first.bounding_box()
    whole = lab.chart("chart.layout.xaxis.range")
    page.mouse.move(area["x"] + 20, area["y"] + 20)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + area["height"] - 20, steps=5)
    page.mouse.up()
    until(lambda: lab.chart("chart.layout.xaxis.autorange") is False)
    zoomed, seen = lab.chart("chart.layout.xaxis.range"), lab.chart("chart.data[0].x.length")
    until(lambda: lab.chart("chart.data[0].x.length") > seen + 2)
    assert lab.chart("chart.layout.xaxis.range") == zoomed != whole

    lab.save()
    page.reload()
    until(lambda: lab.points().count() > seen)
    lab.press("Stop")
    expect(page.locator(".wb-status")).to_contain_text("stopped after")
    expect(page.locator(".wb-headline")).to_contain_text("✓ matches numpy")
    trials = int(page.locator(".wb-status").inner_text().split()[0])
    assert lab.python("print(len(wb.list_runs()[0].trials))") == str(trials)

    lab.press("by time")
    until(lambda: "seconds" in lab.chart("chart.layout.xaxis.title.text"))
    lab.press("by trial")
    until(lambda: lab.chart("chart.layout.xaxis.title.text") == "trial")
    number = lab.chart("chart.data[0].customdata[1]")
    lab.click_point(1)
    expect(page.locator(".wb-side h4")).to_have_text(re.compile(rf"Trial {number}\b"))
    knob = lab.python(f"print(wb.list_runs()[0].trials[{number}].config['tile_oc'][1])")
    expect(lab.control("tile_oc.inner")).to_have_value(knob)
    lab.press("Read its code")
    expect(lab.source()).to_contain_text("T.prim_func")
    lab.press("Assembly")
    expect(lab.source()).to_contain_text(".globl")

    lab.field("target").select_option("NVIDIA A100 (sm_80)")
    expect(lab.source()).to_contain_text("__global__")
    expect(page.locator(".wb-side")).to_contain_text("registers")
    expect(page.locator(".wb-headline")).to_have_count(0)
    lab.field("target").select_option("This CPU")
    expect(page.locator(".wb-side h4")).to_contain_text("the best")

    lab.field("op").select_option("dense")
    expect(page.locator(".wb-tasks")).to_contain_text("dense_pack")
    lab.tab("Runs")
    page.locator("tr[data-key]:visible").first.click()
    expect(page.locator(".wb-status")).to_contain_text(f"{trials} trials")
    expect(page.locator(".wb-tasks")).to_contain_text("conv2d_NCHWc")
    expect(page.locator(".wb-side h4")).to_contain_text("the best")


def test_bad_input_gets_a_message_beside_its_field(lab, expect):
    page = lab.page
    lab.open()
    lab.start_cell(0)
    lab.field("target").select_option("NVIDIA T4 (sm_75)")
    for name, typed, words in [
        ("weight", "64x32x3x3", "32 input channels"),
        ("weight", "64x64x99x99", "larger than the 58×58"),
        ("data", "<b>1</b>", "'<b>1</b>' is no whole number"),
        ("data", "[1 64 9000 9000]", "has 16 GiB"),
        ("strides", "-1", "1 or more"),
        ("seconds", "soon", "above zero"),
    ]:
        before = lab.field(name).input_value()
        lab.field(name).fill(typed)
        expect(page.locator(f".wb-field-{name} .wb-error")).to_contain_text(words)
        expect(page.locator("button.mod-primary")).to_be_disabled()
        lab.field(name).fill(before)
        expect(page.locator(".wb-error:visible")).to_have_count(0)
    lab.field("op").select_option("dense")
    expect(lab.field("data")).to_have_value("128×768")
    lab.field("data").fill("(64, 768)")
    expect(page.locator(".wb-root")).to_contain_text("64×768 float32")
    expect(page.locator(".wb-tasks")).to_contain_text("dense_large_batch.gpu")
    lab.field("target").select_option("TVM target string…")
    lab.field("target-string").fill("cdua")
    expect(page.locator(".wb-field-target-string .wb-error")).to_contain_text("Did you mean cuda")


def test_a_users_own_tuner_is_shown_live_and_stopped_while_its_cell_runs(lab, expect):
    lab.open(
        """import workbench as wb
from tvm import autotvm
ours = wb.extract(wb.ops.PRESETS["ResNet-18 C5"], "cpu")[0]
task = autotvm.task.create(ours.name, ours.args, ours.target.tvm)
autotvm.tuner.RandomTuner(task).tune(800, wb.measure_option(), callbacks=[wb.live(task)])"""
    )
    lab.start_cell(0)
    until(lambda: lab.points().count() >= 4)
    expect(lab.page.locator(".jp-InputPrompt").first).to_have_text("[*]:")
    expect(lab.page.locator(".wb-root")).to_contain_text("interrupt the kernel")
    lab.command("kernelmenu:interrupt")
    expect(lab.page.locator(".wb-status")).to_contain_text("stopped after")
    expect(lab.page.locator(".wb-headline")).to_contain_text("✓ matches numpy")


@pytest.mark.usefixtures("own_page")  # JupyterLab reports the death in a dialog, seconds later.
def test_a_run_displays_live_and_dies_with_its_kernel(lab, expect):
    lab.open(
        'import os, workbench as wb\nwb.tune(wb.ops.PRESETS["ResNet-18 C5"], "cpu", seconds=500)'
    )
    lab.start_cell(0)
    until(lambda: lab.points().count() >= 2)
    kernel = psutil.Process(int(lab.python("print(os.getpid())")))
    children = kernel.children(recursive=True)
    assert children
    kernel.kill()
    until(lambda: not any(map(alive, children)), seconds=30)
