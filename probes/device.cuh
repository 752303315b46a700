// The device's properties, and the cost of a launch.
#pragma once
#include "timing.cuh"
#include "nvml.cuh"

__global__ void empty() {}

__global__ void clock_rate(u64* out) {
  const u64 ns = global_ns(), start = clock64();
  linger(20000000);
  out[0] = clock64() - start;
  out[1] = global_ns() - ns;
}

static void device() {
  cudaDeviceProp p;
  CHECK(cudaGetDeviceProperties(&p, 0));
  printf("property,value\nname,%s\n", p.name);
#define FIELD(name) printf(#name ",%llu\n", u64(p.name))
  FIELD(major), FIELD(minor), FIELD(multiProcessorCount), FIELD(totalGlobalMem), FIELD(memoryBusWidth);
  FIELD(l2CacheSize), FIELD(persistingL2CacheMaxSize), FIELD(ECCEnabled), FIELD(totalConstMem);
  FIELD(sharedMemPerMultiprocessor), FIELD(sharedMemPerBlockOptin), FIELD(reservedSharedMemPerBlock);
  FIELD(regsPerMultiprocessor), FIELD(maxThreadsPerMultiProcessor), FIELD(maxBlocksPerMultiProcessor);
#undef FIELD
  printf("sm_clock_khz,%d\n", attribute(cudaDevAttrClockRate));
  printf("memory_clock_khz,%d\n", attribute(cudaDevAttrMemoryClockRate));
  for (int rep = 0; rep < 4; ++rep) launch(clock_rate, {1, 1}, g_cycles);
  std::vector<u64> t = download(g_cycles, 2);
  printf("measured_sm_clock_mhz,%.1f\n", 1e3 * t[0] / t[1]);
  if (const Meter meter; meter.works()) printf("power_limit_watts,%.0f\n", meter.limit_watts());
  for (int size : {1, 2, 4, 8, 16}) printf("resident_clusters_of_%d,%d\n", size, resident_clusters(empty, size, 128));
}

static void launch_cost() {
  puts("cluster_size,blocks,threads,event_us");
  for (int cluster : has_clusters() ? std::vector<int>{0, 2, 8} : std::vector<int>{0})
    for (int threads : {32, 256, 1024})
      for (int blocks : {8, 128, 1024, 16384, 100000})
        printf("%d,%d,%d,%.2f\n", cluster, blocks, threads,
               median_us(11, [&] { launch(empty, {blocks, threads, 0, cluster}); }));
}
