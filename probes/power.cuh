// The board's power under loads whose counts are known. The columns are those of warpclock's energy model.
#pragma once
#include <chrono>
#include <map>
#include <string>

#include "bandwidth.cuh"
#include "nvml.cuh"
#include "ops.cuh"

// The energy counter moves in steps of up to a tenth of a second, and a chip takes a while to warm.
constexpr double kWarmSeconds = 2, kMeasuredSeconds = 4;
constexpr int kLoadBody = 256;

static const char* const kCounts[] = {
    "warp_instructions", "fp32_operations",    "multiply_operations", "alu_operations",
    "fp64_operations",   "half_operations",    "special_operations",  "tensor_operations",
    "shared_wavefronts", "l1_sectors",         "l2_sectors",          "dram_sectors"};
using Counts = std::map<std::string, double>;

// Repeats `run`, which does `counts` on so many SMs, and prints a row for one mean repetition.
template <class Run>
static void power_row(const Meter& meter, const char* program, int sms, Counts counts, Run run) {
  auto repeat = [&](double seconds, double& mhz) {
    const auto start = std::chrono::steady_clock::now();
    auto elapsed = [&] { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); };
    int runs = 0;
    for (mhz = 0; elapsed() < seconds; runs += 16) {
      for (int i = 0; i < 16; ++i) run();
      mhz += 16 * meter.sm_mhz();
      CHECK(cudaDeviceSynchronize());
    }
    mhz /= runs;
    return std::pair(runs, elapsed());
  };
  double mhz;
  repeat(kWarmSeconds, mhz);
  const double before = meter.joules();
  const auto [runs, seconds] = repeat(kMeasuredSeconds, mhz);
  printf("%s,%.1f,%.0f,%.0f,%d", program, (meter.joules() - before) / seconds, seconds / runs * mhz * 1e6, mhz, sms);
  for (const char* name : kCounts) printf(",%.0f", counts[name]);
  puts("");
}

// Operands with many bits set, since power follows the data.
template <class Op>
__global__ void __launch_bounds__(512) arithmetic_load(u32* sink, int iters, u32 operand) {
  Chains<Op, 4> chains(operand);
  chains.template run<kLoadBody>(iters);
  sink[threadIdx.x] = chains.result();
}

// A warp's step of Op does `operations`.
template <class Op>
static void arithmetic_rows(const Meter& meter, const char* count, double operations, int iters, u32 operand) {
  for (int sms : {g_sms / 4, g_sms}) {
    const double steps = 16.0 * sms * iters * kLoadBody;
    power_row(meter, count, sms, {{"warp_instructions", steps}, {count, steps * operations}},
              [&] { launch(arithmetic_load<Op>, {sms, 512, whole_sm()}, g_sink, iters, operand); });
  }
}

__global__ void waiting_load(u32 cycles) { linger(cycles); }

__global__ void __launch_bounds__(1024) shared_load_loop(u32* sink, int iters) {
  __shared__ u32 words[2048];
  for (u32 i = threadIdx.x; i < 2048; i += 1024) words[i] = i * 2654435761u;
  __syncthreads();
  const u32 address = shared_address(&words[threadIdx.x]);
  u32 sum = 0;
#pragma unroll 32
  for (int i = 0; i < iters; ++i) sum ^= shared_load(address + i % 2 * 4096);
  sink[threadIdx.x] = sum;
}

__global__ void scramble(u32* words) { words[thread_id()] = thread_id() * 2654435761u ^ thread_id() >> 7; }

template <Level level>
__global__ void __launch_bounds__(1024, 1) read_load(u32* sink, const uint4* data, u32 mask, u32 stride, int iters) {
  u32 sum = 0;
#pragma unroll 8
  for (int i = 0; i < iters; ++i) sum ^= fold(load16<level>(data + ((thread_id() + i * stride) & mask)));
  sink[threadIdx.x] = sum;
}

// Reads of a footprint, which pass through `levels` of the L1, the L2 and DRAM.
template <Level level>
static void memory_rows(const Meter& meter, const char* program, size_t bytes, int levels) {
  u32* words = allocate<u32>(bytes / 4);
  launch(scramble, {int(bytes / 4 / 256), 256}, words);
  for (int sms : {g_sms / 4, g_sms}) {
    constexpr int kIters = 4096;
    // A load comes with about five instructions for its address and its sum.
    const double loads = 32.0 * sms * kIters, sectors = 16 * loads;
    const Counts counts = {{"warp_instructions", 6 * loads},         {"alu_operations", 5 * 32 * loads},
                           {"l1_sectors", sectors},                  {"l2_sectors", levels > 1 ? sectors : 0},
                           {"dram_sectors", levels > 2 ? sectors : 0}};
    power_row(meter, program, sms, counts, [&] {
      launch(read_load<level>, {sms, 1024, whole_sm()}, g_sink, (uint4*)words, bytes / 16 - 1, (sms | 1) * 1024, kIters);
    });
  }
}

static void power() {
  printf("program,watts,cycles,clock_mhz,active_sms");
  for (const char* name : kCounts) printf(",%s", name);
  puts("");
  const Meter meter;
  if (!meter.works()) return (void)fputs("power skipped: NVML gives no energy for this card\n", stderr);
  for (int sms : {1, g_sms / 2, g_sms})
    power_row(meter, "waiting", sms, {}, [&] { launch(waiting_load, {sms, 1, whole_sm()}, 2000000); });
  arithmetic_rows<Ffma>(meter, "fp32_operations", 64, 2048, 1);
  arithmetic_rows<Imad>(meter, "multiply_operations", 64, 1024, 0x9e3779b1);
  arithmetic_rows<Shf>(meter, "alu_operations", 32, 1024, 0x9e3779b1);
  arithmetic_rows<Dfma>(meter, "fp64_operations", 64, 128, 1);
  arithmetic_rows<Hfma2>(meter, "half_operations", 128, 1024, 0x37553555);
  arithmetic_rows<Rsqrt>(meter, "special_operations", 32, 256, 7);
  if (attribute(cudaDevAttrComputeCapabilityMajor) < 8) arithmetic_rows<HmmaOld>(meter, "tensor_operations", 2048, 128, 0x37553555);
  else arithmetic_rows<Hmma>(meter, "tensor_operations", 4096, 128, 0x37553555);
  for (int sms : {g_sms / 4, g_sms}) {
    const double loads = 32.0 * sms * 65536;
    power_row(meter, "shared", sms, {{"warp_instructions", 1.5 * loads}, {"alu_operations", 16 * loads}, {"shared_wavefronts", loads}},
              [&] { launch(shared_load_loop, {sms, 1024, whole_sm()}, g_sink, 65536); });
  }
  memory_rows<L1>(meter, "l1", 16 * KB, 1);
  memory_rows<L2>(meter, "l2", within_l2(), 2);
  memory_rows<L2>(meter, "dram", 1024 * MB, 3);
}
