// Where managed memory lies while kernels use it, on a simulated GPU.

#include <cublas_v2.h>
#include <cuda.h>

#include "gpusim.h"
#include "runtime.h"

using gpusim::HOST;

constexpr size_t MiB = 1 << 20, INTS = MiB / sizeof(int);
constexpr cudaMemLocation THE_GPU{cudaMemLocationTypeDevice, 0}, THE_HOST{cudaMemLocationTypeHost};

__managed__ int counter;

__global__ void count(int* cell) { atomicAdd(cell ? cell : &counter, 1); }
__global__ void count_through(int** pointer) { atomicAdd(*pointer, 1); }

static int* managed(size_t bytes) {
  int* data;
  OK(cudaMallocManaged(&data, bytes));
  return data;
}

// Where a kernel finds the cell. Atomics there must not depend on the bus.
static int place_of(int* cell, cudaStream_t stream = 0) {
  gpusim::watch();
  count<<<1, 32, 0, stream>>>(cell);
  OK(cudaStreamSynchronize(stream));
  CHECK(!gpusim::visit(cell).is_coherent);
  return gpusim::visit(cell).owner;
}

TEST(it_returns_after_the_host_has_touched_it) {
  int *data = managed(8 * MiB), *last = data + 8 * INTS - 1;
  *data = *last = 0;
  for (int round = 1; round <= 6; round++) {
    EQUAL(place_of(data), 0);
    EQUAL(place_of(last), 0);
    EQUAL(*last, 32 * round);
  }
  EQUAL(*data, 32 * 6);
}

TEST(it_moves_though_no_argument_names_it) {
  int* data = managed(4 * MiB);
  Buffer<int*> pointer(std::vector{data});
  for (int round = 0; round < 2; round++) {
    *data = 5;
    gpusim::watch();
    count_through<<<1, 1>>>(pointer);
    OK(cudaDeviceSynchronize());
    EQUAL(gpusim::visit(data).owner, 0);
    EQUAL(*data, 6);
  }
}

TEST(variables_and_pools_move_too) {
  counter = 1;
  EQUAL(place_of(&counter), 0);
  count<<<1, 2>>>(nullptr);
  OK(cudaDeviceSynchronize());
  EQUAL(counter, 35);

  cudaMemPool_t pool;
  cudaMemLocation location = THE_GPU;
  int* data;
  OK(cudaMemGetDefaultMemPool(&pool, &location, cudaMemAllocationTypeManaged));
  OK(cudaMallocFromPoolAsync(&data, 1000, pool, 0));
  OK(cudaStreamSynchronize(0));
  *data = 1;
  EQUAL(place_of(data), 0);
  EQUAL(*data, 33);
}

TEST(a_product_finds_it_on_the_gpu) {
  float *a = (float*)managed(4), one = 1;
  Buffer<float> c(1);
  cublasHandle_t blas;
  OK(cublasCreate(&blas));
  *a = 3;
  gpusim::watch();
  OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, a, 1, a, 1, &one, c, 1));
  EQUAL(c.read(), {9.f});
  EQUAL(gpusim::visit(a).owner, 0);
}

TEST(a_launch_moves_only_what_the_host_has_touched) {
  auto all = generate(100, [](int) { return managed(4096); });
  EQUAL(place_of(all[0]), 0);
  uint64_t before = gpusim::prefetches();
  for (int i = 1; i < 5; i++) EQUAL(place_of(all[i]), 0);
  EQUAL(gpusim::prefetches(), before);
  *all[50] = 1;
  EQUAL(place_of(all[50]), 0);
  EQUAL(gpusim::prefetches(), before + 1);

  // More than the driver's log holds.
  for (int* each : all) *each = 2;
  EQUAL(place_of(all[0]), 0);
  before = gpusim::prefetches();
  EQUAL(place_of(all[99]), 0);
  EQUAL(gpusim::prefetches(), before);
}

TEST(a_small_result_that_the_host_keeps_reading_stays_there) {
  int *result = managed(4), *data = managed(4096);
  *result = 0;
  for (int round = 1; round <= 5; round++) {
    EQUAL(place_of(result), round <= 3 ? 0 : HOST);
    EQUAL(*result, 32 * round);
  }
  uint64_t before = gpusim::prefetches();
  EQUAL(place_of(result), HOST);
  EQUAL(place_of(data), 0);
  EQUAL(gpusim::prefetches(), before);
}

TEST(what_has_no_room_stays_on_the_host) {
  size_t free, total;
  void* filler;
  int* small = managed(4096);
  EQUAL(place_of(small), 0);
  OK(cudaMemGetInfo(&free, &total));
  OK(cudaMalloc(&filler, free - 64 * MiB));
  int *first = managed(40 * MiB), *second = managed(40 * MiB);
  EQUAL(place_of(first), 0);
  EQUAL(place_of(second), HOST);
  OK(cudaFree(first));
  EQUAL(place_of(managed(40 * MiB)), 0);
}

TEST(advice_keeps_it_on_the_host) {
  int* data = managed(2 * 4096);
  OK(cudaMemAdvise(data, 4096, cudaMemAdviseSetPreferredLocation, THE_HOST));
  EQUAL(place_of(data), HOST);
  EQUAL(place_of(data + 1024), 0);
  OK(cudaMemAdvise(data, 4096, cudaMemAdviseUnsetPreferredLocation, THE_HOST));
  EQUAL(place_of(data), 0);
}

TEST(a_word_that_a_stream_waits_for_is_coherent) {
  volatile int* word = managed(4096);
  *word = 0;
  EQUAL(place_of((int*)word), 0);
  gpusim::watch();
  OK(cuStreamWaitValue32(0, CUdeviceptr(word), 77, CU_STREAM_WAIT_VALUE_EQ));
  *word = 77;
  OK(cudaDeviceSynchronize());
  gpusim::Visit visit = gpusim::visit((int*)word);
  CHECK(visit.owner == HOST && visit.is_coherent);
}

TEST(a_prefetch_runs_in_stream_order) {
  // By this advice no launch moves it.
  int* data = managed(4096);
  OK(cudaMemAdvise(data, 4096, cudaMemAdviseSetPreferredLocation, THE_HOST));
  cudaStream_t stream = new_stream();
  *data = 0;
  EQUAL(place_of(data), HOST);
  for (int place : {0, HOST}) {
    uint64_t before = gpusim::prefetches();
    Gate gate(stream);
    OK(cudaMemPrefetchAsync(data, 4096, place == HOST ? THE_HOST : THE_GPU, 0, stream));
    EQUAL(gpusim::prefetches(), before);
    gate.open();
    EQUAL(place_of(data, stream), place);
  }
  EQUAL(*data, 96);
}

TEST(it_returns_after_a_host_function_or_a_prefetch_in_the_same_stream) {
  int* data = managed(4 * MiB);
  cudaStream_t stream = new_stream();
  EQUAL(place_of(data, stream), 0);
  for (bool prefetches : {false, true}) {
    Gate gate(stream);
    if (prefetches) OK(cudaMemPrefetchAsync(data, 4096, THE_HOST, 0, stream));
    else OK(cudaLaunchHostFunc(stream, [](void* data) { *(int*)data = 100; }, data));
    count<<<1, 1, 0, stream>>>(data);
    gpusim::watch();
    gate.open();
    OK(cudaStreamSynchronize(stream));
    EQUAL(gpusim::visit(data).owner, 0);
  }
  EQUAL(*data, 102);
}

TEST(a_launch_does_not_wait_for_another_streams_host_function) {
  cudaStream_t held = new_stream(cudaStreamNonBlocking), free = new_stream(cudaStreamNonBlocking);
  int* data = managed(4096);
  place_of(data, free);
  Gate gate(held);
  *data = 0;
  gpusim::watch();
  count<<<1, 1, 0, free>>>(data);
  gate.open();
  OK(cudaDeviceSynchronize());
  EQUAL(gpusim::visit(data).owner, 0);
}

// The harness gives these a machine of their own.

TEST(beside_an_idle_gpu_it_moves_and_with_two_in_use_it_stays) {
  int count;
  OK(cudaGetDeviceCount(&count));
  EQUAL(count, 2);
  int* data = managed(4096);
  *data = 0;
  EQUAL(place_of(data), 0);
  OK(cudaSetDevice(1));
  EQUAL(place_of(data), HOST);
  EQUAL(place_of(managed(4096)), HOST);
  OK(cudaMemPrefetchAsync(data, 4096, THE_GPU, 0, 0));
  OK(cudaDeviceSynchronize());
  OK(cudaSetDevice(0));
  EQUAL(place_of(data), HOST);
  EQUAL(*data, 96);
}

TEST(without_hmm_its_atomics_still_stay_off_the_bus) {
  int* data = managed(4096);
  *data = 0;
  OK(cudaMemPrefetchAsync(data, 4096, THE_GPU, 0, 0));
  EQUAL(place_of(data), HOST);
  EQUAL(*data, 32);
  OK(cudaFree(data));
}
