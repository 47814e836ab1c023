"""The few building blocks that the views share."""

import threading
from collections.abc import Callable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from workbench import markup

# Widgets are changed from the kernel's threads and from ours, one thread at a time.
LOCK = threading.RLock()

_STATIC = Path(__file__).parent / "static"


def _locked(action: Callable[..., None], *arguments: object) -> None:
    with LOCK:
        action(*arguments)


def _static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


class Text(ipywidgets.HTML):
    """Shows escaped text, or `markup.Html`. It takes no room while it is empty."""

    def __init__(self, *classes: str) -> None:
        super().__init__(
            _dom_classes=("wb-text", *classes), layout=_plain_layout(), style=_plain_style()
        )

    def show(self, *parts: object) -> None:
        self.value = str(markup.join(*parts))


@cache
def _plain_layout() -> ipywidgets.Layout:
    """Shared, since a layout is a widget too, and each one slows the panel's first paint."""
    return ipywidgets.Layout()


@cache
def _plain_style() -> ipywidgets.Style:
    return ipywidgets.widget_string.HTMLStyle()


class Clickable(anywidget.AnyWidget):
    """Like Text. `on_click` gets the key of a clicked table row."""

    _esm = _static("clickable.js")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, on_click: Callable[[str], None]) -> None:
        super().__init__()
        self.on_msg(lambda _widget, key, _buffers: _locked(on_click, key))

    def show(self, *parts: object) -> None:
        self.html = str(markup.join(*parts))


class _PlotlySource(anywidget.AnyWidget):
    _esm = _static("plotly_source.js")
    source = traitlets.Bytes().tag(sync=True)


@cache
def send_plotly() -> _PlotlySource:
    """Once for each kernel, from the installed package: it is 5 MB, and nothing is downloaded."""
    script = resources.files("plotly") / "package_data" / "plotly.min.js"
    return _PlotlySource(source=script.read_bytes())


class Plot(anywidget.AnyWidget):
    """A plotly chart whose whole figure is widget state, and so outlives a page reload."""

    _esm = _static("plot.js")
    figure = traitlets.Dict().tag(sync=True)

    def __init__(self, on_click: Callable[[Any], None]) -> None:
        super().__init__()
        self.on_msg(lambda _widget, customdata, _buffers: _locked(on_click, customdata))


def root(*children: ipywidgets.Widget) -> ipywidgets.VBox:
    style = ipywidgets.HTML(f"<style>{_static('panel.css')}</style>", layout={"display": "none"})
    return ipywidgets.VBox([style, *children], _dom_classes=("wb-root",))


def row(*children: ipywidgets.Widget, cls: str = "") -> ipywidgets.HBox:
    return ipywidgets.HBox(children, _dom_classes=("wb-row", *cls.split()), layout=_plain_layout())


def column(*children: ipywidgets.Widget, cls: str = "") -> ipywidgets.VBox:
    return ipywidgets.VBox(
        children, _dom_classes=("wb-column", *cls.split()), layout=_plain_layout()
    )


def button(label: str, action: Callable[[], None], **options: Any) -> ipywidgets.Button:
    widget = ipywidgets.Button(description=label, **options)
    widget.on_click(lambda _: _locked(action))
    return widget


def on_change(widget: ipywidgets.Widget, action: Callable[[], None], trait: str = "value") -> None:
    widget.observe(lambda _: _locked(action), trait)


def set_visible(widget: ipywidgets.Widget, visible: bool) -> None:
    (widget.remove_class if visible else widget.add_class)("wb-hidden")


def note(text: str) -> markup.Html:
    return markup.tag("p", text, cls="wb-note")


def muted(text: str) -> markup.Html:
    return markup.tag("p", text, cls="wb-muted")


class Field:
    """A control with its name above it, and room for a message about its value below."""

    def __init__(self, name: str, control: ipywidgets.Widget, width: int, help: str = "") -> None:
        self.control = control
        control.layout.width = f"{width}px"
        control.tooltip = help or None
        caption, self._error = Text("wb-caption"), Text("wb-error")
        caption.show(name)
        classes = ("wb-field", f"wb-field-{name.replace(' ', '-')}")
        self.widget = ipywidgets.VBox(
            [caption, control, self._error], _dom_classes=classes, layout=_plain_layout()
        )

    @property
    def value(self) -> Any:
        return self.control.value

    def complain(self, problem: str | None) -> None:
        self._error.show(problem and problem[0].upper() + problem[1:])
        (self.widget.add_class if problem else self.widget.remove_class)("wb-invalid")
