// Kernels that fault on the CPU device, in a program with signal handlers of its own.

#include <setjmp.h>
#include <sys/resource.h>

#include <thread>

#include "processes.h"
#include "runtime.h"

__global__ void write_to(int* place, size_t stride) {
  place[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = 7;
}

// The barrier in divergent code puts the device's scheduler between the kernel and its caller.
__global__ void write_while_others_wait(int* place) {
  if (threadIdx.x % 2) {
    asm volatile("barrier.sync 0;");
    *place = 1;
  } else {
    asm volatile("barrier.sync 0; // apart");
    atomicAdd(place, 2);
  }
}

__global__ void print(const char* text) { printf("%s", text); }

__device__ __noinline__ int descend(int depth, volatile int* above) {
  volatile int own[8] = {depth};
  return depth == 0 ? *above : descend(depth - 1, own) + own[0];
}

__global__ void recurse(int* out, int depth) { *out = descend(depth, out); }

static void on_the_cpu() { check::only_on_the_cpu("a GPU's driver decides what such a fault does"); }

static void check_works() {
  Buffer<int> values(64);
  write_to<<<2, 32>>>(values, 1);
  EQUAL(values.read(), std::vector<int>(64, 7));
}

// The error names the kernel and stays until a reset, after which the device works.
template <class Launch>
static void check_faults(Launch launch, const char* kernel, const char* cause = "illegal address",
                         cudaError_t error = cudaErrorIllegalAddress) {
  auto run = [&] {
    launch();
    return cudaDeviceSynchronize();
  };
  REFUSED(run(), error, kernel, cause);
  void* memory;
  STATUS(cudaMalloc(&memory, 4), error);
  OK(cudaDeviceReset());
  cudaGetLastError();
  check_works();
}

static void check_null_faults() {
  check_faults([] { write_to<<<100, 64>>>(nullptr, 1); }, "write_to");
}

static int* pages(int protection, size_t bytes = 4096) {
  return (int*)mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

TEST(illegal_addresses) {
  on_the_cpu();
  check_null_faults();
  check_faults([] { write_to<<<1, 1>>>((int*)0x120, 1); }, "write_to", "0x120");
  check_faults([] { write_to<<<1, 1>>>((int*)0xdeadbeefdeadbee0, 1); }, "write_to");
  check_faults([] { write_to<<<1, 32>>>(pages(PROT_READ), 1); }, "write_to");
  check_faults([] { write_while_others_wait<<<4, 64>>>(nullptr); }, "write_while_others_wait");
  check_faults([] { print<<<1, 1>>>((char*)8); }, "print");
  // Beyond the end of a file, the signal is SIGBUS.
  int* beyond = (int*)mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
  check_faults([&] { write_to<<<1, 32>>>(beyond, 1); }, "write_to");
}

TEST(an_overrun_spares_the_programs_heap) {
  on_the_cpu();
  for (size_t bytes : {100, 100'000, 10'000'000}) {
    std::vector<int> before(bytes, 1);
    int* memory;
    OK(cudaMalloc(&memory, bytes));
    std::vector<int> after(bytes, 1);
    check_faults([&] { write_to<<<1, 1024>>>(memory, 4096); }, "write_to");
    CHECK(before == std::vector<int>(bytes, 1) && before == after);
  }
}

TEST(stack_overflow) {
  on_the_cpu();
  int* out = pinned<int>(1);
  recurse<<<1, 1>>>(out, 10);
  OK(cudaDeviceSynchronize());
  EQUAL(*out, 56);
  check_faults([&] { recurse<<<2, 40>>>(out, 1'000'000); }, "recurse", "stack overflowed",
               cudaErrorLaunchFailure);
}

template <class T>
__global__ void copy_some(const T* from, T* to, int first, int end) {
  int i = threadIdx.y * blockDim.x + threadIdx.x;
  if (i >= first && i < end) to[i] = from[i];
}

template <class T>
static void check_edges(char* page) {
  for (dim3 block : {dim3(32), dim3(16, 2)})
    for (int count = 1; count < 32; count += 5) {
      T *last = (T*)(page + 4096) - count, *first = (T*)page - (32 - count);
      copy_some<<<1, block>>>(last, (T*)page, 0, count);
      copy_some<<<1, block>>>(first, (T*)(page + 4096) - 32, 32 - count, 32);
      OK(cudaDeviceSynchronize());
    }
}

// Whole vectors are loaded where that is safe, which it is not here.
TEST(lanes_that_are_off_touch_no_other_page) {
  on_the_cpu();
  char* page = (char*)pages(PROT_NONE, 3 * 4096) + 4096;
  OK(mprotect(page, 4096, PROT_READ | PROT_WRITE));
  OK(cudaHostRegister(page, 4096, cudaHostRegisterMapped));
  check_edges<char>(page), check_edges<int>(page), check_edges<double>(page), check_edges<float4>(page);
}

static sigjmp_buf recovery;
static void* volatile seen;
static struct sigaction replaced;

static void install(void (*handler)(int, siginfo_t*, void*), struct sigaction* old = nullptr) {
  struct sigaction action{};
  action.sa_sigaction = handler, action.sa_flags = SA_SIGINFO;
  OK(sigaction(SIGSEGV, &action, old));
}

static void recover(int, siginfo_t* info, void*) {
  seen = info->si_addr;
  siglongjmp(recovery, 1);
}

static void check_own_fault_is_handled() {
  volatile int* forbidden = pages(PROT_NONE);
  if (!sigsetjmp(recovery, 1)) *forbidden = 1;
  EQUAL((void*)seen, (void*)forbidden);
}

TEST(a_handler_from_before_keeps_the_programs_faults) {
  on_the_cpu();
  install(recover);
  check_null_faults();
  CHECK(!seen);
  check_own_fault_is_handled();
  std::thread(check_own_fault_is_handled).join();
  // This runs on the thread that runs kernels.
  write_to<<<1, 1>>>(pinned<int>(1), 1);
  OK(cudaLaunchHostFunc(0, [](void*) { check_own_fault_is_handled(); }, nullptr));
  OK(cudaDeviceSynchronize());
}

TEST(a_later_handler_may_call_the_one_that_it_replaced) {
  on_the_cpu();
  static volatile int calls;
  install(recover);
  check_works();
  install(
      [](int signal, siginfo_t* info, void* context) {
        calls = calls + 1;
        replaced.sa_sigaction(signal, info, context);
      },
      &replaced);
  check_null_faults();
  EQUAL(int(calls), 0);
  check_own_fault_is_handled();
  EQUAL(int(calls), 1);
  OK(sigaction(SIGSEGV, &replaced, nullptr));
  check_null_faults();
  check_own_fault_is_handled();
  EQUAL(int(calls), 1);
}

TEST(without_a_handler_the_programs_own_fault_kills_it) {
  on_the_cpu();
  rlimit no_core{};
  OK(setrlimit(RLIMIT_CORE, &no_core));
  EQUAL(outcome_of(in_child([] { check_works(), *(volatile int*)pages(PROT_NONE) = 1; })), 128 + SIGSEGV);
  EQUAL(outcome_of(in_child([] { check_works(), raise(SIGSEGV); })), 128 + SIGSEGV);
}

TEST(the_devices_threads_take_none_of_the_programs_signals) {
  on_the_cpu();
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGSEGV);
  OK(pthread_sigmask(SIG_BLOCK, &set, nullptr));
  check_null_faults();
  sigaddset(&set, SIGTERM);
  OK(pthread_sigmask(SIG_BLOCK, &set, nullptr));
  OK(kill(getpid(), SIGTERM));
  usleep(50'000);
  EQUAL(sigwaitinfo(&set, nullptr), SIGTERM);
}
