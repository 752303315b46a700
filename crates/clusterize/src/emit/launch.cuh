#ifndef WARPCLOCK_CLUSTERS_LAUNCH
#define WARPCLOCK_CLUSTERS_LAUNCH
// Written by `warpclock clusterize`: launching in clusters, where the GPU and the build allow it.
#include <cuda_runtime.h>

namespace warpclock_clusters {

// What stood between <<< and >>>.
struct Shape {
  dim3 grid, block;
  size_t shared;
  cudaStream_t stream;
  Shape(dim3 grid, dim3 block, size_t shared = 0, cudaStream_t stream = 0)
      : grid(grid), block(block), shared(shared), stream(stream) {}
  double blocks() const { return double(grid.x) * grid.y * grid.z; }
};

// The launch that a kernel's code is shown, and where its own dynamic shared memory ends.
struct Grid {
  dim3 blocks, threads;
  unsigned shared;
};

// A kernel's code inherits these, and they hide the built-in variables.
struct HiddenBuiltIns {
  uint3 threadIdx, blockIdx;
  dim3 blockDim, gridDim;
};

enum Flags {
  Loops = 1,    // Only resident clusters are launched; each block runs many of the original ones.
  Packs = 2,    // Threads are independent, so a block runs several original ones side by side.
  Shrinks = 4,  // The result does not depend on the grid, so it is cut to what is resident.
};

struct Plan {
  unsigned size, axis, flags;
  size_t bytes, bytes_per_thread;
};

// The driver's answer for the last launch; asking again would take longer than launching.
struct Fit {
  int device;
  unsigned threads;
  size_t shared;
  int clusters;
};

template <class Kernel>
int resident_clusters(Kernel kernel, int device, const cudaLaunchConfig_t& config, unsigned threads) {
  int supported = 0, most_shared = 0, clusters = 0;
  cudaFuncAttributes code;
  bool ok = cudaDeviceGetAttribute(&supported, cudaDevAttrClusterLaunch, device) == cudaSuccess &&
            cudaDeviceGetAttribute(&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, device) == cudaSuccess &&
            cudaFuncGetAttributes(&code, kernel) == cudaSuccess;
  if (ok && supported && code.ptxVersion >= 90 && threads <= unsigned(code.maxThreadsPerBlock) &&
      code.sharedSizeBytes + config.dynamicSmemBytes <= size_t(most_shared)) {
    int room = most_shared - int(code.sharedSizeBytes);
    ok = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, room) == cudaSuccess &&
         cudaOccupancyMaxActiveClusters(&clusters, kernel, &config) == cudaSuccess;
  }
  if (!ok) cudaGetLastError();
  return ok ? clusters : 0;
}

// Returns false if nothing was launched, and the original kernel must run.
template <class... Parameters, class... Arguments>
bool launch(void (*kernel)(Grid, Parameters...), Fit& fit, Plan plan, const Shape& shape, Arguments&... arguments) {
  const double per_block = double(shape.block.x) * shape.block.y * shape.block.z;
  int device = 0;
  if (per_block < 1 || per_block > 1024 || shape.block.z > 64 || shape.blocks() < 1 || shape.blocks() > 2e9 ||
      shape.grid.y > 65500 || shape.grid.z > 65500 || shape.shared > 1 << 20 || cudaGetDevice(&device) != cudaSuccess)
    return false;
  const unsigned blocks = unsigned(shape.blocks());
  unsigned packed = plan.flags & Packs ? 1024 / unsigned(per_block) : 1;
  if (packed * shape.block.z > 64) packed = 64 / shape.block.z;
  const unsigned threads = packed * unsigned(per_block);
  Grid grid = {shape.grid, shape.block, unsigned(shape.shared + 15) / 16 * 16};

  cudaLaunchAttribute cluster = {};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim.x = plan.axis == 0 ? plan.size : 1;
  cluster.val.clusterDim.y = plan.axis == 1 ? plan.size : 1;
  cluster.val.clusterDim.z = plan.axis == 2 ? plan.size : 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = plan.flags & Loops ? dim3(blocks) : shape.grid;
  unsigned& extent = plan.axis == 0 ? config.gridDim.x : plan.axis == 1 ? config.gridDim.y : config.gridDim.z;
  extent = (extent + plan.size - 1) / plan.size * plan.size;
  config.blockDim = dim3(shape.block.x, shape.block.y, shape.block.z * packed);
  config.dynamicSmemBytes = grid.shared + plan.bytes + plan.bytes_per_thread * threads;
  config.stream = shape.stream;
  config.attrs = &cluster;
  config.numAttrs = 1;

  if (fit.device != device || fit.threads != threads || fit.shared != config.dynamicSmemBytes)
    fit = Fit{device, threads, config.dynamicSmemBytes, resident_clusters(kernel, device, config, threads)};
  if (fit.clusters < 1) return false;
  const unsigned resident = fit.clusters * plan.size;
  const bool shrinks = plan.flags & Shrinks && plan.axis == 0 && shape.grid.x == blocks;
  if (blocks < packed * resident) packed = (blocks + resident - 1) / resident;
  if (shrinks && blocks > packed * resident) grid.blocks.x = packed * resident;
  if ((shrinks || plan.flags & Loops) && extent > resident) extent = resident;
  config.blockDim.z = shape.block.z * packed;

  if (cudaLaunchKernelEx(&config, kernel, grid, arguments...) == cudaSuccess) return true;
  cudaGetLastError();
  fit.threads = 0;
  return false;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
// Never run: `launch` sees that the kernel was built for an older GPU.
__device__ __forceinline__ unsigned rank() { return 0; }
template <class T>
__device__ __forceinline__ T* peer(T* address, unsigned) { return address; }
__device__ __forceinline__ void barrier() {}
__device__ __forceinline__ void light_barrier() {}
#else
__device__ __forceinline__ unsigned rank() { return __clusterRelativeBlockRank(); }

// The same place in the shared memory of the block with this rank.
template <class T>
__device__ __forceinline__ T* peer(T* address, unsigned owner) {
  return (T*)__cluster_map_shared_rank((const void*)address, owner);
}

__device__ __forceinline__ void barrier() {
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

// Publishes no writes, which saves most of the cost. It keeps a block alive while others read it.
__device__ __forceinline__ void light_barrier() {
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
}
#endif

__device__ __forceinline__ unsigned thread_number() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ unsigned thread_count() { return blockDim.x * blockDim.y * blockDim.z; }

__device__ __forceinline__ void* dynamic_shared(unsigned offset) {
  extern __shared__ uint4 wc_dynamic[];
  return (char*)wc_dynamic + offset;
}

// Keeps an argument out of template deduction.
template <class T>
struct Same { typedef T Type; };
template <class T>
struct Same<volatile T> { typedef T Type; };

}  // namespace warpclock_clusters
#endif
