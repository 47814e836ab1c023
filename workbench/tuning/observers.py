"""Adds to trials what takes too long to find out while tuning: accesses and counters."""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterable

from workbench.cuda import counters
from workbench.cuda.counters import Counters, Stall
from workbench.engine import client, observed
from workbench.engine.messages import Built
from workbench.engine.outcome import Outcome
from workbench.errors import InputError, InvalidConfigError, UnavailableError
from workbench.kernels import Kernel
from workbench.runs import Run, Trial, events, writer
from workbench.space import Config
from workbench.tasks import Task

_BUILD_SECONDS = 120
_MOST_STALLS = 24


def profile(trial: Trial) -> Counters:
    run = trial.run
    if known := (run.history.trials[trial.number] if run else trial).counters:
        return known
    if trial.task.target.kind != "cuda":
        raise InputError(
            "trial", f"counters are of CUDA kernels, and this is {trial.task.target.kind}"
        )
    if trial.task.target.remote:
        raise UnavailableError("Counters are read on this machine's GPU, not on a remote one.")
    if run and run.job.busy and not run.is_recording:
        raise InputError("trial", "its run is still going; wait for it or stop it, then profile")
    task = trial.task.as_built() if trial.task.is_recorded else trial.task
    device = task.devices()[0]
    counters.program()
    with tempfile.TemporaryDirectory(dir=client.scratch(task.engine)) as folder:
        config = task.space.config(trial.config) if trial.task.is_recorded else trial.config
        readings = observed.read_counters(task.engine, device, [build(task, config, folder)])
    found = counters_of(trial.kernel, readings[trial.kernel.main or 0], device.name)
    if run:
        _keep(run, events.profiled(trial.number, found))
    return found


def build(task: Task, config: Config, folder: str) -> Built:
    built = client.engine(task.engine).build_kernel(
        task.for_engine(), config, folder, _BUILD_SECONDS
    )
    if isinstance(built, Outcome):
        raise InvalidConfigError(built.reason)
    return built


def counters_of(kernel: Kernel, reading: counters.Reading, device: str) -> Counters:
    assert kernel.main_launch is not None
    code = kernel.listing("sass").functions[kernel.main_launch.name].code
    samples: Counter[tuple[int | None, str]] = Counter()
    for instruction, row in zip(code, reading.instructions, strict=False):
        line = next(iter(instruction.lines), None)
        for name, count in row.items():
            if name and name.startswith("stall_") and "(" not in name:
                samples[line, name[6:]] += int(counters.number(count))
    stalls = (
        Stall(line, counters.STALLS.get(reason, reason), round(count / samples.total(), 4))
        for (line, reason), count in samples.most_common(_MOST_STALLS)
        if count and reason != "selected"  # That one ran.
    )
    return Counters(reading.counts, tuple(stalls), device)


def analyse(run: Run, trials: Iterable[Trial]) -> None:
    if run.job.busy and not run.is_recording:
        raise InputError("run", "it is still going; wait for it or stop it")
    for trial in trials:
        if not (trial.failed or trial.is_analysed):
            _keep(run, events.analysed(trial.number, trial.kernel.behaviour().figures))


def _keep(run: Run, event: events.Event) -> None:
    """A recording and a log are never changed, and have it only while they are open."""
    event["elapsed"] = run.history.elapsed
    if run.is_recording or run.folder is None or run.source:
        run.apply(event)
        return
    with run.job.adding, contextlib.closing(writer.reopen(run)) as writing:
        writing.record(event)
