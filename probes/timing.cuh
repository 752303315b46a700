// Timers, and what every probe shares.
#pragma once
#include "common.cuh"

__device__ __forceinline__ u32 sm_id() {
  u32 id;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__device__ __forceinline__ u64 global_ns() {
  u64 t;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
  return t;
}

// Reads the clock once `value` is available: the store cannot issue any earlier.
__device__ __forceinline__ u64 clock_after(u32* sink, u32 value) {
  asm volatile("st.global.u32 [%0], %1;" ::"l"(sink), "r"(value) : "memory");
  return clock64();
}

// Occupies the SM without touching memory; also bounded by an iteration count.
__device__ void linger(u32 cycles) {
  const u64 start = clock64();
#pragma unroll 1
  for (u32 i = 0; i < cycles && clock64() - start < cycles; ++i) {}
}

constexpr int kMaxBlocks = 4096;
static int g_sms;
static u64* g_cycles;  // Per-block elapsed cycles.
static u32* g_sink;    // Keeps results live; one word per thread of a block.

static double mean_cycles(int blocks) {
  std::vector<u64> cycles = download(g_cycles, blocks);
  return std::accumulate(cycles.begin(), cycles.end(), 0.0) / blocks;
}

// Median event time in microseconds, after one warm-up run.
template <class F>
static double median_us(int reps, F run) {
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  run();
  std::vector<float> ms(reps);
  for (float& t : ms) {
    CHECK(cudaEventRecord(start));
    run();
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    CHECK(cudaEventElapsedTime(&t, start, stop));
  }
  CHECK(cudaEventDestroy(start));
  CHECK(cudaEventDestroy(stop));
  std::sort(ms.begin(), ms.end());
  return ms[reps / 2] * 1e3;
}

// Cycles per iteration of run(iters), as a difference so that fixed costs cancel.
template <class F>
static double marginal_cycles(int blocks, int iters, F run) {
  run(iters);
  run(iters);
  const double once = mean_cycles(blocks);
  run(2 * iters);
  return (mean_cycles(blocks) - once) / iters;
}

// How many clusters fit on the device at one block per SM; 0 if the size is unsupported.
template <class Kernel>
static int resident_clusters(Kernel kernel, int size, int threads) {
  if (!has_clusters()) return 0;
  cudaLaunchAttribute attr;
  cudaLaunchConfig_t config = configure(kernel, {size, threads, whole_sm(), size}, attr);
  int count = 0;
  cudaError_t err = cudaOccupancyMaxActiveClusters(&count, kernel, &config);
  if (err == cudaSuccess) return count;
  fprintf(stderr, "cluster size %d skipped: %s\n", size, cudaGetErrorString(err));
  (void)cudaGetLastError();
  return 0;
}
