// Transposes a matrix through shared memory. Try `tile[32][33]`, which has no bank conflicts.
#include <cstdio>

constexpr int N = 1024;

__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[32][32];
  int x = threadIdx.x, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * N + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * N + top + x] = tile[x][y];
}

int main() {
  float *in, *out;
  static float host[N * N];
  for (int i = 0; i < N * N; i++) host[i] = i;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  transpose<<<dim3(N / 32, N / 32), dim3(32, 8)>>>(in, out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (int i = 0; i < N * N; i++)
    if (host[i] != i % N * N + i / N) return puts("wrong"), 1;
}
