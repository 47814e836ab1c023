"""Small kernels in plain CUDA, each with a way to go wrong."""

import numpy as np

import workbench as wb

N = 10_000
X = np.random.default_rng(0).standard_normal(N, np.float32)
SCALE = """\
extern "C" __global__ void scale(const float* x, float* y, int n) {
  for (int item = 0; item < ITEMS; ++item) {
    int i = (blockIdx.x * ITEMS + item) * BLOCK + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
  }
}
"""
UNRULY = """\
__global__ void unruly(float* x, float* y, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (WAY == 1) while (((volatile float*)x)[0] < 1e30f) {}
  if (WAY == 2) y[(long long)i << 30] = 0;
  if (i >= n - (WAY == 3)) return;
  y[i] = x[i] + 1;
  x[i] *= WAY == 4 ? -factor : factor;
#if WAY == 5
  no such statement;
#endif
}
"""
TRANSPOSE = """\
extern "C" __global__ void transpose(const float* source, float* result, int n) {
  __shared__ float tile[32][32 + PAD];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  tile[threadIdx.y][threadIdx.x] = source[y * n + x];
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
  result[y * n + x] = tile[threadIdx.x][threadIdx.y];
}
"""


def scale(target="h100", source=SCALE, **changes):
    given = {
        "knobs": {"BLOCK": [32, 64, 128, 256, 2048], "ITEMS": [1, 2, 4, 8]},
        "where": lambda c: c["BLOCK"] * c["ITEMS"] <= 2048,
        "grid": lambda c: -(-N // (c["BLOCK"] * c["ITEMS"])),
        "block": lambda c: c["BLOCK"],
        "args": [X, np.zeros_like(X), np.int32(N)],
        "outputs": [1],
        "reference": lambda x, _, n: 2 * x,
    }
    return wb.cuda_task(source, "scale", target, **given | changes)


def unruly(target="h100"):
    """It changes x in place, and y holds the right values beforehand."""
    given = {
        "args": [X, X + 1, 3, N],
        "outputs": [0, 1],
        "reference": lambda x, y, f, n: (f * x, x + 1),
    }
    return wb.cuda_task(
        UNRULY, "unruly", target, knobs={"WAY": range(7)}, grid=40, block=256, **given
    )


def transpose(target="h100", n=2048):
    square = np.arange(n * n, dtype=np.float32).reshape(n, n)
    given = {
        "args": [square, np.zeros_like(square), n],
        "outputs": [1],
        "reference": lambda a, *_: a.T,
    }
    sizes = {"grid": (n // 32, n // 32), "block": (32, 32)}
    return wb.cuda_task(TRANSPOSE, "transpose", target, knobs={"PAD": [0, 1]}, **sizes, **given)
