// Tensor cores and the instructions that move their fragments, against products on the host.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include <type_traits>

#include "check.cuh"

using namespace nvcuda::wmma;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
namespace nvcuda::wmma::precision { struct tf32; }
#endif
using Tf32 = precision::tf32;

int left(int m, int k) { return (m * 3 + k * 5) % 7 - 3; }
int right(int k, int n) { return (k * 2 + n * 7) % 5 - 2; }
int product(int m, int n, int depth) {
  int sum = m - n;
  for (int k = 0; k < depth; ++k) sum += left(m, k) * right(k, n);
  return sum;
}

template <int M, int N, int K, class Fragment, class In, class Out, class Layout, int since>
__global__ void multiply(const In* a, const In* b, Out* c) {
#ifdef __CUDA_ARCH__
  if constexpr (__CUDA_ARCH__ >= since * 10) {
    __shared__ __align__(32) In staged[K * N];
    for (int i = threadIdx.x; i < K * N; i += 32) staged[i] = b[i];
    __syncwarp();
    fragment<matrix_a, M, N, K, Fragment, row_major> x;
    fragment<matrix_b, M, N, K, Fragment, Layout> y;
    fragment<accumulator, M, N, K, Out> sum;
    load_matrix_sync(x, a, K);
    load_matrix_sync(y, staged, std::is_same_v<Layout, row_major> ? N : K);
    load_matrix_sync(sum, c, N, mem_row_major);
    mma_sync(sum, x, y, sum);
    store_matrix_sync(c, sum, N, mem_row_major);
  }
#endif
}

template <int M, int N, int K, class In, class Out, class Layout, int since = 75, class Fragment = In>
void wmma() {
  if (generation() < since) return;
  In *a = managed<In>(M * K), *b = managed<In>(K * N);
  Out* c = managed<Out>(M * N);
  for (int i = 0; i < M * K; ++i) a[i] = In(float(left(i / K, i % K)));
  for (int i = 0; i < K * N; ++i) b[i] = In(float(std::is_same_v<Layout, row_major> ? right(i / N, i % N) : right(i % K, i / K)));
  for (int i = 0; i < M * N; ++i) c[i] = Out(float(i / N - i % N));
  multiply<M, N, K, Fragment, In, Out, Layout, since><<<1, 32>>>(a, b, c);
  FINISH();
  for (int i = 0, before = failures; i < M * N && failures == before; ++i)
    EXPECT(float(c[i]) == product(i / N, i % N, K), "%s: element %d is %g", __PRETTY_FUNCTION__, i, float(c[i]));
}

// m16n8 with four registers of A and two of B, laid out as the PTX manual says. Rows have 32 bytes.
#define MMA(name, since, T, constraint, shape)                                                                     \
  __global__ void name(const u32* a, const u32* b, T* c) {                                                         \
    const int row = threadIdx.x / 4, word = threadIdx.x % 4;                                                       \
    T* d = c + row * 8 + word * 2;                                                                                 \
    if constexpr (kArchitecture >= since * 10)                                                                     \
      asm("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                       \
          : "+" constraint(d[0]), "+" constraint(d[1]), "+" constraint(d[64]), "+" constraint(d[65])               \
          : "r"(a[row * 8 + word]), "r"(a[row * 8 + 64 + word]), "r"(a[row * 8 + word + 4]),                       \
            "r"(a[row * 8 + 68 + word]), "r"(b[row * 8 + word]), "r"(b[row * 8 + word + 4]));                      \
  }
MMA(mma_tf32, 80, float, "f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA(mma_s8, 80, int, "r", "m16n8k32.row.col.satfinite.s32.s8.s8.s32")
MMA(mma_e4m3, 89, float, "f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
MMA(mma_s4, 80, int, "r", "m16n8k64.row.col.s32.s4.s4.s32")
MMA(mma_b1, 80, int, "r", "m16n8k256.row.col.s32.b1.b1.s32.and.popc")

// Products of elements narrower than a byte.
void packed(int width, void (*kernel)(const u32*, const u32*, int*)) {
  if (generation() < 80) return;
  u32* words = managed<u32>(24 * 8);
  int* c = managed<int>(128);
  for (u32 i = 0; i < 24 * 8; ++i) words[i] = i * 2654435761u;
  kernel<<<1, 32>>>(words, words + 128, c);
  FINISH();
  const auto element = [&](int row, int bit) {
    const u32 top = words[row * 8 + bit / 32] << (32 - width - bit % 32);
    return width == 1 ? int(top >> 31) : i32(top) >> 28;
  };
  for (int i = 0; i < 128; ++i) {
    int sum = 0;
    for (int bit = 0; bit < 256; bit += width) sum += element(i / 8, bit) * element(16 + i % 8, bit);
    EXPECT(c[i] == sum, "%d-bit product: element %d is %d, not %d", width, i, c[i], sum);
  }
}

template <class In, class Out>
void mma(int since, void (*kernel)(const u32*, const u32*, Out*)) {
  if (generation() < since) return;
  constexpr int K = 32 / sizeof(In);
  In *a = managed<In>(16 * K), *b = managed<In>(8 * K);
  Out* c = managed<Out>(128);
  for (int i = 0; i < 16 * K; ++i) a[i] = In(float(left(i / K, i % K)));
  for (int i = 0; i < 8 * K; ++i) b[i] = In(float(right(i % K, i / K)));
  for (int i = 0; i < 128; ++i) c[i] = i / 8 - i % 8;
  kernel<<<1, 32>>>((u32*)a, (u32*)b, c);
  FINISH();
  for (int i = 0, before = failures; i < 128 && failures == before; ++i)
    EXPECT(c[i] == product(i / 8, i % 8, K), "%s: element %d is %g", __PRETTY_FUNCTION__, i, double(c[i]));
}

__global__ void fragments(u32* out) {
  __shared__ __align__(16) u16 tile[2][8][8];
  for (int i = threadIdx.x; i < 128; i += 32) (&tile[0][0][0])[i] = i;
  __syncwarp();
  u32 plain[2], turned[2], moved;
  const u32 row = shared_address(tile) + threadIdx.x % 16 * 16;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(plain[0]), "=r"(plain[1]) : "r"(row) : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(turned[0]), "=r"(turned[1]) : "r"(row) : "memory");
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(moved) : "r"(plain[1]));
  out[threadIdx.x] = plain[1], out[32 + threadIdx.x] = turned[1], out[64 + threadIdx.x] = out[96 + threadIdx.x] = moved;
#if __CUDA_ARCH__ >= 900
  asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%2], {%0,%1};" ::"r"(plain[0]), "r"(plain[1]), "r"(row) : "memory");
  __syncwarp();
  out[96 + threadIdx.x] = ((u32*)tile)[32 + threadIdx.x];
#endif
}

int main() {
  wmma<16, 16, 16, half, float, row_major>();
  wmma<16, 16, 16, half, half, col_major>();
  wmma<32, 8, 16, half, float, col_major>();
  wmma<16, 16, 16, signed char, int, col_major>();
  wmma<16, 16, 16, __nv_bfloat16, float, row_major, 80>();
  wmma<16, 16, 8, float, float, col_major, 80, Tf32>();
  wmma<8, 8, 4, double, double, row_major, 80>();
  mma<float>(80, mma_tf32);
  mma<int8_t>(80, mma_s8);
  mma<__nv_fp8_e4m3>(89, mma_e4m3);
  packed(4, mma_s4);
  packed(1, mma_b1);
  u32* out = managed<u32>(128);
  fragments<<<1, 32>>>(out);
  FINISH();
  for (u32 l = 0; l < 32; ++l) {
    const u32 turned = 64 + l % 4 * 16 + l / 4;
    EXPECT(out[l] == (64 + 2 * l | (65 + 2 * l) << 16), "ldmatrix, lane %u", l);
    for (int part : {32, 64, 96}) EXPECT(out[part + l] == (turned | (turned + 8) << 16), "transposition %d, lane %u", part, l);
  }
  return verdict();
}
