"""Real JupyterLab, started by `tvm-workbench lab` on loopback and driven through Chromium."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import uuid

from support import PATIENCE, browser_path, until

from workbench.widgets.tabs import QUESTIONS

NOTEBOOK = "jupyterapp.shell.currentWidget"
_DOUBLE_CLICK = 0.4  # Seconds, as in clickable.js.
_KERNEL = f"{NOTEBOOK}?.sessionContext?.session?.kernel"
# A dialog that an earlier test left would keep the focus from every new notebook.
_IS_REUSABLE = "window.jupyterapp?.name === 'JupyterLab' && !document.querySelector('.jp-Dialog')"
_OPEN_ALONE = """async path => {
    const opened = await jupyterapp.commands.execute("docmanager:open", { path });
    const all = [...jupyterapp.shell.widgets("main")];
    for (const one of all) if (one !== opened) one.dispose();
    await opened.revealed;
    jupyterapp.shell.activateById(opened.id);
}"""
_REFILL = f"""cells => {{
    const notebook = {NOTEBOOK}.model.sharedModel;
    notebook.transact(() => {{
        notebook.deleteCellRange(0, notebook.cells.length);
        notebook.insertCells(0, cells.map(source => ({{ cell_type: "code", source }})));
    }});
    jupyterapp.shell.activateById({NOTEBOOK}.id);
}}"""
# Ends what a test has left going, closes its widgets, and forgets its names.
_TIDY = """
import sys
if "workbench.widgets" in sys.modules:
    from workbench.widgets import elsewhere, outputs, parts
    with parts.LOCK:
        for state in list(elsewhere._working):
            state.stop()
        elsewhere._working.clear()
        for shown in list(outputs._displayed):
            shown._places.clear()
            shown.drop("", None)
%reset -f
"""


def question(view):
    return next(asked for asked, views in QUESTIONS.items() if view in views)


class Lab:
    def __init__(self, context, folder, url):
        self._context, self._root, self._url = context, folder, url
        self.page, self.folder, self.path = None, folder, None
        self._has_spare_kernel, self._pressed = False, 0.0
        self.replace_page()

    def replace_page(self):
        if self.page:
            self.page.close()
        self.page = self._context.new_page()
        self.page.on("dialog", lambda dialog: dialog.accept())

    def move_to_new_folder(self):
        self.folder = self._root / uuid.uuid4().hex[:8]
        self.folder.mkdir()

    def open(self, *cells, front_end="lab"):
        """A new notebook with these cells, or with none the one that the workbench ships."""
        shipped = self._root / "workbench.ipynb"
        notebook = json.loads(shipped.read_text())
        panel = notebook["cells"][0]
        if cells:
            notebook["cells"] = [panel | {"id": f"c{i}", "source": c} for i, c in enumerate(cells)]
        if self._has_spare_kernel and front_end == "lab":
            self._has_spare_kernel = False
            self.page.evaluate(
                _REFILL,
                ["".join(one["source"]) for one in notebook["cells"] if one["cell_type"] == "code"],
            )
            assert self.python(f"__import__('os').chdir({str(self.folder)!r})") == ""
            self.page.evaluate("jupyterapp.shell.collapseLeft()")
        else:
            self.open_copy(notebook, front_end)

    def spare_kernel(self):
        """Leaves the notebook and its kernel, with TVM and plotly loaded, for the next `open`."""
        self._has_spare_kernel = self.page.evaluate(f"{_IS_REUSABLE} && Boolean({_KERNEL})")
        if self._has_spare_kernel:
            self.page.evaluate(_REFILL, [""])
            assert self.python(_TIDY) == ""
        else:
            self.shut_down_kernel()

    def open_copy(self, notebook, front_end="lab"):
        """The other front end is "notebook", for Notebook 7."""
        if self._has_spare_kernel:
            self.shut_down_kernel()
        self.path = self.folder / f"{uuid.uuid4().hex[:8]}.ipynb"
        self.path.write_text(json.dumps(notebook))
        path = str(self.path.relative_to(self._root))
        if front_end == "lab" and self.page.evaluate(_IS_REUSABLE):
            self.page.evaluate(_OPEN_ALONE, path)
        else:
            place = f"lab/workspaces/{self.path.stem}/tree" if front_end == "lab" else "notebooks"
            self.page.goto(self._url(f"{place}/{path}"))
        self.wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            f"() => window.jupyterapp && {_KERNEL}?.connectionStatus === 'connected'"
            f" && {_KERNEL}.status === 'idle' && !document.querySelector('#jupyterlab-splash')"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "([n, a]) => jupyterapp.commands.execute(n, a).then(() => 0)", [name, arguments]
        )

    def start_cell(self, index):
        self.page.evaluate(
            f"i => {{ {NOTEBOOK}.content.activeCellIndex = i;"
            " jupyterapp.commands.execute('notebook:run-cell'); }",
            index,
        )

    def python(self, code):
        """Runs code in the notebook's kernel, and returns what it printed."""
        return self.page.evaluate(
            f"""async code => {{
                let text = "";
                const future = {_KERNEL}.requestExecute({{ code }});
                future.onIOPub = ({{ content }}) => (text += content.text ?? content.evalue ?? "");
                await future.done;
                return text.trim();
            }}""",
            code,
        )

    def save(self):
        self.page.evaluate(f"{NOTEBOOK}.context.save()")
        return json.loads(self.path.read_text())

    def shut_down_kernel(self):
        self._has_spare_kernel = False
        self.page.evaluate(f"window.jupyterapp && {NOTEBOOK}?.sessionContext?.shutdown()")

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_selector(
            f"body[data-jp-theme-name='JupyterLab {name}']", state="attached"
        )
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def look(self, name, at=".wb-body"):
        """Keeps a picture of the screen where SCREENSHOTS names a folder."""
        if folder := os.environ.get("SCREENSHOTS"):
            if at:
                self.page.locator(at).last.evaluate("one => one.scrollIntoView({block: 'start'})")
            self.page.wait_for_timeout(1500)
            self.page.screenshot(path=f"{folder}/{name}.png")

    def field(self, name):
        field = self.page.locator(f".wb-field-{name}")
        field.first.wait_for(state="attached")
        if "wb-rare" in field.first.get_attribute("class"):
            self.unfold()
        return self.page.locator(f".wb-field-{name}:visible").locator("input, select")

    def unfold(self):
        self.page.locator("button:text-is('More options')").first.wait_for()
        for _ in range(self.page.locator(".wb-folded").count()):
            folded = self.page.locator(".wb-folded").first.element_handle()
            folded.query_selector("button:text-is('More options')").click()
            self.page.wait_for_function("root => !root.classList.contains('wb-folded')", arg=folded)

    def press(self, label):
        if label in ("Bench", "Open a log"):
            self.unfold()
        button = self.page.locator(f".wb-root button:text-is('{label}'):visible")
        # Near the last press, the panel could take it for half of a double click.
        rest = self._pressed + _DOUBLE_CLICK - time.monotonic()
        if rest > 0 and button.evaluate("one => one.closest('.wb-clickable:hover') !== null"):
            self.page.wait_for_timeout(1000 * rest)
        button.click()
        self._pressed = time.monotonic()

    def tab(self, title):
        self.page.locator(f".wb-tabs .lm-TabBar-tab:has(:text-is('{question(title)}'))").click()
        if title != "Why":
            view = f".wb-views [data-value='{title}']:visible"
            self.page.locator(view).click()
            self.page.locator(f"{view}[aria-pressed='true']").wait_for()

    def has_focus(self, selector):
        return self.page.locator(selector).evaluate_all(
            "all => all.includes(document.activeElement)"
        )

    def tab_to(self, selector, key="Tab"):
        """By the keyboard alone, once it is there."""
        self.page.locator(selector).first.wait_for()
        for _ in range(100):
            self.page.keyboard.press(key)
            if self.has_focus(selector):
                return
        raise AssertionError(f"{key} never reaches {selector}")

    def chart(self, expression, name="progress"):
        """None until the chart has been drawn."""
        chart = f"document.querySelector('.wb-plot-{name} .js-plotly-plot')"
        return self.page.evaluate(f"(chart => chart?.data?.length ? {expression} : null)({chart})")

    def control(self, name):
        return self.page.locator(f".wb-root [name='{name}']:visible")

    def source(self):
        """The visible lines."""
        return self.page.locator(".wb-source:visible")

    def drag(self, *points):
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point, steps=4)
        self.page.mouse.up()

    def at(self, name, x, y):
        """Where on the page a chart has these values."""
        return self.chart(
            f"""(({{ xaxis, yaxis }}, box) => [
                box.x + xaxis._offset + xaxis.d2p({x}), box.y + yaxis._offset + yaxis.d2p({y}),
            ])(chart._fullLayout, chart.getBoundingClientRect())""",
            name,
        )

    def brush_path(self, column, start, end):
        """A stretch of a parallel axis, in shares of its height from the bottom."""
        place = self.chart(
            f"chart.data[0].dimensions.findIndex(d => d.name === '{column}')", "parallel"
        )
        axes = self.page.locator(".wb-plot-parallel .y-axis .background").all()
        box = sorted((axis.bounding_box() for axis in axes), key=lambda box: box["x"])[place]
        x = box["x"] + box["width"] / 2
        return [(x, box["y"] + box["height"] * (1 - share)) for share in (start, end)]

    def points(self):
        return self.page.locator(".wb-plot-progress .subplot.xy .trace").first.locator(".point")

    def click_point(self, place):
        box = self.points().nth(place).bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.move(x - 1, y)
        self.page.wait_for_selector(".hoverlayer .hovertext")
        self.page.mouse.click(x, y)


def _own_folders(home):
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    return {name: str(home / folder) for name, folder in folders.items()}


@contextlib.contextmanager
def running(home, width=1280, height=960, scale=1, **variables):
    from playwright.sync_api import sync_playwright

    token, log = secrets.token_hex(16), home / "server.log"
    variables |= _own_folders(home) | {"JUPYTER_TOKEN": token, "TVM_WORKBENCH_RUNS": ""}
    environment = os.environ | variables
    command = [sys.executable, "-m", "workbench", "lab", "--no-browser", "--expose-app-in-browser"]
    command.append("--JupyterNotebookApp.expose_app_in_browser=True")
    with socket.create_server(("127.0.0.1", 0)) as free:  # Two that start at once both take 8888.
        command.append(f"--port={free.getsockname()[1]}")
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=home, env=environment, stdout=output, stderr=output)
    try:
        until(lambda: "is running at" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        # The server says that it is running before it has written where.
        info = until(lambda: "".join(f.read_text() for f in home.glob("runtime/jpserver-*.json")))
        base = json.loads(info)["url"]
        assert base.startswith("http://127.0.0.1:")
        with sync_playwright() as playwright:
            offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=browser_path(), args=[offline])
            viewport = {"width": width, "height": height}
            context = browser.new_context(viewport=viewport, device_scale_factor=scale)
            context.set_default_timeout(PATIENCE * 1000)
            yield Lab(
                context, home / "workbench-notebooks", lambda path: f"{base}{path}?token={token}"
            )
            browser.close()
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()
