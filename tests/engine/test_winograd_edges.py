"""With no padding, Winograd's last tiles overhang the image."""

import json

from support import ROOT, python

CODE = f"""
    import json, sys
    sys.path.append({str(ROOT / "tests")!r})
    import numpy as np, own_builds, tvm, workbench as wb
    from tvm import te, topi
    from workbench.engine.relay import bounds, op_builds

    def problems(target, compute, data, weight, *more):
        with tvm.target.Target(target):
            out = compute(te.placeholder(data), te.placeholder(weight), 1, 0, 1, *more, "float32")
        found = bounds.examine([out])
        return found["problems"] + found["unknown"]

    cuda, flat = "cuda -arch=sm_80", ((2, 4, 11, 7), (4, 4, 3, 3))
    found = [
        problems("llvm -device=arm_cpu", topi.arm_cpu.conv2d_nchw_winograd, *flat),
        problems("opencl -device=mali", topi.mali.conv2d_nchw_winograd, *flat),
        problems(cuda, topi.cuda.conv2d_nchw_winograd, *flat),
        problems(cuda, topi.cuda.conv2d_nchw_winograd, (1, 4, 8, 7), (4, 4, 4, 4)),
        problems(cuda, topi.cuda.conv2d_nhwc_winograd_direct, (2, 11, 7, 4), (3, 3, 4, 4)),
        problems(cuda, topi.cuda.conv3d_ncdhw_winograd, (1, 2, 5, 5, 5), (2, 2, 3, 3, 3), 1),
        problems(cuda, topi.cuda.conv3d_ncdhw_winograd, (1, 2, 5, 5, 5), (2, 2, 1, 3, 3), 1),
    ]

    op = wb.ops.conv2d(*flat)
    data, weight = np.ones(op.data, "float32"), np.ones(op.weight, "float32")
    data[1] = np.nan
    given = dict(data=data, weight=weight)
    with op_builds.with_implementation("conv2d_nchw_winograd.arm_cpu"):
        built = own_builds.build(op, "llvm -keys=arm_cpu,cpu", given, ["weight"])
    assert "winograd" in built.get_graph_json()
    first = own_builds.output(built, given)[0]
    print(json.dumps([found, int((~np.isclose(first, 36, 1e-3)).sum())]))
"""


def test_no_tile_reads_past_the_image_and_nan_stays_in_its_own():
    assert json.loads(python(CODE)[0]) == [[[]] * 7, 0]
