"""Plain loops for the grouped transposed convolutions that TVM refuses on a target."""

from collections.abc import Callable
from typing import Any

import tvm
from tvm import relay, te, topi
from tvm.topi.utils import get_const_tuple

from workbench.engine.relay import plain_schedules
from workbench.engine.relay.our_templates.tasks import for_any_target

_COMPUTES = {
    ("conv1d_transpose", "NCW"): topi.nn.group_conv1d_transpose_ncw,
    ("conv2d_transpose", "NCHW"): topi.nn.group_conv2d_transpose_nchw,
    ("conv3d_transpose", "NCDHW"): topi.nn.group_conv3d_transpose_ncdhw,
}


def mend() -> None:
    for (kind, layout), compute in _COMPUTES.items():
        _add_strategy(kind, layout, compute)


def _add_strategy(kind: str, layout: str, compute: Callable[..., te.Tensor]) -> None:
    op = relay.op.get(f"nn.{kind}")
    stock = op.get_attr("FTVMStrategy")

    def computed(attrs: Any, inputs: Any, result: Any) -> list[te.Tensor]:
        strides, padding = get_const_tuple(attrs.strides), get_const_tuple(attrs.padding)
        extra = get_const_tuple(attrs.output_padding)
        return [compute(*inputs, strides, padding, result.dtype, extra, attrs.groups)]

    def strategy(attrs: Any, inputs: Any, result: Any, target: tvm.target.Target) -> Any:
        try:
            return stock(attrs, inputs, result, target)
        except AssertionError:
            is_dilated = max(get_const_tuple(attrs.dilation)) > 1
            if attrs.groups == 1 or is_dilated or attrs.data_layout != layout:
                raise
        plain = relay.op.OpStrategy()
        schedule = relay.op.strategy.wrap_topi_schedule(plain_schedules.single_kernel)
        plain.add_implementation(computed, schedule, f"group_{kind}.plain")
        return plain

    op.reset_attr("FTVMStrategy")
    op.set_attr("FTVMStrategy", for_any_target(f"{kind}_strategy_with_groups", strategy))
