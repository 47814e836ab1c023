"""Which build of a run is exported: never a wrong one, nor one that loses to the untuned op."""

import contextlib
import dataclasses
from dataclasses import dataclass

from workbench import notices, ops, wording
from workbench.engine import client
from workbench.engine.measurer import Measurer
from workbench.engine.outcome import Outcome, State, Timing
from workbench.errors import InputError, UnavailableError, WorkbenchError
from workbench.runs import Run, Trial, summary
from workbench.runs.logged_task import LoggedTask
from workbench.search import faults
from workbench.space import Config
from workbench.targets import host
from workbench.targets.device import Device
from workbench.tasks import Task

_MOST_FAILURES = 8


@dataclass(frozen=True)
class Choice:
    trial: Trial
    whole: Timing | None  # Of the build that passed the check.
    unchecked: str | None = None  # Or why there was no check.
    loss: str | None = None  # Why the untuned op is exported in the trial's place.

    @property
    def config(self) -> Config | None:
        return None if self.loss else self.trial.config

    @property
    def threads(self) -> int | None:
        """How many a processor ran it on, where that is known."""
        timing = self.whole or self.trial.timing
        return host.threads_in(timing.device) if timing else None


def of(run: Run) -> Choice:
    best = _best(run)
    if loss := summary.loss(run):
        return _untuned(run, best, loss)
    if any(other.op != best.task.op for other in run.tasks):
        subject = best.task.op or best.task.label
        notices.notify(f"This log has several workloads. Its fastest record is for {subject}.")
    found = _first_right(run, best)
    if (arch := found.trial.task.target.arch) and not best.task.target.arch:
        notices.notify(f"The log names no GPU architecture, so this is for {arch}.")
    return found


def _best(run: Run) -> Trial:
    if run.is_survey:
        raise InputError("run", "a survey times nothing, so it has no best to export; tune first")
    if run.state == "running":
        raise InputError("run", "it is still running; wait for it or stop it, then export")
    if (best := run.best) is None:
        trials = wording.count(len(run.trials), "trial")
        why = run.problem or f"None of its {trials} ran and passed the check."
        raise InputError("run", f"it has no best to export. {why}")
    task = best.task
    if not task.has_code:
        raise InputError("run", task.lacks_code)
    if task.op is None and not (task.custom or task.code or task.is_recorded):
        hint = "; if it is your own, register it and open the run again"
        problem = f"the op that {task.label} was tuned for is not known, so it cannot be built"
        raise InputError("run", problem + hint * (not isinstance(task, LoggedTask)))
    if task.target.kind not in ("llvm", "cuda", "opencl"):
        raise InputError("run", f"exports are for llvm, cuda and opencl, not {task.target.kind}")
    return best


def _untuned(run: Run, best: Trial, loss: str) -> Choice:
    real = _buildable(best) if best.task.is_recorded else best
    outcome = run.history.untuned_op or _check(real.task, None)
    if isinstance(outcome, Outcome) and outcome.timing is None:  # What it lost to is of no use.
        return _first_right(run, best)
    notices.notify(f"The export is of the untuned op, since {loss}.")
    if isinstance(outcome, str):
        return Choice(real, None, outcome, loss)
    return Choice(real, outcome.timing, None, loss)


def _first_right(run: Run, best: Trial) -> Choice:
    """Wrong kernels skip work, so they tend to be the fastest of a log."""
    known: list[str] = []
    failed: list[str] = []
    chosen = None
    for trial, fault in _candidates(run, best):
        if fault:
            known.append(fault)
            continue
        real = _buildable(trial)
        if real.verified and run.job.clock and not run.is_recording:  # This process checked it.
            chosen = Choice(real, real.op_timing)
        elif isinstance(outcome := _check(real.task, real.config), str):
            chosen = Choice(real, real.op_timing, None if real.verified else outcome)
        elif outcome.state is State.OK:
            chosen = Choice(real, outcome.timing)
        else:
            failed.append(f"{outcome.state.label}: {outcome.reason}")
        if chosen or len(failed) == _MOST_FAILURES:
            break
    if refused := known + failed:
        said = f"{wording.count(len(refused), 'config')} passed over ({refused[0]})"
        if chosen is None:
            raise InputError("run", f"it has no right config to export: {said}")
        notices.notify(f"This is not the fastest: {said}.")
    assert chosen is not None
    return chosen


def _candidates(run: Run, best: Trial) -> list[tuple[Trial, str | None]]:
    """The best, then its rivals by speed, each config once and with what is known against it."""
    task = best.task
    alike = {
        one
        for one in run.tasks
        if one is task or (task.op and (one.op, one.target.tvm) == (task.op, task.target.tvm))
    }
    trials = [one for one in run.trials if one.task in alike]
    wrong = {_identity(one) for one in trials if one.state is State.WRONG}
    ranked: dict[tuple[Task, Config, int | None], Trial] = {}
    for one in (best, *sorted((one for one in trials if one.ok), key=lambda t: t.seconds or 0)):
        ranked.setdefault(_identity(one), one)
    return [
        (one, "another trial of it gave a wrong result" if key in wrong else _fault(one))
        for key, one in ranked.items()
    ]


def _identity(trial: Trial) -> tuple[Task, Config, int | None]:
    """Two choices of a user's template may read alike."""
    return trial.task, trial.config, trial.config.index if trial.task.custom else None


def _fault(trial: Trial) -> str | None:
    task = trial.task
    name = task.rebuilt().name if isinstance(task, LoggedTask) else task.name
    return faults.of_config(name, trial.config)


def checking_device(task: Task) -> Device:
    """Raises where there is none here. An address that a run holds is not contacted for this."""
    if task.target.remote:
        raise UnavailableError(f"Its device is at {task.target.remote}.")
    if (device := task.devices()[0]).kind == "cuda":
        client.engine(task.engine).prepare_cuda()
    return device


def first_sentence(error: WorkbenchError) -> str:
    return f"{str(error).partition('. ')[0].rstrip('.')}."


def _check(task: Task, config: Config | None) -> Outcome | str:
    """Or why it cannot be checked here."""
    if task.custom and task.unchecked:
        return f"{task.unchecked.capitalize()}."
    try:
        device = checking_device(task)
        described = task.for_engine() | {"implementation": None}  # Untuned, Relay chooses.
        op = ops.pack(task.op) if task.op else None
        with contextlib.closing(Measurer([device], 1, engine=task.engine)) as measurer:
            return measurer.check(described, config, op).result()
    except WorkbenchError as error:
        return first_sentence(error)


def _buildable(trial: Trial) -> Trial:
    if isinstance(logged := trial.task, LoggedTask):
        config = logged.translated(trial.config)
        trial = dataclasses.replace(trial, task=logged.rebuilt(), config=config)
    try:
        real = trial.task.as_built()
        config = real.space.config(trial.config) if trial.task.is_recorded else trial.config
        return dataclasses.replace(trial, task=real, config=config)
    except InputError as error:
        raise InputError("run", error.problem) from None
