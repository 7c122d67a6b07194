// Where a GPU has less than programs ask for, or does things in another way than the CPU.

#include "runtime.h"

constexpr int LARGE_BYTES = 99 * 1024;

static int attribute(cudaDeviceAttr which) {
  int value;
  OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

// Each block fills its shared memory, and then sums what other threads wrote.
__global__ void sum_shared(unsigned* sums, int words) {
  __shared__ unsigned total;
  extern __shared__ unsigned cells[];
  unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z), sum = 0;
  if (threadIdx.x == 0) total = 0;
  for (int i = threadIdx.x; i < words; i += blockDim.x) cells[i] = (block + 1) * i;
  int threads = __syncthreads_count(true);
  for (int i = words - 1 - threadIdx.x; i >= 0; i -= threads) sum += cells[i];
  atomicAdd(&total, sum);
  __syncthreads();
  if (threadIdx.x == 0) sums[block] += total;
}

// Launches on two streams at once, and returns what was said on standard error.
static std::string check_sums(dim3 grid, int bytes) {
  unsigned blocks = grid.x * grid.y * grid.z, words = bytes / 4;
  Buffer<unsigned> first(blocks), second(blocks);
  OK(cudaFuncSetAttribute(sum_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  int resident;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, sum_shared, 96, bytes));
  CHECK(resident >= 1);
  std::string said = check::capture(stderr, [&] {
    sum_shared<<<grid, 96, bytes, new_stream()>>>(first, words);
    sum_shared<<<grid, 96, bytes, new_stream()>>>(second, words);
  });
  check::context = said;
  auto expected = generate(blocks, [&](int block) { return (block + 1) * (words * (words - 1) / 2); });
  EQUAL(first.read(), expected);
  EQUAL(second.read(), expected);
  return said;
}

TEST(more_shared_memory_than_the_device_reports) {
  check::only_on_anywarp("NVIDIA's driver refuses more than it reports");
  bool fits = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) >= LARGE_BYTES;
  std::string said = check_sums({3, 2, 3}, LARGE_BYTES - 16);
  if (fits) EQUAL(said, std::string());
  else check::one_line(HERE("the notice"), said, {"sum_shared", "global memory"});
  EQUAL(check_sums({19, 1, 1}, LARGE_BYTES - 16), std::string());
  EQUAL(check_sums({2, 2, 1}, 4096), std::string());
  STATUS(cudaFuncSetAttribute(sum_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE_BYTES),
         cudaErrorInvalidValue);
}

TEST(all_the_shared_memory_that_the_device_reports) {
  cudaFuncAttributes kernel;
  OK(cudaFuncGetAttributes(&kernel, sum_shared));
  int bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - kernel.sharedSizeBytes;
  check_sums({2, 1, 1}, bytes / 16 * 16);
}

TEST(occupancy_stays_within_the_devices_limits) {
  for (int threads : {1, 32, 256, 1024}) {
    for (int bytes : {0, 20000, 48000}) {
      int blocks;
      OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, sum_shared, threads, bytes));
      CHECK(blocks >= 1 && blocks <= attribute(cudaDevAttrMaxBlocksPerMultiprocessor));
      CHECK(blocks * threads <= attribute(cudaDevAttrMaxThreadsPerMultiProcessor));
      CHECK(blocks * bytes <= attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor));
    }
  }
}

constexpr size_t LINE_BYTES = 4000;

__global__ void repeat(const char* line) { printf("%s\n", line); }

// Has `lines` threads print a long line each. Returns how many arrive, all of them whole.
static size_t print_lines(int lines, std::string& said) {
  auto letters = generate(LINE_BYTES, [](int i) { return char(i + 1 < LINE_BYTES ? 'a' + i % 23 : 0); });
  Buffer<char> line(letters);
  std::string printed, expected;
  said = check::capture(stderr, [&] {
    printed = check::capture(stdout, [&] {
      repeat<<<lines / 32, 32>>>(line);
      OK(cudaDeviceSynchronize());
    });
  });
  while (expected.size() < printed.size()) expected += letters.data() + std::string("\n");
  CHECK(printed == expected);
  return printed.size() / LINE_BYTES;
}

TEST(printed_text_is_never_lost_in_silence) {
  check::only_on_anywarp("NVIDIA's driver overwrites old text");
  std::string said;
  if (print_lines(1088, said) == 1088) EQUAL(said, std::string());
  else check::one_line(HERE("the notice"), said, {"lost", "cudaLimitPrintfFifoSize"});
  // There is room again, across the end of a ring.
  EQUAL(print_lines(32, said), size_t(32));
  EQUAL(said, std::string());
}

TEST(the_limit_on_printed_text_can_be_raised) {
  std::string said;
  OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 8 << 20));
  EQUAL(print_lines(1088, said), size_t(1088));
}

__global__ void say(int number) { printf("%d", number); }

TEST(printed_text_follows_the_order_between_streams) {
  cudaStream_t streams[] = {new_stream(), 0, new_stream(), 0};
  std::string printed = check::capture(stdout, [&] {
    say<<<1, 1>>>(0);
    Gate gate(0);
    for (int number = 1; number < 8; number++) say<<<1, 1, 0, streams[(number - 1) % 4]>>>(number);
    gate.open();
    OK(cudaDeviceSynchronize());
  });
  EQUAL(printed, std::string("01234567"));
}

TEST(a_copy_from_pageable_memory_does_not_wait) {
  check::only_on_anywarp("NVIDIA's driver may wait");
  cudaStream_t stream = new_stream();
  Buffer<int> device(8);
  for (int round = 0; round < 3; round++) {
    std::vector<int> host{1, 2, round, 4, 5, 6};
    Gate gate(stream);
    OK(cudaMemcpyAsync(device, host.data(), 12, cudaMemcpyHostToDevice, stream));
    OK(cudaMemcpy2DAsync(device + 3, 12, host.data() + 1, 12, 8, 2, cudaMemcpyHostToDevice, stream));
    host.assign(6, -1);
    gate.open();
    EQUAL(device.read(), {1, 2, round, 2, round, 0, 5, 6});
  }
}

__global__ void twice(int* values) { values[threadIdx.x] *= 2; }

TEST(registered_memory_by_either_address_and_beyond_its_end) {
  int *host = (int*)aligned_alloc(4096, 8192), *mapped;
  if (!attribute(cudaDevAttrHostRegisterSupported)) {
    STATUS(cudaHostRegister(host, 4096, cudaHostRegisterMapped), cudaErrorNotSupported);
    return;
  }
  for (int i = 0; i < 2048; i++) host[i] = i;
  OK(cudaHostRegister(host, 4096, cudaHostRegisterMapped));
  OK(cudaHostGetDevicePointer(&mapped, host, 0));
  Buffer<int> device(4);
  twice<<<1, 4>>>(mapped);
  OK(cudaMemsetAsync(mapped + 2, 0, 4));
  OK(cudaMemcpy(device, mapped, 16, cudaMemcpyDefault));
  EQUAL(device.read(), {0, 2, 0, 6});
  check::only_on_anywarp("NVIDIA's driver refuses a copy that is only partly registered");
  OK(cudaMemcpy(device, host + 1022, 16, cudaMemcpyHostToDevice));
  OK(cudaMemcpy(host + 1023, device, 16, cudaMemcpyDeviceToHost));
  EQUAL(std::vector<int>(host + 1022, host + 1028), {1022, 1022, 1023, 1024, 1025, 1027});
  OK(cudaHostUnregister(host));
}

struct Table {
  int values[8000];
};

__global__ void look_up(int* out, const __grid_constant__ Table table) {
  out[threadIdx.x] = table.values[threadIdx.x * 7999];
}

TEST(each_queued_launch_keeps_its_own_large_parameters) {
  static Table table;
  Buffer<int> out(6);
  look_up<<<1, 2>>>(out, table);
  Gate gate(0);
  for (int round = 0; round < 3; round++) {
    table.values[0] = round + 1, table.values[7999] = -round - 1;
    look_up<<<1, 2>>>(out + 2 * round, table);
  }
  gate.open();
  EQUAL(out.read(), {1, -1, 2, -2, 3, -3});
}

TEST(a_long_queue_of_calls_that_nobody_waits_for) {
  cudaStream_t stream = new_stream();
  static int calls = 0;
  for (int i = 0; i < 1000; i++) OK(cudaLaunchHostFunc(stream, [](void*) { calls++; }, nullptr));
  OK(cudaStreamDestroy(stream));
  OK(cudaDeviceSynchronize());
  EQUAL(calls, 1000);
}

__global__ void wait_for_ever(volatile int* flags) {
  flags[0] = 1;
  while (!flags[1]) {}
}

__global__ void stop() { __trap(); }

TEST(a_fault_ends_another_streams_waiting_kernel) {
  check::only_on_anywarp("NVIDIA's driver may wait for the first kernel before it loads the second");
  wait_for_ever<<<1, 1, 0, new_stream()>>>(pinned<int>(2));
  stop<<<1, 1, 0, new_stream()>>>();
  REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchFailure, "stop");
}

TEST(exit_does_not_wait_for_a_waiting_kernel) {
  check::only_on_anywarp("it leaves a kernel spinning");
  volatile int* flags = pinned<int>(2);
  wait_for_ever<<<1, 1>>>(flags);
  OK(cudaGetLastError());
  while (!flags[0]) usleep(100);
}

TEST(exit_with_host_functions_and_kernels_queued) {
  int* values = pinned<int>(4);
  twice<<<1, 4>>>(values);
  for (int i = 0; i < 3; i++) {
    OK(cudaLaunchHostFunc(0, [](void*) { usleep(20000); }, nullptr));
    twice<<<1, 4>>>(values);
  }
  OK(cudaGetLastError());
}

// It is made before the driver starts, so it is destroyed after the device's own runtime.
static struct Late {
  int* memory = nullptr;
  ~Late() {
    if (!memory) return;
    for (cudaError_t status : {cudaDeviceSynchronize(), cudaMemset(memory, 0, 4), cudaFree(memory)})
      CHECK(status == cudaSuccess || status == cudaErrorCudartUnloading);
  }
} late;

TEST(a_destructor_may_call_the_runtime_at_exit) {
  OK(cudaMalloc(&late.memory, 16));
  twice<<<1, 4>>>(late.memory);
  OK(cudaGetLastError());
}

// Far more values than registers, of every width, and an array that is in local memory anyway.
struct Hoard {
  unsigned words[300];
  unsigned long long wides[50];
  unsigned short halves[40];
  bool flags[20];

  template <class T, int N>
  __host__ __device__ static void stir(T (&values)[N], unsigned with) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] = values[i] * 1000003 + (with ^ i);
  }

#pragma nv_exec_check_disable
  template <class Trade>
  __host__ __device__ unsigned long long run(unsigned thread, int rounds, Trade trade) {
    volatile unsigned char indexed[7] = {};
    unsigned long long digest = 0;
    for (int round = 0; round < rounds; round++) {
      unsigned with = trade(thread * 2654435761u + round);
      indexed[with % 7] = with >> 8;
      stir(words, with), stir(wides, with), stir(halves, with);
#pragma unroll
      for (int i = 0; i < 20; i++) flags[i] ^= words[i] >> 31;
    }
    auto add = [&](auto& values) {
#pragma unroll
      for (auto value : values) digest = digest * 31 + value;
    };
    add(words), add(wides), add(halves), add(flags);
    for (int i = 0; i < 7; i++) digest = digest * 31 + indexed[i];
    return digest;
  }
};

// The sleep makes a GPU's lanes take turns. Each value goes round 16 lanes and comes back.
__global__ void hoard(unsigned long long* out, int rounds) {
  out[threadIdx.x] = Hoard{}.run(threadIdx.x, rounds + threadIdx.x / 32, [](unsigned value) {
    __nanosleep(1);
#pragma unroll
    for (int step = 0; step < 16; step++) value = __shfl_sync(~0u, value, threadIdx.x + 1, 16);
    return value;
  });
}

TEST(hundreds_of_values_outlive_many_pauses) {
  Buffer<unsigned long long> out(64);
  hoard<<<1, 64>>>(out, 3);
  auto expected = [](int i) { return Hoard{}.run(i, 3 + i / 32, [](unsigned it) { return it; }); };
  EQUAL(out.read(), generate(64, expected));
}
