"""A whole model in the panel, in real JupyterLab."""

import numpy as np
import pytest
from networks import after_a_product, convnet, node, save
from onnx import numpy_helper
from support import until

pytestmark = pytest.mark.browser


def test_upload_size_tune_and_look_at_a_layer(lab, expect, tmp_path):
    made = convnet("<i>batch")
    # More than Jupyter carries in one message.
    made.graph.initializer.append(numpy_helper.from_array(np.ones(3_000_000, "float32"), "spare"))
    file = save(made, tmp_path / "net.onnx")
    page, root = lab.page, lab.page.locator(".wb-root")
    lab.open("import workbench as wb\npanel = wb.Workbench(target='cpu')\npanel")
    lab.start_cell(0)
    lab.field("op").select_option("a whole model")

    lab.field("file").fill(
        str(save(after_a_product(node("Det", ["p"], ["y"])), tmp_path / "d.onnx"))
    )
    lab.field("file").press("Enter")
    expect(root).to_contain_text("cannot import: Det")

    root.locator("input[type=file]").set_input_files(file)
    expect(root).to_contain_text("needs a size for <i>batch (dimension 0 of x)")
    assert (lab.folder / "workbench-models/net/net.onnx").read_bytes() == file.read_bytes()
    lab.field("-i-batch").fill("2")
    rows = page.locator(".wb-layers tbody tr")
    expect(rows).to_have_count(3)
    expect(page.locator(".wb-layers")).to_contain_text("share of time")

    lab.field("seconds").fill("500")
    lab.press("Tune")
    expect(page.locator(".wb-headline")).to_contain_text("estimated model time")
    until(lambda: lab.points().count() >= 3)
    lab.press("Stop")
    expect(page.locator(".wb-headline")).to_contain_text("end to end · ✓ matches ONNX Runtime")
    until(lambda: "tuned, measured end to end" in lab.chart("chart.data.map(t => t.name)"))
    lab.look("model")

    rows.nth(2).click()
    expect(page.locator(".wb-side")).to_contain_text("@2")
    lab.tab("Space")
    offered = page.locator(".wb-toggles:visible button")
    expect(offered).to_contain_text(["dense_nopack.x86@2", "dense_pack.x86@2"])
    assert all(name.endswith("@2") for name in offered.all_inner_texts())
    script = "panel.code.split('# What Tune does')[0]"
    assert lab.python(f"exec({script}); print(tasks.layers[2].op.data, task.layer)").endswith(
        "(2, 16) 2"
    )


def test_enter_reads_a_file_that_was_written_again(lab, expect, tmp_path):
    def write(rows):
        made = after_a_product(node("Relu", ["p"], ["y"]), dims=(rows, 8))
        return str(save(made, tmp_path / "net.onnx"))

    lab.open(f"import workbench as wb\nwb.Workbench({write(4)!r}, 'mali')")
    lab.start_cell(0)
    expect(lab.page.locator(".wb-layers tbody")).to_contain_text("dense 4×8 by 8×8")
    write(6)
    lab.field("file").press("Enter")
    expect(lab.page.locator(".wb-layers tbody")).to_contain_text("dense 6×8 by 8×8")


def test_the_panel_opens_on_a_relay_function(lab, expect):
    lab.open(
        "import workbench as wb\nfrom tvm import relay\n"
        "x, w = relay.var('x', shape=(relay.Any(), 8)), relay.var('w', shape=(8, 8))\n"
        "wb.Workbench(relay.Function([x, w], relay.nn.dense(x, w)), 'mali', shapes={'x': (4, 8)})"
    )
    lab.start_cell(0)
    expect(lab.page.locator(".wb-layers tbody")).to_contain_text("dense 4×8 by 8×8")
    expect(lab.page.locator(".wb-layers")).to_contain_text("Shares are of FLOPs, and nothing is")
    expect(lab.field("x-0-")).to_have_value("4")
