"""Remakes the pictures in docs/images from real JupyterLab."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import lab as jupyterlab  # noqa: E402


def main() -> None:
    images = ROOT / "docs/images"
    with tempfile.TemporaryDirectory() as home, jupyterlab.running(Path(home), height=1100) as lab:
        page = lab.page
        lab.open()
        lab.start_cell(0)
        lab.field("target").select_option("NVIDIA H200 (sm_90)")
        page.wait_for_selector(".wb-tasks >> text=winograd")
        lab.press("Tune")
        lab.press("Play a recording")
        page.wait_for_selector(".wb-status >> text=finished")
        page.wait_for_selector(".wb-side >> text=registers")
        page.mouse.move(0, 0)
        page.locator(".wb-root").screenshot(path=images / "progress.png")
        lab.theme("Dark")
        lab.click_point(-1)
        lab.tab("Kernel")
        page.wait_for_selector(".wb-code >> text=conv2d_nchw_local")
        page.locator(".wb-root").screenshot(path=images / "kernel.png")


if __name__ == "__main__":
    main()
