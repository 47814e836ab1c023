"""Constants that numpy folds are those that TVM would."""

import random

import numpy as np
import tvm
from tvm import relay

from workbench.engine.relay import folding


def test_each_step_folds_as_in_tvm():
    rng = random.Random(0)
    weight = relay.const(np.random.default_rng(0).uniform(1, 2, (8, 12, 1, 3)).astype("float32"))
    layouts = ("OIHW4i2o", "OIHW8o", "HWIO", "IOHW2o3i", "OIHW5i", "OHWI4o")
    steps = [relay.layout_transform(weight, "OIHW", layout) for layout in layouts]
    steps += [
        relay.reshape(weight, (0, -1, 3)),
        relay.squeeze(weight),
        relay.sqrt(weight) / -weight,
    ]
    steps += [
        relay.nn.pad(weight, [rng.choices(range(3), k=2) for _ in range(4)], 2) - relay.const(1.0)
    ]
    steps += [relay.expand_dims(weight, axis, 2) for axis in (1, -1, -2)]
    left = []
    for step in steps:
        ours = folding.Folder(lambda call: left.append(call) or call).visit(step)
        theirs = relay.transform.FoldConstant()(tvm.IRModule.from_expr(step))["main"].body
        if isinstance(ours, relay.Constant):
            np.testing.assert_array_equal(ours.data.numpy(), theirs.data.numpy(), strict=True)
    assert [str(call.attrs.dst_layout) for call in left] == ["OIHW5i"]
