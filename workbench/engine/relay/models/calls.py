"""The workbench's op for a call in Relay."""

from typing import Any

from workbench import ops, wording
from workbench.engine.relay.templates import plain
from workbench.errors import InputError


def _fields(name: str, attrs: Any) -> dict[str, Any]:
    if name == "dense":
        return {}
    if name == "batch_matmul":
        return {"transpose_a": bool(attrs.transpose_a), "transpose_b": bool(attrs.transpose_b)}
    own = "output_padding" if name == "conv2d_transpose" else "dilation"
    shared = {field: plain(attrs[field]) for field in ("strides", "padding", "groups", own)}
    return shared | {"layout": str(attrs.data_layout), "weight_layout": str(attrs.kernel_layout)}


def op_of(call: Any) -> ops.Op | None:
    name = call.op.name.removeprefix("nn.")
    if name not in ops.OPS:
        return None
    data, weight = (argument.checked_type for argument in call.args)
    try:
        return ops.from_dict(
            {"name": name, "data": plain(data.shape), "weight": plain(weight.shape)}
            | {"dtype": str(data.dtype), "accumulator": str(call.checked_type.dtype)}
            | _fields(name, call.attrs)
        )
    except InputError:
        return None


def describe(call: Any) -> str:
    """For a call that no op fits."""
    kinds = [argument.checked_type for argument in call.args]
    shapes = " by ".join(wording.shape(plain(kind.shape)) for kind in kinds[:2])
    return f"{call.op.name.removeprefix('nn.')} {shapes}, {kinds[0].dtype}"
