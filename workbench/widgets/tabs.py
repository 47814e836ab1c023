"""The tabs, each named for a question, and the views that answer it."""

from collections.abc import Callable, Collection
from functools import partial

import ipywidgets

from workbench.markup import tag
from workbench.widgets import controls, parts

QUESTIONS = {
    "How fast?": ("Progress", "Trials"),
    "Which knobs?": ("Space", "Explore"),
    "What code?": ("Kernel", "Diff"),
    "Why?": ("Why",),
    "Which is faster?": ("Race", "Bench"),
    "What did I do?": ("Runs", "Python"),
}
_OF_CODE = ("Kernel", "Diff", "Python")


class Tabs(ipywidgets.Tab):
    """Each of `views` gets a holder to fill. `on_turn` is called when another is in `front`."""

    selected_index: int | None

    def __init__(self, views: Collection[str], on_turn: Callable[[], None]) -> None:
        self._views = [[one for one in own if one in views] for own in QUESTIONS.values()]
        self._chosen = [own[0] for own in self._views]
        self._on_turn, self._wants_room = on_turn, False
        self.holders = {view: parts.column() for view in views}
        self._menus = [
            parts.Clickable(partial(self._act, i), "wb-views") for i in range(len(QUESTIONS))
        ]
        tabs = [
            parts.column(menu, *map(self.holders.__getitem__, own))
            for menu, own in zip(self._menus, self._views, strict=True)
        ]
        super().__init__(tabs, titles=list(QUESTIONS), _dom_classes=("wb-tabs",))
        parts.on_change(self, self._turned, "selected_index")
        self._draw()

    @property
    def front(self) -> str:
        return self._chosen[self.selected_index or 0]

    @property
    def is_enlarged(self) -> bool:
        return self._wants_room and self.front in _OF_CODE

    def show_view(self, view: str) -> None:
        place = next(i for i, own in enumerate(self._views) if view in own)
        is_other, self._chosen[place] = self.front != view, view
        if place != self.selected_index:
            self.selected_index = place
        elif is_other:
            self._turned()

    def _act(self, place: int, key: str, view: str | None) -> None:
        if key == "enlarge":
            self._wants_room = not self._wants_room
            self._turned()
        elif view in self._views[place]:
            self.show_view(view)

    def _turned(self) -> None:
        self._draw()
        self._on_turn()

    def _draw(self) -> None:
        parts.set_class(self, "wb-enlarged", self.is_enlarged)
        room = controls.button("Shrink" if self._wants_room else "Enlarge", "enlarge")
        for menu, own, chosen in zip(self._menus, self._views, self._chosen, strict=True):
            names = [
                controls.button(tag("span", one), "view", one, pressed=one == chosen) for one in own
            ]
            shown = [*names, controls.GAP, room] if chosen in _OF_CODE else names
            menu.show(controls.bar(*shown) if len(shown) > 1 else None)
            for view in own:
                parts.set_visible(self.holders[view], view == chosen)
