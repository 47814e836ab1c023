"""What must happen around TVM's import."""

import contextlib
import ctypes
import sys
from pathlib import Path
from types import ModuleType

from workbench.cuda import cards, toolkit
from workbench.errors import UnavailableError

INTRINSICS = "tvm.s_tir.tensor_intrin"
CUDA = 13  # What the wheel's CUDA runtime is linked against.


def import_tvm() -> None:
    # TVM looks for it only where the system's loader does, and then does without CUDA in silence.
    if runtime := cuda_runtime():
        with contextlib.suppress(OSError):
            ctypes.CDLL(runtime, ctypes.RTLD_GLOBAL)
    import tvm

    if not hasattr(tvm, "s_tir"):
        raise UnavailableError(
            f"The relax engine needs apache-tvm 0.27, and {sys.executable} has {tvm.__version__}."
        )
    # MetaSchedule imports this wherever it starts, for 20 s, to define every device's intrinsics.
    tvm.s_tir.tensor_intrin = sys.modules[INTRINSICS] = empty = ModuleType(INTRINSICS)
    empty.__path__ = [str(Path(tvm.s_tir.__file__).with_name("tensor_intrin"))]


def cuda_runtime() -> str | None:
    fitting = (one.cudart for one in toolkit.discover() if one.major == CUDA and one.cudart)
    return next(map(str, fitting), None)


def check_cuda_runs() -> None:
    import tvm

    if cards.installed().cards and not tvm.get_global_func("device_api.cuda", allow_missing=True):
        raise UnavailableError(
            f"The relax engine's TVM cannot run CUDA here. It needs CUDA {CUDA}: driver 580 "
            "or later, and the package nvidia-cuda-runtime."
        )
