"""Generates a config's code for people to read."""

import base64
import warnings

import tvm

from workbench.cuda import nvrtc
from workbench.engine import wire, worker
from workbench.engine.relay import building, cuda_backend, templates
from workbench.errors import InvalidConfigError, UnavailableError

KERNEL_SECONDS = 60


def read_kernel(task: wire.Message, config: wire.Message | None, check: bool) -> wire.Message:
    with worker.work_limit(KERNEL_SECONDS):
        plan = building.schedule(task, config)
        if plan.problem and check:
            raise InvalidConfigError(plan.problem)
        kernel: wire.Message = {
            "config": templates.config_of(plan.config).to_dict(),
            "texts": {},
            "launches": [],
            "problem": plan.problem,
        }
        try:
            kernel["texts"]["tir"] = plan.lower().script()
            if plan.target.kind.name == "cuda":
                _add_cuda(kernel, plan)
            elif plan.target.kind.name == "llvm":
                module = _build(plan)
                kernel["texts"] |= {
                    "asm": module.get_source("asm"),
                    "llvm": module.get_source("ll"),
                }
            else:
                kernel["note"] = f"The workbench shows only TIR for {plan.target.kind.name}."
        except UnavailableError as error:
            kernel["note"] = str(error)
        except Exception as error:
            said = str(error) if isinstance(error, InvalidConfigError) else wire.cause(error)
            kernel["problem"] = plan.problem or said
    if kernel["problem"] and (check or not kernel["texts"]):
        raise InvalidConfigError(kernel["problem"])
    return kernel


def _build(plan: building.Scheduled) -> tvm.runtime.Module:
    with plan.target, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tvm.build(plan.schedule, plan.tensors, plan.target, name="main")


def _add_cuda(kernel: wire.Message, plan: building.Scheduled) -> None:
    made = cuda_backend.Generated()
    try:
        with building.generating(plan.target) as made:
            _build(plan)
    finally:  # A kernel that cannot be compiled or launched still has source.
        if made.source:
            kernel["texts"]["cuda"] = made.source
        kernel["launches"] = building.launches(made)
    compiled = made.compiled or cuda_backend.compile_source(made.source or "", plan.target.arch)
    kernel["texts"]["ptx"] = compiled.ptx
    kernel["cubin"] = base64.b64encode(compiled.cubin).decode()
    resources = nvrtc.resources(compiled.log)
    for launch in kernel["launches"]:
        launch.update(resources.get(launch["name"], {}))
