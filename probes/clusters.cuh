// Remote shared memory and barriers. A final barrier keeps each block's shared memory alive for its peers.
#pragma once
#include "latency.cuh"

// Rank 0 follows a ring held by rank `target`. Each step is a load and one dependent MOV.
__global__ void remote_chase(u64* cycles, u32* sink, u32* sms, u32 target, int steps) {
  __shared__ u32 ring[32];
  ring[threadIdx.x] = remote_address(&ring[(threadIdx.x + 1) % 32], cluster_rank());
  sms[cluster_rank()] = sm_id();
  cluster_sync();
  if (cluster_rank() == 0 && threadIdx.x == 0) {
    u32 p = remote_address(ring, target);
    const u64 start = clock64();
#pragma unroll 16
    for (int i = 0; i < steps; ++i) p = remote_load(p);
    *cycles = clock_after(sink, p) - start;
  }
  __syncwarp();
  cluster_sync();
}

static void dsmem_latency() {
  u32* sms = allocate<u32>(16);
  puts("cluster_size,target_rank,source_sm,target_sm,cycles");
  for (int size : {2, 4, 8, 16}) {
    if (!resident_clusters(remote_chase, size, 32)) continue;
    for (int target = 0; target < size; ++target) {
      for (int rep = 0; rep < 2; ++rep)
        launch(remote_chase, {size, 32, whole_sm(), size}, g_cycles, g_sink, sms, target, kChaseSteps);
      std::vector<u32> ids = download(sms, size);
      printf("%d,%d,%u,%u,%.1f\n", size, target, ids[0], ids[target], mean_cycles(1) / kChaseSteps);
    }
  }
}

// Each block accesses the next block, or every other block accesses rank 0.
template <bool kWrite>
__global__ void __launch_bounds__(1024, 1) remote_stream(u64* cycles, u32* sink, bool all_to_one, u32 stride, int iters) {
  __shared__ uint4 data[2048];
  data[threadIdx.x] = data[threadIdx.x + 1024] = make_uint4(0, 0, 0, 0);
  const u32 base = remote_address(data, all_to_one ? 0 : (cluster_rank() + 1) % cluster_size());
  u32 sum = 0;
  cluster_sync();
  const u64 start = clock64();
  if (!all_to_one || cluster_rank() != 0) {
#pragma unroll 8
    for (int i = 0; i < iters; ++i) {
      const u32 address = base + (threadIdx.x + i * stride) % 2048 * 16;
      if (kWrite) remote_store16(address, threadIdx.x);
      else sum ^= fold(remote_load16(address));
    }
  }
  sink[threadIdx.x] = sum;
  cluster_sync();
  if (threadIdx.x == 0) cycles[blockIdx.x] = clock64() - start;
}

static void dsmem_bandwidth() {
  puts("access,pattern,cluster_size,clusters,bytes_per_cycle_per_target_sm");
  for (bool write : {false, true})
    for (bool all_to_one : {false, true})
      for (int size : {1, 2, 4, 8, 16}) {
        auto kernel = write ? remote_stream<true> : remote_stream<false>;
        const int senders = all_to_one ? size - 1 : 1, resident = resident_clusters(kernel, size, 1024);
        if (!senders || !resident) continue;
        for (int clusters : {1, resident}) {
          const Shape shape = {clusters * size, 1024, whole_sm(), size};
          auto run = [&](int iters) { launch(kernel, shape, g_cycles, g_sink, all_to_one, 1024, iters); };
          printf("%s,%s,%d,%d,%.2f\n", write ? "write" : "read", all_to_one ? "all_to_one" : "ring", size, clusters,
                 16.0 * 1024 * senders / marginal_cycles(shape.blocks, 128, run));
        }
      }
}

enum Barrier { kBlock, kCluster, kClusterRelaxed };

template <Barrier kind>
__global__ void __launch_bounds__(1024) barrier_loop(u64* cycles, int iters) {
  cluster_sync();
  const u64 start = clock64();
#pragma unroll 8
  for (int i = 0; i < iters; ++i) {
    if (kind == kBlock) __syncthreads();
    if (kind == kCluster) cluster_sync();
    if (kind == kClusterRelaxed) cluster_sync_relaxed();
  }
  if (threadIdx.x == 0) cycles[blockIdx.x] = clock64() - start;
}

template <Barrier kind>
static void barrier_rows(const char* name) {
  for (int size : {1, 2, 4, 8, 16})
    for (int threads : {32, 128, 512, 1024}) {
      const int resident = kind == kBlock ? g_sms : resident_clusters(barrier_loop<kind>, size, threads);
      if (!resident || (kind == kBlock && size > 1)) continue;
      for (int clusters : {1, resident}) {
        const Shape shape = {clusters * size, threads, whole_sm(), kind == kBlock ? 0 : size};
        auto run = [&](int iters) { launch(barrier_loop<kind>, shape, g_cycles, iters); };
        printf("%s,%d,%d,%d,%.1f\n", name, size, threads, clusters, marginal_cycles(shape.blocks, 128, run));
      }
    }
}

static void barriers() {
  puts("barrier,cluster_size,threads,clusters,cycles");
  barrier_rows<kBlock>("block");
  barrier_rows<kCluster>("cluster");
  barrier_rows<kClusterRelaxed>("cluster_relaxed");
}
