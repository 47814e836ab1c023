"""`wb.tune`: from an op, a model or a function to a run."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from workbench import models
from workbench.runs import Run
from workbench.tuning import session
from workbench.tuning.options import built_in, tuner_named


def tune(
    op: Any,
    target: object = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    args: Sequence[Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tuner: str | type | None = None,
    engine: str | None = None,
    seconds: float | None = None,
    trials: int | None = None,
    early_stopping: int | None = None,
    seed: int | None = None,
    warm_start: bool = True,
    gpus: Sequence[int] | None = None,
    cold_cache: bool = False,
    out: str | os.PathLike[str] | None = None,
) -> Run:
    """Starts tuning the tasks of an op, a model or a function on one budget, and returns at once.

    The run ends after `seconds` or `trials`, whichever comes first (60 s with neither), or after
    `early_stopping` trials with no improvement. `warm_start` lets the fast tuner learn from saved
    runs on the same device. `gpus` names the cards to time on, and `cold_cache` empties a card's
    L2 before each call that is timed. `out` is the run's folder.
    `tuner` is by default "fast", "ansor" for a TE function, and "metaschedule" with
    `engine="relax"`. The others are as in `extract`.
    """
    named = None if tuner is None else built_in(tuner_named(tuner))
    known: dict[str, Any] = {"shapes": shapes, "params": params, "args": args}
    tasks = models.extract(op, target, reference=reference, tuner=named, engine=engine, **known)
    return (tasks.tune if isinstance(tasks, models.ModelTasks) else partial(session.start, tasks))(
        tuner=tuner,
        seconds=seconds,
        trials=trials,
        early_stopping=early_stopping,
        seed=seed,
        warm_start=warm_start,
        gpus=gpus,
        cold_cache=cold_cache,
        out=out,
    )
