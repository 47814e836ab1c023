"""Layers of well-known networks."""

from workbench.ops.base import Op
from workbench.ops.convolution import Conv1d, Conv2d, Conv3d
from workbench.ops.fused import Attention, LayerNorm, RmsNorm, Softmax
from workbench.ops.matmul import BatchMatmul, Dense
from workbench.ops.transposed import Conv2dTranspose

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
    "MobileNet depthwise": Conv2d((1, 128, 56, 56), (128, 1, 3, 3), (1, 1), (1,) * 4, groups=128),
    "ResNeXt grouped": Conv2d((1, 128, 56, 56), (128, 4, 3, 3), (1, 1), (1,) * 4, groups=32),
    "DeepLab dilated": Conv2d((1, 256, 33, 33), (256, 256, 3, 3), (1, 1), (6,) * 4, (6, 6)),
    "Tensor cores, NHWC": Conv2d(
        (16, 14, 14, 256), (3, 3, 256, 256), padding=(1,) * 4, layout="NHWC", dtype="float16"
    ),
    "dp4a, int8": Conv2d((1, 128, 28, 28), (128, 128, 3, 3), padding=(1,) * 4, dtype="int8"),
    "Whisper conv1": Conv1d((1, 80, 3000), (384, 80, 3), padding=(1, 1)),
    "C3D conv4": Conv3d((1, 256, 4, 14, 14), (512, 256, 3, 3, 3), padding=(1,) * 6),
    "DCGAN upsampling": Conv2dTranspose((1, 256, 8, 8), (256, 128, 4, 4), (2, 2), (1,) * 4),
    # BERT-base, on a sequence of 128 tokens.
    "BERT attention": Dense((128, 768), (768, 768)),
    "BERT feed-forward up": Dense((128, 768), (3072, 768)),
    "BERT feed-forward down": Dense((128, 3072), (768, 3072)),
    "BERT scores": BatchMatmul((12, 128, 64), (12, 128, 64)),
    "BERT context": BatchMatmul((12, 128, 128), (12, 128, 64), transpose_b=False),
    "BERT heads": Attention((1, 12, 128, 64), (1, 12, 128, 64), (1, 12, 128, 64)),
    "BERT softmax": Softmax((1, 12, 128, 128)),
    "BERT layer norm": LayerNorm((128, 768)),
    # Llama 3 8B, reading a prompt of 2,048 tokens, and then writing one token for 1 or 16 users.
    "Llama prefill gate": Dense((2048, 4096), (14336, 4096), "bfloat16", silu=True),
    "Llama prefill down": Dense((2048, 14336), (4096, 14336), "bfloat16"),
    "Llama decode QKV": Dense((1, 4096), (6144, 4096), "bfloat16"),
    "Llama decode gate and up": Dense((1, 4096), (28672, 4096), "bfloat16"),
    "Llama decode down, batch 16": Dense((16, 14336), (4096, 14336), "bfloat16"),
    "Llama decode scores": BatchMatmul((8, 4, 128), (8, 2048, 128), dtype="bfloat16"),
    "Llama prefill attention": Attention(
        (1, 32, 2048, 128), (1, 8, 2048, 128), (1, 8, 2048, 128), "bfloat16", causal=True
    ),
    "Llama decode attention": Attention(
        (16, 32, 1, 128), (16, 8, 2048, 128), (16, 8, 2048, 128), "bfloat16"
    ),
    "Llama norm": RmsNorm((2048, 4096), "bfloat16"),
    "Llama sampling softmax": Softmax((16, 128256)),
}
