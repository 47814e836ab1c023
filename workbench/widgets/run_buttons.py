"""What can be done with a run: Resume, Replay, Export and Report."""

import itertools
import math
import threading
from collections.abc import Callable
from pathlib import Path

import anywidget

from workbench import exporting, notices
from workbench.charts import report
from workbench.errors import InputError, WorkbenchError
from workbench.kernels import highlight
from workbench.markup import Html, join, tag
from workbench.models import kept
from workbench.runs import Run, replay
from workbench.tuning import resumption
from workbench.widgets import controls, parts
from workbench.widgets.state import State

EXPORTS = "workbench-exports"
_HELP = {
    "Resume": "Continues with the rest of its budget, or a new one as large, and repeats no config",
    "Replay": "Plays this run as a recording",
    "End the replay": "Goes back to the run itself",
    "Export": f"Writes the best build to {EXPORTS}/, with C++ and Python that call it",
    "Report": "Downloads this run as one HTML file that opens offline",
}
_RESUMED = "Resumed with the run's own tuner and budget, not the form's."


class _Download(anywidget.AnyWidget):
    _esm = parts.module("download")


class RunButtons:
    def __init__(self, state: State) -> None:
        self._state = state
        self._working: str | None = None  # The key of the button whose work is going on.
        self._said: tuple[Run, Html] | None = None
        # Ahead of any click, so that the browser is listening.
        self.download = _Download(layout=parts.plain_layout(), _dom_classes=("wb-hidden",))

    def outcome(self, run: Run) -> Html | None:
        """Of the last press."""
        return self._said[1] if self._said and self._said[0] is run else None

    def _offered(self, run: Run) -> list[str]:
        ended, tried = run.job.idle.is_set() and not self._state.busy, bool(run.history.trials)
        best = run.history.best
        offered = {
            "Resume": ended and resumption.obstacle(run) is None and run.tasks[0].has_code,
            "Replay": ended and tried and not run.is_recording,
            "End the replay": _original(run) is not None,
            "Export": ended
            and (_has_model(run) or (best is not None and best.task.has_code and not run.model)),
            "Report": tried,
        }
        return [key for key, shown in offered.items() if shown]

    def html(self, run: Run) -> Html:
        def button(key: str) -> Html:
            label = f"{key}…" if key == self._working else key
            return controls.button(label, key, title=_HELP[key], enabled=self._working is None)

        return tag("span", *map(button, self._offered(run)))

    def press(self, key: str, _value: str | None) -> None:
        """A click may be for a button that has gone since, as the second of a double click is."""
        if key == "close":
            self._said = None
            self._state.refresh()
            return
        if (run := self._state.run) is None or self._working or key not in self._offered(run):
            return
        self._said = None
        if key == "Resume":
            self._resume(run)
            return
        work = {"Report": self._send_report, "Export": _export}.get(key, self._replay)
        self._working = key
        threading.Thread(target=self._see_through, args=(work, run), daemon=True).start()
        self._state.refresh()

    def _see_through(self, work: Callable[[Run], Html | None], run: Run) -> None:
        try:
            self._said = (run, said) if (said := work(run)) else None
        except WorkbenchError as error:
            self._refused(run, error)
        finally:
            self._working = None
            parts.locked(self._state.refresh)

    def _refused(self, run: Run, error: WorkbenchError) -> None:
        self._said = run, parts.note(error.problem if isinstance(error, InputError) else str(error))

    def _resume(self, run: Run) -> None:
        moved = next(filter(None, map(self._state.moved, run.tasks)), None)

        def resumed(going: Run) -> None:
            self._said = going, parts.note(_RESUMED)
            self._state.show_run(going)

        self._state.launch(
            (moved or run.tasks[0]).target,
            lambda: resumption.resume(run, on=moved.target if moved else None),
            resumed,
            lambda error: self._refused(run, error),
            "Resuming…",
        )

    def _replay(self, run: Run) -> None:
        """Or ends that. A long run is sped up to last about half a minute."""
        speed = max(10 ** round(math.log10(run.elapsed / 30 + 1e-9)), 1)
        parts.locked(self._state.show_run, _original(run) or replay.replay(run, speed=speed))

    def _send_report(self, run: Run) -> None:
        page = report.html(run).encode()
        parts.locked(self.download.send, {"name": f"{_name(run)}.html"}, [page])


def _has_model(run: Run) -> bool:
    outline = run.header.model
    is_measured = outline and run.model and run.model.after and not run.is_recording
    return bool(outline and is_measured and (run.job.model or not kept.lack(outline, run.folder)))


def _name(run: Run) -> str:
    return run.folder.name if run.folder else run.log.stem if run.log else "run"


def _export(run: Run) -> Html:
    """To a folder of its own each time, so that nothing is replaced."""
    names = (f"{_name(run)}-{n}" if n > 1 else _name(run) for n in itertools.count(1))
    folder = next(path for name in names if not (path := Path(EXPORTS, name)).exists())
    heard: list[str] = []
    with notices.sent_to(heard.append):
        made = exporting.write(run, folder, overwrite=False)
    said, folded = join(f": {', '.join(made.files)}."), None
    if made.library:
        said = join(". Run ", tag("code", "make"), " there to test it.")
        program = highlight.listing((folder / "main.cpp").read_text("utf-8"), "cuda")
        folded = tag("details", tag("summary", "How C++ calls it"), program, cls="wb-own")
    text = tag("p", f"Exported to {folder}", said, *(f" {one}" for one in heard))
    return tag("div", controls.button("Close", "close"), text, folded, cls="wb-note wb-exported")


def _original(run: Run) -> Run | None:
    """One that ships with the workbench is only ever shown as a recording."""
    ours = run.folder in replay.shipped().values()
    return replay.original(run) if run.playback and not ours else None
