"""What the benchmarks share: a tuning run in a process of its own, with warm starts off."""

import subprocess
import sys
import time
from pathlib import Path

import workbench as wb


def tune(op: wb.ops.Op, folder: Path, **options: object) -> tuple[wb.Run, float]:
    """The run, and the seconds from starting the process to starting the run's clock."""
    fields = {name: value for name, value in op.to_dict().items() if name != "name"}
    flags = [f"--{name}={value}" for name, value in (fields | options).items()]
    command = [sys.executable, "-m", "workbench", "tune", op.name, *flags]
    launched = time.time()
    subprocess.run(
        [*command, "--no-warm-start", f"--out={folder}"], check=True, capture_output=True
    )
    run = wb.open(folder)
    # The last event was written `elapsed` seconds after the clock started.
    return run, (folder / "events.jsonl").stat().st_mtime - run.elapsed - launched
