"""The live view of `wb.compare`."""

import re
from collections.abc import Callable
from functools import partial

from workbench import notebook
from workbench.charts import convergence_figure, stages_picture
from workbench.comparing import Comparison, answers
from workbench.comparing.record import Form, Record, Text
from workbench.kernels import diff
from workbench.kernels.kernel import LANGUAGES
from workbench.markup import Html, join, table, tag
from workbench.widgets import controls, latest, parts, plot
from workbench.widgets.code_view import CodeView
from workbench.widgets.latest import Latest
from workbench.widgets.outputs import Outputs

_SHOWN = {"loops": "Loops", "schedule": "Schedule", "tir": "TIR", "kernel": "Kernel"}


class _View:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison, self._record = comparison, comparison.record
        self._chosen = {"show": "loops"}
        self._stopping = False
        self._drawn: int | None = None
        self._diffed: object = None
        self._diffs = Latest[Callable[[], None]](lambda show: show(), lambda _: None)
        self._top, self._picker = parts.Clickable(self._act), parts.Clickable(self._act)
        self._chart, self._source = plot.Plot("convergence", True), CodeView()
        self._bottom = parts.Clickable(self._act)
        style = parts.Text("wb-hidden")
        style.show(tag("style", Html(parts.static("comparison.css"))))
        body = self._top, self._chart, self._picker, self._source, self._bottom
        self.widget = parts.Root(style, parts.column(*body, cls="wb-comparison"))

    def draw(self) -> None:
        record = self._record
        if self._drawn == (version := record.version):
            return
        self._drawn = version
        tuning = (_speed(record), _convergence(record)) if record.tuned else ()
        self._top.show(_status(record, self._stopping), _sameness(record), *tuning)
        self._chart.show(convergence_figure.spec(record))
        self._bottom.show(_stages(record), _failures(record))
        self._draw_diff()

    def _draw_diff(self) -> None:
        forms = [form for form in self._record.tuned if form.texts]
        if len(forms) < 2:
            return
        names = [form.name for form in sorted(forms, key=lambda form: form.seconds or 0)]
        chosen = {"left": names[0], "right": names[1]} | self._chosen
        titles, options = (chosen["left"], chosen["right"]), {f.name: f.name for f in forms}
        left, right = self._comparison.texts(*titles, chosen["show"])
        self._picker.show(
            controls.bar(
                controls.select("left", options, titles[0], "The best of"),
                controls.select("right", options, titles[1], "against"),
                controls.toggles("show", _SHOWN, chosen["show"]),
                tag("span", _remark(left, right, chosen["show"]), cls="wb-muted"),
            )
        )
        if self._diffed != (wanted := (left, right, titles)):
            self._diffed, self._source.stale = wanted, True

            def prepare() -> Callable[[], None]:
                diff.aligned(left.text, right.text)  # Remembered, and so not done under the lock.
                return partial(
                    self._source.compare, left.text, right.text, left.language, titles=titles
                )

            self._diffs.request(prepare)

    def _act(self, key: str, value: str | None) -> None:
        if key == "stop":
            self._stopping = True
            self._comparison.stop()
        elif value in (_SHOWN if key == "show" else self._comparison.forms):
            self._chosen[key] = str(value)
        self._drawn = None
        self.draw()


def _remark(left: Text, right: Text, show: str) -> str:
    if left.text == right.text:
        return "They are the same."
    if show != "tir" and left.language == "tir":
        return "A template's schedule is shown as TIR."
    return LANGUAGES[left.language] if show == "kernel" else ""


def show_comparison(comparison: Comparison) -> None:
    if notebook.shell() is None:
        print(comparison)
        return
    with parts.LOCK:
        view = _View(comparison)
        view.draw()
    outputs = Outputs(lambda: str(comparison))
    outputs.drawn(working=comparison.record.running)
    outputs.display(view.widget)

    def redraw(ended: bool) -> bool:
        view.draw()
        outputs.drawn(working=not ended)
        return not outputs.gone

    latest.keep_up(comparison.job.idle, redraw)


# The comparison's answers as HTML.

_SAME, _FASTEST, _CONVERGE, _STAGES = (tag("h4", question) for question in answers.QUESTIONS)


def _status(record: Record, stopping: bool) -> Html:
    badge = tag("span", "Recording", cls="wb-badge") if record.is_recording else None
    said = answers.outcome(record) if record.ranking else f"Comparison {record.state}"
    said = re.sub(r"^(no(?= clear )|only(?= ))", lambda word: word[0].title(), said)
    if record.running:
        said = "Stopping…" if stopping else f"{record.job.activity or 'Starting'}…"
    stop = controls.button("Stop", "stop", enabled=not stopping) if record.running else None
    return join(
        tag(
            "div",
            tag("span", badge, tag("b", said), cls="wb-headline"),
            stop,
            cls="wb-spread",
        ),
        controls.progress(record.fraction_done) if record.running else None,
        parts.muted(answers.caption(record)),
        parts.note(record.problem) if record.problem and record.tuned else None,
    )


def _sameness(record: Record) -> Html:
    def row(form: Form) -> tuple[Html, Html]:
        mark, cls = ("✗", "wb-error") if form.problems else ("✓" if form.standard else "?", None)
        lines = (tag("div", line) for line in answers.findings(form))
        return tag("span", f"{mark} {form.name}", cls=cls), join(*lines)

    noted = [form for form in record.forms if record.checked and answers.findings(form)]
    rows = table(map(row, noted)) if noted else None
    return tag("section", _SAME, tag("p", answers.sameness(record)), rows, cls="wb-named")


def _speed(record: Record) -> Html:
    rows = [(_keyed(record, name), *rest) for name, *rest in answers.time_rows(record)]
    ranking, basis = record.ranking, answers.basis(record)
    spread = f"range of {'seeds' if ranking.over_seeds else 'timings'}" if ranking else ""
    header = ("form", "time", spread, "against the fastest" if ranking else "", "")
    verdict = tag("p", answers.verdict(record))
    return tag("section", _FASTEST, verdict, table(rows, header), basis and parts.muted(basis))


def _keyed(record: Record, name: str) -> Html:
    colour = convergence_figure.colours(record)[name]
    return join(tag("span", "● ", style=f"color:{colour}"), name)


def _convergence(record: Record) -> Html:
    return tag("section", _CONVERGE, tag("p", answers.convergence(record)), cls="wb-curves")


def _stages(record: Record) -> Html | None:
    figures = [
        tag(
            "figure",
            tag("p", tag("b", _keyed(record, form.name)), ": ", answers.fate(form.stages)),
            tag("div", stages_picture.svg(form.stages)),
        )
        for form in record.tuned
        if form.stages
    ]
    grid = tag("div", *figures, cls="wb-figures")
    return tag("section", _STAGES, parts.muted(stages_picture.KEY), grid) if figures else None


def _failures(record: Record) -> Html | None:
    if not (rows := answers.failure_rows(record)):
        return None
    return tag("section", tag("h4", answers.FAILURES), table(rows), cls="wb-named wb-reasons")
