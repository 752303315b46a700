// The board's energy counter. NVML comes with the driver and is loaded at run time, so building needs only nvcc.
#pragma once
#include <dlfcn.h>

#include "common.cuh"

class Meter {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* device = nullptr;

  // Whether NVML has the function and it succeeds.
  template <class... Args>
  bool call(const char* name, Args... args) const {
    auto function = library ? reinterpret_cast<int (*)(Args...)>(dlsym(library, name)) : nullptr;
    return function && function(args...) == 0;
  }

 public:
  Meter() {
    // NVML numbers the cards otherwise than CUDA does.
    char bus[32];
    CHECK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    if (!call("nvmlInit_v2") || !call("nvmlDeviceGetHandleByPciBusId_v2", &bus[0], &device)) device = nullptr;
  }

  bool works() const { return device && joules() > 0 && limit_watts() > 0; }

  double joules() const {
    u64 millijoules = 0;
    call("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules);
    return millijoules / 1e3;
  }

  double limit_watts() const {
    unsigned milliwatts = 0;
    call("nvmlDeviceGetEnforcedPowerLimit", device, &milliwatts);
    return milliwatts / 1e3;
  }

  double sm_mhz() const {
    constexpr int kSmClock = 1;  // NVML_CLOCK_SM
    unsigned mhz = 0;
    call("nvmlDeviceGetClockInfo", device, kSmClock, &mhz);
    return mhz;
  }
};
