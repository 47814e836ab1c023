"""Two kernels in plain CUDA, as tasks."""

import numpy as np

import workbench as wb

MATMUL = """\
// C = A B. A block computes a tile of C, and a thread ROWS by COLUMNS of it.
extern "C" __global__ void matmul(const float* __restrict__ A, const float* __restrict__ B,
                                  float* __restrict__ C, int n) {
  constexpr int HEIGHT = THREADS_Y * ROWS, WIDTH = THREADS_X * COLUMNS;
  __shared__ float a[HEIGHT][DEPTH + PAD];
  __shared__ float b[DEPTH][WIDTH];
  const int x = threadIdx.x, y = threadIdx.y, thread = y * THREADS_X + x;
  const int top = blockIdx.y * HEIGHT, left = blockIdx.x * WIDTH;
  float sums[ROWS][COLUMNS] = {};
  for (int step = 0; step < n; step += DEPTH) {
    for (int i = thread; i < HEIGHT * DEPTH; i += THREADS_X * THREADS_Y)
      a[i / DEPTH][i % DEPTH] = A[(top + i / DEPTH) * n + step + i % DEPTH];
    for (int i = thread; i < DEPTH * WIDTH; i += THREADS_X * THREADS_Y)
      b[i / WIDTH][i % WIDTH] = B[(step + i / WIDTH) * n + left + i % WIDTH];
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < DEPTH; ++k)
      for (int r = 0; r < ROWS; ++r)
        for (int c = 0; c < COLUMNS; ++c)
          sums[r][c] += a[y + r * THREADS_Y][k] * b[k][x + c * THREADS_X];
    __syncthreads();
  }
  for (int r = 0; r < ROWS; ++r)
    for (int c = 0; c < COLUMNS; ++c)
      C[(top + y + r * THREADS_Y) * n + left + x + c * THREADS_X] = sums[r][c];
}
"""
MATMUL_KNOBS = {
    "THREADS_X": [8, 16, 32, 64],
    "THREADS_Y": [4, 8, 16, 32],
    "ROWS": [1, 2, 4, 8],
    "COLUMNS": [1, 2, 4, 8],
    "DEPTH": [8, 16, 32],
    "PAD": [0, 1],
}
BLUR = """\
// Each output is the mean of 7 by 7 inputs. With STAGE, a block fetches its tile together.
extern "C" __global__ void blur(const float* __restrict__ image,
                                float* __restrict__ blurred, int n) {
  constexpr int HEIGHT = THREADS_Y * ROWS, WIDTH = THREADS_X * COLUMNS;
  const int top = blockIdx.y * HEIGHT, left = blockIdx.x * WIDTH;
#if STAGE
  __shared__ float tile[HEIGHT + 6][WIDTH + 6 + PAD];
  for (int y = threadIdx.y; y < HEIGHT + 6; y += THREADS_Y)
    for (int x = threadIdx.x; x < WIDTH + 6; x += THREADS_X)
      tile[y][x] = image[(top + y) * (n + 6) + left + x];
  __syncthreads();
#endif
  for (int r = 0; r < ROWS; ++r)
    for (int c = 0; c < COLUMNS; ++c) {
      const int y = threadIdx.y * ROWS + r;
      const int x = SPREAD ? threadIdx.x + c * THREADS_X : threadIdx.x * COLUMNS + c;
      float sum = 0;
      for (int i = 0; i < 7; ++i)
        for (int j = 0; j < 7; ++j)
#if STAGE
          sum += tile[y + i][x + j];
#else
          sum += image[(top + y + i) * (n + 6) + left + x + j];
#endif
      blurred[(top + y) * n + left + x] = sum * (1.0f / 49);
    }
}
"""
N = 1024
_dice = np.random.default_rng(0)
A, B = _dice.standard_normal((2, N, N), np.float32)
IMAGE = _dice.standard_normal((N + 6, N + 6), np.float32)


def _grid(config):
    width, height = config["THREADS_X"] * config["COLUMNS"], config["THREADS_Y"] * config["ROWS"]
    return N // width, N // height


def _block(config):
    return config["THREADS_X"], config["THREADS_Y"]


def _blurred(image, *_):
    return sum(image[i : i + N, j : j + N].astype(float) for i in range(7) for j in range(7)) / 49


def tasks(target=None):
    shared = {"grid": _grid, "block": _block}
    yield wb.cuda_task(
        MATMUL,
        "matmul",
        target,
        knobs=MATMUL_KNOBS,
        where=lambda c: c["THREADS_X"] * c["THREADS_Y"] <= 1024,
        args=[A, B, np.zeros_like(A), np.int32(N)],
        outputs=[2],
        reference=lambda a, b, *_: a.astype(float) @ b,
        flop=2 * N**3,
        **shared,
    )
    sides = {"THREADS_X": [8, 16, 32, 64, 128], "THREADS_Y": [1, 2, 4, 8], "ROWS": [1, 2, 4, 8]}
    yield wb.cuda_task(
        BLUR,
        "blur",
        target,
        knobs=sides | {"COLUMNS": [1, 2, 4], "SPREAD": [0, 1], "STAGE": [0, 1], "PAD": [0, 1, 2]},
        where=lambda c: (c["STAGE"] or not c["PAD"]) and (c["COLUMNS"] > 1 or not c["SPREAD"]),
        args=[IMAGE, np.zeros((N, N), np.float32), np.int32(N)],
        outputs=[1],
        reference=_blurred,
        **shared,
    )
