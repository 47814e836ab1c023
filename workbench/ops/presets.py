"""Layers of well-known networks."""

from workbench.ops.base import Op
from workbench.ops.convolution import Conv2d
from workbench.ops.matmul import Dense

# Image size, input channels, output channels, kernel size, stride: the AutoTVM paper's C1 to C12.
_RESNET18 = [
    (224, 3, 64, 7, 2),
    (56, 64, 64, 3, 1),
    (56, 64, 64, 1, 1),
    (56, 64, 128, 3, 2),
    (56, 64, 128, 1, 2),
    (28, 128, 128, 3, 1),
    (28, 128, 256, 3, 2),
    (28, 128, 256, 1, 2),
    (14, 256, 256, 3, 1),
    (14, 256, 512, 3, 2),
    (14, 256, 512, 1, 2),
    (7, 512, 512, 3, 1),
]

PRESETS: dict[str, Op] = {
    **{
        f"ResNet-18 C{number}": Conv2d((1, c, n, n), (f, c, k, k), (s, s), (k // 2,) * 4)
        for number, (n, c, f, k, s) in enumerate(_RESNET18, 1)
    },
    "AlexNet conv1": Conv2d((1, 3, 227, 227), (96, 3, 11, 11), (4, 4)),
    # BERT-base, on a sequence of 128 tokens.
    "BERT attention": Dense((128, 768), (768, 768)),
    "BERT feed-forward up": Dense((128, 768), (3072, 768)),
    "BERT feed-forward down": Dense((128, 3072), (768, 3072)),
}
