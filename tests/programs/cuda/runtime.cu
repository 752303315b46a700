// Uses the runtime API as programs do. The argument names the case, which checks itself.
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : (printf("FAIL line %d\n", __LINE__), exit(1)))
#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)

__constant__ int factors[2] = {2, 3};
__device__ int counter = 40;
__device__ int* counter_pointer = &counter;
__managed__ int total = 5;

__global__ void add(int* data, int amount) { data[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void twice(int* data) { data[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }
__global__ void use_variables() { total += ++*counter_pointer * factors[1]; }
__global__ void greet(int number) { printf("device %d\n", number); }
__global__ void insist(int value) { assert(value == 1); }
__global__ void fetch(cudaTextureObject_t texture, float* out) { *out = tex2D<float>(texture, 2.5f, 1.5f); }
__global__ void spin(volatile int* flag) { while (*flag == 0) {} }
__global__ void count_up(unsigned long long* out) { for (volatile unsigned long long* sum = out; ++*sum != 0;) {} }
__global__ void read_clock(long long* out) { *out = clock64(); }
__global__ void __launch_bounds__(128) staged(int* data) {
  extern __shared__ int stage[];
  stage[threadIdx.x] = threadIdx.x;
  __syncthreads();
  data[threadIdx.x] = stage[blockDim.x - 1 - threadIdx.x];
}
struct Large { int values[2000]; };
__global__ void pick(char index, const __grid_constant__ Large large, int* out) { *out = large.values[index * 100]; }

int* zeros(size_t count) {
  int* data;
  OK(cudaMalloc(&data, count * sizeof(int)));
  OK(cudaMemset(data, 0, count * sizeof(int)));
  return data;
}

template <class T>
T value_at(const T* device) {
  T value;
  OK(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

void device() {
  cudaDeviceProp p;
  int khz, blocks;
  size_t free, all;
  OK(cudaGetDeviceProperties(&p, 0));
  OK(cudaDeviceGetAttribute(&khz, cudaDevAttrClockRate, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, staged, 128, 40 << 10));
  OK(cudaMemGetInfo(&free, &all));
  EXPECT(all == p.totalGlobalMem && free < all && p.warpSize == 32 && p.maxGridSize[2] == 65535);
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice);
  printf("%s sm_%d%d %d SMs %d kHz %zu GiB L2 %d shared %zu+%zu threads %d clusters %d blocks %d\n", p.name,
         p.major, p.minor, p.multiProcessorCount, khz, all >> 30, p.l2CacheSize >> 20, p.sharedMemPerBlockOptin,
         p.reservedSharedMemPerBlock, p.maxThreadsPerMultiProcessor, p.clusterLaunch, blocks);
  add<<<p.multiProcessorCount, 32>>>(zeros(32 * p.multiProcessorCount), 1);
}

void memory() {
  int *managed, *pinned, *mapped, *pooled, new_factor = 10, read;
  OK(cudaMallocManaged(&managed, 128));
  OK(cudaMallocHost(&pinned, 128));
  std::vector<int> own(32, 3);
  OK(cudaHostRegister(own.data(), 128, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&mapped, own.data(), 0));
  managed[31] = 1, pinned[31] = 2;
  for (int* data : {managed, pinned, mapped, own.data()}) add<<<1, 32>>>(data, 10);
  OK(cudaDeviceSynchronize());
  EXPECT(managed[31] == 11 && pinned[31] == 12 && own[31] == 23);
  OK(cudaHostUnregister(own.data()));

  total += 1;
  OK(cudaMemcpyToSymbol(factors, &new_factor, sizeof(int), sizeof(int)));
  use_variables<<<1, 1>>>();
  OK(cudaMemcpyFromSymbol(&read, counter, sizeof read));
  EXPECT(read == 41 && total == 416);

  char *rows, text[3][5] = {"abcd", "efgh", "ijkl"}, back[3][4];
  size_t pitch;
  OK(cudaMallocPitch(&rows, &pitch, 4, 3));
  OK(cudaMemcpy2D(rows, pitch, text, 5, 4, 3, cudaMemcpyDefault));
  OK(cudaMemset2D(rows + 1, pitch, '-', 2, 2));
  OK(cudaMemcpy2D(back, 4, rows, pitch, 4, 3, cudaMemcpyDeviceToHost));
  EXPECT(!memcmp(back, "a--de--hijkl", 12));

  cudaPitchedPtr cube;
  cudaMemcpy3DParms copy = {};
  OK(cudaMalloc3D(&cube, {4, 3, 2}));
  OK(cudaMemset3D(cube, 'x', {4, 2, 2}));
  copy.srcPtr = cube, copy.srcPos = {0, 1, 0}, copy.dstPtr = {back, 2, 2, 2};
  copy.extent = {2, 2, 2}, copy.kind = cudaMemcpyDeviceToHost;
  OK(cudaMemcpy3D(&copy));
  EXPECT(!memcmp(back, "xx\0\0xx\0\0", 8));

  Large large;
  large.values[1900] = 77;
  OK(cudaMallocAsync(&pooled, 8, 0));
  pick<<<1, 1>>>(19, large, pooled);
  OK(cudaMemcpy(pooled + 1, pooled, sizeof(int), cudaMemcpyDeviceToDevice));
  EXPECT(value_at(pooled + 1) == 77);
  cudaPointerAttributes kind;
  OK(cudaPointerGetAttributes(&kind, managed + 1));
  EXPECT(kind.type == cudaMemoryTypeManaged);
  OK(cudaFreeAsync(pooled, 0));
  OK(cudaFreeHost(pinned));
  OK(cudaFree(managed));
}

void textures() {
  float texels[2][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}}, *out = (float*)zeros(1);
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  OK(cudaMallocArray(&resource.res.array.array, &format, 4, 2));
  OK(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 16, 16, 2, cudaMemcpyHostToDevice));
  OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  fetch<<<1, 1>>>(texture, out);
  EXPECT(value_at(out) == 6);
  OK(cudaDestroyTextureObject(texture));
  OK(cudaFreeArray(resource.res.array.array));
}

void refusals() {
  int *data = zeros(128), host[129];
  add<<<1, 2048>>>(data, 1);
  EXPECT(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
  std::thread([] { OK(cudaGetLastError()); }).join();
  EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration);
  staged<<<1, 256, 1024>>>(data);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
  staged<<<1, 128, 60 << 10>>>(data);
  EXPECT(cudaGetLastError() == cudaErrorInvalidValue);
  OK(cudaFuncSetAttribute(staged, cudaFuncAttributeMaxDynamicSharedMemorySize, 60 << 10));
  staged<<<1, 128, 60 << 10>>>(data);
  EXPECT(cudaGetLastError() == cudaSuccess && value_at(data) == 127);
  EXPECT(cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy(host, host + 1, 4, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaFree(data + 1) == cudaErrorInvalidValue);
  EXPECT(cudaMalloc(&data, 1ull << 50) == cudaErrorMemoryAllocation && !data);
  EXPECT(!strcmp(cudaGetErrorString(cudaGetLastError()), "out of memory"));
}

void streams() {
  int *a = zeros(32), *b = zeros(32), called = 0;
  cudaStream_t first, second;
  cudaEvent_t done;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  add<<<1, 32, 0, first>>>(a, 1);
  OK(cudaEventRecord(done, first));
  add<<<1, 32, 0, second>>>(b, 1);
  OK(cudaStreamWaitEvent(second, done));
  twice<<<1, 32, 0, second>>>(a);
  OK(cudaLaunchHostFunc(second, [](void* called) { ++*(int*)called; }, &called));
  OK(cudaStreamSynchronize(second));
  EXPECT(called == 1 && value_at(a) == 2);
}

void graphs() {
  int *a = zeros(32), *b = zeros(32), amount = 100, result;
  cudaStream_t first, second;
  cudaEvent_t event;
  cudaGraph_t graph, clone;
  cudaGraphExec_t runnable;
  OK(cudaStreamCreate(&first));
  OK(cudaStreamCreate(&second));
  OK(cudaEventCreate(&event));
  OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  add<<<1, 32, 0, first>>>(a, 1);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  twice<<<1, 32, 0, first>>>(a);
  add<<<1, 32, 0, second>>>(b, 7);
  OK(cudaEventRecord(event, second));
  OK(cudaStreamWaitEvent(first, event));
  OK(cudaStreamEndCapture(first, &graph));
  EXPECT(value_at(a) == 0);
  OK(cudaGraphInstantiate(&runnable, graph));
  for (int i = 0; i < 2; i++) OK(cudaGraphLaunch(runnable, first));
  EXPECT(value_at(a) == 6 && value_at(b) == 14);

  // The nodes are made against the order in which they must run.
  cudaGraphNode_t copy, kernel, fill;
  void* arguments[] = {&a, &amount};
  cudaKernelNodeParams launch = {(void*)add, 1, 32, 0, arguments};
  cudaMemsetParams pattern = {a, 0, 1000, 4, 32, 1};
  size_t nodes;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, &result, a, 4, cudaMemcpyDeviceToHost));
  OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
  OK(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
#if CUDART_VERSION >= 13000
  OK(cudaGraphAddDependencies(graph, &kernel, &copy, nullptr, 1));
#else
  OK(cudaGraphAddDependencies(graph, &kernel, &copy, 1));
#endif
  cudaGraphExecUpdateResultInfo update;
  EXPECT(cudaGraphExecUpdate(runnable, graph, &update) == cudaErrorGraphExecUpdateFailure);
  OK(cudaGraphInstantiate(&runnable, graph));
  OK(cudaGraphClone(&clone, graph));
  OK(cudaGraphGetNodes(clone, nullptr, &nodes));
  launch = {};
  OK(cudaGraphKernelNodeGetParams(kernel, &launch));
  *(int*)launch.kernelParams[1] *= 2;
  OK(cudaGraphExecKernelNodeSetParams(runnable, kernel, &launch));
  OK(cudaGraphLaunch(runnable, 0));
  OK(cudaDeviceSynchronize());
  EXPECT(nodes == 3 && result == 1200);
  OK(cudaGraphExecUpdate(runnable, clone, &update));
  OK(cudaGraphLaunch(runnable, 0));
  OK(cudaDeviceSynchronize());
  EXPECT(result == 1100);
}

void tensor_map() {
  CUtensorMap map;
  cuuint64_t sizes[] = {64, 8}, strides[] = {256};
  cuuint32_t box[] = {32, 8}, steps[] = {1, 1};
  decltype(&cuTensorMapEncodeTiled) encode;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0, nullptr));
  int* data = zeros(512);
  auto result = [&](int* address) {
    return encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, address, sizes, strides, box, steps, {}, {}, {}, {});
  };
  EXPECT(result(data) == CUDA_SUCCESS && result(data + 1) == CUDA_ERROR_INVALID_VALUE);
}

void timed() {
  int* data = zeros(1 << 15);
  cudaEvent_t start, stop;
  float ms;
  OK(cudaEventCreate(&start));
  OK(cudaEventCreate(&stop));
  add<<<1, 32>>>(data, 1);
  OK(cudaEventRecord(start));
  twice<<<128, 256>>>(data);
  OK(cudaEventRecord(stop));
  OK(cudaEventSynchronize(stop));
  OK(cudaEventElapsedTime(&ms, start, stop));
  printf("%.1f\n", ms * 1e6);
}

void printing() {
  puts("before");
  greet<<<1, 1>>>(1);
  puts("meanwhile");
  OK(cudaDeviceSynchronize());
  puts("after");
  exit(7);
}

void out_of_bounds() {
  int* data = zeros(40);
  twice<<<1, 32>>>(data);
  add<<<2, 32>>>(data, 1);
  OK(cudaGetLastError());
  EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress);
  EXPECT(cudaMalloc(&data, 4) == cudaErrorIllegalAddress && cudaGetLastError() == cudaErrorIllegalAddress);
  OK(cudaDeviceReset());
  insist<<<1, 1>>>(2);
  EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
}

// Each finishes one launch before it comes to its end.
void endless() {
  int* data = zeros(32);
  add<<<1, 32>>>(data, 0);
  OK(cudaDeviceSynchronize());
  puts("started");
  fflush(stdout);
  count_up<<<1, 1>>>((unsigned long long*)data);
}
void idle() { add<<<1, 32>>>(zeros(32), 0), puts("started"), fflush(stdout), pause(); }
void deadlock() { add<<<1, 32>>>(zeros(32), 0), spin<<<1, 1>>>(zeros(1)); }
void unsupported() { add<<<1, 32>>>(zeros(32), 0), printf("kept"), cudaIpcGetMemHandle(nullptr, nullptr); }
void crash() { add<<<1, 32>>>(zeros(32), 0), abort(); }
void forked() {
  int* data = zeros(32);
  if (fork() == 0) exit(0);
  wait(nullptr), add<<<1, 32>>>(data, 0);
  if (fork() == 0) exit(cudaDeviceSynchronize());
  wait(nullptr);
}
void timer() { read_clock<<<1, 1>>>((long long*)zeros(2)); }

int main(int, char** argv) {
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), 0;
  CASE(device) CASE(memory) CASE(textures) CASE(refusals) CASE(streams) CASE(graphs) CASE(tensor_map)
  CASE(timed) CASE(printing) CASE(out_of_bounds) CASE(endless) CASE(idle) CASE(deadlock) CASE(unsupported)
  CASE(crash) CASE(forked) CASE(timer)
  return 2;
}
