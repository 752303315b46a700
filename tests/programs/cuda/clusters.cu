// From sm_90 on: clusters, distributed shared memory, mbarriers, TMA and, on sm_90a, wgmma.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cuda/barrier>

#include "check.cuh"

namespace cg = cooperative_groups;

#define ASM(...) asm volatile(__VA_ARGS__ : "memory")
__device__ void init(u32 barrier, u32 count) {
  ASM("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count));
  ASM("fence.mbarrier_init.release.cluster;" ::);
}
__device__ void expect(u32 barrier, u32 bytes) { ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)); }
__device__ void wait(u32 barrier, u32 parity) {
  ASM("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(barrier), "r"(parity));
}
__device__ u32 remote(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}
__device__ bool elected() {
  u32 one;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(one));
  return one;
}
__device__ void load_box(u32 to, const CUtensorMap* map, int x, int y, u32 barrier) {
  ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
      ::"r"(to), "l"(map), "r"(x), "r"(y), "r"(barrier));
}
__device__ void drain() {
  ASM("cp.async.bulk.commit_group;" ::);
  ASM("cp.async.bulk.wait_group 0;" ::);
}

CUtensorMap tiles(CUtensorMapDataType type, int element, void* data, u64 width, u64 height, u32 box_width, u32 box_height,
                  CUtensorMapSwizzle swizzle) {
  decltype(&cuTensorMapEncodeTiled) encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault);
  CUtensorMap map;
  const cuuint64_t size[] = {width, height}, stride[] = {width * element};
  const cuuint32_t box[] = {box_width, box_height}, steps[] = {1, 1};
  const int status = encode(&map, type, 2, data, size, stride, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                            CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  EXPECT(status == 0, "the tensor map was refused");
  return map;
}

__global__ void __cluster_dims__(2, 2, 1) neighbours(u32* out) {
  __shared__ u32 own, count, mail;
  __shared__ u64 barrier;
  const auto cluster = cg::this_cluster();
  const u32 rank = cluster.block_rank(), next = (rank + 1) % cluster.num_blocks(), block = blockIdx.y * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) own = block, count = 0, init(shared_address(&barrier), 2);
  cluster.sync();
  atomicAdd(cluster.map_shared_rank(&count, 0), rank);
  const u32 seen = *cluster.map_shared_rank(&own, next);
  if (threadIdx.x == 0) {
    const u32 theirs = remote(shared_address(&barrier), next);
    expect(shared_address(&barrier), 4);
    ASM("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
        ::"r"(remote(shared_address(&mail), next)), "r"(rank + 10), "r"(theirs));
    ASM("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(theirs));
  }
  wait(shared_address(&barrier), 0);
  cluster.sync();
  const dim3 index = cluster.block_index(), which = __clusterIdx();
  const u32 results[] = {seen, count, mail, index.x + 2 * index.y, which.x + __clusterGridDimInClusters().x * which.y};
  for (int i = 0; i < 5; ++i) out[block * 5 + i] = results[i];
}

// libcu++'s barrier, with its tokens, and copies that complete on it.
__global__ void phases(u32* data) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ __align__(16) u32 staged[64];
  const auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, 64);
  block.sync();
  for (int round = 0; round < 3; ++round) {
    if (round == 1) cuda::memcpy_async(block, staged, data, cuda::aligned_size_t<16>(256), barrier);
    else cuda::memcpy_async(staged + threadIdx.x, data + threadIdx.x, cuda::aligned_size_t<4>(4), barrier);
    barrier.arrive_and_wait();
    data[threadIdx.x] = staged[(threadIdx.x + 33) % 64];
    barrier.wait(barrier.arrive());
  }
  if (threadIdx.x & 1) barrier.arrive_and_drop();
  else for (int round = 0; round < 2; ++round) barrier.arrive_and_wait();
}

// A box that hangs over the tensor's corner goes to both blocks; one stores it and the other adds it.
__global__ void __cluster_dims__(2, 1, 1) boxes(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to, u32* flat) {
  __shared__ __align__(128) u32 box[4][8];
  __shared__ u64 word;
  const u32 barrier = shared_address(&word), at = shared_address(box);
  if (threadIdx.x == 0) init(barrier, 1), expect(barrier, sizeof box);
  cg::this_cluster().sync();
  if (blockIdx.x == 0 && elected()) {
    ASM("prefetch.tensormap [%0];" ::"l"(&from));
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
        ::"r"(at), "l"(&from), "r"(12), "r"(-1), "r"(barrier), "h"(u16(3)));
#endif
  }
#ifndef __CUDA_ARCH_FEAT_SM90_ALL
  if (elected()) load_box(at, &from, 12, -1, barrier);
#endif
  wait(barrier, 0);
  if (elected()) {
    if (blockIdx.x == 0) {
      ASM("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&to), "r"(0), "r"(0), "r"(at));
      ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;" ::"l"(flat), "r"(at));
    } else {
      ASM("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&to), "r"(8), "r"(4), "r"(at));
      ASM("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 128;" ::"l"(flat + 32), "r"(at));
    }
    drain();
  }
  cg::this_cluster().sync();
}

// Asynchronous reductions and copies into the other block, and atomics on vectors.
__global__ void __cluster_dims__(2, 1, 1) across(u32* out, float4* sums) {
  __shared__ __align__(16) u32 own[4], copied[4], total;
  __shared__ u64 word;
  const u32 barrier = shared_address(&word), other = 1 - blockIdx.x;
  for (int i = 0; i < 4; ++i) own[i] = 10 * blockIdx.x + i;
  total = 5, init(barrier, 1), expect(barrier, 20);
  cg::this_cluster().sync();
  ASM("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
      ::"r"(remote(shared_address(&total), other)), "r"(blockIdx.x + 1), "r"(remote(barrier, other)));
  ASM("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"
      ::"r"(remote(shared_address(copied), other)), "r"(shared_address(own)), "r"(remote(barrier, other)));
  wait(barrier, 0);
  out[blockIdx.x] = 100 * total + copied[3];
  atomicAdd(sums, make_float4(1, 2, 3, 4));
  cg::this_cluster().sync();
}

// One wgmma on 32 bytes of k, unswizzled. A is 64 rows and B the 8 after them, in tiles of 8 rows by 16 bytes.
#define SMALL(name, T, constraint, shape, rest)                                                               \
  __global__ void name(const u8* rows, T* c) {                                                                \
    __shared__ __align__(128) u8 tiles[9][2][8][16];                                                          \
    for (int i = threadIdx.x; i < 72 * 32; i += 128) tiles[i / 256][i / 16 % 2][i / 32 % 8][i % 16] = rows[i]; \
    __syncthreads();                                                                                          \
    const u64 a = shared_address(tiles) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32;                             \
    T* d = c + (threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * 8 + threadIdx.x % 4 * 2;                      \
    if constexpr (kArchitecture == 900)                                                                       \
      asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." shape " {%0,%1,%2,%3}, %4, %5, 1" rest \
                   "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"                      \
                   : "+" constraint(d[0]), "+" constraint(d[1]), "+" constraint(d[64]), "+" constraint(d[65]) \
                   : "l"(a), "l"(a + 128) : "memory");                                                        \
  }
SMALL(small_s8, int, "r", "m64n8k32.s32.s8.s8", "")
SMALL(small_e4m3, float, "f", "m64n8k32.f32.e4m3.e4m3", ", -1, -1")

template <class In, class Out>
void check_small(void (*kernel)(const u8*, Out*)) {
  In* rows = managed<In>(72 * 32);
  Out* c = managed<Out>(64 * 8);
  for (int i = 0; i < 72 * 32; ++i) rows[i] = In(float(i * 5 % 11 - 5));
  for (int i = 0; i < 64 * 8; ++i) c[i] = i;
  kernel<<<1, 128>>>((u8*)rows, c);
  FINISH();
  for (int i = 0, before = failures; i < 64 * 8 && failures == before; ++i) {
    float sum = i;
    for (int k = 0; k < 32; ++k) sum += float(rows[i / 8 * 32 + k]) * float(rows[(64 + i % 8) * 32 + k]);
    EXPECT(c[i] == sum, "%s: element %d is %g, not %g", __PRETTY_FUNCTION__, i, double(c[i]), sum);
  }
}

constexpr int M = 128, N = 64, K = 128;
#define EIGHT(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), "+f"(d[i + 7])
#define WGMMA(operands, ...)                                                                                           \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %32, 0; wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "            \
               "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, " \
               operands "; }" : EIGHT(d, 0), EIGHT(d, 8), EIGHT(d, 16), EIGHT(d, 24) : "r"(u32(k > 0)), __VA_ARGS__ : "memory")

// C = A B, by TMA with the 128-byte swizzle. Form 0: both K-major. 1: B is N-major. 2: -A, from registers.
template <int form>
__global__ void gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, const u32* plain_a, float* c) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ __align__(1024) half tile[2][64 * 64];
  __shared__ u64 word;
  const u32 barrier = shared_address(&word), row = blockIdx.x * 64 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const auto describe = [](const void* at) { return shared_address(at) >> 4 & 0x3fff | 1ull << 16 | 64ull << 32 | 1ull << 62; };
  if (threadIdx.x == 0) init(barrier, 1);
  float d[32];
  for (int k0 = 0; k0 < K; k0 += 64) {
    __syncthreads();
    if (threadIdx.x == 0) {
      expect(barrier, sizeof tile);
      load_box(shared_address(tile[0]), &a, k0, blockIdx.x * 64, barrier);
      load_box(shared_address(tile[1]), &b, form == 1 ? 0 : k0, form == 1 ? k0 : 0, barrier);
    }
    wait(barrier, k0 / 64 & 1);
    for (int k = k0; k < k0 + 64; k += 16) {
      const u64 x = describe(tile[0] + k - k0), y = describe(tile[1] + (k - k0) * (form == 1 ? 64 : 1));
      const u32* own = plain_a + (row * K + k) / 2 + threadIdx.x % 4;
      const u32 held[] = {own[0], own[4 * K], own[4], own[4 * K + 4]};
      ASM("wgmma.fence.sync.aligned;" ::);
      if (form == 0) WGMMA("%33, %34, p, 1, 1, 0, 0", "l"(x), "l"(y));
      if (form == 1) WGMMA("%33, %34, p, 1, 1, 0, 1", "l"(x), "l"(y));
      if (form == 2) WGMMA("{%33,%34,%35,%36}, %37, p, -1, 1, 0", "r"(held[0]), "r"(held[1]), "r"(held[2]), "r"(held[3]), "l"(y));
      ASM("wgmma.commit_group.sync.aligned;" ::);
      ASM("wgmma.wait_group.sync.aligned 0;" ::);
    }
  }
  for (int i = 0; i < 32; ++i) c[(row + i / 2 % 2 * 8) * N + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = d[i];
#endif
}

template <int form>
void check_gemm() {
  half *a = managed<half>(M * K), *b = managed<half>(N * K);
  float* c = managed<float>(M * N);
  const auto right = [&](int k, int n) -> half& { return b[form == 1 ? k * N + n : n * K + k]; };
  for (int i = 0; i < M * K; ++i) a[i] = float(i * 7 % 13 - 6) / 4;
  for (int i = 0; i < N * K; ++i) right(i / N, i % N) = float(i * 5 % 11 - 5);
  const auto map = [](half* data, u64 width, u64 height) {
    return tiles(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, data, width, height, 64, 64, CU_TENSOR_MAP_SWIZZLE_128B);
  };
  gemm<form><<<M / 64, 128>>>(map(a, K, M), form == 1 ? map(b, N, K) : map(b, K, N), (u32*)a, c);
  FINISH();
  for (int i = 0, before = failures; i < M * N && failures == before; ++i) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += float(a[i / N * K + k]) * float(right(k, i % N));
    EXPECT(c[i] == (form == 2 ? -sum : sum), "wgmma form %d: element %d is %g, not %g", form, i, c[i], sum);
  }
}

int main() {
  u32* out = managed<u32>(256);
  neighbours<<<dim3(4, 4), 64>>>(out);
  FINISH();
  for (u32 block = 0; block < 16; ++block) {
    const u32 x = block % 4, y = block / 4, rank = x % 2 + y % 2 * 2, next = (rank + 1) % 4;
    const u32 expected[] = {(y / 2 * 2 + next / 2) * 4 + x / 2 * 2 + next % 2, rank ? 0u : 6 * 64, (rank + 3) % 4 + 10, rank, x / 2 + y / 2 * 2};
    for (int i = 0; i < 5; ++i) EXPECT(out[block * 5 + i] == expected[i], "block %u, result %d: %u", block, i, out[block * 5 + i]);
  }
  for (u32 i = 0; i < 256; ++i) out[i] = i;
  phases<<<1, 64>>>(out);
  FINISH();
  for (u32 i = 0; i < 64; ++i) EXPECT(out[i] == (i + 99) % 64, "phases, %u: %u", i, out[i]);

  u32 *from = managed<u32>(128), *to = managed<u32>(128);
  for (u32 i = 0; i < 128; ++i) from[i] = i, to[i] = out[i] = 1000;
  const auto map = [](u32* data) { return tiles(CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, data, 16, 8, 8, 4, CU_TENSOR_MAP_SWIZZLE_NONE); };
  boxes<<<2, 32>>>(map(from), map(to), out);
  FINISH();
  for (u32 i = 0; i < 32; ++i) {
    const u32 x = i % 8, y = i / 8, value = y > 0 && x < 4 ? (y - 1) * 16 + 12 + x : 0;
    EXPECT(to[y * 16 + x] == value && to[(y + 4) * 16 + 8 + x] == 1000 + value && to[y * 16 + 8 + x] == 1000, "tensor copy, %u", i);
    EXPECT(out[i] == value && out[32 + i] == 1000 + value, "bulk copy, %u", i);
  }
  float4* sums = managed<float4>(1);
  across<<<2, 1>>>(out, sums);
  FINISH();
  EXPECT(out[0] == 713 && out[1] == 603 && sums->x == 2 && sums->w == 8, "across: %u %u %g", out[0], out[1], sums->w);
  if (generation() == 90) {
    check_gemm<0>(), check_gemm<1>(), check_gemm<2>();
    check_small<int8_t>(small_s8), check_small<__nv_fp8_e4m3>(small_e4m3);
  }
  return verdict();
}
