// Where blocks are placed, and which SMs share a GPC.
#pragma once
#include "timing.cuh"

struct Placement {
  u64 start_ns;
  u32 sm;
};

// Blocks stay for `cycles` plus a pseudo-random share of `jitter`.
__global__ void record_placement(Placement* out, u32 cycles, u32 jitter) {
  const Placement here = {global_ns(), sm_id()};
  linger(cycles + (blockIdx.x * 2654435761u >> 8) % (jitter + 1));
  if (threadIdx.x == 0) out[blockIdx.x] = here;
}

static std::vector<Placement> placements(Shape shape, u32 cycles, u32 jitter) {
  static Placement* out = allocate<Placement>(kMaxBlocks);
  launch(record_placement, shape, out, cycles, jitter);
  return download(out, shape.blocks);
}

// A cluster never spans GPCs, so SMs linked by shared clusters form one GPC.
static void gpc_map() {
  constexpr int kMaxSms = 256;
  std::vector<int> group(kMaxSms), largest(kMaxSms, 0);
  std::iota(group.begin(), group.end(), 0);
  for (int size : {1, 2, 4, 8, 16}) {
    if (!resident_clusters(record_placement, size, 32)) continue;
    for (size_t smem : {whole_sm(), whole_sm() / 3}) {
      std::vector<Placement> blocks = placements({kMaxBlocks, 32, smem, size}, 4000, 40000);
      for (int b = 0; b < kMaxBlocks; ++b) {
        const u32 sm = blocks[b].sm, leader = blocks[b - b % size].sm;
        const int from = group.at(sm), to = group.at(leader);
        std::replace(group.begin(), group.end(), from, to);
        largest[sm] = size;
      }
    }
  }
  puts("sm,gpc,sms_in_gpc,largest_cluster_seen");
  std::vector<int> seen;  // GPCs are numbered by their lowest SM.
  for (int sm = 0; sm < kMaxSms; ++sm) {
    if (!largest[sm]) continue;
    const size_t gpc = std::find(seen.begin(), seen.end(), group[sm]) - seen.begin();
    if (gpc == seen.size()) seen.push_back(group[sm]);
    printf("%d,%zu,%td,%d\n", sm, gpc, std::count(group.begin(), group.end(), group[sm]), largest[sm]);
  }
}

static void dispatch() {
  puts("cluster_size,smem_kb,block,sm,start_ns");
  for (int cluster : has_clusters() ? std::vector<int>{0, 2, 4, 8} : std::vector<int>{0})
    for (Shape shape : {Shape{528, 128, 0, cluster}, Shape{264, 128, whole_sm(), cluster}}) {
      placements(shape, 40000, 0);
      std::vector<Placement> blocks = placements(shape, 40000, 0);
      u64 first = ~0ull;
      for (const Placement& p : blocks) first = std::min(first, p.start_ns);
      for (int b = 0; b < shape.blocks; ++b)
        printf("%d,%zu,%d,%u,%llu\n", cluster, shape.smem / KB, b, blocks[b].sm, blocks[b].start_ns - first);
    }
}
