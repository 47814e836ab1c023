"""Times the bests again, in turns, so that whatever the machine does meanwhile falls on all."""

import contextlib
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from workbench import ops
from workbench.comparing.form import Form
from workbench.engine import measurer
from workbench.engine.outcome import Outcome
from workbench.engine.wire import Message
from workbench.runs import Trial
from workbench.targets import host
from workbench.targets.device import Device

ROUNDS = 7
_BUILD_SECONDS = 120


class _BuildingOnce(measurer.Measurer):
    """An unrolled kernel takes far longer to build than to time."""

    def __init__(self, device: Device) -> None:
        self._kept: dict[str, Message] = {}
        self._folders: list[str] = []
        super().__init__([device], host.cores())

    def _build(self, seat: measurer._Seat, job: measurer._Job) -> Outcome | None:
        if (key := repr((job.task, job.config))) not in self._kept:
            if failure := super()._build(seat, job):
                return failure
            self._folders.append(job.folder)
            self._kept[key], job.folder = job.built, ""
        job.built = self._kept[key]
        return None

    def close(self) -> None:
        super().close()
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    def time(self, trial: Trial) -> "Future[Outcome]":
        """A template leaves packing out of the kernel that it tunes, so an op is timed whole."""
        task, config = trial.task._for_engine(), trial.config.to_dict()
        if trial.task.op:
            return self.check(task, config, ops.pack(trial.task.op))
        return self.measure(task, config, thorough=True, build_seconds=_BUILD_SECONDS)


def time_again(forms: Sequence[Form], device: Device, heed_stop: Callable[[], None]) -> None:
    """Gives the forms their final times, unless `heed_stop` raises."""
    times: dict[Form, list[list[float]]] = {form: [[] for _ in form.runs] for form in forms}
    bests = [(f, i, best) for f in forms for i, run in enumerate(f.runs) if (best := run.best)]
    with contextlib.closing(_BuildingOnce(device)) as timer:
        for number in range(ROUNDS + 1):
            futures = [timer.time(trial) for _, _, trial in bests]
            for (form, seed, _), future in zip(bests, futures, strict=True):
                outcome = _awaited(future, heed_stop)
                if outcome.timing is None:
                    form._remark(f"timing its best again failed: {outcome.reason}")
                elif number:  # The first round runs among the builds, and in their order.
                    times[form][seed].append(outcome.timing.seconds)
            bests = bests[1:] + bests[:1]
    for form in forms:
        form._times = times[form]


def _awaited(future: "Future[Outcome]", heed_stop: Callable[[], None]) -> Outcome:
    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while True:
        heed_stop()
        if done.wait(0.1):
            return future.result()
