"""Which of several runs of one op found the fastest build of it.

While it tunes, each searcher times a kernel that leaves out something else of the op. Only the
whole op, built from a run's best, compares like with like.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from workbench import wording
from workbench.engine.outcome import Timing
from workbench.runs import ranking
from workbench.runs.run import Run


@dataclass(frozen=True)
class Standing:
    run: Run  # Of several seeds, the one that did best.
    seconds: float  # Of the whole op.
    ratio: float  # To the fastest run's.
    level: bool  # Whether it is within noise of that.

    def __str__(self) -> str:
        behind = "too close to call" if self.level else f"{self.ratio:,.2f}× as long"
        return wording.duration(self.seconds) + (f" ({behind})" if self.ratio > 1 else "")


def standings(runs: Sequence[Run]) -> list[Standing]:
    """Fastest first, of those that ran to their end. Empty unless two or more are alike.

    A search that was cut short, or is still going, says nothing of its tuner.
    """
    timed = {run: timing for run in runs if is_ranked(run) and (timing := whole_op(run))}
    alike = {(run.tasks[0].op, timing.device, timing.timer) for run, timing in timed.items()}
    teams: dict[str, list[Run]] = defaultdict(list)
    for place, run in enumerate(timed):
        teams[run.entrant or str(place)].append(run)
    if len(timed) < 2 or len(alike) != 1:
        return []
    in_turns = all(run.final_times for run in timed)
    times = {run: run.final_times if in_turns else timing.samples for run, timing in timed.items()}
    if runs[0].tasks[0].is_recorded:  # Its one time has no noise.
        times = {run: [*one, *one] for run, one in times.items()}
    ranked = ranking.rank({name: [times[run] for run in team] for name, team in teams.items()})
    least = min(ranked.seconds.values())
    bests = {name: min(team, key=lambda run: min(times[run])) for name, team in teams.items()}
    return [
        Standing(bests[name], seconds, seconds / least, name in ranked.level)
        for name, seconds in ranked.seconds.items()
    ]


def is_ranked(run: Run) -> bool:
    return run.state == "finished" and whole_op(run) is not None


def whole_op(run: Run) -> Timing | None:
    """Of its checked best."""
    best = run.history.best
    if best and best.task.is_recorded:  # Its kernels all leave out the same.
        return best.timing
    return best.op_timing if best and run.tasks[0].op and not run.model else None


def cut_short(run: Run) -> str | None:
    """How it ended, if that was before its budget did."""
    if run.source or run.state not in ("stopped", "interrupted", "failed"):
        return None
    return f"{run.state} after {wording.count(len(run.history.trials), 'trial')}"


def unranked(run: Run) -> str:
    """What stands in place of a run's standing."""
    if cut := cut_short(run):
        return f"{cut}, so not ranked"
    if run.state != "finished":
        return "is still at work"
    timing = whole_op(run)
    return wording.duration(timing.seconds) if timing else "has no checked best"


def caveat(runs: Sequence[Run]) -> str:
    if runs[0].tasks[0].is_recorded:
        return "Each tuner's best recorded time; over several seeds, its geometric mean."
    names = {task.name for run in runs for task in run.tasks}
    unlike = "; those leave out different work, such as packing" * (len(names) > 1)
    unequal = " Their budgets differ." * (len({run.header.budget for run in runs}) > 1)
    return (
        "Each run's best, in a real build of the op and by the same timer. "
        f"The curves are of kernels as tuned{unlike}.{unequal}"
    )
