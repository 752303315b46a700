// Multiplies two matrices through tiles in shared memory.
#include <cstdio>

constexpr int N = 512, TILE = 16;

__global__ void product(const float* a, const float* b, float* c) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y, column = TILE * blockIdx.x + x, row = TILE * blockIdx.y + y;
  float sum = 0;
  for (int start = 0; start < N; start += TILE) {
    left[y][x] = a[row * N + start + x];
    right[y][x] = b[(start + y) * N + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * N + column] = sum;
}

int main() {
  float *in, *out;
  static float host[N * N];
  for (int i = 0; i < N * N; i++) host[i] = i % N % 2;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  product<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(in, in, out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (int i = 0; i < N * N; i++)
    if (host[i] != i % 2 * (N / 2)) return puts("wrong"), 1;
}
