"""Fills in benches, with all of their builds going on at once."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from pathlib import Path

from workbench import notices, ops, wording
from workbench.backends.autotvm import extraction
from workbench.benching.results import PYTORCH, STOPPED, TUNED, UNTUNED, Bench, Row
from workbench.engine import client, pytorch
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome, State
from workbench.errors import InputError, WorkbenchError
from workbench.job import Job
from workbench.ops.layer import Layer
from workbench.ops.windowed import Windowed
from workbench.runs import Run, Trial, reader
from workbench.runs.history import fastest
from workbench.space import Config
from workbench.targets import host
from workbench.targets.device import Device
from workbench.tasks import Implementation, Task, fit


@dataclass(frozen=True)
class Options:
    task: str | None = None
    runs: Sequence[Run] | None = None
    pytorch: bool = True
    constant_weights: bool = True
    gpus: Sequence[int] | None = None
    cold_cache: bool = False


class BenchJob(Job):
    """`run` blocks. Another thread may read `benches` meanwhile, or call `stop`."""

    def __init__(self, subjects: Sequence[ops.Op], target: object, options: Options) -> None:
        super().__init__()
        self.benches: list[Bench] = []
        self._subjects, self._target, self._options = subjects, target, options
        self._scope = client.Scope()
        self._closing = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._pending: dict[Future[Outcome], tuple[Bench, int]] = {}
        self.begin(self._cancel)
        self.say("Asking TVM for its implementations")

    def _cancel(self) -> None:
        self._scope.cancel()
        with self._lock:
            self._closing.close()

    def run(self) -> None:
        try:
            with self._scope.current(), contextlib.suppress(client.CancelledError):
                self._measure()
        finally:
            self._cancel()
            for bench in self.benches:
                bench.rows[:] = [
                    row if row.timing or row.reason else dataclasses.replace(row, reason=STOPPED)
                    for row in bench.rows
                ]
            self.finish()

    def _measure(self) -> None:
        options = self._options
        targets = [fit.target_for(op, self._target) for op in self._subjects]
        for op, target in zip(self._subjects, targets, strict=True):
            device = fit.devices_for(op, target, options.gpus, options.cold_cache)[0]
        if device.kind == "cuda":
            client.relay.prepare_cuda()
        with_peer = (
            options.pytorch
            and pytorch.installed()
            and device.kind != "opencl"
            and not device.remote
        )
        with self._opening():
            measurer = Measurer([device], host.cores(), engine=RELAY)
            self._closing.callback(measurer.close)
        # On a CPU, its import would disturb the timing of TVM's kernels.
        peer = self._start_peer(device) if with_peer and device.kind == "cuda" else None
        benches = [
            Bench(op, target, device.name, options.constant_weights, options.cold_cache)
            for op, target in zip(self._subjects, targets, strict=True)
        ]
        for bench, chosen in zip(benches, self._choose(benches), strict=True):
            self._submit(bench, chosen, measurer)
            bench.rows += [Row("PyTorch", PYTORCH, bench.op.flop)] * with_peer
        self.benches = benches
        self.say("Building, checking and timing")
        for future in as_completed(self._pending):
            bench, place = self._pending[future]
            bench.rows[place] = _filled(bench.rows[place], future.result())
        if with_peer:
            self.say("Timing PyTorch")
            self._time_peer(peer or self._start_peer(device))

    @contextlib.contextmanager
    def _opening(self) -> Iterator[None]:
        """Nothing is started once `stop` has closed the rest."""
        with self._lock:
            if self._scope.cancelled:
                raise client.CancelledError("The job was cancelled.")
            yield

    def _start_peer(self, device: Device) -> pytorch.PyTorch:
        with self._opening():
            return self._closing.enter_context(contextlib.closing(pytorch.PyTorch(device)))

    def _choose(self, benches: Sequence[Bench]) -> list[list[Implementation]]:
        listed = [extraction.implementations(bench.op, bench.target) for bench in benches]
        names = dict.fromkeys(one.name for found in listed for one in found)
        if (wanted := self._options.task) is not None and wanted not in names:
            raise InputError("task", wording.unknown("implementation", wanted, names))
        return [[one for one in found if wanted in (None, one.name)] for found in listed]

    def _submit(self, bench: Bench, chosen: list[Implementation], measurer: Measurer) -> None:
        op, packed = bench.op, ops.pack(bench.op)
        shared: TaskSpec = {"flop": op.flop, "constant_weights": bench.constant_weights}

        def add(row: Row, task: TaskSpec, config: Config | None) -> None:
            with self._opening():
                future = measurer.check(task | shared, config, packed)
            self._pending[future] = bench, len(bench.rows)
            bench.rows.append(row)

        tasks = [one.task for one in chosen if one.task]
        tuned = best_trials(tasks, bench.device, self._options.runs)
        leader = min(tuned, key=lambda task: tuned[task][0].seconds or 0, default=None)
        for one in sorted(chosen, key=lambda one: not one.applies):
            if not one.applies:
                bench.rows.append(
                    Row(one.name, UNTUNED, op.flop, False, one.default, reason=one.reason)
                )
                continue
            note = one.task.note if one.task else "no knobs"
            whole: TaskSpec = {"name": one.name, "args": (), "target": bench.target.tvm}
            row = Row(one.name, UNTUNED, op.flop, picked=one.default, note=note)
            add(row, whole | {"implementation": one.in_relay}, None)
            if one.task and one.task in tuned:
                trial, folder = tuned[one.task]
                note = f"from {folder.name}" if folder else None
                row = Row(one.name, TUNED, op.flop, picked=one.task is leader, note=note)
                row = dataclasses.replace(row, run=folder, config=trial.config.index)
                add(row, one.task.for_engine(), trial.config)

    def _time_peer(self, peer: pytorch.PyTorch) -> None:
        for bench in self.benches:
            outcome = peer.time(bench.op)
            if self._scope.cancelled:
                return
            note = _peer_note(bench, peer.version or "") if outcome.timing else None
            bench.rows[-1] = dataclasses.replace(_filled(bench.rows[-1], outcome), note=note)


def _peer_note(bench: Bench, version: str) -> str:
    op, parts = bench.op, [version]
    if bench.target.kind == "cuda":
        parts += ["cuDNN"] if isinstance(op, Windowed) else ["cuBLAS"] * isinstance(op, Layer)
        if op.dtype == "float32":
            parts.append("TF32 on" if op.allows_tf32 else "TF32 off")
    if op.dtype in ("float16", "bfloat16") and op.output_dtype != op.dtype:
        parts.append(f"{op.dtype} output")
    return ", ".join(parts)


def _filled(row: Row, outcome: Outcome) -> Row:
    if outcome.timing:
        return dataclasses.replace(row, timing=outcome.timing, verified=True)
    plain = row.kind == PYTORCH and outcome.state is State.INVALID
    reason = outcome.reason if plain else f"{outcome.state.label}: {outcome.reason}"
    verified = False if outcome.state is State.WRONG else None
    return dataclasses.replace(row, reason=reason, verified=verified)


# Finds the configs that earlier runs tuned.

Source = Run | str | os.PathLike[str]

_LOOKED_AT, _OPENED = 200, 10


def _workload(task: Task) -> object:
    """What TVM matches a record by."""
    return task.name, task.args, task.target.kind


def _on_disk(tasks: Sequence[Task], device: str) -> list[Run]:
    wanted, found = set(map(_workload, tasks)), []
    for folder in reader.saved_folders()[:_LOOKED_AT]:
        # Damage is for whoever opens that run to hear of.
        with contextlib.suppress(WorkbenchError), notices.muted():
            header = reader.read_header(folder)
            if header.device == device and wanted & set(map(_workload, header.tasks)):
                found.append(reader.open_run(folder))
        if len(found) == _OPENED:
            break
    return found


def opened_runs(sources: Source | Iterable[Source]) -> list[Run]:
    several = [sources] if isinstance(sources, Run | str | os.PathLike) else sources
    return [one if isinstance(one, Run) else reader.open_run(one) for one in several]


def best_trials(
    tasks: Sequence[Task], device: str, runs: Sequence[Run] | None
) -> dict[Task, tuple[Trial, Path | None]]:
    """Each task's fastest trial in `runs`, or by default in the saved runs of this device."""
    runs = _on_disk(tasks, device) if runs is None else runs
    found = {}
    for task in tasks:
        theirs = (
            (fastest(t for t in run.trials if _workload(t.task) == _workload(task)), run.folder)
            for run in runs
        )
        if leaders := [(trial, folder) for trial, folder in theirs if trial]:
            found[task] = min(leaders, key=lambda leader: leader[0].seconds or 0)
    return found
