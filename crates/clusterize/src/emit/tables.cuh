#ifndef WARPCLOCK_CLUSTERS_TABLES
#define WARPCLOCK_CLUSTERS_TABLES
// Tables of global memory whose updates are gathered in a cluster's shared memory.
namespace warpclock_clusters {

// Each block holds `Slice` elements: its own part of the table if that is `Spread`, or else a private
// copy. Updates beyond them go straight to global memory.
template <class Combine, class T, unsigned Size, unsigned Slice, bool Spread>
struct Table {
  T *global, *local;

  __device__ __forceinline__ void clear() const {
    for (unsigned at = thread_number(); at < Slice; at += thread_count()) local[at] = Combine::template none<T>();
  }

  __device__ __forceinline__ void update(T* address, T value) const {
    const size_t at = address - global;
    if (at >= (Spread ? Size * Slice : Slice)) Combine::atomic(address, value);
    else if (Spread) Combine::atomic(peer(local + unsigned(at) % Slice, unsigned(at) / Slice), value);
    else Combine::atomic(local + unsigned(at), value);
  }

  __device__ __forceinline__ void subtract(T* address, T value) const { update(address, T(0u - value)); }

  // Elements that were never updated are skipped, so nothing outside the table is touched.
  __device__ __forceinline__ void flush() const {
    if (Spread) {
      for (unsigned at = thread_number(); at < Slice; at += thread_count())
        send<Combine, 1>(global + rank() * Slice + at, local + at);
    } else {
      const unsigned part = (Slice + 32 * Size - 1) / (32 * Size) * 32;
      for (unsigned at = rank() * part + thread_number(); at < (rank() + 1) * part && at < Slice; at += thread_count())
        send<Combine, Size>(global + at, local + at);
    }
  }
};

template <class Combine, unsigned Size, unsigned Slice, bool Spread, class T>
__device__ __forceinline__ Table<Combine, T, Size, Slice, Spread> table(T* global, unsigned offset) {
  return {global, (T*)dynamic_shared(offset)};
}

// Calls `run` as each block of the original grid that falls to this one.
template <bool Packed, class Run>
__device__ __forceinline__ void each_block(const Grid& grid, HiddenBuiltIns& place, Run run) {
  const unsigned slot = Packed ? threadIdx.z / grid.threads.z : 0, slots = Packed ? blockDim.z / grid.threads.z : 1;
  const unsigned rows = grid.blocks.y * grid.blocks.z;
  place.threadIdx = uint3{threadIdx.x, threadIdx.y, threadIdx.z - slot * grid.threads.z};
  place.blockDim = grid.threads;
  place.gridDim = grid.blocks;
  for (unsigned block = slot * gridDim.x + blockIdx.x; block < grid.blocks.x * rows; block += slots * gridDim.x) {
    place.blockIdx = uint3{block, 0, 0};
    if (rows > 1) {
      const unsigned row = block / grid.blocks.x;
      place.blockIdx = uint3{block % grid.blocks.x, row % grid.blocks.y, row / grid.blocks.y};
    }
    run();
    if (!Packed) __syncthreads();  // The next block reuses the shared memory.
  }
}

}  // namespace warpclock_clusters
#endif
