"""TVM Workbench: pick an op, watch TVM tune it, and read the kernel that it became.

import workbench as wb
wb.Workbench()
"""

import importlib
import os
from typing import Any

from workbench import folders

__version__ = "0.1.0"

os.environ.update(folders.home_for_tvm())  # For workers, and for the user's own `import tvm`.

# The public surface. Each name is imported on first use, so that importing costs nothing.
_EXPORTS = {
    "ops": "ops",
    "charts": "charts",
    "course": "course",
    "extract": "models:extract",
    "tune": "tuning.calls:tune",
    "bench": "benching:bench",
    "sweep": "benching:sweep",
    "implementations": "backends.autotvm.extraction:implementations",
    "resume": "tuning.resumption:resume",
    "check": "tasks.bounds_check:check",
    "export": "exporting:export",
    "why_ignored": "ignoring:why_ignored",
    "template": "engine.relay.template_registry:template",
    "compare": "comparing:compare",
    "recorded_spaces": "tuning.recorded_spaces:recorded_spaces",
    "recorded_space": "tuning.recorded_spaces:recorded_space",
    "record_space": "tuning.recorded_spaces:record_space",
    "cuda_task": "backends.cuda.definition:cuda_task",
    "cuda_arguments": "exporting.editing:cuda_arguments",
    "edit": "exporting.editing:edit",
    "bottleneck": "runs.bottleneck:of",
    "race": "tuning.races:race",
    "install_engine": "engine.installer:install_engine",
    "remote": "tasks.remote_targets:remote",
    "tracker_keys": "rpc.tracker:tracker_keys",
    "between": "space.region:between",
    "report": "charts.report:report",
    "open": "runs.opener:open_any",
    "write_log": "runs.log_writer:write_log",
    "list_runs": "runs.reader:list_runs",
    "replay": "runs.replay:replay",
    "Workbench": "widgets:Workbench",
    "live": "tuning.own_code:live",
    "measure_option": "tuning.own_code:measure_option",
    "prepare_tvm": "tuning.own_code:prepare_tvm",
    "enable_cuda": "tuning.own_code:enable_cuda",
    "enable_opencl": "tuning.own_code:enable_opencl",
    "FastTuner": "engine.relay.fast_tuner:FastTuner",
    "Bench": "benching:Bench",
    "Sweep": "benching:Sweep",
    "Check": "tasks.bounds_check:Check",
    "Comparison": "comparing:Comparison",
    "Config": "space:Config",
    "Kernel": "kernels:Kernel",
    "Knob": "space:Knob",
    "Launch": "kernels:Launch",
    "Layer": "models:Layer",
    "ModelTasks": "models:ModelTasks",
    "Race": "tuning.races:Race",
    "Run": "runs:Run",
    "Space": "space:Space",
    "Target": "targets:Target",
    "Task": "tasks:Task",
    "Trial": "runs:Trial",
    "CodeError": "errors:CodeError",
    "EngineError": "errors:EngineError",
    "InputError": "errors:InputError",
    "InvalidConfigError": "errors:InvalidConfigError",
    "StorageError": "errors:StorageError",
    "UnavailableError": "errors:UnavailableError",
    "WorkbenchError": "errors:WorkbenchError",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    path, _, attribute = _EXPORTS[name].partition(":")
    module = importlib.import_module(f"workbench.{path}")
    return getattr(module, attribute) if attribute else module


def __dir__() -> list[str]:
    return [*_EXPORTS, "__version__"]
