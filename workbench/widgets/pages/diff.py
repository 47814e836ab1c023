"""Two configs side by side: their knobs, their figures and their code."""

from collections.abc import Callable, Mapping
from functools import partial

from workbench import wording
from workbench.kernels import diff
from workbench.markup import Html, tag
from workbench.runs import bottleneck, replay
from workbench.widgets import code, controls, parts
from workbench.widgets.code_view import CodeView
from workbench.widgets.kernel_feed import Arrival, KernelFeed
from workbench.widgets.latest import Latest
from workbench.widgets.pages import sources
from workbench.widgets.pages.page import Page
from workbench.widgets.selection import Selection
from workbench.widgets.state import State


class DiffPage(Page):
    """The right side is the selection. The left is the best, or else untuned, until one is kept."""

    needs_kernel = True

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._kept: Selection | None = None
        self._choice, self._feed = sources.Choice(), KernelFeed(state.refresh)
        self._texts = Latest[Callable[[], None]](lambda show: show(), self._say, self._say)
        self._top, self._source = parts.Clickable(self._act), CodeView()
        self.widget = parts.column(self._top, self._source, cls="wb-page wb-tall wb-diff")

    @property
    def _left(self) -> Selection | None:
        state, right = self.state, self.state.selection
        task = right.task if right else None
        subject = task and (task.op or task.args, task.target)
        if self.changed("subject", state.run and replay.original(state.run), subject):
            self._kept = None
        if self._kept and not state.knows(self._kept.task):
            self._kept = None
        if self._kept or right is None:
            return self._kept and state.in_step(self._kept)
        return self._best(right) or Selection(right.task)

    def _best(self, right: Selection) -> Selection | None:
        """The best that it competes with, unless it is that itself."""
        state = self.state
        leader = state.run.history.leader_for(right.task) if state.run else None
        if state.shows_log and leader and leader.task is not right.task:
            return None  # Another task's kernel is no comparison.
        return Selection.of(leader) if leader and leader.number != right.trial else None

    def draw(self) -> None:
        left, right = self._left, self.state.selection
        if self.changed("selection", right):
            self._said = None
        self._feed.ask(left)
        a, b = self._feed.now, self.state.feed.now
        if not (left and right and a and b):
            self._texts.cancel()
            self._top.show()
            self._source.clear()
            return
        titles = left.title, right.title
        figures = [self._figures(*side) for side in ((left, a), (right, b))]
        one, other = self._feed.analysed(), self.state.feed.analysed()
        if one and other:
            figures[0] |= bottleneck.brief(a.task, one, self.state.trial_of(left))
            figures[1] |= bottleneck.brief(b.task, other, self.state.trial_of(right))
        if (slow := self._seconds(left)) and (quick := self._seconds(right)) and slow != quick:
            word = "faster" if quick < slow else "slower"
            ratio = max(slow / quick, quick / slow)
            figures[1]["time"] += f", {ratio:,.{0 if ratio >= 10 else 2}f}× {word}"
        self._top.show(
            controls.bar(
                self._picker("left", left), self._picker("right", right), self._buttons(right)
            ),
            tag("div", parts.note(self._said) if self._said else None),
            tag(
                "div",
                _table(titles, _knobs(a), _knobs(b)),
                _table(titles, *figures),
                cls="wb-halves",
            ),
            controls.bar(self._choice.html(b)),
            *(parts.note(error) for error in dict.fromkeys((a.error, b.error)) if error),
        )
        self._draw_source(a, b, titles)

    def _picker(self, name: str, selection: Selection) -> Html | None:
        typed = "" if selection.trial is None else str(selection.trial)
        box = controls.text(name, typed, selection.title.lower(), called=f"{name}: trial")
        return tag("label", f"{name}: trial", box) if self.state.run else None

    def _buttons(self, right: Selection) -> Html:
        return tag(
            "span",
            controls.button("Keep on the left", "keep", title="Then pick or turn another config"),
            controls.button(
                "Against the best",
                "best",
                title="Compares with the best trial, and the best with untuned",
                enabled=self._kept is not None,
            )
            if self.state.run and self.state.run.history.leader_for(right.task)
            else None,
            controls.button("Against untuned", "untuned"),
            controls.button("Swap", "swap"),
        )

    def _seconds(self, selection: Selection) -> float | None:
        if trial := self.state.trial_of(selection):
            return trial.seconds
        run = self.state.run
        if run is None or selection.index is not None:
            return None
        if run.model:
            own = (one for one in run.model.layers if one.untuned_task.same_as(selection.task))
            return next((one.untuned_seconds for one in own), None)
        untuned = run.history.untuned_task
        return run.untuned_seconds if untuned and untuned.same_as(selection.task) else None

    def _figures(self, selection: Selection, arrival: Arrival) -> dict[str, str]:
        trial, seconds = self.state.trial_of(selection), self._seconds(selection)
        unmeasured = trial.state.label if trial and trial.failed else "not measured"
        launch = arrival.kernel.main_launch if arrival.kernel else None
        figures = {
            name: text.split(" per ")[0]
            for name, text in (launch.figures() if launch else {}).items()
        }
        problem = {"cannot run": arrival.problem} if arrival.problem else {}
        return {"time": wording.duration(seconds) if seconds else unmeasured, **figures, **problem}

    def _draw_source(self, a: Arrival, b: Arrival, titles: tuple[str, str]) -> None:
        language, tidy = self._choice.language(b), self._choice.tidies(b)
        # An untuned kernel may have no schedule, and then every line of the other's is new.
        ready = all(side.has(language) or not side.busy for side in (a, b))
        early = [side.texts.get(language) for side in (a, b)]
        if not self.changed("text", a, b, language, tidy, ready, early, titles):
            return
        self._texts.cancel()
        self._source.stale = True

        def prepare() -> Callable[[], None]:
            left, right = (
                sources.text(side, language, tidy) if side.has(language) else "" for side in (a, b)
            )
            diff.aligned(left, right)  # Remembered, and so not done under the lock.
            return partial(self._source.compare, left, right, language, titles=titles, main=b.main)

        if ready and not (a.has(language) or b.has(language)):
            self._source.clear()
        elif ready:
            self._texts.request(prepare)

    def catch_up(self, wait: bool) -> None:
        (self._feed.read if wait else self._feed.ask)(self._left)

    def code(self) -> list[str]:
        if (left := self._left) is None:
            return []
        if lacking := code.without_kernel(left, self._feed.now):
            return [lacking]
        return [f"other = {code.kernel(self.state.run, left)}", "changes = other.diff(kernel)"]

    def _act(self, key: str, value: str | None) -> None:
        state, left, right = self.state, self._left, self.state.selection
        self._said = None
        if self._choice.take(key, value) or right is None:
            pass
        elif key in ("left", "right"):
            self._go_to_trial(key, (value or "").replace(",", "").strip())
        elif key == "best":
            self._kept = None
        else:
            self._kept = Selection(right.task) if key == "untuned" else right
            if key == "swap":
                state.select(left)
        state.refresh()

    def _go_to_trial(self, side: str, typed: str) -> None:
        trials = self.state.run.trials if self.state.run else []
        if not (typed.isdecimal() and len(typed) < 12 and int(typed) < len(trials)):
            last = len(trials) - 1
            self._said = f"{wording.quoted(typed)} is not a trial; they go from 0 to {last:,}."
        elif side == "left":
            self._kept = Selection.of(trials[int(typed)])
        else:
            self._kept = self._left
            self.state.pick_trial(typed)


def _knobs(arrival: Arrival) -> dict[str, str]:
    config: Mapping[str, object] = arrival.config or {}
    unused = arrival.task.space.unused(config)
    return {"task": arrival.task.label} | {
        knob.name: knob.brief(config[knob.name])
        for knob in arrival.task.space.knobs
        if knob.name in config and knob.name not in unused
    }


def _table(titles: tuple[str, str], left: Mapping[str, str], right: Mapping[str, str]) -> Html:
    def row(name: str) -> Html:
        values = left.get(name, ""), right.get(name, "")
        cells = controls.cells(name, *values)
        return tag("tr", *cells, cls="wb-differs" if values[0] != values[1] else None)

    names = [name for name in {**left, **right} if name != "task" or left[name] != right[name]]
    return controls.table(map(row, names), ("", *titles))
