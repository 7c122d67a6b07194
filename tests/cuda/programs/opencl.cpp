// What only Intel's GPU driver, or its mock, can show. The harness picks the GPUs for each case.

#include <atomic>

#include "driver.h"
#include "processes.h"

TEST(counts_on_the_last_gpu) {
  int count;
  CUcontext context;
  OK(cuInit(0));
  OK(cuDeviceGetCount(&count));
  OK(cuCtxCreate(&context, 0, count - 1));
  check_count_up(function(load()));
}

TEST(counts_without_its_preloads) {
  unsetenv("LD_PRELOAD"), unsetenv("LD_LIBRARY_PATH");
  start();
  check_count_up(function(load()));
}

// Divides by 3 in f64. The mock's faults strike only kernels with doubles, and OpenCL C.
static CUresult launch_third(CUdeviceptr out, double whole) {
  CUmodule module = load(PTX_HEADER COUNT_UP_PTX R"(
    .visible .entry third(.param .u64 out, .param .f64 whole) {
      .reg .u64 %address; .reg .f64 %value;
      ld.param.u64 %address, [out];
      ld.param.f64 %value, [whole];
      div.rn.f64 %value, %value, 0d4008000000000000;
      st.f64 [%address], %value;
      ret;
    })");
  void* arguments[] = {&out, &whole};
  return launch(function(module, "third"), 1, arguments);
}

template <class... Words>
static void check_one_kernel_fails(const char* fault, Words... words) {
  setenv("MOCK_OPENCL_FAULT", fault, 1);
  start();
  CUdeviceptr out = allocate(8);
  REFUSED(launch_third(out, 10), CUDA_ERROR_UNKNOWN, "kernel third", words...);
  await([] { return !child_of(getpid(), "opencl-process"); });
  // The context goes on.
  EQUAL(download<double>(out, 1), {0});
  // Under a short time limit, a busy machine might not finish a healthy build either.
  if (!std::getenv("ANYWARP_COMPILE_SECONDS")) check_count_up(function(load()));
}

TEST(a_compiler_that_refuses) {
  check_one_kernel_fails("refuses", "CL_BUILD_PROGRAM_FAILURE", "build log",
                         "the mock refuses this kernel", "in two lines");
}

TEST(a_compiler_that_crashes) { check_one_kernel_fails("crashes", "Intel's compiler", "crashed"); }

TEST(a_compiler_that_aborts_with_no_cache) {
  setenv("ANYWARP_CACHE_DIR", "/dev/null/cache", 1);
  check_one_kernel_fails("aborts", "Intel's compiler", "crashed");
}

TEST(a_compiler_that_exits) { check_one_kernel_fails("exits", "Intel's compiler", "crashed"); }

TEST(a_compiler_that_hangs) {
  setenv("ANYWARP_COMPILE_SECONDS", "3", 1);
  check_one_kernel_fails("hangs", "Intel's compiler", "no answer in 3 s");
}

TEST(a_compiler_over_its_memory_cap) {
  setenv("ANYWARP_COMPILE_MEMORY", "1G", 1);
  check_one_kernel_fails("swells", "Intel's compiler", "1024 MiB");
}

TEST(a_compiler_that_crashes_on_the_copier_of_rows) {
  setenv("MOCK_OPENCL_FAULT", "crashes", 1);
  start();
  CUdeviceptr rows = allocate(64 * 100);
  REFUSED(cuMemsetD2D8(rows, 64, 7, 5, 100), CUDA_ERROR_UNKNOWN, "copies rows", "crashed");
  check_count_up(function(load()));
}

TEST(one_compiler_serves_every_kernel_and_ends_with_its_program) {
  pid_t program = in_child([] {
    start();
    // The driver has read its settings, and the compiler must get the same.
    setenv("MOCK_OPENCL_VERSION", "2", 1);
    OK(chdir("/"));
    check_count_up(function(load()));
    pid_t first = child_of(getpid(), "opencl-process");
    OK(launch_third(allocate(8), 10));
    CHECK(first && first == child_of(getpid(), "opencl-process"));
  });
  EQUAL(outcome_of(program), 0);
  await([&] { return !child_of(program, "opencl-process"); });
}

TEST(an_allocation_over_4_gib) {
  start();
  const size_t bytes = size_t(5) << 30;
  size_t before, during, after, total;
  CUdeviceptr memory, more;
  OK(cuMemGetInfo(&before, &total));
  OK(cuMemAlloc(&memory, bytes));
  OK(cuMemGetInfo(&during, &total));
  EQUAL(before - during, bytes);
  REFUSED(cuMemAlloc(&more, during + 1), CUDA_ERROR_OUT_OF_MEMORY, "free");

  CUdeviceptr last = memory + bytes - 8;
  int base = 7;
  void* arguments[] = {&last, &base};
  OK(launch(function(load()), 2, arguments));
  OK(cuMemcpyDtoD(memory, last, 8));
  EQUAL(download<int>(memory, 2), {7, 8});
  OK(cuMemFree(memory));
  OK(cuMemGetInfo(&after, &total));
  EQUAL(after, before);
}

TEST(doubles_beside_integers) {
  start();
  CUdeviceptr out = allocate(8);
  OK(launch_third(out, 10));
  EQUAL(download<double>(out, 1), {10.0 / 3});
  check_count_up(function(load()));
}

TEST(shared_memory_leaves_room_for_the_compilers_own) {
  setenv("MOCK_OPENCL_OWN_LOCAL_BYTES", "32", 1);
  start();
  CUfunction kernel = function(load(PTX_HEADER R"(
    .extern .shared .align 8 .b8 cells[];
    .visible .entry tally(.param .u64 out) {
      .reg .u64 %address, %sum;
      st.shared.u64 [cells+65528], 5;
      bar.sync 0;
      red.shared.add.u64 [cells+65528], 2;
      bar.sync 0;
      ld.shared.u64 %sum, [cells+65528];
      ld.param.u64 %address, [out];
      st.global.u64 [%address], %sum;
      ret;
    })"), "tally");
  CUdeviceptr out = allocate(8);
  void* arguments[] = {&out};
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  STATUS(cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 65536, nullptr, arguments, nullptr), 0);
  EQUAL(download<uint64_t>(out, 1), {5 + 2 * 64});
}

TEST(attributes) {
  start();
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 2);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR), 16 * 8 * 32);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 64 * 1024);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID), 3);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), 0);
  // This GPU emulates f64.
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO), 64);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED), 0);
}

TEST(an_integrated_gpu_says_so) {
  start();
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED), 1);
}

// How much of the GPU's memory a managed allocation takes, and what is said of it.
static void check_managed(size_t taken, const char* words = nullptr) {
  start();
  size_t before, during, total;
  CUdeviceptr memory;
  OK(cuMemGetInfo(&before, &total));
  std::string said = STATUS(cuMemAllocManaged(&memory, 4096, CU_MEM_ATTACH_GLOBAL), 0);
  CHECK(words ? said.find(words) != said.npos : said.empty());
  OK(cuMemGetInfo(&during, &total));
  EQUAL(before - during, taken);
  int base = 7;
  void* arguments[] = {&memory, &base};
  OK(cuMemPrefetchAsync(memory, 4096, 0, nullptr));
  OK(launch(function(load()), 2, arguments));
  OK(cuCtxSynchronize());
  EQUAL(std::vector<int>((int*)memory, (int*)memory + 2), {7, 8});
  OK(cuMemFree(memory));
  OK(cuMemGetInfo(&during, &total));
  EQUAL(during, before);
}

TEST(managed_memory_is_the_only_visible_gpus) {
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  check_managed(4096);
}

TEST(managed_memory_of_several_gpus_is_the_hosts) {
  check_managed(0, "cannot do atomics");
}

TEST(managed_memory_stays_with_the_host_on_request) {
  setenv("ANYWARP_INTEL_MANAGED", "host", 1);
  check_managed(0);
}

TEST(managed_memory_stays_with_the_host_where_atomics_work_there) { check_managed(0); }

TEST(managed_memory_moves_on_request) {
  setenv("ANYWARP_INTEL_MANAGED", "gpu", 1);
  check_managed(4096);
}

// The rest is for Intel's real GPU driver in its capture mode, in which nothing executes.

// Where the driver says that it moves shared allocations during `action`.
template <class Action>
static std::string moves(Action action) {
  std::string log = check::capture(stdout, [&] { action(), cuCtxSynchronize(); }), targets;
  for (size_t at = 0; (at = log.find("PU to ", at)) != log.npos; at++) targets += log.substr(at + 6, 4);
  return targets;
}

// A move to the GPU also shows that the driver has dealt with a kernel's indirect memory.
TEST(the_driver_moves_managed_memory) {
  setenv("PrintUmdSharedMigration", "1", 1);
  setenv("ANYWARP_INTEL_MANAGED", "gpu", 1);
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  start();
  using std::string;
  static CUdeviceptr memory;
  OK(cuMemAllocManaged(&memory, 1 << 16, CU_MEM_ATTACH_GLOBAL));
  CUfunction kernel = function(load());
  int base = 7;
  void* arguments[] = {&memory, &base};
  CUstream first, second;
  CUevent event;
  OK(cuStreamCreate(&first, 0));
  OK(cuStreamCreate(&second, 0));
  OK(cuEventCreate(&event, 0));
  static auto touch = [] { *(volatile int*)memory = 1; };

  EQUAL(moves([&] { launch(kernel, 1, arguments); }), string("GPU "));
  // Neither more kernels nor our copies bring it back.
  auto use = [&] {
    launch(kernel, 1, arguments);
    cuMemcpyDtoH(&base, memory, 4), cuMemcpyHtoD(memory, &base, 4);
  };
  EQUAL(moves(use), string());
  EQUAL(moves(touch), string("CPU "));
  EQUAL(moves([&] { cuMemPrefetchAsync(memory, 1 << 16, 0, first); }), string("GPU "));

  for (CUstream stream : {first, second}) {
    static std::atomic<bool> is_released;
    is_released = false;
    auto behind_a_host_function = [&] {
      cuLaunchHostFunc(first, [](void*) { await([] { return is_released.load(); }), touch(); }, nullptr);
      cuEventRecord(event, first), cuStreamWaitEvent(stream, event, 0);
      launch(kernel, 1, arguments, stream);
      is_released = true;
    };
    EQUAL(moves(behind_a_host_function), string("CPU GPU "));
  }

  int file = memfd_create("results", 0);
  EQUAL(moves([&] { EQUAL(write(file, (void*)memory, 1 << 16), 1 << 16); }), string("CPU "));

  // From here on the kernel could only reach it indirectly.
  CUdeviceptr elsewhere = allocate(1 << 16);
  arguments[0] = &elsewhere;
  EQUAL(moves([&] { OK(cuMemsetD2D8(elsewhere, 64, 7, 5, 100)); }), string());
  OK(cuStreamAttachMemAsync(first, memory, 0, CU_MEM_ATTACH_SINGLE));
  EQUAL(moves([&] { OK(launch(kernel, 1, arguments, second)); }), string());
  EQUAL(moves([&] { OK(launch(kernel, 1, arguments, first)); }), string("GPU "));
}

TEST(occupancy_is_the_compiled_kernels) {
  start();
  auto resident = [](CUfunction kernel, int shared) {
    int blocks;
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 256, shared));
    return blocks * 256;
  };
  auto registers = [](CUfunction kernel) {
    int count;
    OK(cuFuncGetAttribute(&count, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
    return count;
  };
  // It keeps 200 values across a barrier, and gets the large register file except on dg2.
  std::string loads, stores;
  for (int i = 0; i < 200; i++) {
    std::string value = "%v" + std::to_string(i), cell = "[%address+" + std::to_string(1024 * i) + "]";
    loads += "ld.volatile.global.u32 " + value + ", " + cell + ";";
    stores += "st.volatile.global.u32 " + cell + ", " + value + ";";
  }
  CUmodule module = load((PTX_HEADER COUNT_UP_PTX R"(
    .extern .shared .align 4 .b8 cells[];
    .visible .entry hoard(.param .u64 out) {
      .reg .u32 %thread, %v<200>; .reg .u64 %address;
      ld.param.u64 %address, [out];
      mov.u32 %thread, %tid.x;
      mad.wide.u32 %address, %thread, 4, %address;)" + loads +
      "st.shared.u32 [cells], %v0; bar.sync 0; ld.shared.u32 %v0, [cells+4];" + stores + "ret; }").c_str());
  CUfunction small = function(module), large = function(module, "hoard");
  int threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  bool is_dg2 = std::getenv("GPU") == std::string("dg2");
  EQUAL(resident(small, 0), threads);
  EQUAL(resident(large, 0), is_dg2 ? threads : threads / 2);
  // 33 KiB count as 64.
  EQUAL(resident(large, 33 << 10), is_dg2 ? 256 : 512);
  // 128 or 256 registers of 32 or 64 bytes, for 32 lanes.
  EQUAL(registers(small), is_dg2 ? 32 : 64);
  EQUAL(registers(large), is_dg2 ? 32 : 128);
  int local;
  OK(cuFuncGetAttribute(&local, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, large));
  CHECK(local >= 4 * (200 - registers(large)) && local < 4 * 400);
}

TEST(the_driver_accepts_every_kind_of_call) {
  start();
  int gpus;
  OK(cuDeviceGetCount(&gpus));
  EQUAL(gpus, 2);
  // It has f64, a trap, dynamic shared memory, and parameters that it reads through their address.
  CUfunction kernel = function(load(R"(
    .version 8.1
    .target sm_80
    .address_size 64
    .extern .shared .align 8 .b8 cells[];
    .visible .entry demanding(.param .u64 out, .param .align 8 .b8 table[8000]) {
      .reg .u32 %thread; .reg .u64 %address; .reg .f64 %value; .reg .pred %beyond;
      mov.u32 %thread, %tid.x;
      setp.ge.u32 %beyond, %thread, 1024;
      mov.u64 %address, table;
      mad.wide.u32 %address, %thread, 8, %address;
      ld.param.f64 %value, [%address];
      st.shared.f64 [cells], %value;
      bar.sync 0;
      ld.shared.f64 %value, [cells+8];
      mul.f64 %value, %value, %value;
      setp.lt.or.f64 %beyond, %value, 0d3FF0000000000000, %beyond;
      @%beyond trap;
      ld.param.u64 %address, [out];
      st.global.f64 [%address], %value;
      ret;
    })"), "demanding");
  CUdeviceptr large, small = allocate(1 << 16);
  OK(cuMemAlloc(&large, size_t(5) << 30));
  CUstream stream;
  CUevent event;
  OK(cuStreamCreate(&stream, 0));
  OK(cuEventCreate(&event, 0));
  static int calls = 0;
  OK(cuLaunchHostFunc(stream, [](void*) { calls++; }, nullptr));

  std::vector<double> table(1000);
  void* arguments[] = {&large, table.data()};
  const int shared = 99 << 10;
  OK(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared));
  OK(cuLaunchKernel(kernel, 3, 2, 2, 1024, 1, 1, shared, stream, arguments, nullptr));
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(nullptr, event, 0));
  OK(cuMemsetD2D16(small + 2, 64, 7, 5, 100));

  CUcontext other;
  OK(cuCtxCreate(&other, 0, 1));
  CUdeviceptr far = allocate(64);
  OK(cuMemcpyDtoD(far, small, 64));
  OK(cuMemcpyHtoD(small, table.data(), 64));
  download<char>(far, 64);
  OK(cuStreamSynchronize(stream));
  EQUAL(calls, 1);
  OK(cuMemFree(large));
}
