"""Each knob in words, the selected config's value for it, and how the knobs multiply up."""

from workbench.kernels import nests
from workbench.markup import Html, join, tag
from workbench.runs import columns
from workbench.space import Config, Knob
from workbench.space.knob import spelled
from workbench.space.rule import values_of
from workbench.space.sketch_space import SKETCH
from workbench.tasks import Task
from workbench.widgets import controls, parts
from workbench.widgets.filter_bar import FilterBar
from workbench.widgets.pages.page import Page
from workbench.widgets.selection import Selection
from workbench.widgets.state import State

_ROLES = {
    "block": "A block runs on one SM.",
    "virtual thread": "Virtual threads are strided pieces of work that one thread interleaves.",
    "thread": "A block's threads run together and share its shared memory.",
    "parallel": "The cores share out a parallel loop.",
    "inner": "The inner factor is a run of neighbouring steps.",
}


class SpacePage(Page):
    has_filter_bar = True

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._bar, self._body = FilterBar(state), parts.Clickable(self._act)
        self._condition, self._asking = "", parts.Clickable(self._narrow)
        self.widget = parts.column(
            self._bar.widget, self._body, self._asking, cls="wb-page wb-tall"
        )

    def draw(self) -> None:
        state, selection = self.state, self.state.selection
        self._bar.draw(
            "These are the values that the log holds. Pin one to select its trials."
            if state.shows_log
            else "Pin some knobs, and tune only the others."
        )
        is_open = selection and selection.task.has_code and not state.shows_log
        self._asking.show(self._field(selection.task) if selection and is_open else None)
        if selection is None:
            self._body.show()
        elif self.changed("body", selection, self.state.config, state.filter, state.peers):
            names = {task.label: task.label for task in state.peers}
            picker = controls.toggles("task", names, selection.task.label) if names else None
            self._body.show(controls.bar(picker), self._sketches(selection), self._table(selection))

    def _field(self, task: Task) -> Html:
        names = [*values_of(task.space.knobs, task.space[0])]
        example = "threads >= 64 and registers < 128" if task.target.is_gpu else f"{names[-1]} != 1"
        free = not self.state.busy
        return controls.bar(
            "Only configs where",
            controls.text(
                "condition", self._condition, example, called="a condition", enter="tune"
            ),
            controls.button("Tune those", "tune", enabled=free),
            controls.button("Survey those", "survey", enabled=free) if task.target.is_gpu else None,
        )

    def _narrow(self, key: str, value: str | None) -> None:
        state = self.state
        if key == "condition":
            self._condition = value or ""
            self.draw()
        elif state.task and self._condition.strip() and not state.busy:
            state.start(state.task, [state.within, self._condition], key == "survey")

    def _sketches(self, selection: Selection) -> Html | None:
        if not selection.task.sketches:
            return None
        config, texts = self.state.config, selection.task.sketches
        used = config.get(SKETCH, 0) if config else None
        # Loop nests fit side by side, and lines of Python do not.
        stacked = "loops" not in selection.task.schedule_languages

        def sketch(number: int, text: str) -> Html:
            title = tag("b", f"Sketch {number}"), " · selected" * (number == used)
            current = "true" if number == used else None
            lines = tag("pre", nests.folded(text))
            if not stacked:
                return tag("div", tag("p", *title), lines, aria_current=current)
            shown = "" if number == (used or 0) else None
            return tag("details", tag("summary", *title), lines, aria_current=current, open=shown)

        count = "one sketch" if len(texts) == 1 else f"{len(texts)} sketches"
        who = selection.task.backend.title
        title = tag("summary", f"{who} starts from {count}; the knobs below fill in the rest")
        boxes = tag(
            "div",
            *(sketch(*pair) for pair in enumerate(texts)),
            cls="wb-stacked" if stacked else None,
        )
        return tag("details", title, boxes, cls="wb-sketches", open="")

    def _table(self, selection: Selection) -> Html:
        space, config = selection.task.space, self.state.config
        heads = ("knob", "what it does", selection.title, "choices", "")
        unused = space.unused(config) if config else set()
        rows = (self._row(knob, config, knob.name in unused) for knob in space.knobs)
        roles = {part for knob in space.knobs if knob.kind == "split" for part in knob.parts}
        key = " ".join(text for role, text in _ROLES.items() if role in roles)
        return join(
            controls.table(rows, heads, cls="wb-table wb-space"),
            None if self.state.shows_log else space.product(),
            parts.muted(f"A split's factors multiply up to its loop; -1 is whatever is left. {key}")
            if roles
            else None,
        )

    def _row(self, knob: Knob, config: Config | None, unused: bool) -> Html:
        value, pin = None, None
        if unused:
            value = join("not used by this sketch")
        elif config and knob.name in config:
            raw, words = spelled(config[knob.name]), knob.explain(config[knob.name])
            value = join(tag("code", raw), tag("div", words) if words != raw else None)
            pinned = columns.name_of(knob) in self.state.filter.where
            pin = (
                controls.button("Pin", "pin", knob.name, pressed=pinned) if knob.size > 1 else None
            )
        cells = controls.cells(tag("b", knob.name), knob.meaning, value, knob.listing(), pin)
        return tag("tr", *cells, cls="wb-muted" if unused else None)

    def _act(self, key: str, name: str | None) -> None:
        state, selection, config = self.state, self.state.selection, self.state.config
        if key == "task":
            state.select_task(next(task for task in state.peers if task.label == name))
        elif selection and config:
            space = selection.task.space
            column = columns.name_of(next(knob for knob in space.knobs if knob.name == name))
            if column in state.filter.where:
                state.set_filter(state.filter.without(column))
            else:
                state.require({column: [space.closest(config)[name or ""]]}, state.task)
