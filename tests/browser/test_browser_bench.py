"""The form's fixes and the Bench tab, in real JupyterLab."""

import pytest
from support import until

pytestmark = pytest.mark.browser


def test_a_mistaken_layout_is_fixed_with_one_click(lab, expect):
    root = lab.page.locator(".wb-root")
    lab.open("import workbench as wb\npanel = wb.Workbench(target='mali')\npanel")
    lab.start_cell(0)
    for name, typed in (("padding", "SAME"), ("data", "1x1024x1024x3"), ("weight", "3x3x3x4")):
        lab.field(name).fill(typed)
    expect(root).to_contain_text("These look like NHWC and HWIO")
    lab.page.locator(".wb-fix").click()
    expect(lab.field("layout")).to_have_value("NHWC")
    expect(root).to_contain_text("conv2d_nhwc_spatial_pack.mali")
    expect(root).to_contain_text("1×1024×1024×4 float32")
    lab.tab("Kernel")
    expect(root).to_contain_text("TVM has no untuned form of this template; choose a config")
    lab.press("A random config")
    expect(lab.source()).to_contain_text("__kernel")

    lab.field("target").select_option("This CPU")
    expect(root).to_contain_text("It has a template in NCHW")
    lab.page.locator(".wb-fix").click()
    expect(lab.field("data")).to_have_value("1×3×1024×1024")
    expect(lab.page.locator(".wb-tasks")).to_contain_text("conv2d_NCHWc.x86")

    lab.field("layout").select_option("NHWC")
    expect(lab.field("weight")).to_have_value("3×3×3×4")
    lab.field("relu").check()
    until(lambda: lab.python("print(panel.op.relu, panel.op.layout)") == "True NHWC")


def test_bench_sweep_and_their_code(lab, expect):
    op = "wb.ops.conv1d('1x4x16', '4x4x3')"
    lab.open(
        f"import workbench as wb\npanel = wb.Workbench({op}, 'cpu')\npanel",
        "wb.sweep(panel.op, 'batch', [1, 2], 'cpu', pytorch=False)",
    )
    lab.start_cell(0)
    expect(lab.page.locator(".wb-root")).to_contain_text("no tunable template")
    lab.press("Bench")
    table = lab.page.locator(".wb-bench")
    expect(table).to_contain_text("✓ matches")
    expect(table).to_contain_text("relay.build picks this · no knobs")
    assert until(lambda: lab.chart("chart.data[0].y", "bench")) == ["★ conv1d_ncw.x86"]

    lab.control("size").select_option("channels")
    expect(lab.control("values")).to_have_value("1, 2, 4, 8, 16")
    lab.control("values").fill("4, 8")
    lab.press("Sweep")
    expect(table).to_contain_text("channels from 4 to 8")
    until(lambda: lab.chart("chart.data[0].x", "bench") == [4, 8])
    assert lab.python("exec(panel.code); print(swept.values)").endswith("[4, 8]")

    lab.field("data").fill("2x4x16")
    expect(table).not_to_contain_text("channels from")
    expect(lab.page.locator(".wb-plot-bench")).to_be_hidden()
    lab.start_cell(1)
    assert until(lambda: lab.chart("chart.data[0].x", "sweep")) == [1, 2]
