// Latency against footprint, in shared and global memory.
#pragma once
#include "timing.cuh"

constexpr int kChaseSteps = 4096;

// A stride near n / phi that visits all n nodes of a ring, far apart from one another.
static u32 ring_stride(u32 n) {
  u32 stride = u32(n * 0.618);
  while (std::gcd(stride, n) != 1) ++stride;
  return stride;
}

__global__ void shared_chase(u64* cycles, u32* sink, u32 lines, u32 stride, int steps) {
  extern __shared__ u32 words[];
  for (u32 i = threadIdx.x; i < lines; i += blockDim.x) words[i * 32] = shared_address(&words[(i + stride) % lines * 32]);
  __syncthreads();
  if (threadIdx.x) return;
  u32 p = shared_address(words);
  const u64 start = clock64();
#pragma unroll 32
  for (int i = 0; i < steps; ++i) p = shared_load(p);
  *cycles = clock_after(sink, p) - start;
}

static void shared_latency() {
  puts("footprint_kb,cycles");
  for (size_t kb : {4, 8, 16, 32, 64, 128, 224}) {
    if (kb * KB > size_t(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin))) continue;
    const u32 lines = kb * KB / kLine;
    auto run = [&](int steps) { launch(shared_chase, {1, 128, kb * KB}, g_cycles, g_sink, lines, ring_stride(lines), steps); };
    printf("%zu,%.2f\n", kb, marginal_cycles(1, kChaseSteps, run));
  }
}

// Node i, `spacing` bytes after node i - 1, points to node (i + stride) % nodes.
__global__ void build_ring(char* base, u32 nodes, u32 stride, size_t spacing) {
  const u32 i = thread_id();
  if (i < nodes) *(u64*)(base + i * spacing) = u64(base + (i + stride) % nodes * spacing);
}

// The block touches the whole ring twice in ring order, leaving the caches as repeated laps
// would. One thread then takes `warm` untimed steps and kChaseSteps timed ones.
template <Level level>
__global__ void __launch_bounds__(1024) global_chase(u64* cycles, u32* sink, char* base, u32 lines, u32 stride, int warm) {
  u32 sum = 0;
  for (u32 first = 0; first < 2 * lines; first += blockDim.x) {
    const u64 i = first + threadIdx.x;
    if (i < 2 * lines) sum ^= u32(follow<level>(u64(base) + i * stride % lines * kLine));
    __syncthreads();
  }
  if (sum == 1) *sink = sum;
  __syncthreads();
  if (threadIdx.x) return;
  u64 p = u64(base);
#pragma unroll 1
  for (int i = 0; i < warm; ++i) p = follow<level>(p);
  const u64 start = clock_after(sink, u32(p));
#pragma unroll 32
  for (int i = 0; i < kChaseSteps; ++i) p = follow<level>(p);
  *cycles = clock_after(sink, u32(p)) - start;
}

template <Level level>
static double chase_cycles(char* base, size_t bytes, size_t carveout_kb) {
  const u32 lines = bytes / kLine, stride = ring_stride(lines);
  launch(build_ring, {int((lines + 255) / 256), 256}, base, lines, stride, kLine);
  // The driver rounds the percentage up to a supported size. The dynamic allocation rules
  // out smaller sizes and leaves room for the 1 KB reserved per block.
  CHECK(cudaFuncSetAttribute(global_chase<level>, cudaFuncAttributePreferredSharedMemoryCarveout,
                             int(carveout_kb * KB * 100 / shared_per_sm())));
  const size_t smem = carveout_kb ? (carveout_kb - 2) * KB : 0;
  launch(global_chase<level>, {1, 1024, smem}, g_cycles, g_sink, base, lines, stride, bytes <= 512 * KB ? lines : 0);
  return mean_cycles(1) / kChaseSteps;
}

static void global_latency() {
  char* base = allocate<char>(256 * MB);
  std::vector<size_t> sizes;
  for (size_t kb : {4, 8, 16, 32, 64, 128, 192, 224, 256, 320, 384, 512}) sizes.push_back(kb * KB);
  for (size_t mb : {1, 2, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 96, 128, 256}) sizes.push_back(mb * MB);
  puts("footprint_kb,ld_ca_cycles,ld_cg_cycles");
  for (size_t bytes : sizes) {
    const double through_l1 = chase_cycles<L1>(base, bytes, 0);
    printf("%zu,%.1f,%.1f\n", bytes / KB, through_l1, chase_cycles<L2>(base, bytes, 0));
  }
}

// The sizes of shared memory that the driver chooses from, in KB, as cuda_occupancy.h has them.
static std::vector<size_t> carveouts() {
  const size_t most = shared_per_sm() / KB;
  if (most == 64) return {32, 64};  // Turing
  std::vector<size_t> sizes;
  for (size_t kb : {0, 8, 16, 32, 64, 100, 132, 164, 196})
    if (kb < most) sizes.push_back(kb);
  sizes.push_back(most);
  return sizes;
}

static void l1_capacity() {
  char* base = allocate<char>(2 * MB);
  puts("carveout_kb,footprint_kb,cycles");
  for (size_t carveout : carveouts())
    for (size_t kb = 8; kb + carveout <= 296; kb += 8)
      printf("%zu,%zu,%.1f\n", carveout, kb, chase_cycles<L1>(base, kb * KB, carveout));
}
