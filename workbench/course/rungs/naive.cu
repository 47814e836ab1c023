// c[row][column] is the sum over k of a[row][k] × b[column][k]. Each matrix is SIZE by SIZE.
extern "C" __global__ void matmul(const float* a, const float* b, float* c) {
  const int output = blockIdx.x * 256 + threadIdx.x;
  const int row = output / SIZE, column = output % SIZE;
  float sum = 0;
  for (int k = 0; k < SIZE; k++)
    sum += a[row * SIZE + k] * b[column * SIZE + k];
  c[output] = sum;
}
