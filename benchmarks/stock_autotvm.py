"""Stock AutoTVM as its tutorials set it up, on loopback. against_stock.py starts and ends it."""

import json
import os
import sys

from tvm import autotvm, rpc
from tvm.rpc import tracker

import workbench as wb
from workbench.engine.relay import extraction

os.environ["TOPHUB_LOCATION"] = "NONE"


def main() -> None:
    op, target, name, feature_type, log = sys.argv[1:]
    on_gpu = target.startswith("cuda")
    if on_gpu:
        wb.enable_cuda()
    module = extraction.relay_module(wb.ops.from_dict(json.loads(op)))
    tasks = autotvm.task.extract_from_program(module, {}, target)
    task = next(task for task in tasks if task.name == name)

    hub = tracker.Tracker("127.0.0.1", port=9190, port_end=9290, silent=True)
    address = ("127.0.0.1", hub.port)
    server = rpc.Server("127.0.0.1", 9290, 9390, key="local", tracker_addr=address, silent=True)
    gpu_timing = {"number": 20, "repeat": 3, "min_repeat_ms": 150, "timeout": 4}
    timing = gpu_timing if on_gpu else {"number": 1, "repeat": 10}
    runner = autotvm.RPCRunner("local", *address, n_parallel=1, **timing)
    tuner = autotvm.tuner.XGBTuner(task, loss_type="reg", feature_type=feature_type)
    write, update = autotvm.callback.log_to_file(log), tuner.update

    def log_before_fitting(inputs: list, results: list) -> None:
        write(tuner, inputs, results)
        update(inputs, results)

    tuner.update = log_before_fitting
    tuner.tune(len(task.config_space), autotvm.measure_option(autotvm.LocalBuilder(), runner))
    server.terminate()
    hub.terminate()


if __name__ == "__main__":
    main()
