// The L2's latency from each SM to each line.
#pragma once
#include "latency.cuh"

// Loads may be served by a copy in the SM's own partition; atomics go to the line's home.
struct LineLatency {
  float load, atomic;
};

template <class Step>
__device__ __forceinline__ float dependent_cycles(u32* sink, u64 p, Step step) {
  constexpr int kSteps = 16;
  p = step(step(p));
  const u64 start = clock_after(sink, u32(p));
#pragma unroll
  for (int i = 0; i < kSteps; ++i) p = step(p);
  return float(clock_after(sink, u32(p)) - start) / kSteps;
}

// Launched with one thread per SM; the one on `sm` times self-pointing lines.
__global__ void time_lines(LineLatency* out, u32* sink, char* base, int lines, size_t spacing, u32 sm, u64 zero) {
  linger(20000);  // Holds this SM until every block has been placed.
  if (sm_id() != sm) return;
#pragma unroll 1
  for (int n = -1; n < lines; ++n) {  // Round -1 warms the instruction cache.
    const int i = max(n, 0);
    const u64 line = u64(base + i * spacing) + threadIdx.x * zero;  // Per-lane, so atomics are not aggregated.
    const float load = dependent_cycles(sink, line, [](u64 p) { return follow<L2>(p); });
    const float atomic = dependent_cycles(sink, line, [zero](u64 p) {
      asm volatile("atom.global.add.u64 %0, [%0], %1;" : "+l"(p) : "l"(zero) : "memory");
      return p;
    });
    out[i] = {load, atomic};
  }
}

struct LineSet {
  int lines;
  size_t spacing;
  char* base;
  LineLatency* out;

  LineSet(int lines, size_t spacing)
      : lines(lines), spacing(spacing), base(allocate<char>(std::max(lines * spacing, 2 * MB))),
        out(allocate<LineLatency>(lines)) {
    launch(build_ring, {(lines + 255) / 256, 256}, base, lines, 0, spacing);
  }

  u64 address(int i) const { return u64(base + i * spacing); }

  // All zero if no block ran on that SM.
  std::vector<LineLatency> from(int sm) const {
    CHECK(cudaMemset(out, 0, lines * sizeof(LineLatency)));
    launch(time_lines, {g_sms, 1, whole_sm()}, out, g_sink, base, lines, spacing, sm, 0);
    return download(out, lines);
  }
};

static void l2_per_sm() {
  const LineSet set(16, 33 * 4 * KB + kLine);
  puts("sm,address,load_cycles,atomic_cycles");
  for (int sm = 0; sm < g_sms; ++sm) {
    std::vector<LineLatency> t = set.from(sm);
    for (int i = 0; i < set.lines; ++i) printf("%d,0x%llx,%.1f,%.1f\n", sm, set.address(i), t[i].load, t[i].atomic);
  }
}

// The SM whose atomic latencies vary most against SM 0's, taken to be in the other partition.
static int opposite_sm() {
  const LineSet set(48, 9 * 4 * KB + kLine);
  const std::vector<LineLatency> reference = set.from(0);
  int best = 1;
  double best_variance = -1;
  for (int sm = 1; sm < g_sms; ++sm) {
    std::vector<LineLatency> t = set.from(sm);
    if (t[0].atomic == 0) continue;
    double mean = 0, mean_square = 0;
    for (int i = 0; i < set.lines; ++i) {
      const double d = t[i].atomic - reference[i].atomic;
      mean += d / set.lines, mean_square += d * d / set.lines;
    }
    const double variance = mean_square - mean * mean;
    if (variance > best_variance) best_variance = variance, best = sm;
  }
  return best;
}

static void l2_per_address(size_t spacing) {
  const int other = opposite_sm();
  const LineSet set(4096, spacing);
  const std::vector<LineLatency> a = set.from(0), b = set.from(other);
  puts("address,sm_a,load_cycles_a,atomic_cycles_a,sm_b,load_cycles_b,atomic_cycles_b");
  for (int i = 0; i < set.lines; ++i)
    printf("0x%llx,0,%.1f,%.1f,%d,%.1f,%.1f\n", set.address(i), a[i].load, a[i].atomic, other, b[i].load, b[i].atomic);
}
