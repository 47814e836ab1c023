"""The lines above the tabs: the best so far, how far the run is, and what to do with it."""

from collections.abc import Sequence
from typing import Any

import anywidget
import traitlets

from workbench.kernels import highlight
from workbench.markup import Html, join, tag
from workbench.runs import Run, summary
from workbench.widgets import controls, parts
from workbench.widgets.run_buttons import RunButtons
from workbench.widgets.state import State

_OTHER_SUBJECT = "This run is for another op or target than the form now shows."


class Status:
    def __init__(self, state: State) -> None:
        self._state, self._buttons = state, RunButtons(state)
        self._playback: PlaybackBar | None = None
        self._lines, self._below = parts.Clickable(self._buttons.press), parts.column()
        self.widget = parts.column(self._lines, self._below, self._buttons.download, cls="wb-grow")

    def draw(self, fits_form: bool) -> None:
        run, starting = self._state.run, self._state.starting
        self._lines.show(
            run and lines(run, self._buttons.html(run)),
            parts.note(_OTHER_SUBJECT) if run and not fits_form else None,
            _without_code(run) if run else None,
            self._buttons.outcome(run) if run else None,
            parts.muted(starting) if starting else None,
        )
        parts.set_visible(self.widget, bool(run or starting))
        parts.set_visible(self._below, bool(run and run.playback))
        if run and run.playback:
            self._playback = self._playback or PlaybackBar(self._state)
            self._below.children = [self._playback]
            self._playback.draw()


def _without_code(run: Run) -> Html | None:
    task = run.tasks[0]
    if run.source or task.has_code:
        return None
    how = join(
        f"A run holds no code. For its kernels, give it {task.name} as it was tuned: ",
        tag("code", f"wb.open({str(run.folder)!r}, compute=function)"),
    )
    source = task.code and task.code.source
    folded = tag("summary", "The source that was tuned"), highlight.listing(source or "", "python")
    return join(
        tag("p", how, cls="wb-note"), tag("details", *folded, cls="wb-own") if source else None
    )


def lines(run: Run, button: Html | None = None) -> Html:
    nothing_yet = "no sample yet" if run.is_survey else "no time yet"
    first, *rest = summary.headline(run) or [nothing_yet if run.running else "no valid trial"]
    badge = tag("span", "Recording", cls="wb-badge") if run.is_recording else None
    facts = (join(" · ", tag("span", one)) for one in rest)
    headline = tag("p", badge, tag("b", first), *facts, cls="wb-headline")
    counts = tag("span", summary.status(run), cls="wb-status")
    bar = controls.progress(summary.fraction_done(run))
    return join(
        tag("div", headline, button, cls="wb-controls wb-top"),
        None if run.playback else bar,  # A recording has its slider.
        tag("div", counts, tag("span", summary.caption(run), cls="wb-muted"), cls="wb-spread"),
        parts.note(run.problem) if run.problem else None,
        *map(parts.note, run.model.notes if run.model else ()),
    )


# Play, pause, a slider and the speed, for a recording.
_SPEEDS = (0.25, 0.5, 1, 2, 5, 10, 100, 1000)


class PlaybackBar(anywidget.AnyWidget):
    _esm = parts.module("playback")
    _css = parts.static("playback.css")
    shown = traitlets.Dict().tag(sync=True)

    def __init__(self, state: State) -> None:
        super().__init__(layout=parts.plain_layout())
        self._state = state
        self.on_msg(self._receive)

    def draw(self) -> None:
        if playback := self._state.run and self._state.run.playback:
            self.shown = {
                "playing": playback.run.running and not playback.paused,
                "position": round(playback.position, 1),
                "duration": playback.duration,
                "speed": playback.speed,
                "speeds": sorted({*_SPEEDS, playback.speed}),
            }

    def _receive(self, _widget: object, event: dict[str, Any], _buffers: Sequence[bytes]) -> None:
        with parts.LOCK:
            if not (playback := self._state.run and self._state.run.playback):
                return
            if event["kind"] == "speed":
                playback.speed = event["value"]
            elif event["kind"] == "seek":
                self._state.show_run(playback.seek(event["value"]))
            elif playback.run.running:
                (playback.play if playback.paused else playback.pause)()
            else:  # It has ended, or was stopped on the way.
                again = playback.seek(playback.position % (playback.duration or 1))
                assert again.playback is not None
                again.playback.play()
                self._state.show_run(again)
            self._state.refresh()
