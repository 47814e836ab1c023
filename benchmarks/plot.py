"""Draws the curves that against_stock.py saved, as a picture. Needs Chromium."""

import argparse
import json
import shutil
from pathlib import Path

import plotly.graph_objects as go
from playwright.sync_api import sync_playwright

from workbench.charts.style import BEST_COLOUR, TASK_COLOURS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()
    saved = json.loads(arguments.curves.read_text())
    figure = go.Figure()
    for place, (name, points) in enumerate(saved["curves"].items()):
        colour = BEST_COLOUR if name == "XGBTuner" else TASK_COLOURS[place]
        clocks, micros = [p[0] for p in points], [p[1] * 1e6 for p in points]
        figure.add_scatter(x=clocks, y=micros, name=name, line={"shape": "hv", "color": colour})
    axis = {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
    figure.update_xaxes(title="seconds from a cold start", **axis)
    figure.update_yaxes(title="best kernel so far, µs", **axis)
    figure.update_layout(title=saved["title"], template="plotly_white", width=800, height=420)
    with sync_playwright() as playwright:
        browser = shutil.which("chromium-headless-shell") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=browser).new_page()
        page.set_content(figure.to_html(config={"staticPlot": True}))
        page.locator(".js-plotly-plot").screenshot(path=arguments.picture)


if __name__ == "__main__":
    main()
