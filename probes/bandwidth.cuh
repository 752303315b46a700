// The bandwidth of the L2 and of DRAM.
#pragma once
#include "timing.cuh"

// Coalesced 16-byte accesses that wrap at mask + 1 elements.
template <bool kWrite>
__global__ void __launch_bounds__(1024, 1) stream(u64* cycles, u32* sink, uint4* data, u32 mask, int iters) {
  const u32 stride = gridDim.x * blockDim.x;
  const u64 start = clock64();
  u32 sum = 0;
#pragma unroll 8
  for (int i = 0; i < iters; ++i) {
    uint4* p = data + ((thread_id() + i * stride) & mask);
    if (kWrite) __stcg(p, make_uint4(i, i, i, thread_id()));
    else sum ^= fold(load16<L2>(p));
  }
  sink[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) cycles[blockIdx.x] = clock64() - start;
}

// The largest power of two in a quarter of the L2, which leaves room for each partition's copy.
static size_t within_l2() {
  size_t bytes = 64 * KB;
  while (8 * bytes <= size_t(attribute(cudaDevAttrL2CacheSize))) bytes *= 2;
  return bytes;
}

// Moves about 1 GB within a power-of-two footprint. Writes go first and initialise the data.
static void bandwidth(size_t footprint) {
  uint4* data = allocate<uint4>(footprint / 16);
  puts("access,active_sms,gb_per_s,bytes_per_cycle_per_sm");
  for (bool write : {true, false})
    for (int sms : {1, 2, 4, 8, 16, 24, 32, 48, 64, 80, 96, 112, g_sms}) {
      if (sms > g_sms) continue;
      const int iters = 65536 / sms / 8 * 8;
      const double block_bytes = 16.0 * 1024 * iters;
      const double us = median_us(3, [&] {
        launch(write ? stream<true> : stream<false>, {sms, 1024, whole_sm()}, g_cycles, g_sink, data, footprint / 16 - 1, iters);
      });
      printf("%s,%d,%.1f,%.2f\n", write ? "write" : "read", sms, block_bytes * sms / us / 1e3, block_bytes / mean_cycles(sms));
    }
}
