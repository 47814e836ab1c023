"""Resume, Replay and Export, in real JupyterLab."""

import pytest
from support import until

pytestmark = pytest.mark.browser


def test_a_run_is_resumed_exported_and_replayed(lab, expect):
    status = lab.page.locator(".wb-status")
    lab.open("import workbench as wb\nwb.Workbench(wb.ops.dense('2x8', '4x8'), 'cpu')")
    lab.start_cell(0)
    lab.field("trials").fill("3")
    lab.field("seconds").fill("")
    lab.press("Tune")
    expect(status).to_contain_text("3 trials · 3 valid · finished")
    lab.press("Resume")
    expect(status).to_contain_text("6 trials · 6 valid · finished")

    lab.press("Export")
    expect(lab.page.locator(".wb-root")).to_contain_text("Exported to workbench-exports/")
    assert len(list(lab.folder.glob("workbench-exports/*/Makefile"))) == 1
    lab.look("exported")
    lab.press("Close")
    expect(lab.page.locator(".wb-exported")).to_have_count(0)

    lab.press("Replay")
    expect(lab.page.locator(".wb-badge:visible")).to_have_text("Recording")
    lab.control("speed").select_option("1000×")
    expect(status).to_contain_text("6 trials · 6 valid · finished")

    lab.press("End the replay")
    expect(lab.page.locator(".wb-root button:text-is('Resume')")).to_be_visible()

    lab.tab("Runs")
    lab.page.locator(".wb-recordings tr", has_text="xgb").click()
    expect(lab.page.locator(".wb-spread")).to_contain_text("xgb tuner · measured on NVIDIA H200")
    expect(lab.field("data")).to_have_value("1×64×56×56")


def test_a_recording_pauses_and_follows_its_slider(lab, expect, recorded):
    def slide_to(seconds):
        lab.control("position").evaluate(
            "(slider, at) => { slider.value = at; slider.dispatchEvent(new Event('change')); }",
            seconds,
        )
        count = sum(trial.elapsed <= seconds for trial in recorded.trials)
        expect(lab.page.locator(".wb-status")).to_contain_text(f"{count} trials")

    lab.open("import workbench as wb\nwb.replay(speed=0.25)")
    lab.start_cell(0)
    lab.press("Pause")
    expect(lab.page.locator(".wb-playback button")).to_have_text("Play")
    slide_to(20)
    until(lambda: lab.points().count() > 10)
    lab.click_point(10)
    title, chip = lab.page.locator(".wb-side h4"), lab.page.locator(".wb-count:visible")
    expect(lab.page.locator(".wb-side button:text-is('Best')")).to_be_visible()
    picked = title.inner_text()
    lab.control("top").select_option("10")
    expect(chip).to_contain_text("10 of")
    slide_to(1)
    expect(title).to_have_text(f"{picked}, still to come")
    slide_to(20)
    expect(title).to_have_text(picked)
    expect(chip).to_contain_text("10 of")
    slide_to(3)
    expect(lab.page.locator(".wb-playback output")).to_contain_text("0:03 / 0:42")
    lab.tab("Python")
    expect(lab.source()).to_contain_text("wb.replay(at=3, paused=True)")
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("__global__")
    lab.control("speed").select_option("1000×")
    lab.press("Play")
    expect(lab.page.locator(".wb-status")).to_contain_text(f"{len(recorded.trials)} trials")
