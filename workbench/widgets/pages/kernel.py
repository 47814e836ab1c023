"""The selected config's code, with what the last turn of a knob changed."""

from collections.abc import Callable
from functools import partial

from workbench.charts import stages_picture
from workbench.errors import InputError
from workbench.exporting import editing
from workbench.kernels import Stage, diff
from workbench.markup import Html, join, tag
from workbench.tasks import kernel_reader
from workbench.widgets import code, controls, parts
from workbench.widgets.code_view import CodeView
from workbench.widgets.kernel_feed import ANALYSING, Arrival
from workbench.widgets.latest import Latest
from workbench.widgets.pages import accesses, sources
from workbench.widgets.pages.page import Page
from workbench.widgets.selection import LOOKING, Selection, random_valid
from workbench.widgets.state import State

_SUFFIXES = {
    "cuda": "cu",
    "opencl": "cl",
    "tir": "py",
    "asm": "s",
    "llvm": "ll",
    "python": "schedule.py",
    "loops": "txt",
    sources.EDIT: "py",
}
_HINTS = {
    sources.LINKED: "Click a line to find it in the other two. Point at an opcode for its meaning.",
    sources.EDIT: "Copy this into a cell: it is the kernel as CUDA of your own, with its check.",
}
_CODE = {
    sources.STAGES: ["stages = kernel.stages", 'print(*stages, sep="\\n")'],
    sources.ACCESSES: ["accesses = kernel.accesses.grouped()", 'print(*accesses, sep="\\n")'],
    sources.LINKED: ['origins = kernel.lines("sass")  # for each line of SASS, its line of CUDA'],
}
_DIFFERS = "The readable source would compile differently here, so this is the exact one."


def _stages(stages: tuple[Stage, ...]) -> Html:
    return join(
        stages_picture.svg(stages), parts.muted(stages_picture.KEY), stages_picture.details(stages)
    )


class KernelPage(Page):
    needs_kernel = True

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._choice = sources.Choice(with_views=True)
        self._listed: Arrival | None = None
        self._before: Arrival | None = None  # What was listed before a knob was turned.
        self._proof: tuple[Arrival, bool | None] | None = None
        self._texts = Latest(self._list, self._say, self._say)
        self._proofs = Latest(self._proved, self._say, self._say)
        self._dice = Latest(state.select, self._say, self._say)
        self._toolbar, self._source = parts.Clickable(self._act), CodeView()
        self._picture, self._accesses = parts.Text("wb-picture", "wb-scroll"), accesses.AccessView()
        self._mix = parts.Text()
        self.widget = parts.column(self._toolbar, self._source, cls="wb-page")

    @property
    def has_side(self) -> bool:  # type: ignore[override]
        arrival = self.state.feed.now
        return not (arrival and self._choice.language(arrival) == sources.LINKED)

    def draw(self) -> None:
        selection, arrival = self.state.selection, self.state.feed.now
        if self.changed("selection", selection):
            self._dice.cancel()
            self._said = None
        if selection is None or arrival is None:
            self._texts.cancel()
            self._stamps.pop("text", None)
            self._toolbar.show()
            self._picture.show()
            self._mix.show()
            self._accesses.widget.show()
            self._source.clear()
            return
        if self.changed("arrival", arrival):
            self._proofs.cancel()
            related = selection.turned and self._listed and self._listed.task.same_as(arrival.task)
            self._before = self._listed if related else None
        proof = self._proof[1] if self._proof and self._proof[0] is arrival else None
        tidy = self._choice.tidies(arrival)
        self._draw_view(arrival, tidy and proof is not False)
        if tidy and arrival.kernel and self.changed("proof", arrival):
            self._prove(arrival)
        proved = tag("span", "✓ same machine code", cls="wb-muted wb-proof")
        remarks = (self._said, arrival.error, arrival.kernel and arrival.kernel.note)
        hint = _HINTS.get(language := self._choice.language(arrival))
        if language == sources.EDIT and self._source.stale and not any(remarks):
            hint = "Writing this kernel out, with its check…"
        index = "" if arrival.index is None else str(arrival.index)
        # A log's configs are numbered among the values that it holds, which would mislead.
        choosers = [
            tag("label", "config ", controls.text("index", index, "index", called="config index")),
            controls.button("Random", "random", title="A random config that can run"),
        ] * (not self.state.shows_log)
        if arrival.task.is_generated:
            choosers.append(controls.button("Untuned", "untuned", title="This task with no tuning"))
        self._toolbar.show(
            None
            if not arrival.task.has_code
            else controls.bar(
                tag("span", self._choice.html(arrival), proved if tidy and proof else None),
                controls.GAP,
                tag("span", *choosers),  # They wrap together.
            ),
            *(parts.note(str(text)) for text in remarks if text),
            parts.note(_DIFFERS) if tidy and proof is False else None,
            parts.muted(hint) if hint else None,
        )

    def _draw_view(self, arrival: Arrival, tidy: bool) -> None:
        language = self._choice.language(arrival)
        is_of_machine = language in ("sass", sources.LINKED, sources.ACCESSES)
        analysed = self.state.feed.analysed() if is_of_machine or language == "cuda" else None
        if is_of_machine and arrival.kernel:
            lacking = arrival.analysis or "This kernel has no machine code to read."
            self._mix.show(accesses.main_loop(analysed) if analysed else parts.muted(lacking))
        elif arrival.error:
            self._mix.show()
        views = {sources.STAGES: self._picture, sources.ACCESSES: self._accesses.widget}
        below = [self._mix] * is_of_machine
        self.widget.children = [self._toolbar, views.get(language, self._source), *below]
        is_analysing = is_of_machine and arrival.analysis == ANALYSING and not analysed
        is_coming = arrival.busy or is_analysing
        # The last picture stays until the next has come.
        parts.set_class(self.widget, "wb-coming", is_coming and language in views)
        if language not in views:
            self._draw_source(arrival, language, tidy)
            if analysed and self._listed is arrival and self.changed("marks", arrival):
                marked = "cuda" if language == sources.LINKED else language
                self._source.marks = {
                    str(at): why for at, why in accesses.marks(analysed, marked).items()
                }
        elif analysed:
            self._accesses.show(analysed)
        elif not is_coming or (arrival.kernel and language == sources.STAGES):
            self._picture.show(_stages(arrival.kernel.stages) if arrival.kernel else None)
            self._accesses.widget.show()

    def _draw_source(self, arrival: Arrival, language: str, tidy: bool) -> None:
        kernel, before, early = arrival.kernel, self._before, arrival.texts.get(language)
        has = {
            sources.LINKED: kernel is not None and kernel.has_machine_code,
            sources.EDIT: kernel is not None and not kernel.problem,
        }.get(language, arrival.has(language))
        if not self.changed("text", arrival, language, tidy, has, early, arrival.error):
            return
        self._texts.cancel()
        if not (has or arrival.busy):
            self._source.clear()
            return
        if language == sources.EDIT:  # It takes seconds, too long to show the last text greyed.
            self._source.clear()
        self._source.stale = True
        config = "untuned" if arrival.index is None else arrival.index
        filename = f"{arrival.task.name}-{config}.{_SUFFIXES.get(language, language)}"

        def prepare() -> tuple[Arrival, Callable[[], None]]:
            """What takes long is done here, and not under the lock."""
            if kernel and language == sources.LINKED:
                kernel.listing("sass")
                return arrival, partial(self._source.link, kernel.readable, kernel)
            if language == sources.EDIT:
                cell = editing.cell(arrival.task, arrival.index, code.lone_task(arrival.task))
                return arrival, partial(self._source.show, cell, "python", filename=filename)
            text = sources.text(arrival, language, tidy)
            old = sources.text(before, language, tidy) if before and before.has(language) else None
            if old is not None:
                diff.aligned(old, text)  # It is remembered.
            show = partial(self._source.show, text, language, filename=filename, before=old)
            for_reading = tidy and language == "cuda"
            return arrival, partial(show, main=arrival.main, for_reading=for_reading)

        if has:
            self._texts.request(prepare)

    def _list(self, prepared: tuple[Arrival, Callable[[], None]]) -> None:
        self._listed, show = prepared
        show()
        self._stamps.pop("marks", None)
        self.draw()

    def _prove(self, arrival: Arrival) -> None:
        def prove() -> tuple[Arrival, bool | None]:
            if arrival.kernel is None or not arrival.has("cuda"):
                return arrival, None
            tidied = sources.text(arrival, "cuda", True)
            return arrival, kernel_reader.compiles_alike(arrival.task, arrival.kernel, tidied)

        self._proofs.request(prove)

    def _proved(self, proof: tuple[Arrival, bool | None]) -> None:
        self._proof = proof
        self.state.refresh()

    def code(self) -> list[str]:
        if (arrival := self.state.feed.now) is None:
            return []
        tidy, language = self._choice.tidies(arrival), self._choice.language(arrival)
        if language == sources.EDIT:
            return [f"# wb.edit({code.task_and_config(arrival)}) writes the next cell"]
        if language in _CODE:
            is_unread = arrival.kernel and not arrival.kernel.has_machine_code
            return [] if is_unread and language != sources.STAGES else _CODE[language]
        return [
            "listing = kernel.readable" if tidy else f"listing = kernel.text({language!r})",
            'print(*listing.splitlines()[:20], sep="\\n")  # how it begins',
        ]

    def _act(self, key: str, value: str | None) -> None:
        selection, self._said = self.state.selection, None
        if self._choice.take(key, value) or selection is None:
            self.state.refresh()
        elif key == "random":
            self._say(LOOKING)
            self._dice.request(lambda: random_valid(selection.task))
        elif key == "untuned":
            self.state.select(Selection(selection.task))
        elif typed := (value or "").replace(",", "").strip():
            try:
                config = selection.task.space[int(typed) if typed.isdecimal() else typed]  # type: ignore[index]
                self.state.select(Selection(selection.task, config.index))
            except InputError as error:
                self._say(error.problem)
