"""Goes on with a run that has ended, or was killed."""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from workbench.backends import TUNERS
from workbench.errors import InputError
from workbench.models import kept
from workbench.models.model_tasks import Imported
from workbench.runs import Run, opener, reader, writer
from workbench.runs.header import Budget
from workbench.space import Config
from workbench.space.region import Region
from workbench.targets import Target
from workbench.tasks import remote_targets
from workbench.tuning import model_session, session


def obstacle(run: Run, has_model: bool = False) -> str | None:
    """Why this run cannot go on, whatever the machine."""
    if run.is_recording or run.folder is None:
        return "only a saved run can go on, not a recording or a log"
    needs_model = not (has_model or run.job.model)
    if needs_model and run.header.model and (problem := kept.lack(run.header.model, run.folder)):
        return problem
    if run.tuner not in TUNERS:
        kind = "a survey" if run.is_survey else "not made by one of the workbench's tuners"
        return f"this run is {kind}; task.tune() starts a new one"
    if run.header.has_predicate and run.job.predicate is None:
        return "a predicate narrowed it, and a run holds no code; give it to wb.resume as within="
    if run.job.busy:
        return "this run is still going"
    return run.tasks[0].lacks_reference


def resume(
    run: Run | reader.PathLike,
    *,
    seconds: float | None = None,
    trials: int | None = None,
    gpus: Sequence[int] | None = None,
    on: Target | None = None,
    within: Callable[[Config], object] | None = None,
    model: Any = None,
) -> Run:
    """Tunes for `seconds` or `trials` more, in the same folder, and returns at once.

    With neither, it uses what is left of the run's budget, or if that is spent, its first again.
    No config that the run has tried is tried again. A remote run goes on where it was, unless
    `on`, from `workbench.remote`, says where the same model of device is now. `within` is the
    predicate that narrowed the run, if one did. `model` is the run's model, where the run cannot
    find that by itself.
    """
    more = Budget(seconds, trials)
    run = run if isinstance(run, Run) else opener.open_any(run)
    if within is not None and not (run.header.has_predicate and callable(within)):
        raise InputError("within", "is for the predicate that narrowed the run; it keeps the rest")
    run.job.predicate = within or run.job.predicate
    if model is not None and not run.model:
        raise InputError("model", "is for a model's run")
    with run.job.adding:
        if problem := obstacle(run, model is not None):
            raise InputError("run", problem)
        found = _model_of(run, model)
        described, first = [task.for_engine() for task in run.tasks], run.tasks[0]
        target = remote_targets.placed(first.target, on)
        devices = dataclasses.replace(first, target=target).devices(gpus, run.cold_cache)
        if run.device != devices[0].name:
            here = f"{devices[0].remote or 'this machine'} has the {devices[0].name}"
            raise InputError("run", f"its times are from the {run.device}, and {here}")
        parts = run.within, run.header.rule, run.job.predicate
        regions = [Region.of(task.space, [one for one in parts if one]) for task in run.tasks]
        writing = writer.reopen(run, moved_to=None if on is None else target)
        writing.extend(_extended(run, more))
        if found:
            return model_session.go_on(writing, found, devices)
        return session.Session(writing, described, regions, devices, warm_start=False).begin()


def _model_of(run: Run, given: Any) -> Imported | None:
    """A file is read again even where the model is at hand, to see that it has not changed."""
    if (outline := run.header.model) is None:
        return None
    is_held = given is None and not (outline.file and os.path.isfile(outline.file))
    return (is_held and run.job.model) or kept.find(outline, run.folder, given)


def _extended(run: Run, more: Budget) -> Budget:
    """A budget counts from the start of the run."""
    budget, trials, elapsed = run.header.budget, len(run.trials), run.elapsed
    if more.seconds is more.trials is None:
        spent = trials >= (budget.trials or math.inf) or elapsed >= (budget.seconds or math.inf)
        if not (spent or run.state == "finished"):
            return budget
        more = run.header.asked
    return dataclasses.replace(
        budget,
        seconds=more.seconds and round(elapsed + more.seconds, 2),
        trials=more.trials and trials + more.trials,
    )
