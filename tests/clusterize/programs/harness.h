// What the programs share: inputs, timing and the verdict. REPS=n in the environment repeats the launch.
#pragma once
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The tests divide the inputs by this.
#ifndef SMALLER
#define SMALLER 1
#endif

#define CHECK(call)                                                                  \
  do {                                                                               \
    cudaError_t error = (call);                                                      \
    if (error != cudaSuccess) {                                                      \
      fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error)); \
      exit(1);                                                                       \
    }                                                                                \
  } while (0)

template <class T>
T* randoms(size_t count, unsigned below) {
  static unsigned long long state = 1;
  T* values = (T*)malloc(count * sizeof(T));
  for (size_t i = 0; i < count; i++) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    values[i] = T((state >> 33) % below);
  }
  return values;
}

template <class T>
T* zeros(size_t count) { return (T*)calloc(count, sizeof(T)); }

template <class T>
T* upload(const T* host, size_t count) {
  T* device;
  CHECK(cudaMalloc(&device, count * sizeof(T)));
  CHECK(cudaMemcpy(device, host, count * sizeof(T), cudaMemcpyHostToDevice));
  return device;
}

template <class T>
bool holds(const T* device, const T* expected, size_t count) {
  T* found = zeros<T>(count);
  CHECK(cudaMemcpy(found, device, count * sizeof(T), cudaMemcpyDeviceToHost));
  return memcmp(found, expected, count * sizeof(T)) == 0;
}

template <class Reset, class Launch>
float median_us(Reset reset, Launch launch) {
  const int reps = getenv("REPS") && atoi(getenv("REPS")) > 1 ? atoi(getenv("REPS")) : 1;
  float* ms = zeros<float>(reps);
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  for (int rep = 0; rep < reps; rep++) {
    reset();
    CHECK(cudaEventRecord(start));
    launch();
    CHECK(cudaGetLastError());
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    CHECK(cudaEventElapsedTime(&ms[rep], start, stop));
  }
  qsort(ms, reps, sizeof(float), [](const void* a, const void* b) { return (*(float*)a > *(float*)b) - (*(float*)a < *(float*)b); });
  return ms[reps / 2] * 1000;
}

inline int verdict(bool ok, float us) {
  printf("%s median_us=%.2f\n", ok ? "PASS" : "FAIL", us);
  return !ok;
}
