// The latency and the interval of each class of instruction.
#pragma once
#include "timing.cuh"
#include "ops.cuh"

constexpr int kBody = 256;

template <class Op, int kChains>
__global__ void __launch_bounds__(512) timed_ops(u64* cycles, u32* sink, int iters, u32 one) {
  Chains<Op, kChains> chains(one);
  __syncthreads();
  const u64 start = clock64();
  chains.template run<kBody>(iters);
  sink[threadIdx.x] = chains.result();
  __syncthreads();
  if (threadIdx.x == 0) *cycles = clock64() - start;
}

template <class Op, int kChains>
static double cycles_per_step(int threads) {
  auto run = [&](int iters) { launch(timed_ops<Op, kChains>, {1, threads}, g_cycles, g_sink, iters, 1); };
  return marginal_cycles(1, 32, run) / kBody;
}

// 512 threads put four warps on each scheduler.
template <class Op>
static void instruction(const char* name) {
  const double latency = cycles_per_step<Op, 1>(32), one_warp = cycles_per_step<Op, 8>(32);
  printf("%s,%.2f,%.2f,%.2f\n", name, latency, one_warp, cycles_per_step<Op, 8>(512) / 4);
}

static void instructions() {
  puts("op,dependent_latency,interval_one_warp_8_chains,interval_per_scheduler_full_sm");
  instruction<Fadd>("FADD");
  instruction<Ffma>("FFMA");
  instruction<Hfma2>("HFMA2/HFMA2.MMA");  // The compiler alternates the two pipes.
  instruction<Imad>("IMAD");
  instruction<Shf>("SHF");
  instruction<Popc>("POPC");
  instruction<Dadd>("DADD");
  instruction<Dfma>("DFMA");
  instruction<Rsqrt>("MUFU.RSQ");
  instruction<Ex2>("MUFU.EX2");
  instruction<F2i>("F2I");
  instruction<I2f>("I2FP");
  instruction<Shfl>("SHFL");
  if (attribute(cudaDevAttrComputeCapabilityMajor) < 8) {
    return instruction<HmmaOld>(attribute(cudaDevAttrComputeCapabilityMinor) < 5 ? "HMMA.884.F32" : "HMMA.1688.F32");
  }
  instruction<Hmma>("HMMA.16816.F32");
  instruction<HmmaTf32>("HMMA.1688.F32.TF32");
  instruction<Imma>("IMMA.16832.S8");
}
