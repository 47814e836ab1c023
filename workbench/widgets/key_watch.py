"""Keeps asking a tracker for its keys, so that their counts stay fresh."""

import threading
import time
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from workbench.errors import WorkbenchError
from workbench.rpc import tracker
from workbench.widgets import parts

_SECONDS = 1.5


class KeyWatch:
    """`on_answer` gets the keys, or else why there are none. `wanted` is asked before each."""

    def __init__(
        self,
        on_answer: Callable[[list[tracker.Queue], str | None], None],
        wanted: Callable[[], bool],
    ) -> None:
        self._on_answer, self._wanted = on_answer, wanted
        self._stopped = threading.Event()

    def start(self, address: str) -> None:
        self.stop()
        self._stopped = threading.Event()
        arguments = address, self._stopped
        threading.Thread(
            target=self._watch, args=arguments, name="workbench-keys", daemon=True
        ).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self, address: str, stopped: threading.Event) -> None:
        while self._wanted():
            try:
                keys, problem = list(tracker.tracker_keys(address)), None
            except WorkbenchError as error:
                keys, problem = [], str(error)
            with parts.LOCK:
                if not stopped.is_set():
                    self._on_answer(keys, problem)
            if stopped.wait(_SECONDS):
                return


# Whether any browser shows a widget.
_MOST_MISSED = 3


class Presence(anywidget.AnyWidget):
    """Put it beside that widget. `on_change` is called when it comes into view or is taken away.

    Jupyter's own count of views never falls for a page that was reloaded or closed.
    """

    _esm = parts.module("presence")
    seconds = traitlets.Float(4).tag(sync=True)  # Between a view's messages.

    def __init__(self, on_change: Callable[[], None]) -> None:
        super().__init__(layout=parts.plain_layout())
        self._on_change = on_change
        self._heard: dict[float, float] = {}  # When, by view.
        self.on_msg(self._receive)

    @property
    def shown(self) -> bool:
        last = max(self._heard.values(), default=None)
        return last is not None and time.monotonic() - last < _MOST_MISSED * self.seconds

    def _receive(self, _widget: object, event: dict[str, Any], _buffers: object) -> None:
        with parts.LOCK:
            before = self.shown
            heard = {view: when for view, when in self._heard.items() if view != event["view"]}
            self._heard = heard | ({event["view"]: time.monotonic()} if event["here"] else {})
            if self.shown != before:
                self._on_change()
