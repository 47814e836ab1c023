// c[row][column] is the sum over k of a[row][k] × b[column][k]. Each matrix is SIZE by SIZE.
extern "C" __global__ void matmul(const float* a, const float* b, float* c) {
  const int output = blockIdx.x * 8 + threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = output / SIZE, column = output % SIZE;
  float sum = 0;
  for (int k = lane; k < SIZE; k += 32)
    sum += a[row * SIZE + k] * b[column * SIZE + k];
  for (int apart = 16; apart > 0; apart /= 2)  // The lanes add up their sums.
    sum += __shfl_xor_sync(~0u, sum, apart);
  if (lane == 0) c[output] = sum;
}
