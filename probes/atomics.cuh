// Rates of atomics. Threads add to element (thread * spacing) & mask.
#pragma once
#include "timing.cuh"

// Adds that return nothing (RED); atomicAdd becomes ATOMG when a fence follows.
__device__ void reduce(u32* p, u32 v) { asm volatile("red.global.add.u32 [%0], %1;" ::"l"(p), "r"(v) : "memory"); }
__device__ void reduce(float* p, float v) { asm volatile("red.global.add.f32 [%0], %1;" ::"l"(p), "f"(v) : "memory"); }
__device__ void reduce(double* p, double v) { asm volatile("red.global.add.f64 [%0], %1;" ::"l"(p), "d"(v) : "memory"); }

template <class T, bool kReduce>
__global__ void __launch_bounds__(1024) global_atomics(u64* cycles, T* data, u32 spacing, u32 mask, int iters) {
  T* target = data + (thread_id() * spacing & mask);
  const u64 start = clock64();
#pragma unroll 8
  for (int i = 0; i < iters; ++i) {
    if (kReduce) reduce(target, T(threadIdx.x));
    else atomicAdd(target, T(threadIdx.x));
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) cycles[blockIdx.x] = clock64() - start;
}

template <class T, bool kRemote>
__global__ void __launch_bounds__(1024) shared_atomics(u64* cycles, u32* sink, u32 spacing, int iters) {
  __shared__ T data[1024];
  data[threadIdx.x] = 0;
  T* target = &data[threadIdx.x * spacing & 1023];
  const u32 remote = remote_address(target, (cluster_rank() + 1) % cluster_size());
  cluster_sync();
  const u64 start = clock64();
#pragma unroll 8
  for (int i = 0; i < iters; ++i) {
    if (kRemote) remote_add(remote, threadIdx.x);
    else atomicAdd(target, T(threadIdx.x));
  }
  cluster_sync();
  if (threadIdx.x == 0) cycles[blockIdx.x] = clock64() - start;
  sink[threadIdx.x] = u32(data[threadIdx.x]);
}

// Rates use the slowest block, because contended blocks need not progress evenly.
template <class Run>
static void atomic_row(const char* space, const char* type, const char* pattern, int blocks, int iters, Run run) {
  auto slowest = [&](int n) {
    run(n);
    std::vector<u64> cycles = download(g_cycles, blocks);
    return double(*std::max_element(cycles.begin(), cycles.end()));
  };
  slowest(iters);
  const double once = slowest(iters), twice = slowest(2 * iters);
  printf("%s,%s,%s,%d,%.3f\n", space, type, pattern, blocks, 1024.0 * blocks * iters / (twice - once));
}

template <class T>
static void global_atomic_rows(const char* type) {
  constexpr u32 kAll = 8 * MB / sizeof(T) - 1;
  const struct {
    const char* name;
    u32 spacing, mask;
    int iters;
  } patterns[] = {{"same_address", 0, 0, 16}, {"same_32_elements", 1, 31, 32}, {"coalesced", 1, kAll, 256},
                  {"scattered", 40503, kAll, 64}};
  T* data = upload(std::vector<T>(kAll + 1));
  for (bool red : {true, false})
    for (const auto& p : patterns)
      for (int blocks : {1, g_sms})
        atomic_row(red ? "global_red" : "global_atom", type, p.name, blocks, p.iters, [&](int iters) {
          launch(red ? global_atomics<T, true> : global_atomics<T, false>, {blocks, 1024, whole_sm()}, g_cycles, data,
                 p.spacing, p.mask, iters);
        });
}

template <class T, bool kRemote>
static void shared_atomic_rows(const char* type, int blocks) {
  const struct {
    const char* name;
    u32 spacing;
    int iters;
  } patterns[] = {{"same_address", 0, 16}, {"conflict_free", 1, 256}, {"bank_conflict_4", 4, 64}};
  for (const auto& p : patterns)
    atomic_row(kRemote ? "dsmem_ring" : "shared", type, p.name, blocks, p.iters, [&](int iters) {
      launch(shared_atomics<T, kRemote>, {blocks, 1024, whole_sm(), kRemote ? blocks : 0}, g_cycles, g_sink, p.spacing, iters);
    });
}

static void atomics() {
  puts("space,type,pattern,sms,thread_atomics_per_cycle");
  global_atomic_rows<u32>("u32");
  global_atomic_rows<float>("f32");
  global_atomic_rows<double>("f64");
  shared_atomic_rows<u32, false>("u32", 1);
  shared_atomic_rows<float, false>("f32", 1);
  for (int size : {2, 4, 8})
    if (has_clusters()) shared_atomic_rows<u32, true>("u32", size);
}
