"""Builds configs on many workers and times them on one runner for each device, all at once."""

import dataclasses
import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from workbench.engine import client
from workbench.engine.outcome import Outcome, State
from workbench.engine.wire import Message
from workbench.errors import UnavailableError, WorkbenchError
from workbench.targets.device import Device

BUILD_SECONDS = 10.0
# TVM keeps a little from every build; a fresh fork gives it back.
_CALLS_PER_WORKER = {"build": 200, "run": 5000}
# Far below what even a very bad kernel does, so that time limits grow with the work.
_SLOWEST_FLOPS = {"cpu": 2e8, "cuda": 2e9}


def run_seconds(flop: float, kind: str) -> float:
    return 10 + flop / _SLOWEST_FLOPS[kind]


@dataclasses.dataclass
class _Job:
    task: Message
    config: Message | None
    op: Message | None  # What a check builds and compares with numpy; None for a user's function.
    thorough: bool
    build_seconds: float
    runs: bool = True
    checks: bool = False
    future: "Future[Outcome]" = dataclasses.field(default_factory=Future)
    folder: str = ""
    built: Message = dataclasses.field(default_factory=dict)
    cost: float = 0.0


class _Seat:
    """A worker that is replaced when it dies or has done its share."""

    def __init__(self, scope: client.Scope, role: str) -> None:
        self._scope = scope
        self._role = role
        self._worker: client.Worker | None = None
        self._calls = 0

    def call(self, method: str, **arguments: Any) -> Message:
        if self._worker is None or self._calls >= _CALLS_PER_WORKER[self._role]:
            self.vacate()
            self._worker = self._scope.open(runner=self._role == "run")
        self._calls += 1
        try:
            reply: Message = self._worker.call(method, **arguments)
        except client.WorkerDiedError:
            self.vacate()
            raise
        return reply

    def vacate(self) -> None:
        if self._worker:
            self._scope.close(self._worker)
        self._worker, self._calls = None, 0


class Measurer:
    """A failing config gives an Outcome. A future raises only where no config is to blame."""

    def __init__(
        self, devices: Sequence[Device], builders: int, run_seconds: float | None = None
    ) -> None:
        self.builders = builders
        self._devices = devices
        self._run_seconds = run_seconds
        self._scope = client.Scope()
        self._fastest: dict[str, float] = {}
        self._to_build: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._to_run: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._builder_threads = [_thread(self._build_jobs) for _ in range(builders)]
        self._runner_threads = [_thread(self._run_jobs, device) for device in devices]

    def measure(
        self,
        task: Message,
        config: Message | None,
        *,
        thorough: bool = False,
        build_seconds: float = BUILD_SECONDS,
    ) -> "Future[Outcome]":
        """Times the kernel as it is tuned. With no config, that is TVM's untuned one."""
        return self._submit(_Job(task, config, None, thorough, build_seconds))

    def compile(self, task: Message, config: Message, seconds: float) -> "Future[Outcome]":
        """Builds the kernel for the compiler's figures. This needs no device."""
        return self._submit(_Job(task, config, None, False, seconds, runs=False))

    def check(
        self, task: Message, config: Message | None, op: Message | None = None
    ) -> "Future[Outcome]":
        """Builds the whole op with this config or untuned, compares it with numpy, and times it.

        With no op, the task is a user's function, and what it should give is worked out from it.
        """
        limit = 120 + task["flop"] / _SLOWEST_FLOPS["cpu"]
        return self._submit(_Job(task, config, op, True, limit, checks=True))

    def close(self) -> None:
        """Kills the workers. Unfinished futures raise CancelledError."""
        self._scope.cancel()
        stages = (self._to_build, self._builder_threads), (self._to_run, self._runner_threads)
        for jobs, threads in stages:
            for _ in threads:
                jobs.put(None)
            for thread in threads:
                thread.join()

    def _submit(self, job: _Job) -> "Future[Outcome]":
        self._to_build.put(job)
        return job.future

    def _build_jobs(self) -> None:
        seat = _Seat(self._scope, "build")
        while job := self._to_build.get():
            self._attempt(job, lambda job: self._build(seat, job))
        seat.vacate()

    def _run_jobs(self, device: Device) -> None:
        seat = _Seat(self._scope, "run")
        try:  # Opening a GPU takes about as long as the first builds.
            seat.call("open_device", device=dataclasses.asdict(device))
        except WorkbenchError:
            seat.vacate()  # The first job meets the same error, and reports it.
        while job := self._to_run.get():
            self._attempt(job, lambda job: self._run(seat, device, job))
        seat.vacate()

    def _attempt(self, job: _Job, step: Callable[[_Job], Outcome | None]) -> None:
        started = time.monotonic()
        try:
            outcome = step(job)
        except Exception as error:
            shutil.rmtree(job.folder, ignore_errors=True)
            job.future.set_exception(error)
            return
        job.cost += time.monotonic() - started
        if outcome is None:
            self._to_run.put(job)
            return
        shutil.rmtree(job.folder, ignore_errors=True)
        known = {name: job.built.get(name, {}) for name in ("footprint", "figures")}
        job.future.set_result(dataclasses.replace(outcome, cost=job.cost, **known))

    def _build(self, seat: _Seat, job: _Job) -> Outcome | None:
        job.folder = tempfile.mkdtemp(dir=client.scratch()) if job.runs else ""
        arguments = {"task": job.task, "config": job.config, "seconds": job.build_seconds}
        try:
            if job.op:
                job.built = seat.call("build_op", op=job.op, folder=job.folder, **arguments)
            elif job.checks:
                example = self._example(seat, job)
                job.built = seat.call("build_own", folder=job.folder, **arguments)
                job.built["example"] = example
            else:
                job.built = seat.call("build_kernel", folder=job.folder or None, **arguments)
        except client.WorkerDiedError as death:
            if death.out_of_time:
                return Outcome(
                    State.BUILD_TIMEOUT, f"still building after {job.build_seconds:.3g} s"
                )
            return Outcome(State.BUILD_ERROR, str(death))
        return Outcome.from_dict(job.built) if "state" in job.built else None

    def _example(self, seat: _Seat, job: _Job) -> Message:
        arguments = {
            "task": job.task,
            "config": job.config,
            "scratch": str(Path(job.folder).parent),
        }
        try:
            return seat.call("write_example", **arguments)
        except client.WorkerDiedError as death:
            raise UnavailableError(f"working out what it should give failed. {death}") from None

    def _run(self, seat: _Seat, device: Device, job: _Job) -> Outcome:
        limit = self._run_seconds or run_seconds(job.task["flop"], device.kind)
        arguments = {"device": dataclasses.asdict(device), "built": job.built, "seconds": limit}
        key = repr((job.task["name"], job.task["args"]))
        try:
            if job.op:
                reply = seat.call("run_op", op=job.op, **arguments)
            elif job.checks:
                reply = seat.call("run_own", **arguments)
            else:
                fastest = None if job.thorough else self._fastest.get(key)
                reply = seat.call("run_kernel", fastest=fastest, **arguments)
        except client.WorkerDiedError as death:
            if death.out_of_time:
                return Outcome(State.RUN_TIMEOUT, f"still running after {limit:.3g} s")
            return Outcome(State.RUN_ERROR, str(death))
        outcome = Outcome.from_dict(reply)
        if outcome.state is State.RUN_ERROR:
            seat.vacate()  # A fault poisons the CUDA context for good.
        if outcome.timing and not job.checks:
            self._fastest[key] = min(outcome.timing.seconds, self._fastest.get(key, float("inf")))
        return outcome


def _thread(target: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread
