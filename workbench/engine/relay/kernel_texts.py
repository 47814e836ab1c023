"""Generates a config's code for people to read."""

import contextlib
import math
import os
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tvm
from tvm import te
from tvm.driver import _ffi_api as driver

from workbench.cuda import compiler, nvrtc
from workbench.engine import launches, worker
from workbench.engine.launches import Reading
from workbench.engine.messages import TaskSpec
from workbench.engine.relay import (
    cuda_backend,
    gpu_launches,
    kernel_builds,
    loops,
    our_templates,
    schedules,
    stages,
    templates,
)
from workbench.engine.relay.ansor import states
from workbench.errors import InvalidConfigError, UnavailableError
from workbench.kernels import Kernel, Stage
from workbench.space import Config
from workbench.templates import anatomy
from workbench.templates.fused_cuda import Written
from workbench.templates.template import Values
from workbench.templates.tiled import Tiled

_COMPILE_SECONDS = 60
_GPU_LANGUAGES = {
    "opencl": "opencl",
    "metal": "metal",
    "webgpu": "wgsl",
    "vulkan": "spirv",
    "nvptx": "llvm",
    "rocm": "llvm",
}


def read_kernel(task: TaskSpec, config: Config | None, check: bool, previews: str | None) -> Kernel:
    kernel = Reading(ahead=bool(previews))
    with worker.work_limit(task.get("read_seconds") or worker.patient_seconds(task["flop"])):
        plan = schedules.schedule(task, config)
        if plan.problem and check:
            raise InvalidConfigError(plan.problem)
        kernel.problem, kernel.main = plan.problem, plan.main
        explained = states.texts(task, config) if "ansor" in task else {}
        kernel.send(**explained)
        config = Config({}) if plan.config is None else templates.config_of(plan.config)
        ours = _writer_of(task)
        script = partial(_planned_tir, ours) if ours else tvm.IRModule.script
        with kernel.building():
            if plan.target.kind.name == "cuda":
                _add_cuda(kernel, plan, script, previews)
            else:
                _add_others(kernel, plan)
        if not kernel.texts or (check and kernel.problem):
            return kernel.kernel(task, config, check)
        kernel.texts |= explained
        if ours:  # Its tiling is no loop nest, and is made where it is asked for.
            tiling, found = None, _planned_stages(ours, config, plan.tensors)
        else:
            tiling, found = loops.tiling(plan.schedule, plan.main), stages.read(plan.schedule)
        return kernel.kernel(task, config, check, tiling=tiling, stages=tuple(found))


def _build(lowered: tvm.IRModule, target: tvm.target.Target) -> tvm.runtime.Module:
    """As a trial is built. `tvm.build` would lower it a second time."""
    is_host = target.kind.name in ("llvm", "c")
    host = target if is_host else tvm.target.Target("llvm -opt-level=0")  # Its code is not shown.
    with target, kernel_builds.unguarded(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return driver.tir_to_runtime({target.with_host(host): lowered}, host)


def _add_others(kernel: Reading, plan: schedules.Scheduled) -> None:
    lowered, kind = plan.lower(), plan.target.kind.name
    kernel.add("tir", lowered.script())
    if kind == "llvm":
        module = _build(lowered, plan.target)
        kernel.add("llvm", module.get_source("ll"))
        kernel.add("asm", module.get_source("asm"))
    elif kind == "c":
        kernel.add("c", _build(lowered, plan.target).get_source())
    elif kind in _GPU_LANGUAGES:
        made = cuda_backend.Generated()
        try:
            with kernel_builds.generating(plan.target) as made:
                _build(lowered, plan.target)
        finally:  # A kernel that cannot be launched still has source.
            kernel.launches = gpu_launches.launches(made)
            if made.source:
                kernel.add(_GPU_LANGUAGES[kind], made.source)
    else:
        kernel.note = f"The workbench shows only TIR for {kind}."


def _add_cuda(
    kernel: Reading,
    plan: schedules.Scheduled,
    script: Callable[[tvm.IRModule], str],
    previews: str | None,
) -> None:
    preview = _Preview(plan, previews)
    if early := preview.source():
        kernel.send(cuda=early)
    with plan.target:
        lowered = plan.parts.lower_all() if plan.parts else plan.lower()
    made = cuda_backend.Generated()

    def written(source: str) -> None:
        kernel.add("cuda", source)
        preview.keep(source)
        kernel.add("tir", script(lowered))

    try:
        with kernel_builds.generating(plan.target) as made:
            made.on_source = written
            _build(lowered, plan.target)
    finally:  # A kernel that cannot be compiled or launched still has source.
        if "tir" not in kernel.texts:
            kernel.add("tir", script(lowered))
        kernel.launches = gpu_launches.launches(made)
    compiled = made.compiled or compiler.compile_source(made.source or "", plan.target.arch)
    kernel.texts["ptx"] = compiled.ptx
    kernel.cubin = compiled.cubin
    kernel.launches = launches.with_report(kernel.launches, compiled)


def compile_alike(one: str, other: str, arch: str) -> bool:
    """Whether two sources give the very same machine code."""
    try:
        with worker.work_limit(_COMPILE_SECONDS):
            return len({compiler.compile_source(text, arch).cubin for text in (one, other)}) == 1
    except nvrtc.CompileError:
        return False


# The TIR and the stages of a template that writes its own CUDA, and gives TVM a stand-in.
_ROLES = "output", "data", "weight"  # Of a task's first tensors.
_CARRIED = re.compile(r'^(.*"pragma_import_c".*|# Metadata omitted.*)\n?', re.MULTILINE)
_HEADING = """\
# This template writes its CUDA itself, so the loops are there and not here.
# TVM knows only each launch: its blocks, threads, shared memory and tensors.
"""


def _writer_of(task: TaskSpec) -> Tiled | Written[Any] | None:
    """None for any other kind of task."""
    if "ansor" in task or task["template"]:
        return None
    template = our_templates.template_of(templates.restore(task))
    return template if isinstance(template, Tiled | Written) else None


def _planned_tir(template: Tiled | Written[Any], module: tvm.IRModule) -> str:
    """Without the CUDA that it carries, and with the names that the CUDA has for its tensors."""
    roles = _ROLES if isinstance(template, Tiled) else ("output", *template.op.inputs)
    script = module.script()
    names = dict(zip(re.findall(r"(\w+): T\.Buffer", script), roles, strict=False))
    script = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), _CARRIED.sub("", script))
    return _HEADING + re.sub(r'"workbench_\w+"', '"the_cuda_kernel"', script).rstrip() + "\n"


def _planned_stages(
    template: Tiled | Written[Any], config: Values, tensors: Sequence[te.Tensor]
) -> list[Stage]:
    if isinstance(template, Written):
        return template.stages(config)
    names = *_ROLES, *(str(tensor.op.name) for tensor in tensors[len(_ROLES) :])
    sizes = {
        name: math.prod(map(int, tensor.shape)) * tvm.DataType(tensor.dtype).itemsize()
        for name, tensor in zip(names, tensors, strict=True)
    }
    output_bytes = sizes.pop("output")
    return list(anatomy.stages(template.plan(config), sizes, output_bytes))


# Source for a schedule of several kernels, ahead of the build that gives it for certain.
# Lowering Winograd's transforms takes ten times as long as lowering the kernel that the knobs
# change. So each kernel's text is kept, and only those that are new are lowered.

_KERNEL = re.compile(r'^(?=extern "C" __global__)', re.MULTILINE)


class _WrittenError(Exception):
    """Ends a build once it has given its source."""


class _Preview:
    def __init__(self, plan: schedules.Scheduled, folder: str | None) -> None:
        self._plan = plan
        self._files: list[Path] = []
        if folder and (parts := plan.parts):
            hashes = (tvm.ir.structural_hash(function) % 2**64 for function in parts.functions)
            self._files = [Path(folder, f"source-{plan.target.arch}-{one:x}.cu") for one in hashes]

    def keep(self, source: str) -> None:
        """Stores each kernel of a whole build, with the preamble and its declaration."""
        preamble, *pieces = _KERNEL.split(source)
        if len(pieces) != 2 * len(self._files):
            return
        for place, file in enumerate(self._files):
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_text(preamble + pieces[place] + pieces[len(self._files) + place])
            draft.replace(file)

    def source(self) -> str | None:
        known = [file.read_text() if file.exists() else None for file in self._files]
        if not any(known):
            return None
        texts = [text or self._write(place) for place, text in enumerate(known)]
        pieces = [_KERNEL.split(text) for text in texts]
        if any(len(one) != 3 for one in pieces):
            return None
        preambles, declarations, definitions = zip(*pieces, strict=True)
        return "".join([max(preambles, key=len), *declarations, *definitions])

    def _write(self, place: int) -> str:
        def stop(source: str) -> None:
            written.append(source)
            raise _WrittenError

        written, parts = [""], self._plan.parts
        assert parts
        # The whole build that follows reports whatever goes wrong here.
        with (
            contextlib.suppress(_WrittenError, tvm.TVMError, RuntimeError, UnavailableError),
            cuda_backend.recording() as made,
            self._plan.target,
        ):
            made.on_source = stop
            _build(parts.lower(place), self._plan.target)
        name = f"main_kernel_{place}" if place else "main_kernel"
        return written[-1].replace(" main_kernel(", f" {name}(")
