// Modules, libraries, their variables, launches and occupancy, through the driver API.

#include <chrono>

#include "driver.h"

static const char* VARIABLES = PTX_HEADER COUNT_UP_PTX R"(
.visible .global .align 4 .u32 counter = 40;
.visible .global .align 4 .u32 blank[4];
.visible .const .align 4 .u32 step = 2;
.visible .global .align 8 .u64 where = generic(counter);

.visible .entry advance()
{
  .reg .u32 %value, %step;
  .reg .u64 %address;
  ld.global.u64 %address, [where];
  ld.const.u32 %step, [step];
  atom.add.u32 %value, [%address], %step;
  ret;
}

.visible .entry tiled(.param .u64 out) .maxntid 128, 1, 1
{
  .shared .align 4 .u32 tile[1024];
  .reg .u32 %thread, %offset, %base, %value;
  .reg .u64 %address;
  mov.u32 %thread, %tid.x;
  mov.u32 %base, tile;
  mad.lo.u32 %offset, %thread, 32, %base;
  st.shared.u32 [%offset], %thread;
  bar.sync 0;
  ld.shared.u32 %value, [tile + 32];
  ld.param.u64 %address, [out];
  st.u32 [%address], %value;
  ret;
}
)";

static CUdeviceptr variable(CUmodule module, const char* name, size_t expected_size) {
  CUdeviceptr address;
  size_t size;
  OK(cuModuleGetGlobal(&address, &size, module, name));
  EQUAL(size, expected_size);
  return address;
}

static int attribute(CUfunction kernel, CUfunction_attribute which) {
  int value = -1;
  OK(cuFuncGetAttribute(&value, which, kernel));
  return value;
}

TEST(variables) {
  start();
  CUmodule module = load(VARIABLES);
  CUdeviceptr counter = variable(module, "counter", 4);
  EQUAL(download<int>(counter, 1), {40});
  EQUAL(download<int>(variable(module, "blank", 16), 4), {0, 0, 0, 0});
  EQUAL(download<CUdeviceptr>(variable(module, "where", 8), 1), {counter});
  size_t size;
  OK(cuModuleGetGlobal(nullptr, &size, module, "counter"));

  OK(launch(function(module, "advance"), 3, nullptr));
  OK(cuMemsetD32(variable(module, "step", 4), 100, 1));
  OK(launch(function(module, "advance"), 1, nullptr));
  EQUAL(download<int>(counter, 1), {146});

  // Loading the same text again makes new variables.
  CUmodule again = load(VARIABLES);
  OK(launch(function(again, "advance"), 1, nullptr));
  EQUAL(download<int>(variable(again, "counter", 4), 1), {42});
  EQUAL(download<int>(counter, 1), {146});
}

TEST(a_variable_that_is_only_declared_is_made) {
  start();
  CUmodule module = load(PTX_HEADER ".extern .global .u32 lone;\n"
                                    ".visible .entry add() { red.global.add.u32 [lone], 3; ret; }");
  OK(launch(function(module, "add"), 2, nullptr));
  check::only_on_anywarp("only the loading has been recorded");
  EQUAL(download<int>(variable(module, "lone", 4), 1), {6});
}

TEST(names_that_are_missing) {
  start();
  CUmodule module = load(VARIABLES);
  CUfunction kernel;
  CUdeviceptr address;
  STATUS(cuModuleGetFunction(&kernel, module, "counter"), CUDA_ERROR_NOT_FOUND);
  STATUS(cuModuleGetGlobal(&address, nullptr, module, "advance"), CUDA_ERROR_INVALID_VALUE);
  STATUS(cuModuleGetGlobal(&address, nullptr, module, "missing"), CUDA_ERROR_NOT_FOUND);
  STATUS(cuModuleLoad(&module, "/no/such/file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
}

TEST(module_from_a_file) {
  start();
  std::string text = PTX_HEADER COUNT_UP_PTX;
  int file = memfd_create("module", 0);
  EQUAL(write(file, text.data(), text.size()), ssize_t(text.size()));
  CUmodule module;
  OK(cuModuleLoad(&module, ("/proc/self/fd/" + check::show(file)).c_str()));
  check_count_up(function(module));
  OK(cuModuleUnload(module));
}

TEST(the_image_may_go_after_loading) {
  start();
  std::string text = PTX_HEADER COUNT_UP_PTX;
  CUmodule module = load(text.c_str());
  text.assign(text.size(), '?');
  check_count_up(function(module));
}

TEST(libraries) {
  OK(cuInit(0));
  CUlibrary library;
  CUkernel kernel, advance;
  OK(cuLibraryLoadData(&library, VARIABLES, nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "count_up"));
  STATUS(cuLibraryGetKernel(&advance, library, "missing"), CUDA_ERROR_NOT_FOUND);
  OK(cuLibraryGetKernel(&advance, library, "advance"));

  // A library belongs to no context, and has variables of its own in each.
  for (int round = 0; round < 2; round++) {
    create_context();
    CUfunction bound;
    CUmodule module;
    CUdeviceptr counter;
    OK(cuKernelGetFunction(&bound, kernel));
    check_count_up(bound);
    check_count_up((CUfunction)kernel);
    OK(launch((CUfunction)advance, 1, nullptr));
    OK(cuLibraryGetGlobal(&counter, nullptr, library, "counter"));
    EQUAL(download<int>(counter, 1), {42});
    OK(cuLibraryGetModule(&module, library));
    EQUAL(variable(module, "counter", 4), counter);
  }
  OK(cuLibraryUnload(library));
}

TEST(arguments_in_one_buffer) {
  start();
  struct {
    CUdeviceptr out;
    int base;
  } packed{allocate(16), 7};
  size_t size = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  OK(cuLaunchKernel(function(load()), 1, 1, 1, 3, 1, 1, 0, nullptr, nullptr, extra));
  EQUAL(download<int>(packed.out, 4), {7, 8, 9, 0});

  size = 8;
  OK(cuLaunchKernel(function(load()), 1, 1, 1, 3, 1, 1, 0, nullptr, nullptr, extra));
  check::only_on_anywarp("NVIDIA leaves the missing arguments undefined");
  EQUAL(download<int>(packed.out, 4), {0, 1, 2, 0});
}

TEST(launch_with_a_configuration) {
  start();
  CUdeviceptr out = allocate(16);
  int base = 2;
  void* arguments[] = {&out, &base};
  CUlaunchConfig config{1, 1, 1, 3, 1, 1};
  OK(cuLaunchKernelEx(&config, function(load()), arguments, nullptr));
  EQUAL(download<int>(out, 4), {2, 3, 4, 0});
}

TEST(function_attributes) {
  start();
  CUfunction tiled = function(load(VARIABLES), "tiled");
  EQUAL(attribute(tiled, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), 4096);
  EQUAL(attribute(tiled, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), 128);
  EQUAL(attribute(tiled, CU_FUNC_ATTRIBUTE_PTX_VERSION), 70);
  EQUAL(attribute(tiled, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES), 44 * 1024);
  // cudart 13.4 asks for these two, which are newer than the headers.
  if (!check::on_system_driver()) {
    for (int newer : {16, 17}) EQUAL(attribute(tiled, CUfunction_attribute(newer)), 0);
  }

  const auto dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  int most = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - 4096;
  // anywarp grants 99 KiB even on a GPU that reports less.
  int granted = check::on_system_driver() || most > 95 * 1024 ? most : 95 * 1024;
  STATUS(cuFuncSetAttribute(tiled, dynamic, granted + 1), CUDA_ERROR_INVALID_VALUE);
  OK(cuFuncSetAttribute(tiled, dynamic, most));
  EQUAL(attribute(tiled, dynamic), most);

  CUdeviceptr out = allocate(4);
  void* arguments[] = {&out};
  OK(cuLaunchKernel(tiled, 1, 1, 1, 128, 1, 1, most, nullptr, arguments, nullptr));
  EQUAL(download<int>(out, 1), {1});
  STATUS(launch(tiled, 129, arguments), CUDA_ERROR_INVALID_VALUE);
}

// Loads `count` words, goes round a loop that does not use them, and then stores them.
static int registers_for(int count, int max_threads) {
  std::string loads, stores;
  for (int i = 0; i < count; i++) {
    std::string word = "%w" + check::show(i), place = "[%p + " + check::show(4 * i) + "]";
    loads += "ld.volatile.global.u32 " + word + ", " + place + ";\n";
    stores += "st.volatile.global.u32 " + place + ", " + word + ";\n";
  }
  std::string ptx = PTX_HEADER ".visible .entry k(.param .u64 p) .maxntid " +
                    check::show(max_threads) +
                    " { .reg .u32 %w<999>, %flag; .reg .u64 %p; .reg .pred %again;\n"
                    "ld.param.u64 %p, [p];\n" +
                    loads +
                    "AGAIN: ld.volatile.global.u32 %flag, [%p]; setp.eq.u32 %again, %flag, 0;\n"
                    "@%again bra AGAIN;\n" +
                    stores + "ret; }";
  return attribute(function(load(ptx.c_str()), "k"), CU_FUNC_ATTRIBUTE_NUM_REGS);
}

TEST(registers_follow_the_live_values) {
  start();
  int few = registers_for(4, 128), many = registers_for(100, 128);
  ONLY_ON_ANYWARP("NVIDIA's compiler allocates in its own way")
  CHECK(4 <= few && few <= 16 && 100 <= many && many <= 112);
  CHECK(registers_for(300, 128) <= 255);
  // The largest block that the kernel allows always fits.
  for (int threads : {384, 700, 1024}) {
    int registers = registers_for(300, threads);
    CHECK(registers >= 64);
    CHECK(registers * threads <= attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK));
  }
}

TEST(occupancy) {
  start();
  CUfunction tiled = function(load(VARIABLES), "tiled");
  int blocks, grid, threads;
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 128, 0));
  CHECK(blocks >= 1 &&
        blocks * 128 <= attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
  OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 128, 1 << 20));
  EQUAL(blocks, 0);
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &threads, tiled, nullptr, 0, 0));
  CHECK(grid >= attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  CHECK(32 <= threads && threads <= 128);
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &threads, tiled, nullptr, 0, 64));
  CHECK(32 <= threads && threads <= 64);
}

TEST(options_of_a_load) {
  start();
  char errors[8] = "?";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                            CU_JIT_WALL_TIME, CU_JIT_OPTIMIZATION_LEVEL};
  void* values[] = {errors, (void*)sizeof errors, nullptr, (void*)2};
  CUmodule module;
  OK(cuModuleLoadDataEx(&module, VARIABLES, 4, options, values));
  CHECK(!errors[0] && !values[1] && *(float*)&values[2] > 0);
  check_count_up(function(module));
}

// The launch call is mostly compiling. The events must show that much less than the host's clock.
TEST(events_leave_out_compiling) {
  check::only_on_anywarp("NVIDIA's driver compiles when it loads a module");
  using Clock = std::chrono::steady_clock;
  start();
  CUevent before, after;
  OK(cuEventCreate(&before, 0));
  OK(cuEventCreate(&after, 0));
  // Other load on the machine can hold up the rest of the call, so one attempt of many is enough.
  bool shorter = false;
  for (int attempt = 0; attempt < 50 && !shorter; attempt++) {
    auto uncached = std::to_string(Clock::now().time_since_epoch().count());
    auto ptx = PTX_HEADER ".global .u64 x; .entry k() { st.global.u64 [x], " + uncached + "; }";
    CUfunction kernel = function(load(ptx.c_str()), "k");
    auto began = Clock::now();
    OK(cuEventRecord(before, nullptr));
    OK(cuEventSynchronize(before));
    auto called = Clock::now();
    OK(launch(kernel, 1, nullptr));
    std::chrono::duration<float, std::milli> call = Clock::now() - called;
    OK(cuEventRecord(after, nullptr));
    OK(cuEventSynchronize(after));
    std::chrono::duration<float, std::milli> whole = Clock::now() - began;
    float elapsed = -1;
    OK(cuEventElapsedTime(&elapsed, before, after));
    CHECK(elapsed >= 0);
    shorter = elapsed < whole.count() - call.count() / 2;
  }
  CHECK(shorter);
}

TEST(only_launched_kernels_compile) {
  check::only_on_anywarp("it reads anywarp's log");
  setenv("ANYWARP_LOG", "info", 1);
  std::string log = check::capture(stderr, [] {
    start();
    CUmodule module = load(VARIABLES);
    CUfunction tiled = function(module, "tiled");
    int blocks;
    OK(cuFuncLoad(tiled));
    attribute(tiled, CU_FUNC_ATTRIBUTE_NUM_REGS);
    // A GPU answers this from the kernel's code.
    if (!std::strcmp(std::getenv("ANYWARP_DEVICE") ?: "", "cpu"))
      OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, tiled, 128, 0));
    for (int round = 0; round < 2; round++) check_count_up(function(module));
  });
  size_t first = log.find("anywarp: kernel ");
  CHECK(first != log.npos && first == log.rfind("anywarp: kernel "));
  EQUAL(log.find("anywarp: kernel count_up"), first);
}
