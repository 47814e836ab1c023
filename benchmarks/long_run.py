"""Whether cost per trial and memory stay flat from 500 to 5,000 trials."""

import argparse
import contextlib
import tempfile
import time

import psutil

import workbench as wb

WINDOW = 400


def memory_mib() -> float:
    """Of this process and all below it, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=wb.ops.PRESETS)
    parser.add_argument("--target", default="gpu")
    arguments = parser.parse_args()
    op = wb.ops.PRESETS[arguments.preset]
    run = wb.tune(op, arguments.target, trials=5100, warm_start=False, out=tempfile.mkdtemp())
    for mark in (500, 1000, 2000, 3000, 4000, 5000):
        while len(trials := run.trials) < mark and run.running:
            time.sleep(0.1)
        last = trials[:mark][-WINDOW:]
        each = (last[-1].elapsed - last[0].elapsed) / len(last)
        print(f"{mark}: {each * 1e3:.1f} ms a trial, {memory_mib():.0f} MiB", flush=True)
    print(run.wait())


if __name__ == "__main__":
    main()
