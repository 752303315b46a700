// Warps and blocks: exchanges between lanes, divergence, calls, barriers, memory spaces, atomics, textures.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <algorithm>

#include "check.cuh"

namespace cg = cooperative_groups;
constexpr u32 kAll = ~0u;
constexpr int kThreads = 96;

template <class F>
__global__ void apply(u64* out, F f) { out[threadIdx.x] = f(threadIdx.x, threadIdx.x % 32); }

template <class Device>
void compare(int line, Device device, u64 (*host)(u32, u32)) {
  static u64* out = managed<u64>(kThreads);
  apply<<<1, kThreads>>>(out, device);
  FINISH();
  for (u32 t = 0, before = failures; t < kThreads && failures == before; ++t)
    EXPECT(out[t] == host(t, t % 32), "case at %d, thread %u: %llx, not %llx", line, t, out[t], host(t, t % 32));
}

// What thread t, in lane l, should get from the statements that follow.
#define GIVES(host, ...) \
  compare(__LINE__, [] __device__(u32 t, u32 l) -> u64 { __VA_ARGS__; }, [](u32 t, u32 l) -> u64 { return host; })

__host__ __device__ __noinline__ u32 fibonacci(u32 n) { return n < 2 ? n : fibonacci(n - 1) + 3 * fibonacci(n - 2); }
__host__ __device__ u32 collatz(u32 n) {
  u32 steps = 0;
  for (; n > 1; ++steps) {
    if (n == 40) break;
    n = n & 1 ? 3 * n + 1 : n / 2;
  }
  return steps;
}
__host__ __device__ __noinline__ u32 choose(u32 n) {
  switch (n % 9) {
    case 0: return collatz(n);
    case 1: return n * n;
    case 2: return fibonacci(n % 5);
    case 3: return n / 3;
    case 4: return n ^ 77;
    case 5: return collatz(n + 3) + 1;
    case 6: return n << 9;
    case 7: return 1000 / n;
    default: return 5;
  }
}
struct Shape { __device__ virtual u32 area(u32 n) { return n; } };
struct Square : Shape { __device__ u32 area(u32 n) override { return n * n; } };
__device__ __noinline__ u32 area(Shape* shape, u32 n) { return shape->area(n); }
__device__ __noinline__ u32 through(volatile u32* pointer) { return *pointer += 2; }
__device__ __noinline__ u32 read(const u32* pointer) { return *pointer; }
__device__ u32 words[kThreads];
__device__ uint4 quads[kThreads];
__constant__ int8_t signs[4] = {1, -2, 3, -4};
__constant__ u32 primes[4] = {2, 3, 5, 7};

void exchanges() {
  GIVES(t - l + 5, return __shfl_sync(kAll, t, 37));
  GIVES(t - t % 8 + 3, return __shfl_sync(kAll, t, 3, 8));
  GIVES(l % 16 < 3 ? t : t - 3, return __shfl_up_sync(kAll, t, 3, 16));
  GIVES(l > 26 ? t : t + 5, return __shfl_down_sync(kAll, t, 5));
  GIVES(u64(t ^ 9) << 33, return __shfl_xor_sync(kAll, u64(t) << 33, 9));
  GIVES(0x49249249, return __ballot_sync(kAll, l % 3 == 0));
  GIVES((t < 32) + 2 * (t < 64), return __all_sync(kAll, t < 40) + 2 * __any_sync(kAll, t < 40));
  GIVES(0x11111111u << l % 4, return __match_any_sync(kAll, u64(l % 4) << 32));
  GIVES(t < 32 ? 1ull << 32 | kAll : 0, int all; u32 mask = __match_all_sync(kAll, t < 40 ? 1 : t, &all); return u64(all) << 32 | mask);
  GIVES(32 * (t - l) + 496, return cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), t, cg::plus<u32>()));
  GIVES(u32(t - l - 40), return u32(cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), i32(t) - 40, cg::less<i32>())));
  GIVES(l % 3 ? 0 : 11 + l / 3, if (l % 3) return 0; auto group = cg::coalesced_threads(); return group.size() + group.thread_rank());
  GIVES(l & 1 ? t ^ 2 : t ^ 4, return l & 1 ? __shfl_xor_sync(0xaaaaaaaa, t, 2) : __shfl_xor_sync(0x55555555, t, 4));
  // The two halves meet from different places in the code.
  GIVES(l < 16 ? collatz(t + 16) : 3 * (t - 16),
        if (l < 16) return __shfl_xor_sync(kAll, 3 * t, 16); return __shfl_xor_sync(kAll, collatz(t), 16));
}

void control() {
  GIVES(collatz(t), return collatz(t));
  GIVES(fibonacci(t % 7), return fibonacci(t % 7));
  GIVES(choose(t), return choose(t));
  GIVES(t & 1 ? t * t : t, Shape* shape = t & 1 ? new Square : new Shape; u32 result = area(shape, t); free(shape); return result);
  GIVES(kAll, words[t] = collatz(t); __syncwarp(); return __activemask());
  GIVES(14, return __syncthreads_count(t % 7 == 0));
  GIVES(5, return __syncthreads_or(t == 70) + 2 * __syncthreads_and(t != 70) + 4 * __syncthreads_and(t < 99));
  GIVES(t < 50 ? 49 - t : 0, __shared__ u32 s[50]; if (t >= 50) return 0; s[t] = t; __syncthreads(); return s[49 - t]);
  GIVES(t < 32 ? t + 64 : 0, __shared__ volatile u32 s[32];
        if (t >= 64) { s[l] = t; asm volatile("bar.arrive %0, 64;" ::"r"(t / 64) : "memory"); }
        if (t >= 32) return 0; asm volatile("bar.sync 1, 64;" ::: "memory"); return s[l]);
  // A lock that lanes of one warp contend for, and a wait for a later warp.
  GIVES(kThreads, __shared__ u32 lock; __shared__ volatile u32 count; lock = count = 0; __syncthreads();
        while (atomicCAS(&lock, 0, 1)) {} count = count + 1; __threadfence_block(); atomicExch(&lock, 0); __syncthreads(); return count);
  GIVES(7, __shared__ volatile u32 flag; flag = 0; __syncthreads(); if (t == 95) flag = 7; while (!flag) __nanosleep(20); return flag);
  GIVES(1, i64 start = clock64(); while (clock64() < start + 500) {} u64 now; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); return now > 0);
}

// Swaps the ends of 32 bytes, in one load and one store where the generation has them.
__device__ u64 widest(u64* p) {
  u64 a = p[0], b, c, d = p[3];
  if constexpr (kArchitecture >= 1000) {
    asm volatile("ld.global.v4.u64 {%0,%1,%2,%3}, [%4];" : "=l"(a), "=l"(b), "=l"(c), "=l"(d) : "l"(p) : "memory");
    asm volatile("st.global.v4.u64 [%4], {%3,%1,%2,%0};" ::"l"(a), "l"(b), "l"(c), "l"(d), "l"(p) : "memory");
  } else {
    p[0] = d, p[3] = a;
  }
  return 1000 * a + 100 * p[0] + 10 * p[1] + p[3];
}
__device__ __align__(32) u64 wide[kThreads][4];

void spaces() {
  GIVES(1421, for (int i = 0; i < 4; ++i) wide[t][i] = i + 1; __syncthreads(); return widest(wide[t]));
  GIVES(t + 2, __shared__ u32 s[kThreads]; u32 own = t; s[t] = words[t] = t; return through(t % 3 == 0 ? &own : t % 3 == 1 ? s + t : words + t));
  GIVES(t * (t % 19), u16 table[19]; for (u32 i = 0; i < 19; ++i) table[(i + t) % 19] = t * ((i + t) % 19); return table[t % 19]);
  GIVES(u64(i64(t & 1 ? -1 : 1) * (t % 4 + 1)), return i64(signs[t % 4]));
  GIVES(t & 1 ? 3 : 2, return read(primes + (t & 1)));
  GIVES(1u << t % 3, __shared__ u32 s; u32 own; void* p = t % 3 == 0 ? &own : t % 3 == 1 ? &s : words;
        return __isLocal(p) + 2 * __isShared(p) + 4 * __isGlobal(p));
  GIVES(u64(i64(int8_t(200 + (t ^ 1)))), __shared__ int8_t s[kThreads]; s[t] = 200 + t; __syncthreads(); return i64(s[t ^ 1]));
  GIVES(t < 48 ? 2 * (95 - t) + 3 : 0, __shared__ uint4 s[kThreads]; quads[t] = uint4({t, 1, 2, t + 3}); __syncthreads();
        __pipeline_memcpy_async(s + t, quads + 95 - t, 16, t < 48 ? 0 : 16); __pipeline_commit(); __pipeline_wait_prior(0); return s[t].x + s[t].w);
  GIVES(t, __shared__ uint4 s[kThreads]; quads[t] = uint4({t, 1, 2, 3}); s[t].w = 9; __syncthreads();
        __pipeline_memcpy_async(s + t, quads + t, 16, 8); __pipeline_commit(); __pipeline_wait_prior(0); return s[t].x + s[t].w);
}

// Every thread applies `operation` to a word of global memory, then of shared memory, then to each through a generic pointer.
#define ATOMIC(T, start, result, operation)                                                                             \
  GIVES(bits<u64>(T(result)), __shared__ T s; T* g = (T*)quads; T* volatile either = &s; u64 seen = 0;                    \
        for (int round = 0; round < 3; ++round) {                                                                         \
          __syncthreads(); s = *g = T(start); __syncthreads();                                                            \
          if (round == 0) { T* p = g; operation; } else if (round == 1) { T* p = &s; operation; } else { T* p = either; operation; } \
          __syncthreads(); const u64 now = bits<u64>(round ? s : *g);                                                     \
          if (round && now != seen) return 0xbad; seen = now;                                                             \
        } return seen)

void atomics() {
  ATOMIC(u32, 1, 4561, atomicAdd(p, t));
  ATOMIC(u32, 1, 97, atomicAdd(p, 1));
  ATOMIC(i32, 0, -40, atomicMin(p, i32(t) - 40));
  ATOMIC(u32, 0, -1, atomicMax(p, t - 40));
  ATOMIC(u32, 0, 6, atomicInc(p, 9));
  ATOMIC(u32, 0, 4, atomicDec(p, 9));
  ATOMIC(u32, kAll, 0xffffff00, atomicAnd(p, ~(1u << t % 8)));
  ATOMIC(u64, 0, 0xffull << 28, atomicOr(p, 1ull << (28 + t % 8)));
  ATOMIC(u32, 0, kAll, atomicXor(p, 1u << l));
  ATOMIC(u64, 0, 96ull * kAll, atomicAdd(p, u64(kAll)));
  ATOMIC(i64, 0, -(40ll << 32), atomicMin(p, (i64(t) - 40) * (1ll << 32)));
  ATOMIC(u64, 3, 5ull << 40, atomicCAS(p, 3ull, 5ull << 40));
  ATOMIC(u16, 3, 9, atomicCAS(p, u16(3), u16(9)));
  ATOMIC(float, 0.5f, 2280.5f, atomicAdd(p, t * 0.5f));
  ATOMIC(double, 0.25, 4560.25, atomicAdd(p, double(t)));
  ATOMIC(__half, 1.f, 97.f, atomicAdd(p, __half(1.f)));
  ATOMIC(__nv_bfloat16, 1.f, 97.f, atomicAdd(p, __nv_bfloat16(1.f)));
  GIVES(1, words[t] = t; return atomicExch(words + t, 5) == t && atomicAdd(words + t, t) == 5);
}

__global__ void rotate(u32* values, int rounds) {
  const auto grid = cg::this_grid();
  for (int round = 0; round < rounds; ++round) {
    const u32 next = values[(grid.thread_rank() + 70) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}

// Each block waits for the one after it.
__global__ void relay(volatile u32* flags) {
  if (blockIdx.x + 1 < gridDim.x) while (!flags[blockIdx.x + 1]) {}
  flags[blockIdx.x] = flags[blockIdx.x + 1] + 1;
}

__global__ void place(u32* out) {
  const u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * 105 + thread] = block * 105 + thread + blockDim.z + gridDim.z;
}

__global__ void speak(double x) { printf("%d|%5.2f|%-4s|%llx|%c|%e|%g|%+04d|%%\n", -3, x, "ab", 1ull << 40, 'z', x, 1e-5, 7); }

void grids() {
  u32* values = managed<u32>(24 * 105);
  for (u32 i = 0; i < 256; ++i) values[i] = i;
  int rounds = 3;
  void* arguments[] = {&values, &rounds};
  cudaLaunchCooperativeKernel((void*)rotate, 4, 64, arguments);
  FINISH();
  for (u32 i = 0; i < 256; ++i) EXPECT(values[i] == (i + 210) % 256, "grid barrier, %u", i);
  memset(values, 0, 1024);
  relay<<<5, 1>>>(values);
  FINISH();
  EXPECT(values[0] == 5, "relay gave %u", values[0]);
  place<<<dim3(2, 3, 4), dim3(3, 5, 7)>>>(values);
  FINISH();
  for (u32 i = 0; i < 24 * 105; ++i) EXPECT(values[i] == i + 11, "indices, %u", i);
  speak<<<1, 1>>>(2.5);
  FINISH();
}

__global__ void sample(float* out, cudaTextureObject_t line, cudaTextureObject_t point, cudaTextureObject_t smooth) {
  const int x = threadIdx.x;
  out[x] = tex1Dfetch<float>(line, x);
  const float4 texel = tex2D<float4>(point, x - 2.f, 1.5f);
  out[32 + x] = texel.x + 1000 * texel.w;
  out[64 + x] = tex2D<float4>(smooth, (x + 0.75f) / 8, 0.5f).y;
}

void textures() {
  float *data = managed<float>(128), *out = managed<float>(96);
  for (int i = 0; i < 128; ++i) data[i] = i;
  cudaTextureObject_t line, point, smooth;
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  cudaTextureDesc how = {};
  resource.res.linear = {data, cudaCreateChannelDesc<float>(), 20 * sizeof(float)};
  cudaCreateTextureObject(&line, &resource, &how, nullptr);
  resource.resType = cudaResourceTypePitch2D;
  resource.res.pitch2D = {data, cudaCreateChannelDesc<float4>(), 8, 4, 128};
  how.addressMode[0] = how.addressMode[1] = cudaAddressModeClamp;
  cudaCreateTextureObject(&point, &resource, &how, nullptr);
  how.addressMode[0] = cudaAddressModeWrap, how.filterMode = cudaFilterModeLinear, how.normalizedCoords = 1;
  cudaCreateTextureObject(&smooth, &resource, &how, nullptr);
  sample<<<1, 32>>>(out, line, point, smooth);
  FINISH();
  for (int x = 0; x < 32; ++x) {
    const int first = 32 + 4 * std::clamp(x - 2, 0, 7);
    EXPECT(out[x] == (x < 20 ? x : 0), "fetch %d gave %g", x, out[x]);
    EXPECT(out[32 + x] == first + 1000 * (first + 3), "point %d gave %g", x, out[32 + x]);
    EXPECT(out[64 + x] == 49 + 3 * (x % 8) + (x + 1) % 8, "filter %d gave %g", x, out[64 + x]);
  }
}

__global__ void paint(cudaSurfaceObject_t surface) {
  const int x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  surf3Dwrite(float(x + 10 * y + 100 * z), surface, 4 * x, y, z);
  surf3Dwrite(-1.f, surface, 4 * x, y + 3, z, cudaBoundaryModeZero);
}

__global__ void look(float* out, cudaSurfaceObject_t surface, const cudaTextureObject_t* textures) {
  const int x = threadIdx.x;
  out[x] = surf3Dread<float>(surface, 4 * x, 7, 1, cudaBoundaryModeClamp);
  out[8 + x] = tex3D<float>(textures[x % 2], x + 0.5f, 1.f, 1.25f);
}

void volumes() {
  const auto format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaMalloc3DArray(&resource.res.array.array, &format, {4, 3, 2}, cudaArraySurfaceLoadStore);
  cudaSurfaceObject_t surface;
  cudaCreateSurfaceObject(&surface, &resource);
  cudaTextureObject_t* textures = managed<cudaTextureObject_t>(2);
  cudaTextureDesc how = {{cudaAddressModeBorder, cudaAddressModeBorder, cudaAddressModeBorder}};
  cudaCreateTextureObject(textures, &resource, &how, nullptr);
  how.filterMode = cudaFilterModeLinear;
  cudaCreateTextureObject(textures + 1, &resource, &how, nullptr);
  float* out = managed<float>(16);
  paint<<<1, dim3(4, 3, 2)>>>(surface);
  look<<<1, 8>>>(out, surface, textures);
  FINISH();
  for (int x = 0; x < 8; ++x) {
    EXPECT(out[x] == 120 + std::min(x, 3), "surface %d gave %g", x, out[x]);
    EXPECT(out[8 + x] == (x > 3 ? 0 : x + (x % 2 ? 80 : 110)), "volume %d gave %g", x, out[8 + x]);
  }
}

int main() {
  exchanges();
  control();
  spaces();
  atomics();
  grids();
  textures();
  volumes();
  return verdict();
}
