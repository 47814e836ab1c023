"""The form's row for a remote device: its address and key, what it is, and its target."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anywidget
import traitlets

from workbench import wording
from workbench.errors import InputError, WorkbenchError
from workbench.markup import Html, join, tag
from workbench.rpc import tracker
from workbench.rpc.address import SERVER_PORT, TRACKER_PORT, Address
from workbench.targets import Target
from workbench.tasks import remote_targets
from workbench.widgets import code, controls, parts
from workbench.widgets.latest import Latest

_WAYS = {"tracker": "a tracker", "server": "one server"}
_PORTS = {"tracker": TRACKER_PORT, "server": SERVER_PORT}
_CONNECT = "connect"
_WATCH_SECONDS = 1.5
_MOST_MISSED = 3
_HOW_TO_SERVE = "`tvm-workbench serve` offers a machine's devices."
_TARGET_HELP = 'Any target, or "cpu" or "gpu" for that machine\'s. Leave it empty for the default'


def _sentence(text: str) -> Html:
    """With its commands, which stand between backticks, set as code."""
    pieces = parts.capitalised(text).split("`")
    return join(*(tag("code", one) if place % 2 else one for place, one in enumerate(pieces)))


class _Presence(anywidget.AnyWidget):
    """Whether any browser shows the widget beside it. `on_change` is called when that changes.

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


class RemoteRow:
    """`target` is None until a device has answered. Nothing is contacted unless `connected`."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.target: Target | None = None
        self.connected = False
        self._on_change = on_change
        self._way, self._address, self._key = "tracker", "", ""
        self._override = ""  # The target as it was typed, in place of the proposal.
        self._keys: list[tracker.Queue] | None = None  # None until the tracker has answered.
        self._unchecked = False  # Whether the device is still to be asked.
        self._waiting: str | None = None
        self._remark: str | None = None
        self._problem: tuple[str, str] | None = None  # A field, and what is wrong.
        self._unreachable: str | None = None
        self._asking = Latest(self._answered, self._failed, self._noticed)
        self._unwatched = threading.Event()
        self._row = parts.Clickable(self._act, "wb-remote")
        self._presence = _Presence(self._keep_watch)
        self.widget = parts.column(self._row, self._presence)
        self._draw()

    def fill(self, target: Target, connected: bool = False) -> None:
        """Shows a target that is known already, without asking its device again."""
        assert target.remote is not None
        if target != self.target:
            self._forget()
            self.disconnect()
            self.target, self._override, self.connected = target, target.tvm, connected
            self._way = "tracker" if target.remote.tracked else "server"
            self._address, self._key = target.remote.address, target.remote.key
            self._draw()

    def disconnect(self) -> None:
        self._asking.cancel()
        self._unwatched.set()
        self.connected = self._unchecked = False
        self._keys = self._waiting = self._problem = self._unreachable = None
        self._draw()

    def complain(self, error: Exception) -> None:
        if isinstance(error, InputError):
            field = "address" if error.field in _WAYS else error.field
            self._problem = field, error.problem
        else:
            self._problem = "", str(error)
        self._draw()

    def code(self) -> list[str]:
        remote = self.target and self.target.remote
        override = {"target": self._override} if self._override else {}
        return code.for_remote(remote.options | override) if remote else []

    def _keep_watch(self) -> None:
        self._unwatched.set()
        if self.connected and self._way == "tracker" and self._presence.shown:
            self._unwatched = threading.Event()
            watch = partial(self._watch, self._address, self._unwatched)
            threading.Thread(target=watch, name="workbench-keys", daemon=True).start()

    def _watch(self, address: str, stopped: threading.Event) -> None:
        """Keeps asking a tracker for its keys, so that their counts stay fresh."""
        while self._presence.shown:
            try:
                keys, problem = list(tracker.tracker_keys(address)), None
            except WorkbenchError as error:
                keys, problem = [], str(error)
            with parts.LOCK:
                if not stopped.is_set():
                    self._listed(keys, problem)
            if stopped.wait(_WATCH_SECONDS):
                return

    def _act(self, key: str, value: str | None) -> None:
        before, typed = self.target, (value or "").strip()
        if key == _CONNECT:
            self._connect()
        elif key in ("way", "address") and typed != getattr(self, f"_{key}"):
            self._way, self._address = (
                (typed, self._address) if key == "way" else (self._way, typed)
            )
            self._key, self._override = "", "" if before else self._override
            self._forget()
            self.disconnect()
        elif key == "key" and typed != self._key:
            # A tracker's key is kept as the tracker spells it.
            self._key = (value or "") if self._way == "tracker" else typed
            self._override = "" if before else self._override
            self._ask_anew()
        elif key == "target" and typed != self._target_text:
            self._override = typed
            self._ask_anew()
        self._draw()
        if self.target != before:
            self._on_change()

    def _forget(self) -> None:
        self._asking.cancel()
        self.target = self._waiting = self._remark = self._problem = None

    def _ask_anew(self) -> None:
        self._forget()
        if self.connected:
            self._ask()

    def _connect(self) -> None:
        self.disconnect()
        try:
            address = Address.of(self._address, self._way)
        except InputError as error:
            self.complain(error)
            return
        self.connected = self._unchecked = True
        if self._way == "server":
            self._ask()
        else:
            self._waiting = f"Asking the tracker at {address} for its keys…"
            self._keep_watch()

    def _listed(self, keys: list[tracker.Queue], problem: str | None) -> None:
        names = None if problem else [one.key for one in keys]
        known = None if self._keys is None else [one.key for one in self._keys]
        self._keys, self._unreachable = None if problem else keys, problem
        if self._unchecked and (problem or names != known):  # A device may have joined.
            self._asking.cancel()
            self._waiting = self._problem = None
            if names is not None and (self._key or len(names) < 2):
                self._key = self._key or next(iter(names), "")
                self._ask()
        self._draw()

    def _ask(self) -> None:
        given: dict[str, Any] = {self._way: self._address, "key": self._key or None}
        given["target"] = self._override or None
        self._unchecked, self._waiting, self._remark = True, "Asking the device what it is…", None
        self._asking.request(lambda: remote_targets.remote(**given))

    def _noticed(self, text: str) -> None:
        self._waiting = text
        # A wait is over once there is an answer, and advice on the target is not.
        self._remark = self._remark if text.startswith("Waiting") else text
        self._draw()

    def _answered(self, target: Target) -> None:
        before, self.target = self.target, target
        self._unchecked, self._waiting = False, None
        self._draw()
        if target != before:
            self._on_change()

    def _failed(self, error: Exception) -> None:
        self._waiting = self._remark = None
        self.complain(error)

    @property
    def _target_text(self) -> str:
        return self._override or (self.target.tvm if self.target else "")

    def _draw(self) -> None:
        wrong, problem = ("address", self._unreachable)
        if not problem and self._problem:
            wrong, problem = self._problem
        example = f"127.0.0.1:{_PORTS[self._way]}"
        fields = {
            "through": controls.select("way", _WAYS, self._way, called="through"),
            "address": controls.text("address", self._address, example, enter=_CONNECT),
            "key": self._key_control(),
            "": controls.button("Connect", _CONNECT, title="Asks the device what it is"),
            "compile for": controls.text(
                "target", self._target_text, "as the device proposes", called="compile for"
            ),
        }
        wrong = "compile for" if wrong == "target" else wrong
        cells = (
            tag(
                "div",
                tag("div", name, cls="wb-caption"),
                control,
                cls="wb-invalid" if problem and name and name == wrong else None,
                title=_TARGET_HELP if name == "compile for" else None,
            )
            for name, control in fields.items()
        )
        self._row.show(
            tag("div", *cells, cls="wb-remote-fields"),
            tag("div", problem and _sentence(problem), cls="wb-error", role="alert"),
            tag("div", self._said() if self.target or not problem else None, cls="wb-device"),
        )

    def _key_control(self) -> Html:
        if self._way == "server":
            return controls.text("key", self._key, "none", enter=_CONNECT)
        options = {one.key: str(one) for one in self._keys or ()}
        if self._key not in options:
            absent = f"{self._key} (no device)" if self._keys is not None else self._key
            options = {self._key: absent if self._key else "choose…" * bool(options)} | options
        return controls.select("key", options, self._key, enabled=bool(self._keys))

    def _said(self) -> Html:
        if self._waiting:
            return tag("span", self._waiting, cls="wb-muted")
        if self.target is None or self.target.remote is None:
            hint = f"Type the address of {_WAYS[self._way]}, and press Enter. {_HOW_TO_SERVE}"
            if self._address:
                hint = "Choose a key." if self.connected else "Press Enter or Connect."
            return tag("span", _sentence(hint), cls="wb-muted")
        memory = self.target.memory_bytes
        notes = [
            memory and wording.size(memory),
            self.target.tvm if self.target.tvm != self._target_text else None,
            None if self.connected else "as last seen; Connect asks it again",
            self._remark,
        ]
        rest = "".join(f" · {note}" for note in notes if note)
        return join(tag("b", self.target.remote.device), tag("span", rest, cls="wb-muted"))
