"""The selected config's code, in each language that it has."""

from collections.abc import Callable

import ipywidgets

from workbench.errors import InputError, InvalidConfigError, UnavailableError
from workbench.kernels import Kernel, highlight
from workbench.kernels.kernel import LANGUAGES
from workbench.tasks import Task
from workbench.widgets import parts
from workbench.widgets.latest import Latest
from workbench.widgets.selection import Selection

_RANDOM_TRIES = 100


def _random_valid(task: Task) -> Selection:
    for config in task.space.sample(_RANDOM_TRIES):
        try:
            task.kernel(config)
        except InvalidConfigError:
            continue
        return Selection(task, config.index)
    raise InvalidConfigError(f"None of {_RANDOM_TRIES} random configs can run.")


class KernelView:
    def __init__(self, select: Callable[[Selection], None], on_kernel: Callable[[], None]) -> None:
        self.kernel: Kernel | None = None
        self.busy = False
        self._select, self._on_kernel = select, on_kernel
        self._selection: Selection | None = None
        self._requested: tuple[Task, int | None] | None = None
        self._updating = False
        self._languages = ipywidgets.ToggleButtons()
        self._index = ipywidgets.Text(
            placeholder="config index", continuous_update=False, layout={"width": "104px"}
        )
        self._message, self._listing = parts.Text(), parts.Text("wb-listing")
        self._kernels = Latest(self._arrived, self._never_arrived, self._wait)
        self._dice = Latest(select, self._failed, self._wait)
        controls = parts.row(
            self._languages,
            ipywidgets.Box(layout={"flex": "1"}),
            self._index,
            parts.button("Random", self._roll, tooltip="A random config that can run"),
            parts.button("Untuned", lambda: self._go(None), tooltip="TVM's fallback config"),
        )
        self.widget = parts.column(controls, self._message, self._listing, cls="wb-fill")
        parts.on_change(self._languages, lambda: None if self._updating else self._list())
        parts.on_change(self._index, lambda: None if self._updating else self._go_to_typed())

    def show(self, selection: Selection | None, wanted: bool) -> None:
        """Generating code takes a core for a moment, so it waits until the code is `wanted`."""
        key = (selection.task, selection.index) if selection else None
        if selection != self._selection:
            self._selection = selection
            self._dice.cancel()
            self._quietly(self._index, value="" if key is None or key[1] is None else str(key[1]))
        if key != self._requested:
            self._kernels.cancel()
            self.kernel = self._requested = None
            self.busy = bool(key and wanted)
            self._listing.show()
            self._message.show()
            if key and wanted:
                self._requested = task, index = key
                self._wait("Generating the code…")
                self._kernels.request(lambda: task.kernel(index, check=False))

    def _quietly(self, widget: ipywidgets.Widget, **traits: object) -> None:
        self._updating = True
        for name, value in traits.items():
            setattr(widget, name, value)
        self._updating = False

    def _go(self, index: int | None) -> None:
        if self._selection:
            self._select(Selection(self._selection.task, index))

    def _go_to_typed(self) -> None:
        text = self._index.value.replace(",", "").strip()
        if self._selection and text:
            try:
                self._go(self._selection.task.space[int(text) if text.isdecimal() else text].index)
            except InputError as error:
                self._message.show(parts.note(error.problem))

    def _roll(self) -> None:
        if selection := self._selection:
            self._wait("Looking for a config that can run…")
            self._dice.request(lambda: _random_valid(selection.task))

    def _wait(self, text: str) -> None:
        self._message.show(parts.muted(text))

    def _failed(self, error: Exception) -> None:
        self._message.show(parts.note(str(error)))

    def _never_arrived(self, error: Exception) -> None:
        self.busy = False
        self._failed(error)
        self._on_kernel()

    def _arrived(self, kernel: Kernel) -> None:
        self.kernel, self.busy = kernel, False
        options = tuple((LANGUAGES[language], language) for language in kernel.languages)
        if options != self._languages.options:
            self._quietly(self._languages, options=options, value=options[0][1])
        self._list()
        self._on_kernel()

    def _list(self) -> None:
        if self.kernel is None:
            return
        problem = self.kernel.problem and f"This config cannot run: {self.kernel.problem}"
        self._message.show(*(parts.note(text) for text in (problem, self.kernel.note) if text))
        try:
            language = self._languages.value
            self._listing.show(highlight.listing(self.kernel.text(language), language))
        except UnavailableError as error:
            self._failed(error)
