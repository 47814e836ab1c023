"""Records of each format, made up for tests."""

import json
from pathlib import Path

PUBLIC = Path(__file__).parents[2] / "shared" / "logs"
TENSORS = [["TENSOR", [1, 8, 14, 14], "float32"], ["TENSOR", [16, 8, 3, 3], "float32"]]


def result(seconds, error=0, when=0):
    return [[1e9 if error else seconds], error, 1.5, 1.7e9 + when]


def autotvm(seconds, threads=4, size=64, error=0, name="mine", target="llvm", when=0, knob="tile"):
    entity = [[knob, "sp", [-1, threads]], ["unroll", "ot", threads > 2]]
    return {
        "input": [target, name, [size], {}],
        "config": {"index": 1000 + threads, "code_hash": None, "entity": entity},
        "result": result(seconds, error, when),
        "version": 0.2,
    }


def old(seconds, threads=4, name="topi_nn_conv2d", key="direct", target="cuda -model=tx2"):
    """As TVM 0.5 wrote it: no dilation, two paddings, and each split spelled out."""
    args = [*TENSORS, [1, 1], [1, 1], "NCHW", "float32"]
    splits = {"f": [16 // threads, 1, threads, 1], "y": [7, 1, 2, 1], "x": [1, 1, 14, 1]}
    splits |= {"rc": [4, 2], "ry": [1, 3], "rx": [1, 3]}
    entity = [[f"tile_{axis}", "sp", factors] for axis, factors in splits.items()]
    entity += [["auto_unroll_max_step", "ot", 0], ["unroll_explicit", "ot", 0]]
    workload = ["conv2d", [1, 8, 14, 14, "float32"], [16, 8, 3, 3, "float32"], *args[2:]]
    config = {"i": 7, "t": key, "c": None, "e": entity}
    return {"i": [target, name, args, {}, workload, config], "r": result(seconds), "v": 0.1}


def ansor(seconds, inner=4, stage=2, error=0):
    steps = [["SP", stage, 0, 64, [2, inner], 1], ["AN", 2, 0, 3]]
    steps.append(["PR", 2, 0, "auto_unroll_max_step$16"])
    task = [json.dumps(["matmul", 64]), "llvm -keys=cpu", [4, 64, 64, 0, 0, 0, 0, 0], "", 0, []]
    return {"i": [task, [[], steps]], "r": result(seconds, error), "v": "v0.6"}


def metaschedule(seconds, inner=4, workload=0):
    trace = [
        ["SamplePerfectTile", ["l1"], [2, 64], ["v2", "v3"]],
        ["SampleCategorical", [], [[0, 16, 64], [0.3, 0.3, 0.4]], ["v4"]],
        ["Annotate", ["b0", "v4"], ["meta_schedule.unroll_explicit"], []],
    ]
    decisions, tensors = [[0, [64 // inner, inner]], [1, 2]], [["TENSOR", "float32", [64]]]
    return [workload, [[trace, decisions], [seconds], {"kind": "llvm"}, tensors]]


def text(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def write(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text(*rows))
    return path
