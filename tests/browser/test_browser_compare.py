"""`wb.compare`, in real JupyterLab."""

import pytest
from support import ROOT, until

pytestmark = pytest.mark.browser


def test_a_comparison_is_live_and_its_bests_can_be_diffed(lab, expect):
    root = lab.page.locator(".wb-comparison").first
    lab.open(
        (ROOT / "tests" / "forms.py").read_text() + "\nimport workbench as wb\n"
        "forms = {'<i>two': two_stages, 'one': one_stage, 'faulty': padded_too_far}\n"
        "wb.compare(forms, 'cpu', args=(8, 2, 4, 3, 2, 1), trials=3)",
        "wb.compare(forms, 'cpu', args=(8, 2, 4, 3, 2, 1), trials=5000)",
    )
    lab.start_cell(0)
    expect(root).to_contain_text("<i>two and one agree on the same random data")
    expect(root).to_contain_text("reads outside data")
    expect(root).to_contain_text("luck is not measured")
    assert until(lambda: lab.chart("chart.data.map(d => d.x.at(-1))", "convergence")) == [3, 3]
    expect(root.locator(".wb-stages")).to_have_count(2)
    lab.press("Schedule")
    expect(lab.source()).to_contain_text("split(")
    lab.press("TIR")
    expect(lab.source()).to_contain_text("T.Buffer")
    lab.control("right").select_option(lab.control("left").input_value())
    expect(root).to_contain_text("They are the same.")

    lab.start_cell(1)
    second = lab.page.locator(".wb-comparison").nth(1)
    expect(second).to_contain_text("so far")
    lab.press("Stop")
    expect(second).to_contain_text("No verdict: it was stopped")
    until(lambda: "No verdict" in str(lab.save()["cells"][1]["outputs"]))
