"""The lines above the tabs: the best so far, how far the run is, and the button for a report."""

import threading

import anywidget

from workbench.charts import report
from workbench.errors import WorkbenchError
from workbench.markup import Html, join, tag
from workbench.runs import Run, summary
from workbench.widgets import controls, parts
from workbench.widgets.state import State

_OTHER_SUBJECT = "This run is for another op or target than the form now shows."


class _Download(anywidget.AnyWidget):
    _esm = parts.static("download.js")


class Status:
    def __init__(self, state: State) -> None:
        self._state = state
        self._reporting = False
        self._download: _Download | None = None
        self._failure: tuple[Run, str] | None = None
        self.widget = parts.Clickable(self._report, "wb-grow")

    def draw(self, fits_form: bool) -> None:
        run, failure = self._state.run, self._failure
        if run and self._download is None:
            self._download = _Download()  # Ahead of any click, so that the browser is listening.
        label = "Making the report…" if self._reporting else "Report"
        title = "Downloads this run as one HTML file that opens offline"
        button = controls.button(label, "report", title=title, enabled=not self._reporting)
        self.widget.show(
            run and lines(run, button if run._history.trials else None),
            parts.note(_OTHER_SUBJECT) if run and not fits_form else None,
            parts.note(failure[1]) if failure and failure[0] is run else None,
        )

    def _report(self, _key: str, _value: str | None) -> None:
        if (run := self._state.run) and not self._reporting:
            self._reporting, self._failure = True, None
            threading.Thread(target=self._send, args=(run, self._download), daemon=True).start()
            self._state.refresh()

    def _send(self, run: Run, download: _Download) -> None:
        try:
            page = report.html(run).encode()
            parts.locked(
                download.send, {"name": f"{run.folder.name if run.folder else 'run'}.html"}, [page]
            )
        except WorkbenchError as error:
            self._failure = run, str(error)
        finally:
            self._reporting = False
            parts.locked(self._state.refresh)


def lines(run: Run, button: Html | None = None) -> Html:
    nothing_yet = "no sample yet" if run.is_survey else "no time yet"
    first, *rest = summary.headline(run) or [nothing_yet if run.running else "no valid trial"]
    badge = tag("span", "Recording", cls="wb-badge") if run.is_recording else None
    headline = tag("p", badge, tag("b", first), *(f" · {one}" for one in rest), cls="wb-headline")
    counts = tag("span", summary.status(run), cls="wb-status")
    done = summary.fraction_done(run)
    bar = tag("div", style=f"width:{done:.1%}")
    return join(
        tag("div", headline, button, cls="wb-controls wb-top"),
        tag("div", bar, cls="wb-bar", role="progressbar", aria_valuenow=round(100 * done)),
        tag("div", counts, tag("span", summary.caption(run), cls="wb-muted"), cls="wb-spread"),
        parts.note(run.problem) if run.problem else None,
        *map(parts.note, run.model.notes if run.model else ()),
    )
