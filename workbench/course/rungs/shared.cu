// c[row][column] is the sum over k of a[row][k] × b[column][k]. Each matrix is SIZE by SIZE.
extern "C" __global__ void matmul(const float* a, const float* b, float* c) {
  constexpr int TILE = 16, DEPTH = 32;
  __shared__ float tile_a[TILE][DEPTH + PAD], tile_b[TILE][DEPTH + PAD];
  const int top = blockIdx.x / (SIZE / TILE) * TILE, left = blockIdx.x % (SIZE / TILE) * TILE;
  const int y = threadIdx.x / 16, x = threadIdx.x % 16;
  float sum = 0;
  for (int step = 0; step < SIZE; step += DEPTH) {
    for (int done = 0; done < TILE * DEPTH; done += 256) {
      const int row = (done + threadIdx.x) / DEPTH, k = threadIdx.x % DEPTH;
      tile_a[row][k] = a[(top + row) * SIZE + step + k];
      tile_b[row][k] = b[(left + row) * SIZE + step + k];
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; k++)
      sum += tile_a[y][k] * tile_b[x][k];
    __syncthreads();
  }
  c[(top + y) * SIZE + left + x] = sum;
}
