"""Tries each part of the workbench for real, and says how to get those that fail."""

import argparse
import importlib.metadata
import platform
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from workbench import ops, wording
from workbench.backends.autotvm.extraction import extract
from workbench.cli import output
from workbench.cuda import cards, toolkit
from workbench.engine import client, interpreters
from workbench.engine.interpreters import RELAX, RELAY
from workbench.errors import UnavailableError, WorkbenchError
from workbench.kernels import Kernel
from workbench.ops import user_code
from workbench.targets import opencl, presets
from workbench.tasks import target_resolver
from workbench.tuning import calls

_SMALL = ops.dense((8, 64), (32, 64))


class Finding(NamedTuple):
    name: str
    ok: bool
    detail: str


def _loaded(engine: str) -> str:
    asked, own = client.engine(engine), interpreters.own(engine)
    python = interpreters.python_for(engine) or sys.executable
    where = f"{python}{f', chosen by {own.chosen_by}' if own else ''}"
    return f"TVM {asked.about()['tvm']} on Python {asked.python_version()} ({where})"


def _caveat(engine: str) -> str:
    problem = user_code.mismatch(platform.python_version(), client.engine(engine).python_version())
    return f". {problem}" if problem else ""


def _engine() -> str:
    about, text = client.relay.about(), _loaded(RELAY)
    cuda = "its own CUDA" if about["native_cuda"] else "CUDA through the bridge"
    return f"{text}, with {cuda}{_caveat(RELAY)}"


def _relax_engine() -> str:
    return _loaded(RELAX) + _caveat(RELAX)


def _need_gpu(remedy: str) -> None:
    driver = cards.installed()
    if not driver.cards:
        raise UnavailableError(f"{driver.problem or 'no GPU was found'}. {remedy}")


def _relax_cuda() -> str:
    needs = "It needs the relax engine, a GPU, and driver 580 or later."
    _need_gpu(needs)
    if not interpreters.is_ready(RELAX):
        raise UnavailableError(needs)
    return _tuning("gpu", RELAX)


def _tuning(target: str, engine: str | None = None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run = calls.tune(_SMALL, target, engine=engine, trials=2, warm_start=False, out=folder)
        run.job.idle.wait()
    if run.best is None:
        raise UnavailableError(run.problem)
    return f"{run.device} ({run.best.task.target}); a tuned kernel matches numpy"


def _gpu_tuning() -> str:
    _need_gpu("It needs a GPU and driver 525 or later.")
    return _tuning("gpu")


def _opencl_tuning() -> str:
    tuned = _tuning("opencl")
    others = [f"{one.ordinal} ({one.name})" for one in opencl.installed()[1:]]
    return tuned + f". With gpus=, also {', '.join(others)}" * bool(others)


def _cuda_kernel() -> Kernel:
    target = "gpu" if target_resolver.default_target() == "gpu" else presets.STAND_IN
    kernel: Kernel = extract(_SMALL, target)[0].kernel()
    return kernel


def _cuda_source() -> str:
    return f"generated {wording.count(len(_cuda_kernel().source.splitlines()), 'line')}"


def _cuda_compiler() -> str:
    _cuda_kernel().text("ptx")
    driver = cards.installed()
    capability = driver.cards[0].capability if driver.cards else 90
    return f"NVRTC, of {toolkit.for_compiling(toolkit.discover(), driver, capability)}"


def _disassembler() -> str:
    return f"nvdisasm read {wording.count(len(_cuda_kernel().text('sass').splitlines()), 'line')}"


def _packages(*names: str) -> str:
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    except importlib.metadata.PackageNotFoundError as error:
        raise UnavailableError(f"Run: pip install {error.name}") from None


def _onnx() -> str:
    versions: dict[str, str] = client.relay.onnx_versions()
    return ", ".join(f"{name} {version}" for name, version in versions.items())


_CHECKS: dict[str, Callable[[], str]] = {
    "engine": _engine,
    "CPU tuning": lambda: _tuning("cpu"),
    "CUDA source": _cuda_source,
    "CUDA compiler": _cuda_compiler,
    "SASS": _disassembler,
    "GPU tuning": _gpu_tuning,
    "OpenCL tuning": _opencl_tuning,
    "ONNX models": _onnx,
    "PyTorch models": lambda: _packages("torch", "onnxscript"),
    "relax engine": _relax_engine,
    "relax on a GPU": _relax_cuda,
    "panel": lambda: _packages("jupyterlab", "ipywidgets", "anywidget", "plotly"),
}
_ESSENTIAL = ("engine", "CPU tuning")


def _try(name: str) -> Finding:
    try:
        return Finding(name, True, _CHECKS[name]())
    except WorkbenchError as error:
        return Finding(name, False, str(error))


def doctor(options: argparse.Namespace) -> int:
    """Say what works on this machine, and how to get the rest."""
    findings = []
    for finding in map(_try, _CHECKS):
        findings.append(finding)
        if not options.json:
            print(f"{'yes' if finding.ok else 'no':4}{finding.name:15}{finding.detail}", flush=True)
    if options.json:
        output.print_json([finding._asdict() for finding in findings])
    return 0 if all(finding.ok for finding in findings if finding.name in _ESSENTIAL) else 1
