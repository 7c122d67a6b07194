// What a program does to its own process, and what becomes of the compiler's.

#include <fcntl.h>

#include <atomic>
#include <thread>

#include "driver.h"
#include "processes.h"

// Each call needs the compiler, since the block's shape is new.
static void check_compiles() {
  static int threads = 40;
  threads++;
  CUdeviceptr out = allocate(threads * 4);
  int base = 5;
  void* arguments[] = {&out, &base};
  OK(launch(function(load()), threads, arguments));
  EQUAL(download<int>(out, threads), generate(threads, [](int i) { return 5 + i; }));
}

// A short text whose calls, once inlined, take the compiler gigabytes. The `.cg` has them inlined.
static CUresult launch_huge_kernel() {
  std::string ptx = PTX_HEADER ".global .u32 word;\n.func f0() { .reg .u32 v;\n";
  for (int i = 0; i < 100; i++) ptx += "atom.global.add.u32 v, [word], v;\n";
  ptx += "st.global.cg.u32 [word], v; ret; }\n";
  for (int i = 1; i <= 12; i++) {
    std::string call = "call f" + check::show(i - 1) + "; ";
    ptx += ".func f" + check::show(i) + "() { " + call + call + "ret; }\n";
  }
  ptx += ".visible .entry huge() { call f12; ret; }\n";
  return launch(function(load(ptx.c_str()), "huge"), 1, nullptr);
}

static pid_t compiler_of(pid_t client) { return child_of(client, "compiler-process"); }

// A process of 0 would mean the whole process group.
static void signal_compiler(int signal) {
  pid_t compiler = compiler_of(getpid());
  CHECK(compiler > 0);
  OK(kill(compiler, signal));
}

static void await_work_on_huge_kernel(pid_t client) {
  await([&] { return resident_kilobytes(compiler_of(client)) > 150'000; });
}

static void start_compiler() {
  check::only_on_anywarp("the compiler's process is anywarp's");
  start();
  check_compiles();
}

TEST(a_child_forked_after_init_gets_errors) {
  CUcontext context = start();
  CUfunction kernel = function(load());
  check_count_up(kernel);
  CUdeviceptr memory = allocate(256);
  setenv("ANYWARP_LOG", "error", 1);
  // The child may be born while this thread holds any lock.
  std::atomic<bool> done{false};
  std::string said = check::capture(stderr, [&] {
    std::thread busy([&] {
      OK(cuCtxSetCurrent(context));
      while (!done) check_count_up(kernel), cuMemFree(1);
    });
    for (int round = 0; round < 20; round++) {
      pid_t child = in_child([&] {
        CUdeviceptr other;
        CUstream stream;
        int base = 0;
        void* arguments[] = {&memory, &base};
        for (CUresult status : {cuInit(0), cuMemAlloc(&other, 4), launch(kernel, 1, arguments),
                                cuStreamCreate(&stream, 0), cuCtxSynchronize(), cuMemFree(memory)})
          EQUAL(status, CUDA_ERROR_NOT_INITIALIZED);
      });
      EQUAL(outcome_of(child), 0);
    }
    done = true;
    busy.join();
  });
  CHECK(check::on_system_driver() || said.find("forked after cuInit") != said.npos);
  check_compiles();
}

TEST(a_forked_child_can_run_its_exit_handlers) {
  start();
  check_compiles();
  EQUAL(outcome_of(in_child([] { std::exit(3); })), 3);
  check_compiles();
}

TEST(a_program_that_ignores_its_children) {
  signal(SIGCHLD, SIG_IGN);
  start();
  check_compiles(), check_compiles();
}

TEST(a_program_that_reaps_every_child) {
  signal(SIGCHLD, [](int) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  });
  start();
  check_compiles();
  signal(SIGCHLD, SIG_DFL);
  pid_t own = in_child([] {});
  EQUAL(wait(nullptr), own);
  EQUAL(wait(nullptr), -1);
  check_compiles();
}

TEST(a_program_that_closes_every_descriptor) {
  check::only_on_the_cpu("a GPU's driver has descriptors of its own");
  start_compiler();
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemGenericAllocationHandle pages;
  CUdeviceptr range;
  OK(cuMemCreate(&pages, 2 << 20, &properties, 0));
  OK(cuMemAddressReserve(&range, 2 << 20, 0, 0, 0));

  for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
  auto own = generate(20, [](int) { return memfd_create("the program's", 0); });
  check_compiles();
  REFUSED(cuMemMap(range, 2 << 20, 0, pages, 0), CUDA_ERROR_OUT_OF_MEMORY, "closed its descriptor");
  OK(cuMemRelease(pages));
  for (int descriptor : own) EQUAL(lseek(descriptor, 0, SEEK_END), 0);
}

TEST(a_program_without_standard_streams) {
  pid_t child = in_child([] {
    close(0), close(1), close(2);
    // Drivers would take the free numbers first, and get what is printed.
    if (std::strcmp(std::getenv("ANYWARP_DEVICE") ?: "", "cpu"))
      for (int i = 0; i < 3; i++) open("/dev/null", O_RDWR);
    start();
    check_compiles();
    EQUAL(cuMemFree(1), CUDA_ERROR_INVALID_VALUE);
    std::puts("to nobody"), std::fflush(stdout);
    check_compiles();
  });
  EQUAL(outcome_of(child), 0);
}

TEST(a_compiler_that_is_killed_while_idle_is_replaced) {
  start_compiler();
  signal_compiler(SIGKILL);
  await([] { return !compiler_of(getpid()); });
  // Its descriptors are closed a moment after its memory is gone.
  usleep(200'000);
  check_compiles();
}

TEST(a_compiler_that_crashes_fails_one_kernel) {
  start_compiler();
  std::thread crash([] {
    await_work_on_huge_kernel(getpid());
    signal_compiler(SIGABRT);
  });
  REFUSED(launch_huge_kernel(), CUDA_ERROR_UNKNOWN, "huge", "crashed");
  crash.join();
  check_compiles();
}

TEST(a_compiler_over_its_memory_cap_fails_one_kernel) {
  setenv("ANYWARP_COMPILE_MEMORY", "700M", 1);
  start_compiler();
  REFUSED(launch_huge_kernel(), CUDA_ERROR_UNKNOWN, "huge", "700 MiB");
  check_compiles();
}

TEST(a_compiler_over_its_time_cap_fails_one_kernel) {
  setenv("ANYWARP_COMPILE_SECONDS", "2", 1);
  start_compiler();
  REFUSED(launch_huge_kernel(), CUDA_ERROR_UNKNOWN, "huge", "no answer in 2 s");
  await([] { return !compiler_of(getpid()); });
  check_compiles();
}

TEST(a_long_compilation_is_announced_on_a_terminal) {
  check::only_on_the_cpu("it is the same on every device");
  setenv("ANYWARP_COMPILE_SECONDS", "3", 1);
  int terminal = posix_openpt(O_RDWR | O_NOCTTY), saved = dup(2);
  OK(unlockpt(terminal));
  dup2(open(ptsname(terminal), O_RDWR | O_NOCTTY), 2);
  start_compiler();
  EQUAL(launch_huge_kernel(), CUDA_ERROR_UNKNOWN);
  char text[512] = "";
  CHECK(read(terminal, text, sizeof text - 1) > 0);
  dup2(saved, 2);
  check::context = text;
  CHECK(check::context.find("anywarp: compiling kernel huge") == 0);
}

TEST(a_busy_compiler_ends_with_its_program) {
  check::only_on_anywarp("the compiler's process is anywarp's");
  int ends[2];
  OK(pipe(ends));
  pid_t program = in_child([&] {
    start_compiler();
    // A child of the program's holds the socket open, until this case ends.
    in_child([&] { close(ends[1]), _exit(read(ends[0], ends, 1)); });
    launch_huge_kernel();
  });
  await_work_on_huge_kernel(program);
  OK(kill(program, SIGKILL));
  EQUAL(outcome_of(program), 128 + SIGKILL);
  // Left alone, it would work for minutes.
  alarm(20);
  await([&] { return !compiler_of(program); });
}

static int outcome_of_interrupting(void (*handler)(int)) {
  int ends[2];
  OK(pipe(ends));
  pid_t program = in_child([&] {
    signal(SIGINT, handler);
    static CUmodule module;
    start();
    module = load(PTX_HEADER
                  ".visible .entry hang(.param .u64 p) { .reg .u64 a; .reg .u32 v; .reg .pred q;\n"
                  "ld.param.u64 a, [p]; st.volatile.u32 [a], 1; fence.sc.sys;\n"
                  "AGAIN: ld.volatile.u32 v, [a]; setp.ne.u32 q, v, 0; @q bra AGAIN; ret; }");
    volatile int* running;
    OK(cuMemAllocHost((void**)&running, 4));
    *running = 0;
    void* arguments[] = {&running};
    OK(launch(function(module, "hang"), 64, arguments));
    await([&] { return *running || cuStreamQuery(0) != CUDA_ERROR_NOT_READY; });
    CHECK(write(ends[1], "", 1) == 1);
    cuCtxSynchronize();
  });
  close(ends[1]);
  CHECK(read(ends[0], ends, 1) == 1);
  usleep(50'000);
  OK(kill(program, SIGINT));
  return outcome_of(program);
}

TEST(ctrl_c_ends_a_hung_kernels_process) {
  check::only_on_anywarp("it leaves a kernel spinning");
  EQUAL(outcome_of_interrupting(SIG_DFL), 128 + SIGINT);
  EQUAL(outcome_of_interrupting([](int) { std::exit(5); }), 5);
}

// The interrupted wait never returns, and must leave nothing behind that stops later ones.
TEST(exit_handlers_can_wait_after_ctrl_c) {
  check::only_on_the_cpu("a GPU's own driver is left in the middle of a call");
  static std::atomic<bool> exiting;
  pid_t program = in_child([] {
    signal(SIGINT, [](int) { std::exit(5); });
    start();
    std::atexit([] {
      alarm(20);
      exiting = true;
      for (int round = 0; round < 4; round++) {
        OK(cuLaunchHostFunc(0, [](void*) { usleep(20'000); }, nullptr));
        OK(cuCtxSynchronize());
      }
    });
    auto interrupt = [](void*) {
      std::string state = "/proc/self/task/" + check::show(getpid()) + "/stat";
      await([&] { return read_file(state).find(") S ") != std::string::npos; });
      kill(getpid(), SIGINT);
      await([] { return exiting.load(); });
    };
    OK(cuLaunchHostFunc(0, interrupt, nullptr));
    cuCtxSynchronize();
  });
  EQUAL(outcome_of(program), 5);
}
