"""A run in a few words, for the panel, saved notebooks and the command line alike."""

from collections import Counter

from workbench import wording
from workbench.runs.run import Run
from workbench.runs.trial import Trial

_CLEAR_WIN = 1.03  # A smaller gain is within the noise of timing.


def caption(run: Run) -> str:
    task = run.tasks[0]
    tuner = "your own tuner" if run.tuner == "own" else f"{run.tuner} tuner"
    device = f"measured on {run.device}" if run.device else None
    return " · ".join(filter(None, [str(task.op or task.name), tuner, device]))


def fraction_done(run: Run) -> float:
    if run.state == "finished":
        return 1.0
    seconds, trials = run._header.budget.seconds, run._expected_trials
    by_time = run.elapsed / seconds if seconds else 0
    return min(max(by_time, len(run._history.trials) / trials if trials else 0), 1.0)


def status(run: Run) -> str:
    trials, seconds = run.trials, run._header.budget.seconds
    parts = [wording.count(len(trials), "trial"), f"{sum(t.ok for t in trials):,} valid"]
    if run.running and seconds:
        parts.append(f"{max(seconds - run.elapsed, 0):.0f} s left")
    elif run.running:
        parts.append(f"{run.elapsed:.0f} s")
    elif run.state not in ("running", "checking"):
        parts.append(f"{run.state} after {run.elapsed:.0f} s")
    return " · ".join([*parts, *([f"{run._activity}…"] if run._activity else [])])


def speed(trial: Trial) -> str:
    return f"{wording.flop(trial.flops or 0)}/s"


def against_untuned(run: Run, trial: Trial) -> str | None:
    untuned = run._history.untuned
    if untuned is None or trial.seconds is None:
        return None
    if untuned.timing is None:
        return f"no untuned time ({untuned.state.label}: {untuned.reason})"
    ratio, base = untuned.timing.seconds / trial.seconds, wording.duration(untuned.timing.seconds)
    if ratio >= _CLEAR_WIN:
        return f"{ratio:,.{0 if ratio >= 10 else 2}f}× as fast as untuned ({base})"
    return f"{'slower' if ratio < 1 / _CLEAR_WIN else 'no faster'} than untuned ({base})"


def headline(run: Run) -> list[str]:
    """The leading trial's time, then what there is to say about it. Only a checked one is best."""
    history, trial = run._history, run._history.leader
    if trial is None:
        return []
    if trial.verified:
        title, verdict = "best", "✓ matches numpy"
    elif history.uncheckable:
        title, verdict = "fastest", f"not checked: {history.uncheckable}"
    elif run.state in ("running", "checking"):
        title, verdict = "fastest", "not yet checked against numpy"
    else:
        checked = f" (the best checked is {history.best.result})" if history.best else ""
        title, verdict = "fastest", f"not checked{checked}"
    parts = [f"{title} {trial.result}", speed(trial), against_untuned(run, trial), verdict]
    return [part for part in parts if part]


def failures(run: Run) -> list[tuple[str, int, str]]:
    """Each kind of failure, how often it happened, and one of its reasons."""
    failed = [trial for trial in run.trials if not trial.ok]
    reasons = {trial.state: trial.reason or "" for trial in reversed(failed)}
    counts = Counter(trial.state for trial in failed).most_common()
    return [(state.label, count, reasons[state]) for state, count in counts]


def why_nothing_valid(run: Run) -> str:
    if not run.trials:
        return "No trial ended within the budget. Allow more time."
    reasons = "; ".join(f"{count:,} {kind} ({reason})" for kind, count, reason in failures(run))
    return f"No valid kernel in {wording.count(len(run.trials), 'trial')}: {reasons}."
