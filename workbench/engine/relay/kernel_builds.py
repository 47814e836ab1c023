"""Turns a schedule into a library for a runner to load."""

import contextlib
import dataclasses
import fcntl
import json
import random
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import tvm

from workbench.cuda import nvrtc
from workbench.engine import launches, worker
from workbench.engine.messages import Built, TaskSpec
from workbench.engine.outcome import Outcome, State, build_failure
from workbench.engine.relay import cuda_backend, gpu_launches, kernel_split, templates
from workbench.engine.relay.module_files import export
from workbench.engine.relay.schedules import Scheduled, schedule
from workbench.errors import InvalidConfigError
from workbench.space import Config
from workbench.space.rule import Rule
from workbench.targets import limits

_FIXED_SECONDS = 60


def unguarded() -> tvm.transform.PassContext:
    """A trial's tensors fit it, and compiling TVM's tests of them is a quarter of a build."""
    return tvm.transform.PassContext(config={"tir.disable_assert": True})


@contextlib.contextmanager
def generating(target: tvm.target.Target) -> Iterator[cuda_backend.Generated]:
    """Surrounds a build, and raises InvalidConfigError where its kernels could not be launched."""
    kind, allowed = target.kind.name, gpu_launches.limits_of(target)
    if allowed is None:
        yield cuda_backend.Generated()
        return
    with cuda_backend.recording() if kind == "cuda" else gpu_launches.recording(kind) as made:
        try:
            yield made
        except nvrtc.CompileError as error:
            made.error = error
            if not launches.exceeded(gpu_launches.launches(made), allowed):
                raise
    if problem := launches.exceeded(gpu_launches.launches(made), allowed):
        raise InvalidConfigError(problem)


def build_kernel(
    task: TaskSpec, config: Config | None, folder: str | None, seconds: float
) -> Built | Outcome:
    needs: dict[str, int] = {}
    screened = True
    try:
        with worker.work_limit(seconds):
            plan = schedule(task, config)
        needs = plan.footprint
        if plan.problem:
            raise InvalidConfigError(plan.problem)
        if not Rule(task.get("rule", "")).allows((), {}, {"threads": needs.get("threads")}):
            raise InvalidConfigError("its threads are not within the conditions")
        screened, plan.is_analysed = False, task.get("analysed", False)
        if parts := plan.parts:
            tensors, libraries = parts.buffers, _build_parts(task, plan, parts, folder, seconds)
        else:
            module = _build(plan, plan.schedule, seconds, plan.main)
            tensors = plan.tensors
            libraries = [export(module, Path(folder, "kernel"))] if folder else []
    except Exception as error:
        screened = screened and isinstance(error, InvalidConfigError)
        return dataclasses.replace(build_failure(error), footprint=needs, screened=screened)
    if folder is None:
        return Outcome(State.COMPILED, footprint=needs, figures=plan.figures)
    shapes = [(templates.plain(tensor.shape), str(tensor.dtype)) for tensor in tensors]
    return Built(libraries=libraries, tensors=shapes, footprint=needs, figures=plan.figures)


def _build(plan: Scheduled, what: Any, seconds: float, main: int | None) -> tvm.runtime.Module:
    """`main` is the main launch's place among those that `what` has, if it is one of them."""
    made = cuda_backend.Generated()
    try:
        with (
            worker.work_limit(seconds),
            generating(plan.target) as made,
            plan.target,
            unguarded(),
        ):
            module = tvm.build(what, plan.tensors, plan.target, name="main")
    except InvalidConfigError:
        allowed = gpu_launches.limits_of(plan.target) or limits.CUDA
        plan.footprint.update(launches.figures_of_refused(gpu_launches.launches(made), allowed))
        raise
    if main is not None and main < len(built := gpu_launches.launches(made)):
        plan.figures = launches.figures(built[main])
        if plan.is_analysed:
            plan.figures = launches.analysed(
                built[main], plan.target.arch, made.source or "", made.compiled
            )
    return module


@lru_cache(maxsize=16)
def _untuned_parts(task_json: str) -> set[int]:
    """A kernel that a config has in common with the untuned one does not depend on the knobs."""
    try:
        parts = schedule(json.loads(task_json), None).parts
    except Exception:  # A template need not work untuned.
        return set()
    return set(map(tvm.ir.structural_hash, parts.functions if parts else ()))


def _build_parts(
    task: TaskSpec,
    plan: Scheduled,
    parts: kernel_split.Split,
    folder: str | None,
    seconds: float,
) -> list[str]:
    fixed = _untuned_parts(json.dumps(task))
    hashes = [tvm.ir.structural_hash(function) for function in parts.functions]
    libraries = {}
    own = {place for place, one in enumerate(hashes) if one not in fixed or place == plan.main}

    def build(place: int, seconds: float) -> tvm.runtime.Module:
        return _build(plan, parts.functions[place], seconds, 0 if place == plan.main else None)

    if folder is None:
        for place in own:
            build(place, seconds)
        return []
    # The trial's own kernel goes first, while another worker may be building the fixed ones.
    for place in sorted(range(len(hashes)), key=lambda i: (i not in own, random.random())):
        if place in own:
            libraries[place] = export(build(place, seconds), Path(folder, f"kernel{place}"))
            continue
        name = f"fixed-{zlib.crc32(task['target'].encode()):x}-{hashes[place] % 2**64:x}"
        with Path(folder).with_name(f"lock-{name}").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (kept := next(Path(folder).parent.glob(f"{name}.*"), None)) is None:
                module = build(place, max(seconds, _FIXED_SECONDS))
                made = Path(export(module, Path(folder, "fixed")))
                kept = made.replace(Path(folder).with_name(name + made.suffix))
        libraries[place] = str(kept)
    return [libraries[place] for place in range(len(hashes))]
