"""Builds kernels that may lose a NaN in an engine's own Python, and prints what they give, as JSON.

Its arguments are the engine and the kind of target. `t4` gives CUDA's source, and runs nothing.
"""

import importlib
import json
import sys

import ml_dtypes
import numpy as np

VALUES = [np.nan, -np.inf, -1, 0, 0.5, 7, np.inf, -np.nan]
A, B = (one.ravel() for one in np.meshgrid(VALUES, VALUES))
TYPES = [("float32", 1), ("float32", 4), ("float16", 8), ("float64", 2)]  # And their lanes.
FORMS = {
    "relu": lambda high, low, a, b, n: high(a, n(0)),
    "clamp": lambda high, low, a, b, n: high(low(a, n(6)), n(0)),
    "maximum": lambda high, low, a, b, n: high(a, b),
    "minimum": lambda high, low, a, b, n: low(a, b),
    "nested": lambda high, low, a, b, n: high(low(a, b), low(b + n(1), n(2))),
    "index": lambda high, low, a, b, n: high(low(a, n(6)), n(1)).astype("int32").astype("float32"),
}
BITS = np.random.default_rng(0).integers(0, 2**32, 256, "uint32")
BITS[:4] = 0x7FFFFFFF, 0xFFFFFFFF, 0x7F7FFFFF, 0xFF800000  # A GPU's NaNs, and their neighbours.


def tir_of(tvm):
    return tvm.tir if hasattr(tvm, "tir") else tvm.tirx


def in_lanes(tvm, target, tensors, names, lanes):
    is_old = hasattr(tvm, "tir")
    plan = (tvm.tir if is_old else tvm.s_tir).Schedule(tvm.te.create_prim_func(tensors))
    for name in names:
        outer, inner = plan.split(*plan.get_loops(name), [None, lanes])
        plan.vectorize(inner)
        if target != "llvm":
            plan.bind(outer, "threadIdx.x")
    return (tvm if is_old else tvm.tirx).build(plan.mod, target=target)


def built(tvm, target, dtype, lanes):
    te, tir = tvm.te, tir_of(tvm)
    a, b = (te.placeholder(A.shape, dtype, name) for name in "ab")

    def output(name, form):
        def element(i):
            return form(te.max, te.min, a[i], b[i], lambda n: tir.const(n, dtype)).astype(dtype)

        return te.compute(A.shape, element, name)

    return in_lanes(tvm, target, [a, b, *(output(*one) for one in FORMS.items())], FORMS, lanes)


def on_device(tvm, kind, *arrays):
    tensor = tvm.nd.array if hasattr(tvm, "nd") else tvm.runtime.tensor
    return [tensor(one, tvm.cpu() if kind == "llvm" else tvm.device(kind)) for one in arrays]


def outputs(tvm, kind, dtype, lanes):
    tensors = on_device(tvm, kind, *(one.astype(dtype) for one in (A, B, *[A * 0] * len(FORMS))))
    built(tvm, kind, dtype, lanes)(*tensors)
    return [one.numpy().tolist() for one in tensors[2:]]


def rounded(tvm, kind, lanes):
    wide = tvm.te.placeholder(BITS.shape, "float32")
    narrow = tvm.te.compute(BITS.shape, lambda i: wide[i].astype("bfloat16"), "narrow")
    tensors = on_device(tvm, kind, BITS.view("float32"), np.zeros(BITS.shape, ml_dtypes.bfloat16))
    in_lanes(tvm, kind, [wide, narrow], ["narrow"], lanes)(*tensors)
    return tensors[1].numpy().view(ml_dtypes.bfloat16).astype("float32").tolist()


def main(engine, kind):
    importlib.import_module(f"workbench.engine.{engine}.methods")
    import tvm

    if engine == "relay" and kind != "llvm":
        backend = "opencl" if kind == "opencl" else "cuda"
        importlib.import_module(f"workbench.engine.relay.{backend}_backend").enable()
    if kind != "t4":
        types = [one for one in TYPES if kind != "opencl" or "32" in one[0]]
        return [outputs(tvm, kind, *one) for one in types], [rounded(tvm, kind, n) for n in (1, 4)]
    t4 = tvm.target.Target({"kind": "cuda", "arch": "sm_75"})
    if engine == "relay":
        return [built(tvm, t4, *one).imported_modules[0].get_source() for one in TYPES]
    from workbench.engine.relax import code_generator

    with code_generator.recording(t4):
        return [built(tvm, t4, *one).imports[0].inspect_source("cuda") for one in TYPES]


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
