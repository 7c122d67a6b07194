// How the CPU device shares its workers among blocks and streams.
#include <dlfcn.h>
#include <sched.h>

#include "runtime.h"

static void with_workers(const char* count) {
  check::only_on_the_cpu("it is about the CPU device's workers");
  setenv("ANYWARP_CPU_THREADS", count, 1);
}

// Rounds of a barrier over the grid, between which each block takes its neighbour's value. A block
// that `COUNTS` its polls never looks idle.
template <bool COUNTS>
__global__ void rotate(int* values, int rounds, unsigned* arrived, unsigned* polls) {
  __shared__ int taken;
  unsigned phase = 0, count = 0;
  auto meet = [&] {
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      atomicAdd(arrived, 1);
      for (phase += gridDim.x; *(volatile unsigned*)arrived < phase;) count += COUNTS;
    }
    __syncthreads();
  };
  for (int round = 0; round < rounds; round++) {
    if (threadIdx.x == 1) taken = ((volatile int*)values)[(blockIdx.x + 1) % gridDim.x];
    meet();
    if (threadIdx.x == blockDim.x - 1) values[blockIdx.x] = taken;
    meet();
  }
  atomicAdd(polls, count);
}

template <bool COUNTS>
void check_rotation(int blocks, int threads) {
  Buffer<int> values(generate(blocks, [](int block) { return block; }));
  Buffer<unsigned> arrived(1), polls(1);
  rotate<COUNTS><<<blocks, threads>>>(values, 5, arrived, polls);
  EQUAL(values.read(), generate(blocks, [&](int block) { return (block + 5) % blocks; }));
}

TEST(a_gpus_worth_of_blocks_meets_on_one_worker) {
  with_workers("1");
  check_rotation<false>(1024, 64);
  check_rotation<false>(128, 1024);
  check_rotation<true>(128, 64);
}

TEST(a_gpus_worth_of_blocks_meets_on_several_workers) {
  with_workers("5");
  check_rotation<false>(1000, 64);
  check_rotation<true>(200, 64);
}

// Each block needs the mark of one that comes a little later, in a grid that no device holds.
__global__ void look_ahead(volatile int* marks, int distance, int* out) {
  marks[blockIdx.x] = blockIdx.x + 1;
  int later = min(blockIdx.x + distance, gridDim.x - 1);
  while (!(out[blockIdx.x] = marks[later])) {
  }
}

TEST(blocks_wait_for_near_ones_in_a_large_grid) {
  with_workers("2");
  Buffer<int> marks(20000), out(20000);
  look_ahead<<<20000, 1>>>(marks, 100, out);
  EQUAL(out.read(), generate(20000, [](int block) { return std::min(block + 101, 20000); }));
}

__global__ void count_polls(volatile int* flag, unsigned* polls) {
  unsigned count = 0;
  while (!*flag) count++;
  *polls = count;
}

TEST(a_stall_that_may_be_work_gets_a_line_and_goes_on) {
  with_workers("1");
  setenv("ANYWARP_STALL_SECONDS", "0.1", 1);
  volatile int* flag = pinned<int>(2);
  std::string said = check::capture(stderr, [&] {
    count_polls<<<2000, 1>>>(flag, (unsigned*)flag + 1);
    while (lseek(STDERR_FILENO, 0, SEEK_END) == 0) usleep(1000);
    *flag = 1;
    OK(cudaDeviceSynchronize());
  });
  check::one_line(HERE("the stall"), said, {"count_polls", "later block"});
}

__global__ void put(int* to, int round) { to[blockIdx.x * blockDim.x + threadIdx.x] = round; }
__global__ void get(const int* from, int round, int* stale) { *stale += *from != round; }

// LightGBM 4.6 reads on one stream what it has just written on another, with no event.
TEST(streams_start_in_the_order_of_submission) {
  with_workers("2");
  Buffer<int> first(5120), second(5120), stale(1);
  cudaStream_t writer = new_stream(), reader = new_stream(), relay = new_stream();
  cudaEvent_t written;
  OK(cudaEventCreateWithFlags(&written, cudaEventDisableTiming));
  for (int round = 1; round <= 1000; round++) {
    put<<<10, 512, 0, writer>>>(first, round);
    OK(cudaEventRecord(written, writer));
    OK(cudaStreamWaitEvent(relay, written));
    put<<<5, 1024, 0, round % 2 ? writer : relay>>>(second, round);
    get<<<1, 1, 0, reader>>>(first, round, stale);
    get<<<1, 1, 0, reader>>>(second + 5119, round, stale);
    OK(cudaDeviceSynchronize());
  }
  EQUAL(stale.read()[0], 0);
}

__global__ void spin_for(long long nanoseconds, volatile int* ended) {
  for (long long start = clock64(); clock64() - start < nanoseconds;) {
  }
  *ended = 1;
}

TEST(a_long_kernel_holds_other_streams_back_only_briefly) {
  with_workers("2");
  volatile int* flags = pinned<int>(2);
  cudaStream_t quick = new_stream();
  put<<<1, 1>>>((int*)flags, 0);
  // Neither polls, and they last longer than the test may.
  for (int blocks : {1, 2}) {
    spin_for<<<blocks, 1, 0, new_stream()>>>(1000'000'000'000, flags);
    put<<<1, 1, 0, quick>>>((int*)flags + 1, blocks);
    OK(cudaStreamSynchronize(quick));
    EQUAL(flags[0] * 10 + flags[1], blocks);
  }
}

TEST(openmp_binding_leaves_the_device_all_cores) {
  check::only_on_the_cpu("it is about the CPU device's workers");
  cpu_set_t all, own;
  CHECK(sched_getaffinity(0, sizeof all, &all) == 0);
  if (CPU_COUNT(&all) < 2) check::skip("it needs two cores");
  int pipe_ends[2], expected = 0, multiprocessors;
  CHECK(pipe(pipe_ends) == 0);
  if (fork() == 0) {
    OK(cudaDeviceGetAttribute(&expected, cudaDevAttrMultiProcessorCount, 0));
    _exit(write(pipe_ends[1], &expected, sizeof expected) < 0);
  }
  CHECK(read(pipe_ends[0], &expected, sizeof expected) == sizeof expected);

  setenv("OMP_PROC_BIND", "true", 1);
  CHECK(dlopen("libgomp.so.1", RTLD_NOW) != nullptr);
  OK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  EQUAL(multiprocessors, expected);
  // A host function runs on one of the device's threads.
  auto ask = [](void* set) { sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t*)set); };
  OK(cudaLaunchHostFunc(0, ask, &own));
  OK(cudaDeviceSynchronize());
  CHECK(CPU_EQUAL(&own, &all));
  ask(&own);
  EQUAL(CPU_COUNT(&own), 1);
}
