"""What a saved notebook keeps, in real JupyterLab and Notebook 7."""

import json
import re

import pytest
from lab import NOTEBOOK
from support import ROOT, until

pytestmark = pytest.mark.browser

SET_UP = f"""import workbench as wb
op = wb.ops.dense('4x32', '8x32')
race = wb.race(op, ['random', 'grid'], target='cpu', trials=1).wait()
swept = wb.sweep(op, 'batch', [1], 'cpu', pytorch=False)
survey, model = (wb.open('{ROOT}/tests/formats/' + name) for name in ('1-survey', '2-model'))"""
# Each cell, the charts that it keeps, and some of its words.
KEPT = [
    ("race", ["compare"], "Whole op"),
    ("survey", ["progress"], "4 samples"),
    ("wb.Comparison.open('case-c')", ["convergence"], "Which is fastest?"),
    ("swept", ["sweep"], "dense_pack"),
    ("model", ["progress"], "share of time"),
    ("wb.Workbench(op, 'cpu')", ["bench"], "✓ matches"),
]


def scrolled_to(lab, index):
    """Jupyter draws only the cells that are near the screen."""
    lab.page.evaluate(f"{NOTEBOOK}.content.scrollToItem({index}, 'start')")
    return lab.page.locator(f".jp-Cell[data-windowed-list-index='{index}'] .jp-OutputArea")


def saved_text(lab):
    return json.dumps(lab.save(), ensure_ascii=False)


def assert_stills(lab, expect, kind):
    for index, (_, charts, words) in enumerate(KEPT):
        outputs = scrolled_to(lab, index)
        expect(outputs).to_contain_text(words, use_inner_text=True)
        assert outputs.inner_text().strip().startswith("This is a still picture.")
        for name in charts:
            picture = outputs.get_by_alt_text(f"The {name} chart")
            expect(picture).to_be_visible()
            until(lambda picture=picture: picture.evaluate("one => one.naturalWidth") > 300)
        lab.look(f"still-{kind}-{index}", None)


def test_every_view_is_kept_with_no_kernel_trusted_or_not(lab, expect):
    lab.open(*(cell for cell, _, _ in KEPT))
    assert lab.python(SET_UP) == ""
    for index, (_, charts, _) in enumerate(KEPT[:-1]):
        lab.start_cell(index)
        expect(
            scrolled_to(lab, index).locator(f".wb-plot-{charts[0]} .main-svg").first
        ).to_be_visible()
    lab.start_cell(len(KEPT) - 1)
    panel = scrolled_to(lab, len(KEPT) - 1)
    expect(panel.locator(".wb-tasks")).to_contain_text("dense_pack")
    panel.locator("button:text-is('More options')").click()
    panel.locator(".wb-launch button:text-is('Bench')").click()
    expect(panel.locator("button:text-is('Time it')")).to_be_enabled()
    expect(panel.locator(".wb-bench")).to_contain_text("✓ matches")
    expect(panel.locator(".wb-snapshot")).to_be_hidden()
    until(lambda: "The bench chart" in (text := saved_text(lab)) and "before the run" not in text)
    notebook = lab.save()
    assert "VBox" not in json.dumps(notebook)

    lab.shut_down_kernel()
    lab.page.reload()
    lab.wait_for_kernel()
    assert lab.page.evaluate(f"{NOTEBOOK}.model.cells.get(0).trusted")
    lab.theme("Dark")
    assert_stills(lab, expect, "trusted")
    lab.theme("Light")

    lab.shut_down_kernel()
    lab.open_copy(notebook | {"metadata": notebook["metadata"] | {"authors": []}})
    assert not lab.page.evaluate(f"{NOTEBOOK}.model.cells.get(0).trusted")
    assert_stills(lab, expect, "untrusted")


@pytest.mark.parametrize("front_end", ["lab", "notebook"])
def test_charts_are_drawn_and_a_save_after_a_reload_has_the_present_run(lab, expect, front_end):
    def show(name, trials):
        lab.python(f"panel._view.show_run(wb.replay({name!r}, speed=1e9).wait())")
        expect(lab.page.locator(".wb-status")).to_contain_text(f"{trials} trials")
        until(lambda: lab.points().count() > 10)
        until(lambda: set(re.findall(r"(\d+) trials", saved_text(lab))) == {str(trials)})

    lab.open("import workbench as wb\npanel = wb.Workbench()\npanel", front_end=front_end)
    assert ("Notebook" in lab.page.evaluate("jupyterapp.name")) == (front_end == "notebook")
    lab.start_cell(0)
    expect(lab.page.locator(".wb-tasks")).to_contain_text("conv2d")
    show("conv2d-gpu", 448)
    lab.look(f"live-{front_end}")
    lab.page.reload()
    lab.wait_for_kernel()
    until(lambda: lab.points().count() > 10)
    show("conv2d-gpu-stock", 75)
    assert len(saved_text(lab)) < 50_000
    plain = "".join(lab.save()["cells"][0]["outputs"][-1]["data"]["text/plain"])
    assert lab.python("print(panel.run.best.config)") in plain

    lab.shut_down_kernel()
    lab.page.reload()
    outputs = lab.page.locator(".jp-OutputArea")
    expect(outputs.get_by_alt_text("The progress chart")).to_be_visible()
    expect(outputs).to_contain_text("75 trials", use_inner_text=True)
    expect(outputs).to_contain_text("auto_unroll_max_step", use_inner_text=True)
    assert outputs.inner_text().strip().startswith("This is a still picture.")
