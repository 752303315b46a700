// Self-timed hardware probes for `warpclock tune`, for Volta and later. Usage: probe SECTION | list
// Each section prints one CSV table, which has no rows for what the card lacks. Cycles are SM clock cycles.
#include "atomics.cuh"
#include "bandwidth.cuh"
#include "clusters.cuh"
#include "device.cuh"
#include "instructions.cuh"
#include "latency.cuh"
#include "placement.cuh"
#include "power.cuh"
#include "topology.cuh"

static const struct {
  const char* name;
  void (*run)();
} kSections[] = {
    {"device", device},
    {"launch", launch_cost},
    {"instructions", instructions},
    {"shared_latency", shared_latency},
    {"global_latency", global_latency},
    {"l1_capacity", l1_capacity},
    {"gpc_map", gpc_map},
    {"dispatch", dispatch},
    {"l2_per_sm", l2_per_sm},
    {"l2_per_address", [] { l2_per_address(kLine); }},
    {"l2_per_address_4k", [] { l2_per_address(4 * KB); }},
    {"l2_bandwidth", [] { bandwidth(within_l2()); }},
    {"dram_bandwidth", [] { bandwidth(1024 * MB); }},
    {"dsmem_latency", dsmem_latency},
    {"dsmem_bandwidth", dsmem_bandwidth},
    {"cluster_barrier", barriers},
    {"atomics", atomics},
    {"power", power},
};

int main(int argc, char** argv) {
  const char* name = argc == 2 ? argv[1] : "";
  if (!strcmp(name, "list")) {
    for (const auto& s : kSections) puts(s.name);
    return 0;
  }
  for (const auto& s : kSections) {
    if (strcmp(name, s.name)) continue;
    g_sms = attribute(cudaDevAttrMultiProcessorCount);
    g_cycles = allocate<u64>(kMaxBlocks);
    g_sink = allocate<u32>(1024);
    s.run();
    CHECK(cudaDeviceSynchronize());
    return 0;
  }
  fprintf(stderr, "usage: probe SECTION | list\n");
  return 2;
}
