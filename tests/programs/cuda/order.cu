// Kernels whose outcome depends on the order of blocks, and kernels that cannot finish. Usage: order CASE
#include <cooperative_groups.h>

#include <cassert>
#include <string>

#include "check.cuh"

constexpr int kBlocks = 600, kThreads = 128, kCount = kBlocks * kThreads;

__device__ u32 own() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ u32 churn(u32 x) {
  for (u32 i = 0; i < 8 + x % 3; ++i) x = x * 5 + 1;
  return x;
}

__global__ void independent(u32* data, float* sum) {
  data[own()] += churn(own());
  atomicAdd(sum, 1.f / (1 + own()));
}
// Late in the grid, blocks start to read what earlier ones wrote, and to branch on it.
__global__ void races(u32* data) { data[own()] = churn(data[blockIdx.x < 400 ? own() : own() - 70 * kThreads]); }
__global__ void rereads(volatile u32* data) {
  data[own()] = churn(data[own()]);
  if (blockIdx.x > 300) data[own()] = churn(data[own() ^ 1]);
}
__global__ void tickets(u32* data, u32* next) { data[own()] = churn(blockIdx.x < 500 ? data[own()] : atomicAdd(next, 1)); }

__global__ void beyond_shared(u32* data, int index) {
  __shared__ u32 few[32];
  few[threadIdx.x] = 1;
  __syncthreads();
  *data = few[threadIdx.x == 5 ? index : 0];  // beyond_shared
}
__global__ void late_fault(u32* data) { data[own() + (own() == 70000 ? kCount : 0)] = churn(own()); }  // late_fault
__global__ void misaligned(u32* data) { *(u64*)(data + threadIdx.x) = 1; }                             // misaligned
__device__ __noinline__ u32 deep(u32 n) { return n < 2 ? n : deep(n - 1) * 3 + deep(n - 2); }          // overflow
__global__ void overflow(u32* data) { *data = deep(9999 + *data); }
__global__ void asserts(u32* data) { assert(threadIdx.x != 3 + *data); }  // asserts
__global__ void unsupported(u32* data, cudaTextureObject_t texture) { *data = tex2Dgather<uint4>(texture, 0, 0).x; }  // unsupported
__global__ void barriers() {
  if (threadIdx.x < 32) asm volatile("bar.sync 1, 64;");  // barriers
  else asm volatile("bar.sync 2, 64;");
}
__global__ void crowded(volatile u32* flag) {
  if (blockIdx.x + 1 == gridDim.x) *flag = 1;
  while (!*flag) {}  // crowded
}
__global__ void starved() {
  __shared__ u64 barrier;
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared_address(&barrier)));
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(shared_address(&barrier)));  // starved
}
__global__ void __cluster_dims__(2, 1, 1) departed(u32* data) {
  __shared__ u32 word;
  word = 1;
  if (blockIdx.x == 1) *data = *cooperative_groups::this_cluster().map_shared_rank(&word, 0);  // departed
}

int main(int, char** argv) {
  const std::string name = argv[1];
  u32* data = managed<u32>(kCount);
  if (name == "blocks") {
    float* sum = managed<float>(1);
    independent<<<kBlocks, kThreads>>>(data, sum);
    races<<<kBlocks, kThreads>>>(data);
    rereads<<<kBlocks, kThreads>>>(data);
    tickets<<<kBlocks, kThreads>>>(data, managed<u32>(1));
    FINISH();
    u64 digest = bits<u32>(*sum);
    for (int i = 0; i < kCount; ++i) digest = digest * 31 + data[i];
    printf("%llx\n", digest);
  }
  if (name == "beyond_shared") beyond_shared<<<1, 32>>>(data, 1000);
  if (name == "late_fault") late_fault<<<kBlocks, kThreads>>>(data);
  if (name == "misaligned") misaligned<<<1, 32>>>(data);
  if (name == "overflow") overflow<<<1, 1>>>(data);
  if (name == "asserts") asserts<<<1, 32>>>(data);
  if (name == "unsupported") unsupported<<<1, 1>>>(data, 0);
  if (name == "barriers") barriers<<<1, 64>>>();
  if (name == "crowded") crowded<<<200, 1>>>(data);
  if (name == "starved") starved<<<1, 1>>>();
  if (name == "departed") departed<<<2, 1>>>(data);
  printf("error %d\n", cudaDeviceSynchronize());
}
