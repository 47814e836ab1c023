"""For people's own AutoTVM code. These are the only calls that load TVM into their process."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import Sequence
from typing import Any

from workbench import notebook, notices, wording
from workbench.backends import own
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import BUILD_SECONDS, Measurer
from workbench.errors import InputError, WorkbenchError
from workbench.runs import writer
from workbench.runs.header import Budget, Header, positive
from workbench.targets import Target, host
from workbench.tasks import Task, bounds_check, remote_targets
from workbench.tasks.devices import devices_of
from workbench.tuning import bookkeeping
from workbench.tuning.callback import LiveCallback


def _stay_offline() -> None:
    os.environ.setdefault("TOPHUB_LOCATION", "NONE")


def prepare_tvm() -> None:
    """Gives TVM the workbench's repairs and templates, in this process and in TVM's own workers."""
    from workbench.engine.relay import setup

    _stay_offline()
    setup.apply_with_children()


def enable_cuda() -> None:
    """As `prepare_tvm`, and lets `tvm.build` and `relay.build` make CUDA."""
    from workbench.engine.relay import cuda_backend

    _stay_offline()
    cuda_backend.enable_with_children()


def enable_opencl() -> None:
    """As `prepare_tvm`, and lets `tvm.opencl()` and OpenCL modules run."""
    from workbench.engine.relay import opencl_backend

    _stay_offline()
    opencl_backend.enable_with_children()


def measure_option(
    *,
    n_parallel: int | None = None,
    build_timeout: float = BUILD_SECONDS,
    run_timeout: float | None = None,
    gpus: Sequence[int] | None = None,
    on: Target | None = None,
) -> dict[str, Any]:
    """The workbench's builders and runner, for any AutoTVM tuner. They listen on no port.

    `n_parallel` is by default one builder for each core, and `run_timeout` grows with the work.
    `on`, from `workbench.remote`, has the kernels timed there.
    """
    from workbench.engine.relay import user_objects
    from workbench.engine.relay.measure_option import owning

    builders = host.cores() if n_parallel is None else positive("n_parallel", n_parallel, int)
    build_timeout = positive("build_timeout", build_timeout, float)
    run_timeout = run_timeout and positive("run_timeout", run_timeout, float)

    def open_measurer(task: Any) -> Measurer:
        devices = devices_of(remote_targets.placed(user_objects.target_of(task), on), gpus)
        if devices[0].kind == "cuda":
            client.relay.prepare_cuda()
        return Measurer(devices, builders, run_timeout, engine=RELAY)

    _stay_offline()
    client.start(RELAY)
    return owning(open_measurer, builders, build_timeout)


def live(
    task: Any, *, out: str | os.PathLike[str] | None = None, on: Target | None = None
) -> LiveCallback:
    """An AutoTVM callback that shows the live view and saves the trials. Its `run` is the Run.

    `on`, from `workbench.remote`, has the best checked there.
    """
    from workbench.engine.relay import user_objects

    if isinstance(task, Task):
        raise InputError(
            "task",
            "needs an AutoTVM task. Call task.tune() on this one, or make one with "
            "autotvm.task.create(task.name, task.args, task.target.tvm)",
        )
    if not user_objects.is_task(task):
        raise InputError("task", f"needs one AutoTVM task, not {wording.quoted(task)}")
    client.start(RELAY)
    stored, template = user_objects.stored_form(task)
    ours = AutoTvmTask.from_dict(stored)
    ours = dataclasses.replace(
        ours, target=remote_targets.placed(ours.target, on), template=template
    )
    if template:
        function = own.function_of(task)
        ours = dataclasses.replace(ours, code=function.code, function=function)
        with contextlib.suppress(WorkbenchError):  # Its trials will tell of any mistake.
            for problem in bounds_check.check(function).problems:
                notices.notify(problem)
    versions = bookkeeping.versions(RELAY, tvm=user_objects.TVM_VERSION)
    header = Header((ours,), "own", None, Budget(), time.time(), None, versions)
    callback = LiveCallback(writer.create(header, out))
    if notebook.shell():
        notebook.after_each_cell(callback.after_cell)
        callback.run._ipython_display_()
    return callback
