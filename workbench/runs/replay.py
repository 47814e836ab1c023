"""Plays a saved run as if it were happening now."""

import threading
from pathlib import Path

from workbench.runs import events, reader
from workbench.runs.header import positive
from workbench.runs.run import Run

SHIPPED = Path(__file__).parent / "recordings" / "conv2d-gpu"


def replay(source: Run | reader.PathLike | None = None, *, speed: float = 1.0) -> Run:
    """Returns at once, with a run that is labelled as a recording and fills up over time.

    By default it plays a convolution being tuned on a real GPU, which ships with the workbench.
    """
    speed = positive("speed", speed, float)
    path = source.folder if isinstance(source, Run) else source
    folder = reader.find_folder(SHIPPED if path is None else path)
    header = reader.read_header(folder)
    history = list(reader.load(folder, Run(header, folder)))
    run, stopped = Run(header, folder, recording=True), threading.Event()

    def play() -> None:
        for event in history:
            if stopped.wait(max(event["elapsed"] - run.elapsed, 0) / speed):
                run._apply(events.ended("stopped") | {"elapsed": run._history.elapsed})
                break
            run._apply(event)
        run._finish()

    run._begin(stopped.set)
    run._start_clock(speed)
    threading.Thread(target=play, daemon=True).start()
    return run
