"""How fast large logs open, against TVM's own reader and against plain `json`."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

READERS = {
    "wb.open": ("import workbench as wb; wb.open", "n = len(wb.open(path).trials)"),
    "json.loads": ("import json", "n = sum(1 for line in open(path) if json.loads(line))"),
    "TVM": ("from tvm import {0}", "n = len(list({0}.{1}(path)))"),
}
TVM = {"autotvm": ("autotvm", "record.load_from_file"), "ansor": ("auto_scheduler", "load_records")}
TIMED = """
import resource, sys, time
{0}
path, wall, cpu = sys.argv[1], time.perf_counter(), time.process_time()
{1}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak /= 2**20 if sys.platform == "darwin" else 2**10
print(n, time.perf_counter() - wall, time.process_time() - cpu, peak)
"""
TARGET = "cuda -keys=cuda,gpu -arch=sm_80 -max_num_threads=1024 -thread_warp_size=32"


def record(kind: str, number: int, draw: random.Random) -> dict:
    """Made up, in the shape of a conv2d's on CUDA. There are 20 tasks, and a tenth fail."""

    def factors(count: int) -> list[int]:
        return draw.choices((1, 2, 4, 8, 16), k=count)

    channels, failed = 64 * (number % 20 + 1), draw.random() < 0.1
    result = [[1e9 if failed else draw.uniform(1e-5, 1e-2)], 4 * failed, 2.5, 1.7e9 + number]
    if kind == "ansor":
        steps = [["SP", 3, 5 * i, 1024, factors(4 if i < 4 else 2), 1] for i in range(7)]
        steps += [["RE", 3, list(range(29))], *(["FSP", 4, 4 * i, i, 3] for i in range(4))]
        steps += [["AN", 6, i % 3, 5] for i in range(25)] + [
            ["PR", 5, 0, "auto_unroll_max_step$64"]
        ]
        task = [
            json.dumps(["conv2d", channels]),
            TARGET,
            [-1, 16, 64, 49152, 2**31 - 1, 1024, 8, 32],
        ]
        return {"i": [[*task, "", 0, []], [[], steps]], "r": result, "v": "v0.6"}
    tensors = [
        ["TENSOR", [1, channels, 56, 56], "float32"],
        ["TENSOR", [64, channels, 3, 3], "float32"],
    ]
    entity = [[f"tile_{axis}", "sp", [-1, *factors(3)]] for axis in "fyx"]
    entity += [[f"tile_r{axis}", "sp", [-1, *factors(1)]] for axis in "cyx"]
    entity += [["auto_unroll_max_step", "ot", 512], ["unroll_explicit", "ot", number % 2]]
    return {
        "input": [TARGET, "conv2d_nchw.cuda", [*tensors, [1, 1], [1] * 4, [1, 1], "float32"], {}],
        "config": {"index": number, "code_hash": None, "entity": entity},
        "result": result,
        "version": 0.2,
        "tvm_version": "0.19.0",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--format", choices=TVM, default="autotvm")
    parser.add_argument("--readers", nargs="+", choices=READERS, default=list(READERS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path, draw, first = Path(folder, "made-up.log"), random.Random(0), None
        with path.open("w") as file:
            for number in range(options.records):
                file.write(json.dumps(record(options.format, number, draw)) + "\n")
        print(
            f"{options.records:,} records, {path.stat().st_size / 2**20:,.0f} MiB; imports left out"
        )
        for name in options.readers:
            code = TIMED.format(*(part.format(*TVM[options.format]) for part in READERS[name]))
            environment = os.environ | {"TOPHUB_LOCATION": "NONE"}
            said = subprocess.check_output([sys.executable, "-c", code, path], env=environment)
            count, wall, cpu, peak = map(float, said.split())
            assert count == options.records, f"{name} read {count:,.0f}"
            first = first or cpu
            print(f"{name:11}{wall:7.2f} s{cpu:7.2f} s of CPU{peak:7,.0f} MiB{cpu / first:6.2f}×")


if __name__ == "__main__":
    main()
