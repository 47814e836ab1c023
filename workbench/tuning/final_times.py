"""Times the bests again, in turns, so that whatever the machine does meanwhile falls on all."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from workbench import ops
from workbench.engine.measurer import Measurer, for_retiming
from workbench.engine.outcome import Outcome
from workbench.models.untuned_times import awaited
from workbench.runs import Trial
from workbench.targets import host
from workbench.targets.device import Device

ROUNDS = 7
_BUILD_SECONDS = 120


def _time(timer: Measurer, trial: Trial) -> "Future[Outcome]":
    """A template leaves packing out of the kernel that it tunes, so an op is timed whole."""
    task, config = trial.task.for_engine(), trial.config
    if trial.task.op and not trial.task.unchecked:
        return timer.check(task, config, ops.pack(trial.task.op), keep=True)
    return timer.measure(task, config, thorough=True, build_seconds=_BUILD_SECONDS)


def time_again(
    trials: Sequence[Trial], device: Device, cancelled: Callable[[], bool]
) -> list[list[Outcome]]:
    """Each trial's outcome in each round, unless it is `cancelled`, which raises CancelledError."""
    outcomes: list[list[Outcome]] = [[] for _ in trials]
    with contextlib.ExitStack() as closing:
        timers = {
            engine: closing.enter_context(for_retiming(device, host.cores(), engine))
            for engine in {trial.task.engine for trial in trials}
        }
        for built in [_time(timers[trial.task.engine], trial) for trial in trials]:
            awaited(built, cancelled)  # These ran among the builds, so their times do not count.
        for shift, place in itertools.product(range(1, ROUNDS + 1), range(len(trials))):
            trial = trials[turn := (place + shift) % len(trials)]
            outcomes[turn].append(awaited(_time(timers[trial.task.engine], trial), cancelled))
    return outcomes
