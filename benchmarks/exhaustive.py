"""Measures every config of one task, for search_alone.py to replay."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workbench as wb
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.targets import host
from workbench.targets.device import local_devices


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=wb.ops.PRESETS)
    parser.add_argument("table", type=Path)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--passes", type=int, default=2, help="each config keeps its lowest time")
    arguments = parser.parse_args()

    task = wb.extract(wb.ops.PRESETS[arguments.preset], arguments.target)[0]
    devices = local_devices(task.target)
    measurer = Measurer(devices, host.cores(), engine=RELAY)

    def seconds(config: wb.Config) -> float | None:
        timing = measurer.measure(task.for_engine(), config, thorough=True).result().timing
        return timing.seconds if timing else None

    with ThreadPoolExecutor(host.cores() + 1) as pool:
        passes = [list(pool.map(seconds, task.space)) for _ in range(arguments.passes)]
    measurer.close()
    lowest = [min(filter(None, times), default=None) for times in zip(*passes, strict=True)]
    table = {"op": task.op.to_dict(), "target": task.target.tvm, "task": task.name}
    table |= {"device": devices[0].name, "seconds": [t and float(f"{t:.4g}") for t in lowest]}
    arguments.table.write_text(json.dumps(table) + "\n")


if __name__ == "__main__":
    main()
