// Host helpers and memory primitives.
#pragma once
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#define CHECK(...)                                                                   \
  do {                                                                               \
    cudaError_t err_ = (__VA_ARGS__);                                                \
    if (err_ != cudaSuccess) {                                                       \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(err_));  \
      exit(1);                                                                       \
    }                                                                                \
  } while (0)

using u32 = uint32_t;
using u64 = unsigned long long;

constexpr size_t KB = 1024, MB = 1024 * KB;
constexpr size_t kLine = 128;

inline int attribute(cudaDeviceAttr attr) {
  int value;
  CHECK(cudaDeviceGetAttribute(&value, attr, 0));
  return value;
}

inline bool has_clusters() { return attribute(cudaDevAttrComputeCapabilityMajor) >= 9; }
inline size_t shared_per_sm() { return attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor); }

// More than half of an SM's shared memory, so no two blocks share an SM.
inline size_t whole_sm() { return shared_per_sm() / 2 + 6 * KB; }

// Device allocations live until the process exits.
template <class T>
T* allocate(size_t count) {
  T* p;
  CHECK(cudaMalloc(&p, count * sizeof(T)));
  return p;
}

template <class T>
T* upload(const std::vector<T>& host) {
  T* p = allocate<T>(host.size());
  CHECK(cudaMemcpy(p, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return p;
}

template <class T>
std::vector<T> download(const T* p, size_t count) {
  std::vector<T> host(count);
  CHECK(cudaMemcpy(host.data(), p, count * sizeof(T), cudaMemcpyDeviceToHost));
  return host;
}

// Launch geometry; cluster == 0 is an ordinary launch.
struct Shape {
  int blocks, threads;
  size_t smem = 0;
  int cluster = 0;
};

// Fills in a launch configuration (which points at attr) and opts the kernel in to it.
template <class Kernel>
cudaLaunchConfig_t configure(Kernel kernel, Shape s, cudaLaunchAttribute& attr) {
  if (s.smem > 32 * KB)
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, int(s.smem)));
  if (s.cluster > 8)
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  attr = {};
  attr.id = cudaLaunchAttributeClusterDimension;
  attr.val.clusterDim.x = s.cluster;
  attr.val.clusterDim.y = attr.val.clusterDim.z = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(s.blocks);
  config.blockDim = dim3(s.threads);
  config.dynamicSmemBytes = s.smem;
  config.attrs = &attr;
  config.numAttrs = s.cluster ? 1 : 0;
  return config;
}

template <class... Params, class... Args>
void launch(void (*kernel)(Params...), Shape s, Args... args) {
  cudaLaunchAttribute attr;
  cudaLaunchConfig_t config = configure(kernel, s, attr);
  CHECK(cudaLaunchKernelEx(&config, kernel, args...));
}

// L1 loads may hit in L1 (ld.ca); L2 loads bypass it (ld.cg).
enum Level { L1, L2 };

template <Level level>
__device__ __forceinline__ u64 follow(u64 p) {
  if (level == L1) asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(p)::"memory");
  else asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(p)::"memory");
  return p;
}

template <Level level>
__device__ __forceinline__ uint4 load16(const uint4* p) {
  return level == L1 ? __ldca(p) : __ldcg(p);
}

__device__ __forceinline__ u32 fold(uint4 v) { return v.x ^ v.y ^ v.z ^ v.w; }
__device__ __forceinline__ u32 thread_id() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }

__device__ __forceinline__ u32 shared_load(u32 address) {
  u32 v;
  asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(v) : "r"(address) : "memory");
  return v;
}

// Before Hopper a block is a cluster of one, and the host launches nothing that reaches for another's memory.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 900
__device__ __forceinline__ u32 cluster_rank() { return 0; }
__device__ __forceinline__ u32 cluster_size() { return 1; }
__device__ __forceinline__ void cluster_sync() { __syncthreads(); }
__device__ __forceinline__ void cluster_sync_relaxed() { __syncthreads(); }
__device__ __forceinline__ u32 remote_address(const void* p, u32) { return shared_address(p); }
__device__ __forceinline__ u32 remote_load(u32) { return __trap(), 0; }
__device__ __forceinline__ uint4 remote_load16(u32) { return __trap(), uint4{}; }
__device__ __forceinline__ void remote_store16(u32, u32) { __trap(); }
__device__ __forceinline__ void remote_add(u32, u32) { __trap(); }
#else
__device__ __forceinline__ u32 cluster_rank() { return __clusterRelativeBlockRank(); }
__device__ __forceinline__ u32 cluster_size() { return __clusterSizeInBlocks(); }

__device__ __forceinline__ void cluster_sync() {
  asm volatile("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory");
}

// The same barrier without the release fence.
__device__ __forceinline__ void cluster_sync_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory");
}

// Address of the shared variable p in the block of the given cluster rank.
__device__ __forceinline__ u32 remote_address(const void* p, u32 rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(p)), "r"(rank));
  return address;
}

__device__ __forceinline__ u32 remote_load(u32 address) {
  u32 v;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(v) : "r"(address) : "memory");
  return v;
}

__device__ __forceinline__ uint4 remote_load16(u32 address) {
  uint4 v;
  asm volatile("ld.shared::cluster.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address) : "memory");
  return v;
}

__device__ __forceinline__ void remote_store16(u32 address, u32 v) {
  asm volatile("st.shared::cluster.v4.u32 [%0], {%1,%1,%1,%1};" ::"r"(address), "r"(v) : "memory");
}

__device__ __forceinline__ void remote_add(u32 address, u32 v) {
  asm volatile("red.relaxed.cluster.shared::cluster.add.u32 [%0], %1;" ::"r"(address), "r"(v) : "memory");
}
#endif
