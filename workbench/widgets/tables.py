"""The HTML of the views that are only text."""

import heapq
from collections.abc import Sequence

from workbench import wording
from workbench.kernels import Kernel
from workbench.markup import Html, join, table, tag
from workbench.runs import Run, Trial, reader, summary
from workbench.space.knob import spelled
from workbench.tasks import Task
from workbench.widgets.parts import muted, note
from workbench.widgets.selection import Selection

_ROWS = 50


def status(run: Run) -> Html:
    first, *rest = summary.headline(run) or ["no time yet" if run.running else "no valid trial"]
    badge = tag("span", "Recording", cls="wb-badge") if run.is_recording else None
    counts = tag("span", summary.status(run), cls="wb-status")
    bar = tag("div", style=f"width:{summary.fraction_done(run):.1%}")
    done = round(100 * summary.fraction_done(run))
    return join(
        tag("p", badge, tag("b", first), *(f" · {part}" for part in rest), cls="wb-headline"),
        tag("div", bar, cls="wb-bar", role="progressbar", aria_valuenow=done),
        tag("div", counts, tag("span", summary.caption(run), cls="wb-muted"), cls="wb-spread"),
        note(run.problem) if run.problem else None,
    )


def spaces(tasks: Sequence[Task]) -> Html:
    return join(*(join(tag("p", tag("b", task.name)), task.space._repr_html_()) for task in tasks))


def trials(run: Run) -> Html:
    valid = [trial for trial in run.trials if trial.ok]
    failed = [trial for trial in run.trials if not trial.ok][-_ROWS:]
    fastest = heapq.nsmallest(_ROWS, valid, key=lambda trial: trial.seconds or 0)
    rows = [
        (t.number, t.result, summary.speed(t), t.task.name, "✓" * bool(t.verified)) for t in fastest
    ]
    parts: list[Html] = []
    if fastest:
        header = ("trial", "time", "speed", "task", "matches numpy")
        parts.append(
            muted(f"The fastest {len(fastest)} of {len(valid):,}. Click one to select it.")
        )
        parts.append(table(rows, header, (trial.number for trial in fastest)))
    if failed:
        counts = ", ".join(f"{count:,} {kind}" for kind, count, _ in summary.failures(run))
        reasons = [(trial.number, trial.result) for trial in failed]
        parts.append(muted(f"Failures: {counts}."))
        parts.append(table(reasons, ("trial", "reason"), (trial.number for trial in failed)))
    if screened := run._history.screened:
        skipped = wording.count(screened, "more config")
        parts.append(muted(f"{skipped} broke a limit of the device, and took no trial."))
    return join(*parts) or muted("No trials yet.")


def saved_runs(runs: Sequence[Run], problems: Sequence[str], folder: object) -> Html:
    rows = table(map(reader.listed, runs), reader.LIST_COLUMNS, (run.folder for run in runs))
    intro = (
        "Click a run to open it. Runs are saved in" if runs else "No runs yet. They are saved in"
    )
    return join(muted(f"{intro} {folder}."), rows if runs else None, *map(note, problems))


def details(selection: Selection, trial: Trial | None, kernel: Kernel | None, best: bool) -> Html:
    task = selection.task
    parts = [tag("h4", selection.title, " · the best" if best else None), muted(task.name)]
    if trial:
        parts.append(_result(trial))
    elif selection.index is None:
        parts.append(tag("p", "What TVM builds with no tuning log."))
    if kernel and kernel.problem and (trial is None or trial.ok):
        parts.append(note(f"This config cannot run: {kernel.problem}"))
    if (
        config := (kernel and kernel.config)
        if selection.index is None
        else task.space[selection.index]
    ):
        parts.append(table((name, spelled(value)) for name, value in config.items()))
    # Of several kernels, the one that stages tiles in shared memory is the one being tuned.
    launches = sorted(kernel.launches if kernel else (), key=lambda one: -(one.shared_bytes or 0))
    shown = [join(tag("p", tag("b", one.name)), table(one.figures().items())) for one in launches]
    if len(shown) > 1:
        others = tag("summary", wording.count(len(shown) - 1, "more kernel"))
        shown[1:] = [tag("details", others, *shown[1:])]
    return join(*parts, *shown)


def _result(trial: Trial) -> Html:
    if not trial.ok or trial.timing is None:
        return note(trial.result[0].upper() + trial.result[1:])
    spread = f" ± {trial.timing.spread / 2:.1%}" if trial.timing.spread else None
    line = tag("p", tag("b", trial.result), spread, f" · {summary.speed(trial)}")
    if trial.op_timing is None:
        return line
    whole = wording.duration(trial.op_timing.seconds)
    return join(line, muted(f"✓ matches numpy · whole op {whole}"))
