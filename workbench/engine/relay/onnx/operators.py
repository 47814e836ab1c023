"""Single ONNX operators that TVM lacks or gets wrong, often only for values that a check misses."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from workbench.engine.relay.onnx import integers
from workbench.engine.relay.onnx.values import ByTvm, dtype_of, known_shape, number, rank_of
from workbench.ops import number_types

_BOOL = 9  # In ONNX's numbering of types.


def by_ourselves(op: str, inputs: Any, attributes: dict[str, Any]) -> Any:
    """None for a node that TVM is to convert."""
    return _CONVERTERS[op](inputs, attributes) if op in _CONVERTERS else None


def _constant(_inputs: Any, attributes: dict[str, Any]) -> Any:
    """TVM knows only those that are written as a tensor."""
    for name, dtype in (("value_int", "int64"), ("value_float", "float32")):
        if (value := attributes.get(name, attributes.get(f"{name}s"))) is not None:
            return relay.const(np.array(value, dtype), dtype)
    return None


def _clip(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """TVM drops a constant bound beside another kind, and lets the lower win where they cross."""
    data, low, high = inputs[:3]
    if low is None and high is None:
        return None
    data = data if low is None else relay.maximum(data, low)
    return data if high is None else relay.minimum(data, high)


def _softplus(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """TVM's overflows from about 100, and is 0 from about -17."""
    data = inputs[0]
    small = relay.exp(relay.negative(relay.abs(data)))
    step = number_types.epsilon(dtype_of(data))
    one, half, third, tiny = (number(value, data) for value in (1, 1 / 2, 1 / 3, step**0.25))
    series = small * (one - small * (half - small * third))
    return relay.nn.relu(data) + relay.where(small < tiny, series, relay.log(one + small))


def _round(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """TVM's adds a half first, which is not always exact."""
    return integers.to_even(inputs[0])


def _integer_power(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """TVM goes through float32, which is exact only up to 2²⁴."""
    base, power = inputs
    if not all("int" in dtype_of(one) for one in inputs):
        return None
    is_number = isinstance(power, relay.Constant) and not power.data.shape
    if is_number and 0 < (times := int(power.data.numpy())) < 64:
        return reduce(relay.multiply, [base] * times)
    exact = relay.power(*(relay.cast(one, "float64") for one in inputs))
    return relay.cast(relay.round(exact), dtype_of(base))


def _place_of(extreme: Callable[..., Any], inputs: Any, attributes: dict[str, Any]) -> Any:
    """TVM's passes over a NaN, and is -1 where all values are the worst, as under a mask."""
    axis, keeps = attributes.get("axis", 0), attributes.get("keepdims", 1)
    is_last = attributes.get("select_last_index", 0)
    place = relay.cast(extreme(inputs[0], axis, keeps, select_last_index=is_last), "int64")
    if "float" in dtype_of(inputs[0]):
        marks = relay.cast(relay.isnan(inputs[0]), "int32")
        of_nan = relay.cast(relay.argmax(marks, axis, keeps, select_last_index=is_last), "int64")
        place = relay.where(relay.cast(relay.max(marks, axis, keeps), "bool"), of_nan, place)
    if not (shape := known_shape(inputs[0])):
        return place
    otherwise = number(shape[axis] - 1 if is_last else 0, place)
    return relay.where(place < number(0, place), otherwise, place)


def _group_norm(inputs: Any, attributes: dict[str, Any]) -> Any:
    data, scale, bias = inputs
    grouped = relay.reshape(data, (0, attributes["num_groups"], -1))
    centred = grouped - relay.mean(grouped, 2, keepdims=True)
    variance = relay.mean(centred * centred, 2, keepdims=True)
    normed = centred / relay.sqrt(variance + number(attributes.get("epsilon", 1e-5), data))
    # Opset 18 has a weight for each group, and later ones for each channel.
    weighed = relay.reshape(relay.reshape_like(normed, data), (0, known_shape(scale)[0], -1))
    scale, bias = (relay.reshape(one, (-1, 1)) for one in (scale, bias))
    return relay.reshape_like(weighed * scale + bias, data)


def _standardised(inputs: Any, attributes: dict[str, Any]) -> Any:
    """TVM's divides by 0 where all values are equal, and loses a spread about a large mean."""
    data, axes = inputs[0], attributes.get("axes", (0, 2, 3))
    centred = data - relay.mean(data, axes, keepdims=True)
    spread = relay.sqrt(relay.mean(centred * centred, axes, keepdims=True))
    return centred / (spread + number(attributes.get("epsilon", 1e-9), data))


def _remainder(inputs: Any, attributes: dict[str, Any]) -> Any:
    """For floats, TVM's multiplies a rounded quotient back."""
    a, b = inputs
    if attributes.get("fmod") or "int" in dtype_of(a):
        return None
    left, zero = relay.mod(a, b), number(0, a)
    return relay.where(relay.sign(left) * relay.sign(b) < zero, left + b, left)


def _wrapping_pad(inputs: Any, attributes: dict[str, Any]) -> Any:
    data, pads, _, axes = inputs[:4]
    is_fixed = isinstance(pads, relay.Constant) and isinstance(axes, relay.Constant | None)
    if not (attributes.get("mode") == b"wrap" and is_fixed and (shape := known_shape(data))):
        return None
    padded = range(len(shape)) if axes is None else axes.data.numpy().tolist()
    for axis, before, after in zip(padded, *pads.data.numpy().reshape(2, -1), strict=True):
        if before or after:
            kept = np.arange(max(-before, 0), shape[axis] + min(after, 0))  # Less than 0 crops.
            places = np.pad(kept, (max(before, 0), max(after, 0)), "wrap")
            data = relay.take(data, relay.const(places), axis)
    return data


def _equal_parts(inputs: Any, attributes: dict[str, Any]) -> Any:
    """Given only their count, TVM cannot leave the last one short, nor cut a block of channels."""
    count, axis = attributes["tvm_custom"]["num_outputs"], attributes.get("axis", 0)
    shape = known_shape(inputs[0])
    if inputs[1] is not None or "split" in attributes or count == 1 or not shape:
        return None
    size = math.ceil(shape[axis] / count)
    return relay.split(inputs[0], [size * part for part in range(1, count)], axis)


def _ranks(data: Any) -> Any:
    """Integers in the order of these floats, with every NaN above infinity."""
    bits = 64 if dtype_of(data) == "float64" else 32
    wide, integer = relay.cast(data, f"float{bits}"), f"int{bits}"
    size = relay.reinterpret(relay.abs(wide), integer)
    signed = relay.where(wide < number(0, wide), relay.negative(size), size)
    return relay.where(relay.isnan(wide), relay.const(2 ** (bits - 1) - 1, integer), signed)


def _top_k(inputs: Any, attributes: dict[str, Any]) -> Any:
    """TVM's own way to the smallest overflows an index, and a NaN upsets its order."""
    axis, smallest = attributes.get("axis", -1), not attributes.get("largest", 1)
    data = inputs[0]
    keys = _ranks(data) if "float" in dtype_of(data) else data
    places = relay.topk(keys, inputs[1], axis, "indices", smallest, "int64")
    return relay.TupleWrapper(relay.Tuple([relay.gather(data, axis, places), places]), 2)


def _not(inputs: Any, _attributes: dict[str, Any]) -> Any:
    """TVM would turn "not a < b" into "b <= a", which differs for a NaN."""
    return relay.logical_xor(inputs[0], relay.const(True, "bool"))


def _to_bool(inputs: Any, attributes: dict[str, Any]) -> Any:
    """On a processor, TVM's makes a NaN false."""
    if attributes["to"] != _BOOL or "float" not in dtype_of(inputs[0]):
        return None
    return _not([relay.equal(inputs[0], number(0, inputs[0]))], {})


_CONVERTERS: dict[str, Callable[[Any, dict[str, Any]], Any]] = {
    "ArgMax": partial(_place_of, relay.argmax),
    "ArgMin": partial(_place_of, relay.argmin),
    "Cast": _to_bool,
    "Clip": _clip,
    "Constant": _constant,
    "DynamicQuantizeLinear": integers.dynamic_quantize_linear,
    "GroupNormalization": _group_norm,
    "MatMulInteger": integers.matmul_integer,
    "MeanVarianceNormalization": _standardised,
    "Mod": _remainder,
    "Not": _not,
    "Pad": _wrapping_pad,
    "Pow": _integer_power,
    "Round": _round,
    "Softplus": _softplus,
    "Split": _equal_parts,
    "TopK": _top_k,
}


def log_softmax(inputs: Any, attributes: dict[str, Any], _params: Any, opset: int) -> Any:
    """TVM's is infinite where values lie about 100 apart. Its cross entropy calls this too."""
    data, rank = inputs[0], rank_of(inputs[0])
    first = attributes.get("axis", -1 if opset >= 13 else 1) % rank
    axes = [first] if opset >= 13 else list(range(first, rank))
    shifted = data - relay.max(data, axes, keepdims=True)
    return shifted - relay.log(relay.sum(relay.exp(shifted), axes, keepdims=True))


def log_sum_exp(data: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """TVM's takes infinity from infinity."""
    largest = number(float(np.finfo(dtype_of(data)).max), data)
    shift = relay.minimum(relay.max(data, axis, True), largest)
    result = relay.log(relay.sum(relay.exp(data - shift), axis, True)) + shift
    return result if keepdims else relay.squeeze(result, axis)


def losses(
    input_tensor: Any, target_tensor: Any, weight_tensor: Any, ignore_index: int | None
) -> tuple[Any, Any]:
    """Each target's negative log likelihood, and their weights' sum. TVM passes these by name.

    Its own reads outside the scores for an ignored target, and takes targets only as an input.
    """
    scores, targets = input_tensor, relay.cast(target_tensor, "int64")
    ignored = np.iinfo("int64").min if ignore_index is None else ignore_index
    is_counted = relay.not_equal(targets, number(ignored, targets))
    classes = relay.where(is_counted, targets, number(0, targets))
    classes = frontend.normalize_gather_indices(scores, classes, 1)
    weights = relay.cast_like(is_counted, scores)
    if weight_tensor is not None:
        weights *= relay.take(weight_tensor, classes)
    picked = relay.squeeze(relay.gather(scores, 1, relay.expand_dims(classes, 1)), [1])
    return relay.where(is_counted, -picked * weights, number(0, scores)), relay.sum(weights)


# Operators that TVM gets wrong at an edge: of the data, or of a type's range.

_POOLS = ("MaxPool", "AveragePool", "LpPool")


def with_edges_mended(op: str, inputs: Any, attributes: dict[str, Any], by_tvm: ByTvm) -> Any:
    if op in ("ReduceMax", "ReduceMin") and "float" in dtype_of(inputs[0]):
        return _extreme(inputs, -math.inf if op == "ReduceMax" else math.inf, by_tvm)
    if op in _POOLS and attributes.get("ceil_mode"):
        return _pool(inputs, attributes, by_tvm)
    return by_tvm(inputs)


def _cropped(value: Any, most: list[int]) -> Any:
    shape = known_shape(value)
    kept = list(map(min, shape, most))
    return value if kept == shape else relay.strided_slice(value, [0] * len(kept), kept)


def _extreme(inputs: Any, worst: float, by_tvm: ByTvm) -> Any:
    """TVM starts from the farthest finite number, and so never answers with the worst infinity."""
    data, *axes = inputs
    infinity = number(worst, data)
    marks = relay.where(relay.equal(data, infinity), relay.const(worst), relay.const(0.0))
    found, marked = (by_tvm(frontend.onnx_input([one, *axes])) for one in (data, marks))
    return relay.where(relay.equal(marked, relay.const(0.0)), found, infinity)


def _pool(inputs: Any, attributes: dict[str, Any], by_tvm: ByTvm) -> Any:
    """TVM keeps a last window that starts beyond the data, which ONNX and PyTorch drop."""
    shape, rank = known_shape(inputs[0]), len(attributes["kernel_shape"])
    before, strides = attributes.get("pads", [0] * rank), attributes.get("strides", [1] * rank)
    if not shape or attributes.get("auto_pad", b"").startswith(b"SAME"):
        return by_tvm(inputs)
    axes = zip(shape[-rank:], before, strides, strict=False)
    starts = [math.ceil((size + pad) / stride) for size, pad, stride in axes]
    return _cropped(by_tvm(inputs), shape[:-rank] + starts)
