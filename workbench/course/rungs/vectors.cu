// c[row][column] is the sum over k of a[row][k] × b[column][k]. Each matrix is SIZE by SIZE.
extern "C" __global__ void matmul(const float4* a, const float4* b, float* c) {
  constexpr int TILE = 128, DEPTH = 8;  // The same 32 floats, in fours.
  __shared__ float4 tile_a[TILE][DEPTH + PAD], tile_b[TILE][DEPTH + PAD];
  const int top = blockIdx.x / (SIZE / TILE) * TILE, left = blockIdx.x % (SIZE / TILE) * TILE;
  const int y = threadIdx.x / 16, x = threadIdx.x % 16;
  float sums[8][8] = {};
  for (int step = 0; step < SIZE / 4; step += DEPTH) {
    for (int done = 0; done < TILE * DEPTH; done += 256) {
      const int row = (done + threadIdx.x) / DEPTH, k = threadIdx.x % DEPTH;
      tile_a[row][k] = a[(top + row) * SIZE / 4 + step + k];
      tile_b[row][k] = b[(left + row) * SIZE / 4 + step + k];
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; k++)
      for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) {
          const float4 p = tile_a[y + 16 * i][k], q = tile_b[x + 16 * j][k];
          sums[i][j] = sums[i][j] + p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
        }
    __syncthreads();
  }
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 8; j++)
      c[(top + y + 16 * i) * SIZE + left + x + 16 * j] = sums[i][j];
}
