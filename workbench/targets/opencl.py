"""This machine's OpenCL devices."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from typing import Any

from workbench.targets import opencl_driver

REMEDY = (
    "Install your GPU's OpenCL driver, or PoCL to run OpenCL on the processor: "
    "sudo apt install pocl-opencl-icd"
)


@dataclass(frozen=True)
class OpenCLDevice:
    ordinal: int  # As in `tvm.opencl(ordinal)`.
    name: str
    is_cpu: bool
    has_float16: bool
    memory_bytes: int
    local_bytes: int
    work_group: int  # The most work-items in one.

    @property
    def label(self) -> str:
        """What its times are said to be of."""
        return f"{self.name} (OpenCL on the CPU)" if self.is_cpu else f"{self.name} (OpenCL)"


@cache
def _answer() -> dict[str, Any]:
    """From a child process, since a driver may start threads and bring an LLVM of its own."""
    command = [sys.executable, "-I", "-S", opencl_driver.__file__]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"POCL_CACHE_DIR": folder}
        try:
            done = subprocess.run(command, capture_output=True, timeout=60, env=environment)
            return dict(json.loads(done.stdout.splitlines()[-1]))  # Some drivers print, too.
        except (subprocess.TimeoutExpired, ValueError, IndexError):
            return {"problem": "the OpenCL driver did not answer"}


def installed() -> list[OpenCLDevice]:
    """Those that TVM can use, in its order."""
    return [
        OpenCLDevice(ordinal, **found) for ordinal, found in enumerate(_answer().get("devices", ()))
    ]


def missing(why: str | None = None) -> str:
    why = why or _answer().get("problem")
    return f"Running OpenCL kernels needs an OpenCL device, and {why}. {REMEDY}"
