from abc import ABC, abstractmethod

import ipywidgets

from workbench.widgets.state import State


class Page(ABC):
    needs_kernel = False
    has_side = True
    widget: ipywidgets.Widget

    def __init__(self, state: State) -> None:
        self.state = state
        self._stamps: dict[str, object] = {}
        self._said: str | None = None  # A note on what the user last asked for.

    @abstractmethod
    def draw(self) -> None:
        """Brings the page up to date with the state."""

    def opened(self) -> None:  # noqa: B027 - most pages have nothing to do.
        """It has come to the front."""

    @property
    def has_filter_bar(self) -> bool:
        """Whether it shows the selection's chips itself. If not, they stand above it."""
        return False

    def catch_up(self, wait: bool) -> None:  # noqa: B027
        """Asks for what `code` needs, which a page that is not in front has not done."""

    def code(self) -> list[str]:
        """Python for what it would show now, given `shown` and `selected`.

        A page that `needs_kernel` is asked only where there is a `kernel`.
        """
        return []

    def changed(self, part: str, *stamp: object) -> bool:
        """Whether a part that takes long to draw was last drawn from something else."""
        same = self._stamps.get(part) == stamp
        self._stamps[part] = stamp
        return not same

    def _say(self, what: object) -> None:
        self._said = str(what)
        self.state.refresh()
