// Streams a buffer once, with FMAS fused multiply-adds on each float. scripts/check-streaming-power simulates it.
#include <cstdio>

#ifndef FMAS
#define FMAS 4
#endif

constexpr int kThreads = 256, kPerThread = 8;

__global__ void stream(const float4* __restrict__ data, float* out) {
  const float4* own = data + size_t(blockIdx.x) * kThreads * kPerThread + threadIdx.x;
  float4 values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) values[i] = own[i * kThreads];
  float4 sum = {};
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    const float4 v = values[i];
#pragma unroll
    for (int k = 0; k < FMAS; ++k) sum = {fmaf(sum.x, v.x, v.y), fmaf(sum.y, v.y, v.z), fmaf(sum.z, v.z, v.w), fmaf(sum.w, v.w, v.x)};
  }
  if (sum.x + sum.y + sum.z + sum.w == 1) *out = 1;
}

int main() {
  constexpr size_t kBytes = size_t(192) << 20;
  float4* data;
  float* out;
  if (cudaMalloc(&data, kBytes) || cudaMalloc(&out, 4) || cudaMemset(data, 0, kBytes)) return 1;
  stream<<<kBytes / sizeof(float4) / kThreads / kPerThread, kThreads>>>(data, out);
  return cudaDeviceSynchronize();
}
