#ifndef WARPCLOCK_CLUSTERS_COMBINE
#define WARPCLOCK_CLUSTERS_COMBINE
// The atomics whose updates can be combined first.
namespace warpclock_clusters {

template <class T>
__device__ __forceinline__ T largest() { return T(-1) > T(1) ? T(-1) : T(~0ull >> (65 - 8 * sizeof(T))); }

#define WARPCLOCK_COMBINE(Name, identity, joined)                                                   \
  struct Name {                                                                                     \
    template <class T> static __device__ __forceinline__ T none() { return identity; }              \
    template <class T> static __device__ __forceinline__ T join(T a, T b) { return joined; }        \
    template <class T> static __device__ __forceinline__ void atomic(T* p, T v) { atomic##Name(p, v); } \
  };
WARPCLOCK_COMBINE(Add, T(0), a + b)
WARPCLOCK_COMBINE(Min, largest<T>(), a < b ? a : b)
WARPCLOCK_COMBINE(Max, ~largest<T>(), a < b ? b : a)
WARPCLOCK_COMBINE(And, ~T(0), a & b)
WARPCLOCK_COMBINE(Or, T(0), a | b)
WARPCLOCK_COMBINE(Xor, T(0), a ^ b)
#undef WARPCLOCK_COMBINE

// Sends one element of `Size` blocks to `address`. Each block starts at its own, to spread the reads.
template <class Combine, unsigned Size, bool OnlyPositive = false, class T, class Element>
__device__ __forceinline__ void send(T* address, const Element* element) {
  T total = Combine::template none<T>();
#pragma unroll
  for (unsigned step = 0; step < Size; step++) {
    const auto part = step ? *peer(element, (rank() + step) % Size) : *element;
    if (!OnlyPositive || part > 0) total = Combine::join(total, T(part));
  }
  if (total != Combine::template none<T>()) Combine::atomic(address, total);
}

}  // namespace warpclock_clusters
#endif
