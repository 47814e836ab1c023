"""Asks whether to install an engine that the form needs, and shows how that goes."""

import threading
from collections.abc import Callable

from workbench import folders
from workbench.engine import installer, interpreters, pins
from workbench.errors import WorkbenchError
from workbench.markup import Html, tag
from workbench.widgets import controls, latest, parts


class InstallPrompt:
    """An install goes on, and stays in view, while the form is used for something else."""

    def __init__(self, on_installed: Callable[[], None]) -> None:
        self._on_installed = on_installed
        self._missing: str | None = None
        self._installing: str | None = None
        self._cancelled = threading.Event()
        self._progress: tuple[str, float] = "", 0.0
        self._failure: str | None = None
        self.widget = parts.Clickable(self._act, "wb-install")

    def ask_for(self, engine: str | None) -> bool:
        """Whether it is missing. None stands for no need."""
        self._missing = None if engine is None or interpreters.is_ready(engine) else engine
        self._draw()
        return self._missing is not None

    def _draw(self) -> None:
        if self._installing:
            self.widget.show(self._under_way(self._installing))
        else:
            self.widget.show(self._question(self._missing) if self._missing else None)

    def _question(self, engine: str) -> Html:
        what = f" It is {interpreters.ENGINES[engine]}, from the apache-tvm package on PyPI."
        title = tag("b", f"The {engine} engine is not installed."), what
        cost = (
            f"It takes {pins.cost()}, once, in ",
            tag("code", str(folders.engines())),
            ". Nothing else changes, and the other tuners work without it.",
        )
        button = controls.button("Retry" if self._failure else "Install", "install")
        failure = parts.note(self._failure) if self._failure else None
        return tag("div", tag("p", *title), tag("p", *cost), failure, controls.bar(button))

    def _under_way(self, engine: str) -> Html:
        (text, share), ending = self._progress, self._cancelled.is_set()
        doing = parts.muted("Cancelling…" if ending else text)
        title = tag("p", tag("b", f"Installing the {engine} engine"), f" · {share:.0%}")
        cancel = controls.bar(controls.button("Cancel", "cancel", enabled=not ending))
        return tag("div", title, controls.progress(share), doing, cancel)

    def _act(self, key: str, _value: str | None) -> None:
        if key == "cancel":
            self._cancelled.set()
        elif self._missing and not self._installing:
            self._installing, self._failure, self._progress = self._missing, None, ("Starting…", 0)
            self._cancelled.clear()
            idle = threading.Event()
            threading.Thread(target=self._install, args=(self._missing, idle), daemon=True).start()
            latest.keep_up(idle, self._redraw)
        self._draw()

    def _install(self, engine: str, idle: threading.Event) -> None:
        def hear(text: str, share: float | None) -> None:
            self._progress = text, share or 0

        try:
            installer.install(engine, hear, self._cancelled.is_set)
        except WorkbenchError as error:
            cause = str(error).replace(installer.RETRY, "Nothing was left behind.")
            self._failure = None if self._cancelled.is_set() else cause
        finally:
            idle.set()

    def _redraw(self, ended: bool) -> bool:
        if ended:
            self._installing = None
            if self._missing and interpreters.is_ready(self._missing):
                self._on_installed()
        self._draw()
        return True
