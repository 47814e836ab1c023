"""Relay's passes give the same model with our shortcuts as without."""

import networks
import pytest
import tvm
from tvm import relay

import workbench as wb
from workbench.engine.relay import folding


@tvm.instrument.pass_instrument
class Counting:
    inferences = 0

    def run_before_pass(self, module, info):
        self.inferences += info.name == "InferType"


@pytest.mark.parametrize("target", ["cpu", "h100"])
@pytest.mark.parametrize(
    ("network", "shapes"),
    [(networks.convnet, None), (networks.attention, {"ids": (1, 8), "mask": (1, 8)})],
)
def test_the_optimized_model_is_the_same_with_far_fewer_inferences(
    network, shapes, target, tmp_path
):
    tasks = wb.extract(networks.save(network(), tmp_path / "model.onnx"), target, shapes=shapes)

    def optimized(*instruments):
        module, params = tasks.to_relay()
        with tvm.transform.PassContext(3, instruments=[*instruments, counting := Counting()]):
            return relay.optimize(module, tasks.target.tvm, params)[0], counting.inferences

    (ours, few), (stock, many) = optimized(*folding.shortcuts()), optimized()
    tvm.ir.assert_structural_equal(ours, stock)
    assert few < many / 2
