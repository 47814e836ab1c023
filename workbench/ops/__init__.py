"""What to tune: the ops, `PRESETS` from well-known networks, and `register` for your own."""

from workbench.ops.base import Op
from workbench.ops.convolution import Conv1d, Conv2d, Conv3d
from workbench.ops.fields import choice, flag, number, tensor
from workbench.ops.matmul import BatchMatmul, Dense
from workbench.ops.presets import PRESETS
from workbench.ops.registry import OPS, from_dict, register
from workbench.ops.registry import pack as pack
from workbench.ops.registry import unpack as unpack
from workbench.ops.transposed import Conv2dTranspose

__all__ = [
    "OPS",
    "PRESETS",
    "Op",
    "batch_matmul",
    "choice",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "dense",
    "flag",
    "from_dict",
    "number",
    "register",
    "tensor",
]

conv1d = Conv1d
conv2d = Conv2d
conv3d = Conv3d
conv2d_transpose = Conv2dTranspose
dense = Dense
batch_matmul = BatchMatmul


def __dir__() -> list[str]:
    return sorted({*__all__, *OPS})


def __getattr__(name: str) -> type[Op]:
    """A user's own ops; also attention, softmax and the norms, which theirs may replace."""
    if name not in OPS:
        kinds = "Depthwise and grouped ones are conv2d with groups."
        raise AttributeError(f"wb.ops has no {name!r}. The ops are {', '.join(OPS)}. {kinds}")
    return OPS[name]
