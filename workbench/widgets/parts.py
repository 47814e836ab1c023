"""The few building blocks that the views share."""

import re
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


def locked(action: Callable[..., None], *arguments: object) -> None:
    with LOCK:
        action(*arguments)


def static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def module(*scripts: str) -> str:
    """A widget's module cannot import its neighbours, so they are joined into one."""
    return "\n".join(static(f"{name}.js") for name in (*scripts, "module"))


class Text(ipywidgets.HTML):
    """Shows escaped text, or `markup.Html`. It takes no room while it is empty."""

    def __init__(self, *classes: str) -> None:
        super().__init__(
            _dom_classes=("wb-text", *classes), layout=plain_layout(), style=_plain_style()
        )

    def show(self, *parts: object) -> None:
        self.value = str(markup.join(*parts))


@cache
def plain_layout() -> ipywidgets.Layout:
    """Shared, since a layout is a widget too, and each one slows the panel's first paint."""
    return ipywidgets.Layout()


@cache
def _plain_style() -> ipywidgets.Style:
    return ipywidgets.widget_string.HTMLStyle()


class _Plotly(anywidget.AnyWidget):
    _esm = module("plotly_source")
    source = traitlets.Bytes().tag(sync=True)


@cache
def _plotly() -> _Plotly:
    """It is a child of every view, since some front ends make only the widgets that they show."""
    return _Plotly(layout=plain_layout())


@cache
def send_plotly() -> None:
    """Once for each kernel, from the installed package: it is 5 MB, and nothing is downloaded."""
    _plotly().source = (resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()


def is_shared(widget: ipywidgets.Widget) -> bool:
    return widget in (plain_layout(), _plain_style(), _plotly())


class Clickable(anywidget.AnyWidget):
    """Like Text, with `controls` and keyed rows. `act` gets a key or a name, and a value."""

    _esm = module("rows", "clickable")
    html = traitlets.Unicode().tag(sync=True)
    handled = traitlets.Unicode().tag(sync=True)  # The ticket of the last event.
    classes = traitlets.List(traitlets.Unicode()).tag(sync=True)

    def __init__(self, act: Callable[[str, str | None], None], *classes: str) -> None:
        super().__init__(classes=list(classes), layout=plain_layout())
        self._act = act
        self.on_msg(self._receive)

    def _receive(self, _widget: object, event: dict[str, Any], _buffers: object) -> None:
        with LOCK:
            try:
                self._act(event["key"], event["value"])
            finally:
                self.handled = event["ticket"] or self.handled

    def show(self, *parts: object) -> None:
        self.html = str(markup.join(*parts))


class _Frame(anywidget.AnyWidget):
    _esm = module("keyboard", "restoring", "frame")
    still = traitlets.Dict().tag(sync=True)  # The output that follows the view's own.
    whole = traitlets.Unicode().tag(sync=True)  # The id of the view's model.
    starts = traitlets.Int().tag(sync=True)  # Each scrolls the run into view.


class Root(ipywidgets.VBox):
    """A whole view."""

    def __init__(self, *children: ipywidgets.Widget) -> None:
        sheet = f"<style>{static('panel.css')}{static('pages.css')}</style>"
        style = ipywidgets.HTML(sheet, layout={"display": "none"})
        frame = _Frame(layout=plain_layout())
        super().__init__([style, frame, _plotly(), *children], _dom_classes=("wb-root",))
        self.frame, frame.whole = frame, self.model_id


def row(*children: ipywidgets.Widget, cls: str = "") -> ipywidgets.HBox:
    return ipywidgets.HBox(children, _dom_classes=("wb-row", *cls.split()), layout=plain_layout())


def column(*children: ipywidgets.Widget, cls: str = "") -> ipywidgets.VBox:
    return ipywidgets.VBox(
        children, _dom_classes=("wb-column", *cls.split()), layout=plain_layout()
    )


def button(label: str, action: Callable[[], None], **options: Any) -> ipywidgets.Button:
    widget = ipywidgets.Button(description=label, **options)
    widget.on_click(lambda _: locked(action))
    return widget


def on_change(widget: ipywidgets.Widget, action: Callable[[], None], trait: str = "value") -> None:
    widget.observe(lambda _: locked(action), trait)


def set_class(widget: ipywidgets.Widget, name: str, on: bool) -> None:
    (widget.add_class if on else widget.remove_class)(name)


def set_visible(widget: ipywidgets.Widget, visible: bool) -> None:
    set_class(widget, "wb-hidden", not visible)


def rare(*widgets: ipywidgets.Widget) -> None:
    """They show only under More options, or while they are wrong."""
    for widget in widgets:
        widget.add_class("wb-rare")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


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
        control.description = name  # For screen readers. The caption is shown in its place.
        self.caption, self._error = Text("wb-caption"), Text("wb-error")
        self.caption.show(name)
        classes = ("wb-field", "wb-field-" + re.sub(r"\W", "-", name))
        self.widget = ipywidgets.VBox(
            [self.caption, control, self._error], _dom_classes=classes, layout=plain_layout()
        )

    @property
    def value(self) -> Any:
        return self.control.value

    def complain(self, problem: str | None) -> None:
        named = (markup.tag("b", self.control.description), ": ", capitalised(problem or ""))
        self._error.show(*named if problem else ())
        set_class(self.widget, "wb-invalid", bool(problem))
