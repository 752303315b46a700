#ifndef WARPCLOCK_CLUSTERS_CLUSTER
#define WARPCLOCK_CLUSTERS_CLUSTER
// `Size` neighbouring blocks along `Axis`. Where the grid ends inside a cluster, its blocks work alone.
namespace warpclock_clusters {

template <unsigned Size, unsigned Axis>
struct Cluster {
  // What a thread has loaded, and from where.
  struct Kept {
    const void* address;
    unsigned long long value;
  };

  bool whole;
  unsigned turn;
  Kept* kept;

  // Returns false in the blocks that only pad the grid.
  __device__ __forceinline__ bool enter(const Grid& grid, HiddenBuiltIns& place) {
    const unsigned at = Axis == 0 ? blockIdx.x : Axis == 1 ? blockIdx.y : blockIdx.z;
    const unsigned extent = Axis == 0 ? grid.blocks.x : Axis == 1 ? grid.blocks.y : grid.blocks.z;
    place = HiddenBuiltIns{threadIdx, blockIdx, blockDim, grid.blocks};
    whole = at - at % Size + Size <= extent;
    turn = thread_number() / 32;
    kept = (Kept*)dynamic_shared(grid.shared) + thread_number();
    return at < extent;
  }

  __device__ __forceinline__ void share() const { if (whole) barrier(); }
  __device__ __forceinline__ void release() const { if (whole) light_barrier(); }

  // All blocks make the same calls, and take turns to send the element of all.
  template <class Combine, bool OnlyPositive, class T, class Element, class... Unused>
  __device__ __forceinline__ void merge(T* address, const Element& element, Unused...) {
    if (!whole) send<Combine, 1, OnlyPositive>(address, &element);
    else if (turn++ % Size == rank()) send<Combine, Size, OnlyPositive>(address, &element);
  }

  // Whether this block loads this thread's part of a common tile.
  __device__ __forceinline__ bool loads() const { return !whole || turn % Size == rank(); }

  template <class T>
  __device__ __forceinline__ void broadcast(T& slot, typename Same<T>::Type value) const {
    slot = value;
    for (unsigned step = 1; whole && step < Size; step++) *peer(&slot, (rank() + step) % Size) = value;
  }

  __device__ __forceinline__ void forget() const { kept->address = 0; }

  template <class T>
  __device__ __forceinline__ T keep(const T* address) const {
    const T value = *address;
    kept->address = address;
    memcpy(&kept->value, &value, sizeof value);
    return value;
  }

  // Takes a value from the thread of the next or previous block that has kept it, if one has.
  template <class T>
  __device__ __forceinline__ T fetch(const T* address) const {
    const long long width = blockDim.x, column = threadIdx.x + ((long long)address - (long long)kept->address) / (long long)sizeof(T);
    const int side = column < 0 ? -1 : 1;
    const long long theirs = column - side * width;
    if (whole && theirs >= 0 && theirs < width && rank() + side < Size) {
      const Kept found = *peer(kept - threadIdx.x + theirs, rank() + side);
      T value;
      memcpy(&value, &found.value, sizeof value);
      if (found.address == address) return value;
    }
    return *address;
  }
};

}  // namespace warpclock_clusters
#endif
