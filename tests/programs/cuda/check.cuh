// What the self-checking programs share. Each prints one line for each failure, and PASS if there is none.
#pragma once
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = unsigned long long;
using i64 = long long;

static int failures, checks;

#define EXPECT(condition, ...)                                    \
  do {                                                            \
    ++checks;                                                     \
    if (!(condition) && ++failures < 200) {                       \
      printf("FAIL line %d: ", __LINE__), printf(__VA_ARGS__);    \
      puts("");                                                   \
    }                                                             \
  } while (0)

// Waits for the kernels so far.
#define FINISH() \
  if (cudaError_t error = cudaDeviceSynchronize()) printf("FAIL line %d: error %d\n", __LINE__, error), exit(1)

template <class T>
T* managed(size_t count) {
  T* pointer;
  cudaMallocManaged(&pointer, count * sizeof(T));
  memset((void*)pointer, 0, count * sizeof(T));
  return pointer;
}

template <class To, class From>
__host__ __device__ To bits(From from) {
  To to{};
  memcpy((void*)&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

#ifdef __CUDA_ARCH__
constexpr int kArchitecture = __CUDA_ARCH__;
#else
constexpr int kArchitecture = 0;
#endif

inline int generation() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return properties.major * 10 + properties.minor;
}

__device__ inline u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

inline int verdict() {
  if (failures == 0 && checks > 0) puts("PASS");
  return failures != 0;
}
