"""Remakes the pictures in docs/images from real JupyterLab."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

import lab as jupyterlab  # noqa: E402


def main() -> None:
    with tempfile.TemporaryDirectory() as home, jupyterlab.running(Path(home), height=1400) as lab:
        page = lab.page

        def capture(name: str, selector: str) -> None:
            page.mouse.move(0, 0)
            page.wait_for_timeout(3000)
            page.locator(selector).screenshot(path=ROOT / f"docs/images/{name}.png")

        lab.open()
        lab.start_cell(0)
        lab.field("target").select_option("NVIDIA H200 (sm_90)")
        page.wait_for_selector(".wb-tasks >> text=winograd")
        lab.press("Tune")
        lab.press("Play a recording")
        page.wait_for_selector(".wb-status >> text=finished")
        page.wait_for_selector(".wb-side >> text=registers")
        capture("progress", ".wb-root")

        lab.tab("Explore")
        page.wait_for_selector(".wb-plot-importance .bars")
        lab.drag(*lab.brush_path("tile_x.thread", 0.45, 0.66))
        capture("explore", ".wb-root")

        lab.theme("Dark")
        lab.tab("Kernel")
        page.wait_for_selector(".wb-proof")
        lab.control("tile_y.thread").select_option("4")
        page.wait_for_selector(".wb-source-new")
        page.wait_for_selector(".wb-proof")
        capture("kernel", ".wb-root")

        lab.theme("Light")
        lab.field("op").select_option("dense")
        lab.field("target").select_option("This CPU")
        page.wait_for_selector(".wb-tasks >> text=dense_pack")
        lab.field("seconds").fill("10")
        lab.press("Tune")
        page.wait_for_selector(".wb-status >> text=finished")
        lab.press("Bench")
        page.wait_for_selector(".wb-bench >> text=measured on")
        capture("bench", ".wb-root")


if __name__ == "__main__":
    main()
