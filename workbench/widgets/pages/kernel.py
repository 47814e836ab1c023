"""The selected config's code, with what the last turn of a knob changed."""

from workbench.charts import stages_picture
from workbench.errors import InputError
from workbench.kernels import Stage, diff
from workbench.markup import Html, join, tag
from workbench.tasks import kernel_reader
from workbench.widgets import controls, parts
from workbench.widgets.code_view import CodeView
from workbench.widgets.kernel_feed import Arrival
from workbench.widgets.latest import Latest
from workbench.widgets.pages import sources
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
        self._choice = sources.Choice(with_stages=True)
        self._listed: Arrival | None = None
        self._before: Arrival | None = None  # What was listed before a knob was turned.
        self._proof: tuple[Arrival, bool | None] | None = None
        self._said: str | None = None
        self._texts = Latest(self._list, self._say, self._say)
        self._proofs = Latest(self._proved, self._say, self._say)
        self._dice = Latest(state.select, self._say, self._say)
        self._toolbar, self._source = parts.Clickable(self._act), CodeView()
        self._picture = parts.Text("wb-picture", "wb-scroll")
        self.widget = parts.column(self._toolbar, self._source, cls="wb-page")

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
            self._source.clear()
            return
        if self.changed("arrival", arrival):
            self._proofs.cancel()
            related = selection.turned and self._listed and self._listed.task.same_as(arrival.task)
            self._before = self._listed if related else None
        proof = self._proof[1] if self._proof and self._proof[0] is arrival else None
        tidy = self._choice.tidies(arrival)
        self._draw_source(arrival, tidy and proof is not False)
        if tidy and arrival.kernel and self.changed("proof", arrival):
            self._prove(arrival)
        proved = tag("span", "✓ same machine code", cls="wb-muted wb-proof")
        remarks = (self._said, arrival.error, arrival.kernel and arrival.kernel.note)
        index = "" if arrival.index is None else str(arrival.index)
        # A log's configs are numbered among the values that it holds, which would mislead.
        choosers = [
            controls.text("index", index, "config index", called="config index"),
            controls.button("Random", "random", title="A random config that can run"),
        ] * (not self.state.shows_log)
        self._toolbar.show(
            None
            if not arrival.task.has_code
            else controls.bar(
                tag("span", self._choice.html(arrival), proved if tidy and proof else None),
                controls.GAP,
                *choosers,
                controls.button("Untuned", "untuned", title="What TVM builds with no tuning"),
            ),
            *(parts.note(str(text)) for text in remarks if text),
            parts.note(_DIFFERS) if tidy and proof is False else None,
        )

    def _draw_source(self, arrival: Arrival, tidy: bool) -> None:
        language, before = self._choice.language(arrival), self._before
        pictured = language == sources.STAGES
        self.widget.children = [self._toolbar, self._picture if pictured else self._source]
        if not (pictured and arrival.busy):  # The last picture stays until the next has come.
            self._picture.show(
                _stages(arrival.kernel.stages) if pictured and arrival.kernel else None
            )
        has = arrival.has(language)
        early = arrival.texts.get(language)
        if not self.changed("text", arrival, language, tidy, has, early, arrival.error):
            return
        self._texts.cancel()
        if not has:
            if arrival.busy:
                self._source.stale = True
            else:
                self._source.clear()
            return

        def prepare() -> tuple[Arrival, str, str, str | None]:
            text = sources.text(arrival, language, tidy)
            old = sources.text(before, language, tidy) if before and before.has(language) else None
            if old is not None:
                diff.aligned(old, text)  # Remembered, and so not done under the lock.
            return arrival, language, text, old

        self._texts.request(prepare)

    def _list(self, prepared: tuple[Arrival, str, str, str | None]) -> None:
        arrival, language, text, old = prepared
        self._listed = arrival
        config = "untuned" if arrival.index is None else arrival.index
        filename = f"{arrival.task.name}-{config}.{_SUFFIXES.get(language, language)}"
        self._source.show(text, language, filename=filename, before=old, main=arrival.main)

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

    def _say(self, what: object) -> None:
        self._said = str(what)
        self.state.refresh()

    def code(self) -> list[str]:
        if (arrival := self.state.feed.now) is None:
            return []
        tidy, language = self._choice.tidies(arrival), self._choice.language(arrival)
        if language == sources.STAGES:
            return ["stages = kernel.stages", 'print(*stages, sep="\\n")']
        return [
            "listing = kernel.readable" if tidy else f"listing = kernel.text({language!r})",
            'print(*listing.splitlines()[:20], sep="\\n")  # how it begins',
        ]

    def _act(self, key: str, value: str | None) -> None:
        selection, self._said = self.state.selection, None
        if self._choice.take(key, value) or selection is None:
            self.draw()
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
