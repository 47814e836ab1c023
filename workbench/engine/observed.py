"""Launches kernels once each, in a process of their own that Nsight Compute watches."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from workbench import folders
from workbench.cuda import counters
from workbench.engine import interpreters, launcher, server, wire
from workbench.engine.messages import Built
from workbench.targets.device import Device

_SECONDS, _SECONDS_EACH = 120, 10


def read_counters(engine: str, device: Device, builds: Sequence[Built]) -> list[counters.Reading]:
    """For each of their launches, in order. No kernel is timed on that card meanwhile."""
    python = interpreters.python_for(engine) if engine in interpreters.ENGINES else None
    with tempfile.NamedTemporaryFile("w") as file, folders.exclusive(f"cuda{device.ordinal}"):
        print(wire.dumps([device, builds]), file=file, flush=True)
        command = launcher.command(__name__, [engine, file.name], engine, python)
        seconds = _SECONDS + _SECONDS_EACH * len(builds)
        return counters.read(command, launcher.environment(python), seconds)


if __name__ == "__main__":
    methods = server.import_quickly(sys.argv[1])
    launcher.end_imports()
    card, built = wire.loads(Path(sys.argv[2]).read_text())
    for one in built:
        methods.launch_once(card, one)
    sys.stdout.flush()
