"""Builds a library to hand over, whose weights are inputs, and reads how it is called."""

import functools
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import tvm
from tvm.s_tir import meta_schedule as ms

from workbench import ops
from workbench.engine import wire, worker
from workbench.engine.messages import CudaParts, TaskSpec, Written
from workbench.engine.relax import (
    calls,
    code_generator,
    kernel_builds,
    modules,
    objects,
    startup,
    traces,
    tvm_targets,
)
from workbench.errors import InvalidConfigError, WorkbenchError
from workbench.ops.registry import Packed
from workbench.space import Config


@tvm.instrument.pass_instrument
class _Moments:
    """Keeps the module as it is before each pass."""

    def __init__(self) -> None:
        self.before: dict[str, tvm.IRModule] = {}

    def run_before_pass(self, module: tvm.IRModule, info: Any) -> None:
        if info.name in ("ToNonDataflow", "tirx.MakePackedAPI"):
            self.before[info.name] = module.clone()


def write_objects(
    task: TaskSpec, config: Config | None, op: Packed | None, folder: str
) -> list[str]:
    assert op is not None
    return _build(task, config, ops.unpack(op), Path(folder), [])[0]


def write_library(task: TaskSpec, config: Config | None, op: Packed | None, folder: str) -> Written:
    assert op is not None
    moments = _Moments()
    files, made = _build(task, config, ops.unpack(op), Path(folder), [moments])
    found = calls.of_main(moments.before["ToNonDataflow"]["main"])
    found |= {"form": "machine", "objects": files, "tvm": tvm.__version__, "python": sys.executable}
    found |= {"tvm_folder": str(Path(tvm.__file__).parent), "cuda": None}
    function = traces.completed(task, config).mod if config is not None else traces.untuned(task)
    found["sources"] = {"kernel.tir": function.script()}
    if made.source:
        hosts = moments.before["tirx.MakePackedAPI"]
        plain, problem = calls.of_hosts(hosts, {name for name, _ in found["calls"]})
        found["cuda"] = CudaParts(
            source=made.source,
            launches=made.launches,
            hosts=plain,
            problem=problem,
            compiled=made.compiled,
        )
        found["sources"]["kernel.cu"] = made.source
    return found


def _build(
    task: TaskSpec, config: Config | None, op: ops.Op, folder: Path, instruments: Any
) -> tuple[list[str], code_generator.Generated]:
    is_cuda = tvm_targets.target_of(task["target"]).kind.name == "cuda"
    options = {"instruments": instruments, "config": kernel_builds.READABLE if is_cuda else {}}
    context = functools.partial(tvm.transform.PassContext, **options)
    try:
        # compile_relax opens a context of its own, and takes no options for it.
        with (
            worker.work_limit(worker.patient_seconds(task["flop"])),
            mock.patch.object(ms.relax_integration, "PassContext", context),
        ):
            built, made = kernel_builds.compile_module(
                task, config, modules.with_weights_as_inputs(op)
            )
            cubin = made.compiled.cubin if made.compiled else None
            return objects.save(built.mod, cubin, folder), made
    except WorkbenchError:
        raise
    except Exception as error:
        raise InvalidConfigError(f"TVM could not build it. {wire.cause(error)}") from None


def runtime_files(kind: str) -> list[tuple[str, str]]:
    """The name and the path of each library that TVM's own runtime for `kind` is linked against."""
    runtime = startup.cuda_runtime() if kind == "cuda" else None
    return [(f"libcudart.so.{startup.CUDA}", runtime)] if runtime else []
