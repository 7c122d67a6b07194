// Blocks that wait for each other: they finish, or else the program is told.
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
