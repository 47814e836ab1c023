"""What TVM's implementations ask of an op and a target. TVM decides; this puts it into words."""

from collections.abc import Callable
from typing import Any

from workbench import templates, wording
from workbench.cuda import toolkit
from workbench.ops import Op
from workbench.ops.convolution import Conv2d
from workbench.ops.fused import Fused
from workbench.ops.layer import Layer
from workbench.targets import Target

# Says what is missing, or None where the condition is met.
Condition = Callable[[Any, Target], str | None]

_TENSOR_CORE_TILES = ((16, 16, 16), (8, 16, 32), (32, 16, 8))


def _needs(what: str, holds: Callable[[Any, Target], object]) -> Condition:
    return lambda op, target: None if holds(op, target) else f"needs {what}"


def _dtype(*allowed: str) -> Condition:
    words = " or ".join(allowed)
    return lambda op, _: None if op.dtype in allowed else f"needs {words}, not {op.dtype}"


def _first(op: Any, _: Target) -> str | None:
    return f"needs NC{op.axes}, not {op.layout}" if op.channels_last else None


def _last(op: Any, _: Target) -> str | None:
    return None if op.channels_last else f"needs N{op.axes}C, not {op.layout}"


def _undilated(op: Any, _: Target) -> str | None:
    dilation = op.dilation[-2:]
    return None if max(dilation) == 1 else f"needs dilation 1, not {wording.shape(dilation)}"


def _winograd(largest: int) -> tuple[Condition, ...]:
    def square(op: Any, _: Target) -> str | None:
        height, width = op.window[-2:]
        sizes = "3×3 kernel" if largest == 3 else f"square kernel of 3×3 to {largest}×{largest}"
        return None if 3 <= height == width <= largest else f"needs a {sizes}, not {height}×{width}"

    def unstrided(op: Any, _: Target) -> str | None:
        strides = op.strides[-2:]
        return None if max(strides) == 1 else f"needs strides of 1, not {wording.shape(strides)}"

    floats = _needs("floats, as its transforms have fractions", lambda op, _: "int" not in op.dtype)
    precise = _needs("more bits than bfloat16 has", lambda op, _: op.dtype != "bfloat16")
    return floats, precise, square, unstrided, _undilated


def _tiles(names: str, sizes_of: Callable[[Any], tuple[int, int, int]]) -> Condition:
    def condition(op: Any, _: Target) -> str | None:
        sizes = sizes_of(op)
        for tile in _TENSOR_CORE_TILES:
            if not any(size % step for size, step in zip(sizes, tile, strict=True)):
                return None
        first, second, third = map(wording.shape, _TENSOR_CORE_TILES)
        return (
            f"needs {names} in multiples of {first}, {second} or {third} for tensor cores, "
            f"not {wording.shape(sizes)}"
        )

    return condition


def _winograd_sizes(op: Conv2d) -> tuple[int, int, int]:
    side = 4 if op.image[0] % 8 == 0 else 2
    batch, height, width, filters = op.output_shape
    return batch * -(-height // side) * -(-width // side), op.channels, filters


def _card(least: int, feature: str) -> Condition:
    def condition(_: Any, target: Target) -> str | None:
        if target.arch is None or toolkit.capability_of(target.arch) >= least:
            return None
        return f"needs {feature}, which cards have from sm_{least} on, and this is {target.arch}"

    return condition


def _tensor_cores(op: Any, target: Target) -> str | None:
    if target.kind != "cuda":
        return "needs CUDA, for tensor cores"
    wanted = _card(72, "int8 tensor cores") if op.dtype == "int8" else _card(70, "tensor cores")
    return wanted(op, target)


def _unless(name: str) -> Condition:
    return lambda op, target: None if missed(name, op, target) else f"gives way to {name}"


_floats, _int8, _narrow = _dtype("float32", "float16"), _dtype("int8"), _dtype("float16", "int8")
_cuda = _needs("CUDA", lambda _, target: target.kind == "cuda")
_arm64 = _needs("a 64-bit Arm", lambda _, target: "aarch64" in (target.option("mtriple") or ""))
_b_transposed = _needs(
    "transpose_b, and no transpose_a", lambda op, _: op.transpose_b and not op.transpose_a
)
_half = _needs(
    "float16 or float32, as it multiplies in float16", lambda op, _: op.dtype.startswith("float")
)
# TVM offers an implementation without asking about these. It then fails, or gives wrong results.
_UNASKED = _tensor_cores, _half
_matrix_tiles = _tiles(
    "rows × depth × columns", lambda op: (op.output_shape[-2], op.sum_length, op.output_shape[-1])
)


def _feature(name: str, words: str) -> Condition:
    return _needs(words, lambda _, target: name in target.features)


def _never(reason: str) -> Condition:
    return lambda op, target: reason


_Table = dict[str, dict[str, tuple[Condition, ...]]]

_GPU: _Table = {
    "conv2d": {
        "conv2d_nchw.cuda": (_first, _unless("conv2d_NCHWc_int8.cuda")),
        "conv2d_nchw_winograd.cuda": (_first, *_winograd(7)),
        "conv2d_NCHWc_int8.cuda": (_cuda, _first, _int8),
        "conv2d_nhwc.gpu": (_last,),
        "conv2d_nhwc_winograd_direct.cuda": (
            _last,
            *_winograd(7),
            _unless("conv2d_nhwc_winograd_tensorcore.cuda"),
        ),
        "conv2d_nhwc_winograd_tensorcore.cuda": (
            _tensor_cores,
            _last,
            _half,
            *_winograd(7),
            _tiles("tiles × channels × filters", _winograd_sizes),
        ),
        "conv2d_nhwc_tensorcore.cuda": (
            _tensor_cores,
            _last,
            _half,
            _tiles("batch × channels × filters", lambda op: (op.data[0], op.channels, op.filters)),
        ),
    },
    "depthwise": {
        "depthwise_conv2d_nchw.cuda": (_first,),
        "depthwise_conv2d_nhwc.cuda": (_last,),
    },
    "grouped": {
        "group_conv2d_nchw.cuda": (_first, _unless("group_conv2d_NCHWc_int8.cuda")),
        "group_conv2d_NCHWc_int8.cuda": (
            _cuda,
            _first,
            _int8,
            _needs(
                "channels and filters in multiples of 4, and 4 × groups channels in each group",
                lambda op, _: (
                    op.channels % 4 == op.filters % 4 == 0
                    and 4 * op.groups <= min(op.channels // op.groups, op.filters)
                ),
            ),
        ),
    },
    "conv3d": {
        "conv3d_ncdhw.cuda": (_first,),
        "conv3d_ncdhw_winograd.cuda": (
            _first,
            *_winograd(7),
            _needs("one group", lambda op, _: op.groups == 1),
        ),
        "conv3d_ndhwc.cuda": (_last,),
        "conv3d_ndhwc_tensorcore.cuda": (_never("is never offered by TVM 0.19's Relay"),),
    },
    "dense": {
        "dense_small_batch.gpu": (_unless("dense_int8.cuda"),),
        "dense_large_batch.gpu": (
            _unless("dense_int8.cuda"),
            lambda op, _: None if op.data[0] >= 32 else f"needs 32 rows or more, not {op.data[0]}",
        ),
        "dense_int8.cuda": (_cuda, _int8),
        "dense_tensorcore.cuda": (_tensor_cores, _narrow, _matrix_tiles),
    },
    "batch_matmul": {
        "batch_matmul.cuda": (_unless("batch_matmul_int8.cuda"),),
        "batch_matmul_int8.cuda": (_int8, _b_transposed),
        "batch_matmul_tensorcore.cuda": (_tensor_cores, _narrow, _b_transposed, _matrix_tiles),
    },
}
_X86: _Table = {
    "conv2d": {
        "conv2d_NCHWc.x86": (_first, _unless("conv2d_NCHWc_int8.x86")),
        "conv2d_NCHWc_int8.x86": (_first, _int8, _feature("sse4.2", "SSE 4.2")),
        "conv2d_nhwc.x86": (_last,),
    },
    "depthwise": {
        "depthwise_conv2d_NCHWc.x86": (_first, _undilated),
        "depthwise_conv2d_nhwc.generic": (_last,),
    },
    "grouped": {"group_conv2d_nchw.x86": (_first,), "group_conv2d_nhwc.generic": (_last,)},
}
_ARM: _Table = {
    "conv2d": {
        "conv2d_nchw_spatial_pack.arm_cpu": (_first, _unless("conv2d_NCHWc_int8.arm_cpu")),
        "conv2d_NCHWc.x86": (_first, _unless("conv2d_NCHWc_int8.arm_cpu")),
        "conv2d_nchw_winograd.arm_cpu": (_first, *_winograd(3)),
        "conv2d_NCHWc_int8.arm_cpu": (
            _first,
            _int8,
            _needs("64 channels or more", lambda op, _: op.channels >= 64),
        ),
        "conv2d_NHWC_hybrid.arm_cpu": (_arm64, _last, _floats),
        "conv2d_NHWC_quantized_native.arm_cpu": (
            _arm64,
            _last,
            _int8,
            _feature("dotprod", "Arm's dot product instructions"),
        ),
    },
    "depthwise": {
        "depthwise_conv2d_nchw.arm_cpu": (_first,),
        "depthwise_conv2d_NCHWc.x86": (_first, _undilated),
        "depthwise_conv2d_nhwc.arm_cpu": (_arm64, _last),
    },
    "dense": {"dense_gemm.arm_cpu": (_arm64, _floats)},
}
_MALI: _Table = {
    "conv2d": {
        "conv2d_nchw_spatial_pack.mali": (_first,),
        "conv2d_nchw_winograd.mali": (_first, *_winograd(3)),
        "conv2d_nhwc_spatial_pack.mali": (_last,),
    },
    "conv3d": _GPU["conv3d"],
}
_BY_FAMILY = {"cuda": _GPU, "opencl": _GPU, "x86": _X86, "arm": _ARM, "mali": _MALI}


def _known(op: Op, target: Target) -> dict[str, tuple[Condition, ...]]:
    kind = op.name
    if isinstance(op, Conv2d) and op.groups > 1:
        # To TVM, several filters for each channel make a grouped convolution in NCHW.
        one_each = op.filters == op.channels or op.channels_last
        kind = "depthwise" if op.is_depthwise and one_each else "grouped"
    return _BY_FAMILY.get(target.family, {}).get(kind, {}) | _ours(op, target)


def _suits(offer: templates.Offer) -> Condition:
    return lambda op, target: offer.unmet(op.dtype, target)


def _ours(op: Op, target: Target) -> dict[str, tuple[Condition, ...]]:
    """The workbench's own templates. One with a TF32 form takes it where the op allows."""
    if isinstance(op, Fused):
        return {offer.name: (offer.unfit,) for offer in templates.offers(op.name, target)}
    if not isinstance(op, Layer):
        return {}
    ungrouped = _needs("one group", lambda op, _: getattr(op, "groups", 1) == 1)
    return {
        offer.name: (ungrouped, _suits(offer))
        for offer in templates.offers(op.name, target)
        if offer.tf32 == (op.allows_tf32 and offer.template.has_tf32)
    }


def names(op: Op, target: Target) -> list[str]:
    """The implementations of this kind of op that can apply or not, on this kind of target."""
    return list(_known(op, target))


def missed(name: str, op: Op, target: Target) -> str | None:
    """The first condition that the implementation misses."""
    answers = (condition(op, target) for condition in _known(op, target).get(name, ()))
    return next(filter(None, answers), None)


def overlooked(name: str, op: Op, target: Target) -> str | None:
    """Why an implementation that TVM offers cannot work."""
    unasked = (one for one in _known(op, target).get(name, ()) if one in _UNASKED)
    return next(filter(None, (condition(op, target) for condition in unasked)), None)


def lacks_dp4a(op: Op, target: Target) -> str | None:
    if op.dtype != "int8" or not _card(61, "dp4a")(op, target):
        return None
    return (
        f"{target.arch} has no dp4a instruction, which came with sm_61. int8 is multiplied "
        "one pair at a time there, not four, so expect no gain over float32."
    )
