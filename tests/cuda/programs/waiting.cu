// Blocks that wait for each other: they finish, or else the program is told.
#include <chrono>

#include "runtime.h"

// Every block waits for the last.
__global__ void await_the_last(volatile int* flag) {
  if (threadIdx.x) return;
  if (blockIdx.x == gridDim.x - 1) *flag = 1;
  while (!*flag) {
  }
}

__global__ void await_nobody(volatile int* flag) {
  while (!*flag) {
  }
}

// As CUB's GridBarrier does, with no volatile access.
__global__ void await_past_the_cache(int* flag, int* out) {
  if (blockIdx.x == 0) {
    out[0] = 7;
    __threadfence();
    __stcg(flag, 1);
  } else if (threadIdx.x == 0) {
    while (__ldcg(flag) == 0) __threadfence_block();
    out[blockIdx.x] = __ldcg(out);
  }
}

__global__ void await_a_later_warp(int* flag, int* out) {
  if (threadIdx.x == blockDim.x - 1) __stcg(flag, 7);
  while (__ldcg(flag) == 0) __threadfence_block();
  out[threadIdx.x] = __ldcg(flag);
}

// A wait gives up after this many clocks, which is ten seconds or more.
constexpr long long PATIENCE = 20'000'000'000;

template <bool FENCED>
__device__ void await_value(int* flag, int value, long long start) {
  while (__ldcg(flag) != value && clock64() - start < PATIENCE) {
    if (FENCED) __threadfence_block();
  }
}

// The barrier of CUB's GridBarrier: the first block collects the others' flags, and then clears them.
template <bool FENCED>
__device__ void meet_grid(int* flags, long long start) {
  __threadfence();
  __syncthreads();
  if (blockIdx.x == 0) {
    bool has_peer = threadIdx.x > 0 && threadIdx.x < gridDim.x;
    if (has_peer) await_value<FENCED>(flags + threadIdx.x, 1, start);
    __syncthreads();
    if (has_peer) __stcg(flags + threadIdx.x, 0);
  } else if (threadIdx.x == 0) {
    __stcg(flags + blockIdx.x, 1);
    await_value<FENCED>(flags + blockIdx.x, 0, start);
  }
  __syncthreads();
}

// In each round every block takes its neighbour's pair of numbers, and adds to them.
template <bool FENCED>
__global__ void pass_round(int* flags, int2* pairs, int* in_time, int rounds) {
  long long start = clock64();
  for (int round = 0; round < rounds; round++) {
    int2 taken = __ldcg(pairs + (blockIdx.x + 1) % gridDim.x);
    meet_grid<FENCED>(flags, start);
    if (threadIdx.x == 0) __stcg(pairs + blockIdx.x, make_int2(taken.x + 1, taken.y + 100));
    meet_grid<FENCED>(flags, start);
  }
  in_time[blockIdx.x] = clock64() - start < PATIENCE;
}

// It has no fence, no atomic and no volatile access.
__global__ void await_the_host(int* cells) {
  long long start = clock64();
  __stwt(cells + 1, __ldcg(cells) + 1);
  await_value<false>(cells, 7, start);
  cells[2] = clock64() - start < PATIENCE;
}

// One warp stores and the other loads. In the code no store comes before the second load, and the
// vote shows a compiler that whole warps branch.
__global__ void hand_over(int* cell, int* out) {
  int before = *cell;
  __syncthreads();
  if (__any_sync(~0u, threadIdx.x == 0)) {
    asm volatile("bar.sync 0;" ::: "memory");
    out[threadIdx.x] = *cell - before;
  } else {
    *cell = before + 7;
    asm volatile("bar.sync 0; // Not to be merged with the other." ::: "memory");
  }
}

__global__ void read_timer(unsigned long long* time) {
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*time));
}

static void stall_for(const char* seconds) { setenv("ANYWARP_STALL_SECONDS", seconds, 1); }

static bool is_on(const char* device) {
  const char* chosen = std::getenv("ANYWARP_DEVICE");
  return chosen && !std::strcmp(chosen, device);
}

TEST(a_block_may_wait_for_a_later_one) {
  // Intel's CPU runtime holds a block for each core, and cannot set one aside.
  bool may_starve = std::getenv("ANYWARP_INTEL_TYPE");
  if (may_starve) stall_for("0.5");
  int* flag = pinned<int>(1);
  await_the_last<<<24, 32>>>(flag);
  cudaError_t status;
  std::string said = check::capture(stderr, [&] { status = cudaDeviceSynchronize(); });
  if (may_starve && status) {
    EQUAL(status, cudaErrorLaunchTimeout);
    check::one_line(HERE("the wait"), said, {"await_the_last", "later blocks cannot start"});
  } else {
    OK(status);
    EQUAL(*flag, 1);
  }
}

TEST(a_grid_that_can_never_finish_is_an_error) {
  check::only_on_anywarp("NVIDIA's GPUs spin for ever");
  // The simulated GPUs poll a thousand times more slowly than real ones.
  stall_for(is_on("amd") ? "0.0005" : "0.2");
  int* flag = pinned<int>(1);
  // Nothing may set the flag, in whatever order the blocks start.
  await_nobody<<<100000, 32>>>(flag);
  REFUSED(cudaDeviceSynchronize(), cudaErrorLaunchTimeout, "await_nobody", "ANYWARP_STALL_SECONDS");
}

TEST(blocks_that_have_all_started_may_wait_for_the_host) {
  stall_for("0.0005");
  volatile int* flag = pinned<int>(1);
  await_nobody<<<1, 32>>>(flag);
  usleep(300000);
  *flag = 1;
  OK(cudaDeviceSynchronize());
}

TEST(a_fenced_loop_may_poll_past_the_cache) {
  Buffer<int> flag(1), out(8), warp_flag(1), warp_out(96);
  await_past_the_cache<<<8, 1>>>(flag, out);
  EQUAL(out.read(), std::vector<int>(8, 7));
  await_a_later_warp<<<1, 96>>>(warp_flag, warp_out);
  EQUAL(warp_out.read(), std::vector<int>(96, 7));
}

TEST(a_barrier_over_the_grid_may_poll_with_ld_cg) {
  // Intel's CPU runtime need not hold a second block.
  int blocks = std::getenv("ANYWARP_INTEL_TYPE") ? 1 : 6, rounds = 3;
  for (auto kernel : {pass_round<true>, pass_round<false>}) {
    Buffer<int> flags(blocks), in_time(blocks);
    Buffer<int> pairs(generate(2 * blocks, [](int i) { return 1000 * (i / 2); }));
    kernel<<<blocks, 64>>>(flags, (int2*)pairs.data, in_time, rounds);
    EQUAL(in_time.read(), std::vector<int>(blocks, 1));
    EQUAL(pairs.read(), generate(2 * blocks, [&](int i) {
            return 1000 * ((i / 2 + rounds) % blocks) + rounds * (i % 2 ? 100 : 1);
          }));
  }
}

TEST(a_loop_without_a_fence_may_poll_with_ld_cg) {
  volatile int* cells = pinned<int>(3);
  await_the_host<<<1, 1>>>((int*)cells);
  while (!cells[1] && cudaStreamQuery(0) == cudaErrorNotReady) usleep(1000);
  // The loop gets time to read the old value.
  usleep(50000);
  cells[0] = 7;
  OK(cudaDeviceSynchronize());
  EQUAL(int(cells[2]), 1);
}

TEST(a_barrier_shows_another_warps_store_at_an_address_that_all_lanes_share) {
  Buffer<int> cell(1), out(32);
  hand_over<<<1, 64>>>(cell, out);
  EQUAL(out.read(), std::vector<int>(32, 7));
}

// However busy the machine is, two readings lie at least the pause and at most the whole apart.
TEST(the_global_timer_counts_nanoseconds) {
  if (is_on("intel")) check::skip("Intel's GPUs have only a count of cycles");
  auto* times = pinned<unsigned long long>(2);
  read_timer<<<1, 1>>>(times);
  OK(cudaDeviceSynchronize());
  auto start = std::chrono::steady_clock::now();
  for (int reading = 0; reading < 2; reading++) {
    usleep(300000 * reading);
    read_timer<<<1, 1>>>(times + reading);
    OK(cudaDeviceSynchronize());
  }
  std::chrono::duration<double, std::nano> whole = std::chrono::steady_clock::now() - start;
  double counted = times[1] - times[0];
  CHECK(counted > 0.9 * 300e6 && counted < 1.1 * whole.count());
}
