// Kernels that touch unmapped memory on a GPU, which its driver then stops for good.

#include <cublas_v2.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "processes.h"
#include "runtime.h"

__global__ void write_to(int* place) { *place = 7; }

__global__ void write_when_told(int* place, volatile int* flag) {
  while (!*flag) {}
  *place = 7;
}

static void check_is_sticky(void* memory) {
  void* other;
  STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  STATUS(cudaMalloc(&other, 4), cudaErrorIllegalAddress);
  STATUS(cudaMemset(memory, 0, 4), cudaErrorIllegalAddress);
  STATUS(cudaFree(memory), cudaErrorIllegalAddress);
}

// HIP 7 leaves the fault to ROCr, which aborts, if the process may dump core.
static void allow_core_dumps(bool allowed) {
  rlimit limit;
  OK(getrlimit(RLIMIT_CORE, &limit));
  limit.rlim_cur = allowed ? limit.rlim_max : 0;
  OK(setrlimit(RLIMIT_CORE, &limit));
}

template <class Wait>
static void check_ends(Wait wait, int* place = (int*)0x5000) {
  int* memory;
  OK(cudaMalloc(&memory, 4));
  // The launch may already have the error, and the simulator has a line of its own.
  check::context = check::capture(stderr, [&] { write_to<<<1, 1>>>(place); });
  check::context += STATUS(wait(memory), cudaErrorIllegalAddress);
  CHECK(check::context.find("stopped: it accessed an illegal address") != std::string::npos);
  check_is_sticky(memory);
}

TEST(a_synchronisation_reports_it) {
  allow_core_dumps(false);
  check_ends([](int*) { return cudaDeviceSynchronize(); });
}

TEST(it_is_reported_though_core_may_be_dumped) {
  allow_core_dumps(true);
  check_ends([](int*) { return cudaStreamSynchronize(0); });
}

TEST(a_copy_reports_it) {
  allow_core_dumps(false);
  int value;
  check_ends([&](int* memory) { return cudaMemcpy(&value, memory, 4, cudaMemcpyDefault); });
}

TEST(freeing_reports_it) {
  allow_core_dumps(false);
  check_ends([](int* memory) { return cudaFree(memory); });
}

TEST(an_address_beyond_the_page_tables) {
  allow_core_dumps(false);
  check_ends([](int*) { return cudaDeviceSynchronize(); }, (int*)0xdeadbeefdeadbee0);
}

TEST(it_ends_the_waits_of_every_thread) {
  allow_core_dumps(false);
  volatile int* flag = pinned<int>(1);
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  write_when_told<<<1, 1, 0, first>>>(nullptr, flag);
  OK(cudaEventRecord(event, first));
  OK(cudaStreamWaitEvent(second, event));
  OK(cudaLaunchHostFunc(second, [](void*) {}, nullptr));
  std::thread waiters[] = {
      std::thread([&] { STATUS(cudaEventSynchronize(event), cudaErrorIllegalAddress); }),
      std::thread([&] { STATUS(cudaStreamSynchronize(second), cudaErrorIllegalAddress); }),
  };
  usleep(50'000);
  *flag = 1;
  for (auto& waiter : waiters) waiter.join();
}

TEST(a_reset_does_not_end_it) {
  allow_core_dumps(false);
  check_ends([](int*) { return cudaDeviceSynchronize(); });
  cudaDeviceReset();
  void* memory;
  STATUS(cudaMalloc(&memory, 4), cudaErrorIllegalAddress);
}

TEST(a_program_that_never_asks_still_exits) {
  allow_core_dumps(false);
  write_to<<<1, 1>>>(nullptr);
}

// HIP 6 waits for room in its queue, which never comes.
TEST(a_thread_that_is_caught_in_hip_does_not_hang) {
  pid_t child = in_child([] {
    allow_core_dumps(false);
    alarm(60);
    volatile int* flag = pinned<int>(2);
    write_when_told<<<1, 1>>>(nullptr, flag);
    static std::atomic<int> launched;
    std::thread launcher([&] {
      for (; cudaGetLastError() == cudaSuccess; launched++) write_to<<<1, 1>>>((int*)flag + 1);
    });
    for (int seen = 0; !seen || seen != launched; usleep(200'000)) seen = launched;
    *flag = 1;
    launcher.join();
  });
  int outcome = outcome_of(child);
  CHECK(outcome == 0 || outcome == 128 + SIGABRT);
}

// A library's kernels are unregistered at exit, for which HIP waits for every stream.
TEST(a_program_that_has_used_cublas_exits_with_its_own_status) {
  pid_t child = in_child([] {
    allow_core_dumps(true);
    alarm(60);
    cublasHandle_t handle;
    OK(cublasCreate(&handle));
    Buffer<float> values(std::vector<float>{2, 3, 0});
    const float one = 1;
    OK(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, values, 1, values + 1, 1, &one, values + 2, 1));
    EQUAL(values.read(), {2, 3, 6});
    write_to<<<1, 1>>>(nullptr);
    STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    std::exit(9);
  });
  EQUAL(outcome_of(child), 9);
}
