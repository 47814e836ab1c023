"""A run in a few words, for the panel, saved notebooks and the command line alike."""

import math
from collections import Counter

from workbench import wording
from workbench.engine.outcome import State
from workbench.models import layer
from workbench.runs import failures
from workbench.runs.header import MANUAL, SURVEY
from workbench.runs.history import CLEAR_WIN
from workbench.runs.run import Run
from workbench.runs.trial import Trial
from workbench.space.region import Region
from workbench.targets import specs


def measured_on(run: Run) -> str:
    cache = f", {wording.cache(run.cold_cache)}" if run.tasks[0].target.kind == "cuda" else ""
    if run.tasks[0].is_recorded:
        return f"times recorded on {(run.device or '').removesuffix(' (recorded)')}"
    return f"measured on {run.device}{cache}"


def caption(run: Run) -> str:
    task = run.tasks[0]
    if run.source:
        subject = run.header.subject if task.op else task.label
        subject = subject if len(run.tasks) == 1 else wording.count(len(run.tasks), "task")
        return f"{subject} · {method(run)}"
    device = measured_on(run) if run.device else None
    if device and task.target.remote:
        device += f" ({task.target.remote})"
    if run.is_survey:
        arch = task.target.arch or task.target.label
        if any("registers" in trial.figures for trial in run.history.trials):
            device = f"compiled for {arch}, nothing timed"
        else:  # Only a compiler counts registers.
            device = f"generated for {arch}, nothing compiled and nothing timed"
    return " · ".join(filter(None, [run.header.subject, method(run), device]))


def method(run: Run) -> str:
    if source := run.source:
        return f"times from {source.journal.name} ({source.journal.title})"
    named = {
        "own": "your own tuner",
        MANUAL: "chosen by hand",
        SURVEY: f"survey of {run.tasks[0].name}",
    }
    narrowed = f", {wording.count(len(run.within), 'knob')} narrowed" if run.within else ""
    narrowed += f", where {run.header.rule}" * bool(run.header.rule)
    narrowed += ", within your predicate" * run.header.has_predicate
    return named.get(run.tuner, f"{run.tuner} tuner") + narrowed


def fraction_done(run: Run) -> float:
    if run.state == "finished" or (run.source and not run.is_recording and not run.running):
        return 1.0
    seconds, trials = run.header.budget.seconds, run.job.expected_trials
    by_time = run.elapsed / seconds if seconds else 0
    return min(max(by_time, len(run.history.trials) / trials if trials else 0), 1.0)


def status(run: Run) -> str:
    trials, valid, seconds = run.history.trials, run.history.valid, run.header.budget.seconds
    parts = [wording.count(len(trials), "sample" if run.is_survey else "trial"), f"{valid:,} valid"]
    if (devices := len(run.servers)) > 1:
        parts.append(f"on {devices} devices")
    if run.source:
        parts += ["following the file"] * (run.running and not run.is_recording)
    elif run.running and seconds:
        if (left := seconds - run.elapsed) > 0:
            parts.append(f"{left:.0f} s left")
        elif not run.job.activity:
            parts.append("time is up; finishing…")
    elif run.running:
        parts.append(f"{run.elapsed:.0f} s")
    elif run.state not in ("running", "checking"):
        parts.append(f"{run.state} after {run.elapsed:.0f} s")
    if activity := run.job.activity:
        parts.append(activity if activity.endswith(".") else f"{activity}…")
    return " · ".join(parts)


def where(run: Run) -> str | None:
    """For a remote run: its device, how that was reached, and each server that took a trial."""
    if not (servers := run.servers):
        return None
    remote = run.tasks[0].target.remote
    through = f" through {remote}" if remote and remote.tracked else ""
    devices = wording.count(len(servers), "device")
    return f"Ran on {devices} ({run.device}){through}: {', '.join(servers)}"


def speed(trial: Trial) -> str:
    """Empty where the amount of work is not known, as for many of a log's tasks."""
    if rate := trial.bytes_per_second:
        card = specs.spec_for(trial.task.target, trial.timing.device if trial.timing else None)
        share = f" ({wording.share_of_bandwidth(rate, card.bytes_per_second)})" if card else ""
        return wording.bandwidth(rate) + share
    return f"{wording.flop(trial.flops)}/s" if trial.flops else ""


def against_untuned(run: Run, trial: Trial) -> str | None:
    untuned = run.history.untuned_for(trial.task)
    if untuned is None or trial.seconds is None:
        return None
    if untuned.timing is None:
        return f"no untuned time ({untuned.state.label}: {untuned.reason})"
    ratio, base = untuned.timing.seconds / trial.seconds, wording.duration(untuned.timing.seconds)
    if ratio >= CLEAR_WIN:
        return f"{layer.times(ratio)} as fast as untuned ({base})"
    return f"{'slower' if ratio < 1 / CLEAR_WIN else 'no faster'} than untuned ({base})"


def above_optimum(seconds: float, optimum: float) -> str:
    return (
        "the optimum" if seconds <= optimum else f"{seconds / optimum - 1:,.1%} above the optimum"
    )


def loss(run: Run) -> str | None:
    """Why an op's log and export do without its best, if they do."""
    if run.model or not (times := run.history.loss):
        return None
    tuned, untuned = map(wording.duration, times)
    return f"the whole op takes {tuned}, and {untuned} untuned"


def headline(run: Run) -> list[str]:
    """The leading trial's time, then what there is to say about it. Only a checked one is best."""
    if run.model:
        return run.model.headline()
    history, trial = run.history, run.history.leader
    if trial is None:
        return _survey_headline(run) if run.is_survey and run.trials else []
    if trial.verified:
        title, verdict = "best", f"✓ matches {run.tasks[0].checked_against}"
    elif history.uncheckable:
        title, verdict = "fastest", f"not checked: {history.uncheckable}"
    elif run.state in ("running", "checking"):
        title, verdict = "fastest", "not yet checked"
    else:
        checked = f" (the best checked is {history.best.result})" if history.best else ""
        title, verdict = "fastest", f"not checked{checked}"
    which = f"in {trial.task.label}" if run.source and len(run.tasks) > 1 else speed(trial)
    gain = None if history.left_out else against_untuned(run, trial)  # The whole op overrules it.
    parts = [f"{title} {trial.result}", which, gain, verdict]
    if optimum := trial.task.optimum:
        parts.insert(1, above_optimum(trial.seconds or optimum, optimum))
    if history.left_out:
        emptied = ", so the log is empty" * bool(history.untuned_op)
        parts.append(f"no gain{emptied}: {loss(run)}")
    return [part for part in parts if part]


def share_interval(hits: int, tries: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    z = 1.96
    middle, reach = hits + z * z / 2, z * math.sqrt(hits * (tries - hits) / tries + z * z / 4)
    return max((middle - reach) / (tries + z * z), 0), min((middle + reach) / (tries + z * z), 1)


def _survey_headline(run: Run) -> list[str]:
    """A build that was cut off may or may not have been valid, which widens the interval."""
    valid, trials = run.history.valid, run.trials
    unknown = sum(trial.state is State.BUILD_TIMEOUT for trial in trials)
    low, _ = share_interval(valid, len(trials))
    _, high = share_interval(valid + unknown, len(trials))
    task = run.tasks[0]
    size = Region.of(task.space, run.within).size
    whole = f"all {wording.count(size, 'config')}{' in this part' if run.within else ''}"
    if run.header.rule or run.header.has_predicate:
        whole, size = "the configs that meet the conditions", task.space.size
    whole = f"the schedules that {task.backend.title} samples" if task.space.is_sampled else whole
    reach = f"{low:.0%} to {high:.0%} of {whole}, with 95% confidence"
    share = f"{valid / len(trials):.0%} of the samples are valid"
    return [share, f"they are {whole}" if len(trials) >= size else reach]


def why_nothing_valid(run: Run) -> str:
    if (
        not run.trials
        and run.job.clock
        and run.job.clock() < (run.header.budget.seconds or math.inf)
    ):
        return "The tuner ended before it found a config to try."
    if not run.trials:
        return "No trial ended within the budget. Allow more time."
    commonest = {one.state: one.reason for one in reversed(failures.breakdown(run.trials))}
    counts = Counter(trial.state for trial in run.trials if trial.failed).most_common()
    reasons = "; ".join(f"{n:,} {state.label} ({commonest[state]})" for state, n in counts)
    return f"No valid kernel in {wording.count(len(run.trials), 'trial')}: {reasons}."
