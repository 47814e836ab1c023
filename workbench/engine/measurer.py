"""Builds configs on many workers and times them on one runner for each device, all at once."""

import contextlib
import contextvars
import dataclasses
import queue
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from workbench.engine import client, clock, shelf, wire
from workbench.engine.messages import Absence, Built, DeviceReport, TaskSpec, Visit
from workbench.engine.outcome import Outcome, State
from workbench.engine.seats import Errand, Patience, Runner, Seat
from workbench.ops.registry import Packed
from workbench.space import Config
from workbench.targets.device import Device

BUILD_SECONDS = 10.0
# Far below what even a very bad kernel does, so that time limits grow with the work.
_SLOWEST_FLOPS = {"cpu": 2e8, "opencl": 1e8, "cuda": 2e9}


def run_seconds(flop: float, kind: str) -> float:
    compiling = 20 * (kind == "opencl")  # Its driver does that at the first call.
    return 10 + compiling + flop / _SLOWEST_FLOPS[kind]


@dataclasses.dataclass
class _Job:
    task: TaskSpec
    config: Config | None
    op: Packed | None  # What a check builds and compares with numpy; None for a user's function.
    thorough: bool
    build_seconds: float
    runs: bool = True
    checks: bool = False
    name: str = ""  # On the shelf, if its build is to be kept there.
    future: "Future[Outcome]" = dataclasses.field(default_factory=Future)
    folder: str = ""
    built: Built | None = None
    errand: Errand[Outcome] | None = None
    cost: float = 0.0


class Measurer:
    """A failing config gives an Outcome. A future raises only where no config is to blame."""

    def __init__(
        self,
        devices: Sequence[Device],
        builders: int,
        run_seconds: float | None = None,
        patience: Patience | None = None,
        *,
        engine: str,
        shelf_folder: str | None = None,
    ) -> None:
        """What is timed thoroughly is taken from the shelf, or else built and kept there."""
        self.builders = builders
        self._patience = patience or Patience()
        self.remote_devices = sum(device.remote is not None for device in devices)
        # Enough to keep every builder busy while a model is fitted, and every remote device.
        self.depth = builders + max(1, builders // 4) + 2 * self.remote_devices
        self._shelf = shelf.Shelf(shelf_folder) if shelf_folder else None
        self._run_seconds = run_seconds
        self._engine, self._scope = engine, client.Scope(engine)
        self._servers: dict[str, DeviceReport] = {}
        self._fastest: dict[str, float] = {}
        self._to_build: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._to_run: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        # The last to be used goes first, so that a worker is forked only when all others are busy.
        self._seats: queue.LifoQueue[Seat] = queue.LifoQueue()
        for _ in range(builders):
            self._seats.put(Seat(self._scope))
        self._builder_threads = [_thread(self._build_jobs) for _ in range(builders)]
        self._runner_threads = [_thread(self._run_jobs, device) for device in devices]

    def measure(
        self,
        task: TaskSpec,
        config: Config | None,
        *,
        thorough: bool = False,
        build_seconds: float = BUILD_SECONDS,
    ) -> "Future[Outcome]":
        """Times the kernel as it is tuned. With no config, that is TVM's untuned one."""
        return self._submit(_Job(task, config, None, thorough, build_seconds), keep=True)

    def compile(self, task: TaskSpec, config: Config, seconds: float) -> "Future[Outcome]":
        """Builds the kernel for the compiler's figures. This needs no device."""
        return self._submit(_Job(task, config, None, False, seconds, runs=False))

    def check(
        self, task: TaskSpec, config: Config | None, op: Packed | None = None, keep: bool = False
    ) -> "Future[Outcome]":
        """Builds the whole op with this config or untuned, compares it with numpy, and times it.

        With no op, the task is a user's function, and what it should give is worked out from it.
        Such a build holds the op's weights, so it stays on the shelf only with `keep`.
        """
        limit = 120 + task["flop"] / _SLOWEST_FLOPS["cpu"]
        return self._submit(_Job(task, config, op, True, limit, checks=True), keep)

    def cancel(self) -> None:
        """From any thread. Its owner still closes it."""
        self._scope.cancel()

    def close(self) -> None:
        """Kills the workers. Unfinished futures raise CancelledError."""
        self._scope.cancel()
        stages = (self._to_build, self._builder_threads), (self._to_run, self._runner_threads)
        for jobs, threads in stages:
            for _ in threads:
                jobs.put(None)
            for thread in threads:
                thread.join()
        while not self._to_run.empty():  # Put back for another device, behind the last None.
            if job := self._to_run.get():
                job.future.set_exception(client.CancelledError("The job was cancelled."))
                shutil.rmtree(job.folder, ignore_errors=True)
        while not self._seats.empty():
            self._seats.get().vacate()

    def _submit(self, job: _Job, keep: bool = False) -> "Future[Outcome]":
        if keep and self._shelf:
            job.name = shelf.name_of(job.task, job.config, job.checks)
        self._to_build.put(job)
        return job.future

    def _build_jobs(self) -> None:
        while job := self._to_build.get():
            self._attempt(job, self._build_or_reuse)

    def _run_jobs(self, device: Device) -> None:
        runner = Runner(self._scope, device, self._patience, self._servers)
        runner.open()
        while job := self._to_run.get():
            if not self._attempt(job, lambda job: self._run(runner, device, job)):
                assert job.errand is not None
                runner.await_turn(job.errand)  # Meanwhile another device may take the job.
        runner.close()

    def _attempt(self, job: _Job, step: Callable[[_Job], Outcome | None]) -> bool:
        """False where the job has yet to run."""
        started = clock.now()
        try:
            outcome = step(job)
        except Exception as error:
            shutil.rmtree(job.folder, ignore_errors=True)
            job.future.set_exception(error)
            return True
        if outcome or job.errand is None:  # Waiting for a device is no cost of the config's.
            job.cost += clock.now() - started
        if outcome is None:
            self._to_run.put(job)
            return False
        shutil.rmtree(job.folder, ignore_errors=True)
        if built := job.built:
            trace = None if job.checks else built.trace
            outcome = replace(
                outcome, footprint=built.footprint, figures=built.figures, trace=trace
            )
        job.future.set_result(replace(outcome, cost=outcome.cost or job.cost))
        return True

    def _build_or_reuse(self, job: _Job) -> Outcome | None:
        if self._shelf and job.name and job.thorough and (built := self._shelf.find(job.name)):
            job.built, job.name = built, ""
            return None
        seat = self._seats.get()
        try:
            return self._build(seat, job)
        finally:
            self._seats.put(seat)

    def _build(self, seat: Seat, job: _Job) -> Outcome | None:
        if job.runs:
            parent = (
                self._shelf.folder if self._shelf and job.name else client.scratch(self._engine)
            )
            job.folder = tempfile.mkdtemp(dir=parent)
        engine, seconds = client.methods(seat.call), job.build_seconds
        try:
            if job.checks:
                built = engine.build_op(job.task, job.config, job.op, job.folder, seconds)
            else:
                built = engine.build_kernel(job.task, job.config, job.folder or None, seconds)
        except client.WorkerDiedError as death:
            if death.out_of_time:
                return Outcome(
                    State.BUILD_TIMEOUT, f"still building after {job.build_seconds:.3g} s"
                )
            return Outcome(State.BUILD_ERROR, str(death))
        if isinstance(built, Outcome):
            return built
        job.built = built
        return None

    def _run(self, runner: Runner, device: Device, job: _Job) -> Outcome | None:
        key, built = repr((job.task["name"], job.task["args"])), job.built
        assert built is not None

        def make(send: Callable[[wire.Call], Any], visit: Visit) -> Outcome | Absence:
            if job.checks:
                return client.methods(send).run_op(visit, built, job.op)
            fastest = None if job.thorough else self._fastest.get(key)
            return client.methods(send).run_kernel(visit, built, fastest)

        limit = self._run_seconds or run_seconds(job.task["flop"], device.kind)
        job.errand = job.errand or Errand(make, [built], limit)
        outcome = runner.attempt(job.errand)
        if outcome and outcome.timing:
            seconds = outcome.timing.seconds
            if not job.checks:
                self._fastest[key] = min(seconds, self._fastest.get(key, seconds))
            self._shelve(job, built, seconds)
        return outcome

    def _shelve(self, job: _Job, built: Built, seconds: float) -> None:
        if not (self._shelf and job.name):
            return
        if job.thorough:
            self._shelf.keep(job.name, built, job.folder)
        else:
            self._shelf.keep_trial(job.name, built, job.folder, seconds)
        job.folder = ""


@contextlib.contextmanager
def for_retiming(device: Device, builders: int, engine: str) -> Iterator[Measurer]:
    """A measurer with a shelf of its own. A kernel can take far longer to build than to time."""
    with shelf.temporary(engine) as folder:
        measurer = Measurer([device], builders, engine=engine, shelf_folder=folder)
        with contextlib.closing(measurer):
            yield measurer


def _thread(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    """Its notices go where the caller's do."""
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=(target, *arguments), daemon=True)
    thread.start()
    return thread
