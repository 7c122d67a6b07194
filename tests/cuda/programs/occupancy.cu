// Occupancy and registers on an AMD GPU, which come from the compiled code.

#include <cooperative_groups.h>

#include "runtime.h"

__global__ void saxpy(float a, const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] += a * x[i];
}

// Keeps that many values live at once.
template <int COUNT>
__global__ void hoard(volatile int* cells) {
  int values[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; i++) values[i] = cells[threadIdx.x + i];
#pragma unroll
  for (int i = 0; i < COUNT; i++) cells[threadIdx.x + i] = values[COUNT - 1 - i];
}

__global__ void tile(float* cells) {
  __shared__ float shared[6 * 1024];
  shared[threadIdx.x] = cells[threadIdx.x];
  __syncthreads();
  cells[threadIdx.x] = shared[int(cells[0])];
}

__global__ void rows(float* cells) { cells[threadIdx.y * 32 + threadIdx.x]++; }

__global__ void meet(int* count) {
  bool leads = threadIdx.x + threadIdx.y == 0;
  if (leads) atomicAdd(count, 1);
  cooperative_groups::this_grid().sync();
  if (leads && atomicAdd(count, 0) != gridDim.x) __trap();
}

static int attribute(cudaDeviceAttr which) {
  int value;
  OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

template <class Kernel>
int blocks_of(Kernel kernel, int threads, size_t shared = 0) {
  int blocks;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared));
  return blocks;
}

template <class Kernel>
cudaFuncAttributes attributes_of(Kernel kernel) {
  cudaFuncAttributes attributes;
  OK(cudaFuncGetAttributes(&attributes, kernel));
  return attributes;
}

// How many variants of kernels an action compiles or takes from the cache.
template <class Action>
int compiled_by(Action action) {
  std::string log = check::capture(stderr, action);
  int count = 0;
  for (size_t at = 0; (at = log.find(" block ", at + 1)) != log.npos;) count++;
  return count;
}

static void start_logging() {
  check::only_on_anywarp("it reads anywarp's log");
  setenv("ANYWARP_LOG", "info", 1);
  check::capture(stderr, [] { OK(cudaFree(nullptr)); });
}

TEST(saxpy_fills_a_multiprocessor) {
  EQUAL(256 * blocks_of(saxpy, 256), attribute(cudaDevAttrMaxThreadsPerMultiProcessor));
}

TEST(registers_and_shared_memory_limit_it) {
  int all = attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / 256, blocks = blocks_of(hoard<150>, 256);
  CHECK(1 <= blocks && blocks < all);
  CHECK(attributes_of(hoard<150>).numRegs >= 150);
  int shared = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  EQUAL(blocks_of(tile, 256), shared / (24 * 1024));
  EQUAL(blocks_of(tile, 256, 8 * 1024), shared / (32 * 1024));
}

TEST(spills_show_as_local_memory) {
  EQUAL(attributes_of(hoard<300>).localSizeBytes, 0u);
  EQUAL(blocks_of(hoard<300>, 1024), 1);
  CHECK(attributes_of(hoard<300>).localSizeBytes >= 4 * (300 - 256));
}

TEST(a_query_compiles_what_the_launch_needs_and_no_more) {
  start_logging();
  float* cells;
  OK(cudaMalloc(&cells, 1024));
  EQUAL(compiled_by([] { attributes_of(saxpy); }), 0);
  EQUAL(compiled_by([] { blocks_of(saxpy, 256), blocks_of(rows, 128); }), 2);
  auto launch = [&] {
    saxpy<<<1, 256>>>(1, cells, cells);
    rows<<<1, dim3(32, 4)>>>(cells);
  };
  EQUAL(compiled_by(launch), 0);
  OK(cudaDeviceSynchronize());
}

TEST(a_search_compiles_a_few_sizes) {
  start_logging();
  int grid, threads, count = attribute(cudaDevAttrMultiProcessorCount);
  EQUAL(compiled_by([&] { OK(cudaOccupancyMaxPotentialBlockSize(&grid, &threads, saxpy)); }), 1);
  EQUAL(grid * threads, count * attribute(cudaDevAttrMaxThreadsPerMultiProcessor));
  CHECK(compiled_by([&] { OK(cudaOccupancyMaxPotentialBlockSize(&grid, &threads, hoard<100>)); }) <= 4);
  compiled_by([&] { CHECK(grid <= count * blocks_of(hoard<100>, threads)); });
}

TEST(a_cooperative_grid_fills_the_gpu) {
  int blocks = blocks_of(meet, 256), grid = blocks * attribute(cudaDevAttrMultiProcessorCount);
  CHECK(2 * 256 * blocks >= attribute(cudaDevAttrMaxThreadsPerMultiProcessor));
  for (dim3 block : {dim3(256), dim3(16, 16)}) {
    Buffer<int> count(1);
    void* arguments[] = {&count.data};
    OK(cudaLaunchCooperativeKernel(meet, grid, block, arguments));
    EQUAL(count.read(), {grid});
    STATUS(cudaLaunchCooperativeKernel(meet, grid + 1, block, arguments),
           cudaErrorCooperativeLaunchTooLarge);
    cudaGetLastError();
  }
}
