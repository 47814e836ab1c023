"""Someone's log in the panel, in real JupyterLab."""

import pytest
from made_up_logs import ansor, old, write
from support import until

pytestmark = pytest.mark.browser


def test_upload_pick_a_task_read_its_kernel_and_ask(lab, expect, tmp_path):
    records = (old(*one, target="cuda -model=t4") for one in ((2e-3, 8), (1e-3, 2)))
    file = write(tmp_path / "theirs.log", ansor(1e-4), "broken", *records)
    root = lab.page.locator(".wb-root")
    lab.open("import workbench as wb\npanel = wb.Workbench(target='cpu')\npanel")
    lab.start_cell(0)
    lab.press("Open a log")
    lab.control("log").fill("absent.log")
    lab.control("log").press("Enter")
    expect(root).to_contain_text("absent.log does not exist")

    root.locator(".wb-saved input[type=file]").set_input_files(file)
    expect(root).to_contain_text("1 line could not be read")
    lab.control("log task").select_option("1")
    expect(root.locator(".wb-headline")).to_contain_text("fastest 1 ms")
    until(lambda: lab.points().count() == 2)
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("__launch_bounds__(56)")
    expect(root).to_contain_text("same machine code")

    lab.press("Put its op in the form")
    lab.press("Will TVM use it?")
    expect(root.locator(".wb-verdict")).to_contain_text("0.1")
    script = "panel.code.split('# What Tune does')[0]"
    assert lab.python(f"exec({script}); print(kernel.launches[0].threads)").endswith("56")
    lab.press("Close the log")
    expect(root).not_to_contain_text("theirs.log (")


def test_a_run_is_asked_about_by_its_folder_or_its_own_log(lab, expect, finished):
    verdict, bar = lab.page.locator(".wb-verdict"), lab.page.locator(".wb-log")
    lab.open("import workbench as wb\nwb.Workbench(target='cpu')")
    lab.start_cell(0)
    for path in (finished.folder, finished.log):
        lab.press("Open a log")
        lab.control("log").fill(str(path))
        lab.control("log").press("Enter")
        expect(lab.field("data")).to_have_value("1×8×14×14")
        expect(lab.page.locator(".wb-status")).to_contain_text("12 trials")
        lab.press("Will TVM use it?")
        expect(verdict).to_contain_text("TVM would use")

        lab.field("data").fill("2x8x14x14")  # The run is put aside, and its log is not.
        expect(lab.page.locator(".wb-status")).to_be_hidden()
        expect(verdict).to_be_hidden()
        lab.press("Will TVM use it?")
        expect(verdict).to_contain_text("batch")
        lab.press("Hide")
        expect(bar).to_be_hidden()
