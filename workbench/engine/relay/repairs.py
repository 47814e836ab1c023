"""Works around faults of TVM 0.19, in the workers and after `wb.prepare_tvm()`."""

import importlib
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any
from unittest import mock

import tvm
from tvm import autotvm, relay, topi
from tvm.autotvm.task.space import ConfigEntity, InstantiationError
from tvm.autotvm.task.task import TASK_TABLE
from tvm.contrib import nvcc
from tvm.relay.backend import te_compiler
from tvm.topi.x86 import tensor_intrin
from tvm.topi.x86.dense_alter_op import check_int8_applicable

from workbench.cuda import toolkit
from workbench.engine.relay import (
    bfloat16,
    dot_products,
    grouped_transposes,
    llvm_builds,
    nan_keeping,
)
from workbench.engine.relay.onnx import repairs as onnx_repairs
from workbench.search import faults

_WINOGRAD_3D = "conv3d_ncdhw_winograd_without_weight_transform.cuda"


@cache
def apply() -> None:
    te_compiler.libinfo = cache(te_compiler.libinfo)  # 10 ms, for each size of each tensor built.
    # Over blocks of channels, it would read a block of means where there is only one.
    relay.op.get("variance").reset_attr("FInferCorrectLayout")
    llvm_builds.mend()
    nan_keeping.before_generator("llvm")
    nan_keeping.before_generator("opencl")
    _keep_the_config_of_3d_winograd()
    _read_every_cuda_architecture()
    _fuse_into_batch_matmul_on_tensor_cores()
    _widen_the_sums_of_nhwc_depthwise()
    _make_integers_exact()
    bfloat16.mend()
    grouped_transposes.mend()
    _reject_misfit_groups()
    _guard_winograd_edges()
    onnx_repairs.apply()


def _read_every_cuda_architecture() -> None:
    """TVM fails on sm_90a, reads sm_120 as 1.2, and lets the local card outvote the target."""
    stock_version, stock_tensor_cores = nvcc.get_target_compute_version, nvcc.have_tensorcore
    stock_dot_product = tvm.target.Target.supports_integer_dot_product.fget

    def capability(target: tvm.target.Target | None) -> int | None:
        target = target or tvm.target.Target.current()
        is_cuda = target is not None and target.kind.name == "cuda" and target.arch
        return toolkit.capability_of(target.arch) if is_cuda else None

    def version(target: tvm.target.Target | None = None) -> str:
        number = capability(target)
        return f"{number // 10}.{number % 10}" if number else str(stock_version(target))

    def have_tensor_cores(compute_version: str | None = None, target: Any = None) -> bool:
        known = version(target) if capability(target) else None
        return bool(stock_tensor_cores(compute_version or known, target))

    def has_dot_product(target: tvm.target.Target) -> bool:
        number = capability(target)
        return number >= 61 if number else bool(stock_dot_product(target))

    nvcc.get_target_compute_version, nvcc.have_tensorcore = version, have_tensor_cores
    tvm.register_func("tvm.contrib.nvcc.get_compute_version", version, override=True)
    tvm.target.Target.supports_integer_dot_product = property(has_dot_product)


def _keep_the_config_of_3d_winograd() -> None:
    """AlterOpLayout files it under a workload with no groups, so the build would go untuned."""
    to_workload = autotvm.task.args_to_workload

    def with_groups(arguments: Any, task_name: str | None = None) -> Any:
        if task_name == _WINOGRAD_3D and len(arguments) == 6:
            arguments = [*arguments[:5], 1, arguments[5]]
        return to_workload(arguments, task_name)

    autotvm.task.args_to_workload = with_groups


def _fuse_into_batch_matmul_on_tensor_cores() -> None:
    """Its schedule takes in a last stage that is tagged injective, but no bias, ReLU or cast."""
    module: Any = importlib.import_module("tvm.topi.cuda.batch_matmul_tensorcore")
    traverse = module.traverse_inline

    def as_injective(schedule: Any, last: Any, callback: Any) -> None:
        if topi.tag.is_broadcast(last.tag):
            output = schedule.outputs[0]  # A new Python object, so nothing else sees this tag.
            vars(output)["tag"], vars(schedule)["outputs"] = topi.tag.INJECTIVE, [output]
        traverse(schedule, last, callback)

    module.traverse_inline = as_injective


def _widen_the_sums_of_nhwc_depthwise() -> None:
    """The GPUs' strategies pass the type of the sums in the place of the weight's layout."""
    compute = topi.nn.depthwise_conv2d_nhwc

    def with_layout(*arguments: Any, **named: Any) -> Any:
        if len(arguments) == 6 and not named and arguments[5] not in ("HWOI", "HWIO"):
            arguments = (*arguments[:5], "HWOI", arguments[5])
        return compute(*arguments, **named)

    topi.nn.depthwise_conv2d_nhwc = with_layout


# Makes TVM's grouped convolution for CPUs reject, in words, the configs that it cannot build.


def _reject_misfit_groups() -> None:
    for name in faults.GROUPED:
        TASK_TABLE[name].fcompute = _checked(TASK_TABLE[name].fcompute)


def _checked(compute: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(compute)
    def checked(*arguments: Any) -> Any:
        if isinstance(config := autotvm.get_config(), ConfigEntity):
            tiles = {name: config[name].size for name in ("tile_ic", "tile_oc")}
            if problem := faults.misfit_group(autotvm.task.serialize_args(arguments), tiles):
                raise InstantiationError(problem)
        return compute(*arguments)

    return checked


# Keeps the last tiles of TVM's Winograd convolutions from reading past the image.
# Those tiles overhang where they do not divide the output, and only the test for padding stops
# their reads. With no padding they take in the next row, the next image, or what lies beyond the
# tensor. That cancels out of the result unless it is huge or NaN, so a check seldom sees it.
_OVERHANG = 3  # No tile has more than 4 outputs a side.
# Each compute, and the axes of its data that are tiled.
_COMPUTES = {
    ("arm_cpu.conv2d", "_decl_winograd"): (2, 3),
    ("mali.conv2d", "_decl_winograd"): (2, 3),
    ("cuda.conv2d_winograd", "winograd_cuda"): (2, 3),
    ("cuda.conv2d_nhwc_winograd", "nhwc_winograd_cuda"): (1, 2),
    ("cuda.conv3d_winograd", "winograd_cuda"): (2, 3, 4),
    ("cuda.conv3d_winograd", "winograd_without_depth_cuda"): (3, 4),
}


def _guard_winograd_edges() -> None:
    for (path, name), axes in _COMPUTES.items():
        module = importlib.import_module(f"tvm.topi.{path}")
        setattr(module, name, _guarded(getattr(module, name), axes))


def _guarded(compute: Callable[..., Any], axes: Sequence[int]) -> Callable[..., Any]:
    stock = topi.nn.pad

    def pad(data: Any, before: Sequence[Any], after: Sequence[Any], **named: Any) -> Any:
        """The stage is inlined, so the added zeros take no memory."""
        widened = [
            _OVERHANG if axis in axes and int(before[axis]) == int(end) == 0 else end
            for axis, end in enumerate(after)
        ]
        return stock(data, before, widened, **named)

    @wraps(compute)
    def guarded(*arguments: Any, **named: Any) -> Any:
        with mock.patch.object(topi.nn, "pad", pad):
            return compute(*arguments, **named)

    return guarded


# Makes TVM's kernels for 8-bit integers exact over the type's whole range.


def _make_integers_exact() -> None:
    # Every x86 template asks for one of these two by name, each time that it is scheduled.
    tensor_intrin.dot_16x1x16_uint8_int8_int32_skylake = dot_products.exact_intrinsic
    tensor_intrin.dot_16x1x16_uint8_int8_int32_cascadelake = dot_products.exact_intrinsic
    _withhold_winograd()
    _widen("nn.dense", _fails_in_dense)
    _widen("nn.conv2d", _fails_in_conv2d)


def _withhold_winograd() -> None:
    """Its transforms need fractions, so no log may choose it for integers."""
    valid = te_compiler.get_valid_implementations

    def exact(op: Any, attrs: Any, inputs: Any, *others: Any) -> list[Any]:
        offered = valid(op, attrs, inputs, *others)
        if "winograd" in op.name:  # The program itself asks for it.
            return list(offered)
        return [
            one for one in offered if "winograd" not in one.name or "int" not in inputs[0].dtype
        ]

    te_compiler.get_valid_implementations = exact


def _fails_in_dense(attrs: Any, data: Any, weight: Any, target: Any) -> bool:
    is_packed = target.kind.name == "llvm" and check_int8_applicable(data, weight, True)
    return bool(is_packed and weight.dtype == "uint8")


def _fails_in_conv2d(attrs: Any, data: Any, weight: Any, target: Any) -> bool:
    is_mixed, channels_first = data.dtype != weight.dtype, attrs.data_layout == "NCHW"
    if target.kind.name == "cuda":
        return bool(is_mixed and channels_first)
    if "arm_cpu" in target.keys and attrs.groups == 1:
        if channels_first:  # Its dot products, from 64 channels after padding, are for int8 alone.
            return bool(weight.dtype == "uint8" and (is_mixed or weight.shape[1] > 56))
        return bool(is_mixed and attrs.get_int_tuple("dilation") != (1, 1))
    return bool(is_mixed and weight.dtype == "uint8")


def _widen(name: str, fails: Callable[..., bool]) -> None:
    """Multiplies in int16 where TVM's template fails on this pair of signed and unsigned bytes."""
    op = relay.op.get(name)
    legalize = op.get_attr("FTVMLegalize")

    def widen_or_legalize(attrs: Any, inputs: Any, types: Any) -> Any:
        data, weight, output = types
        is_bytes = {data.dtype, weight.dtype} <= {"int8", "uint8"} and output.dtype == "int32"
        target = tvm.target.Target.current()
        if is_bytes and target is not None and fails(attrs, data, weight, target):
            return relay.Call(op, [relay.cast(one, "int16") for one in inputs], attrs)
        return legalize(attrs, inputs, types)

    op.reset_attr("FTVMLegalize")
    op.set_attr("FTVMLegalize", widen_or_legalize)
