// Bad input gets CUDA's own code and one line that names the cause, and the program goes on.

#include "driver.h"

static void goes_on() { check_count_up(function(load())); }

// A module whose second kernel has `instruction` on line 19.
static std::string with_bad_kernel(const char* instruction) {
  return std::string(PTX_HEADER COUNT_UP_PTX
                     ".visible .entry faulty()\n{\n  .reg .b32 %r<8>; .reg .b64 %rd<2>;\n") +
         instruction + "\n  ret;\n}\n";
}

// A driver may notice a bad kernel when it is looked up or when it is first launched.
static CUresult look_up_and_launch(CUmodule module, const char* name) {
  CUfunction kernel;
  CUresult status = cuModuleGetFunction(&kernel, module, name);
  return status ? status : launch(kernel, 1, nullptr);
}

TEST(broken_kernel) {
  check::only_on_anywarp("NVIDIA's driver refuses the whole module");
  start();
  const char* rows[][2] = {
      {"  frobnicate.u32 %r1, %r2;", "frobnicate"},
      {"  add.u32 %r1, %r2;", "add"},
      {"  add.u32 %r1, %r2, %undeclared;", "%undeclared"},
      {"  bra NOWHERE;", "NOWHERE"},
  };
  for (auto& row : rows) {
    CUmodule module = load(with_bad_kernel(row[0]).c_str());
    REFUSED(look_up_and_launch(module, "faulty"), CUDA_ERROR_INVALID_PTX, "faulty", "line 19",
            row[1]);
    STATUS(look_up_and_launch(module, "faulty"), CUDA_ERROR_INVALID_PTX);
    check_count_up(function(module));
  }
}

TEST(unsupported_instruction) {
  check::only_on_anywarp("NVIDIA's driver supports `wgmma`");
  start();
  CUmodule module = load(with_bad_kernel("  wgmma.fence.sync.aligned;").c_str());
  REFUSED(look_up_and_launch(module, "faulty"), CUDA_ERROR_NOT_SUPPORTED, "faulty", "line 19",
          "wgmma");
  check_count_up(function(module));
}

TEST(kernel_that_the_compiler_refuses) {
  check::only_on_anywarp("NVIDIA's driver has another code for it");
  start();
  // More local memory than a thread may have, used so that none of it can be optimised away.
  std::string ptx = with_bad_kernel(
      ".local .b8 huge[600000]; mov.u64 %rd1, huge; mov.u32 %r1, %ctaid.x;"
      "mad.wide.u32 %rd1, %r1, 4, %rd1; st.local.u32 [%rd1], %r1; ld.local.u32 %r2, [huge];"
      "{ .reg .pred %p; setp.ne.u32 %p, %r2, 0; @%p trap; }");
  CUmodule module = load(ptx.c_str());
  REFUSED(look_up_and_launch(module, "faulty"), CUDA_ERROR_NOT_SUPPORTED, "faulty", "local");
  check_count_up(function(module));
}

TEST(broken_module) {
  start();
  CUmodule module;
  auto load_and_launch = [&](const char* ptx) {
    CUresult status = cuModuleLoadData(&module, ptx);
    return status ? status : look_up_and_launch(module, "cut_short");
  };
  REFUSED(load_and_launch(PTX_HEADER ".visible .entry cut_short() {\n  ret;\n"),
          CUDA_ERROR_INVALID_PTX, "line");
  REFUSED(cuModuleLoadData(&module, PTX_HEADER ".nonsense\n"), CUDA_ERROR_INVALID_PTX, "line 4",
          ".nonsense");
  REFUSED(cuModuleLoadData(&module, nullptr), CUDA_ERROR_INVALID_VALUE, "cuModuleLoadData", "null");
  goes_on();
}

TEST(broken_module_fills_the_error_log) {
  start();
  char log[512] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, (void*)sizeof log};
  CUmodule module;
  STATUS(cuModuleLoadDataEx(&module, PTX_HEADER ".nonsense\n", 2, options, values),
         CUDA_ERROR_INVALID_PTX);
  CHECK(std::strstr(log, "line 4"));
}

TEST(an_error_log_has_every_kernel_checked) {
  start();
  char log[512] = "";
  CUmodule module;
  auto load_with = [&](const char* instruction) {
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {log, (void*)sizeof log};
    return cuModuleLoadDataEx(&module, with_bad_kernel(instruction).c_str(), 2, options, values);
  };
  REFUSED(load_with("  add.u32 %r1, %r2;"), CUDA_ERROR_INVALID_PTX, "faulty", "line 19");
  CHECK(std::strstr(log, "line 19"));

  // A kernel that is valid but unsupported still fails alone.
  OK(load_with("  wgmma.fence.sync.aligned;"));
  CHECK(!log[0]);
  check_count_up(function(module));
}

TEST(null_handles) {
  start();
  CUfunction kernel;
  REFUSED(cuModuleGetFunction(&kernel, nullptr, "count_up"), CUDA_ERROR_INVALID_HANDLE,
          "cuModuleGetFunction", "module");
  REFUSED(launch(nullptr, 1, nullptr), CUDA_ERROR_INVALID_HANDLE, "cuLaunchKernel", "function");
  REFUSED(cuEventRecord(nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE, "cuEventRecord", "event");
  REFUSED(cuStreamDestroy(nullptr), CUDA_ERROR_INVALID_HANDLE, "cuStreamDestroy", "stream");
  REFUSED(cuCtxDestroy(nullptr), CUDA_ERROR_INVALID_VALUE, "cuCtxDestroy", "context");
  REFUSED(cuMemAlloc(nullptr, 4), CUDA_ERROR_INVALID_VALUE, "cuMemAlloc", "null");
  goes_on();
}

TEST(stale_handles) {
  check::only_on_anywarp("NVIDIA's driver may crash on a handle that was destroyed");
  start();
  CUstream stream, newer_stream;
  OK(cuStreamCreate(&stream, 0));
  OK(cuStreamDestroy(stream));
  OK(cuStreamCreate(&newer_stream, 0));
  REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE, "cuStreamSynchronize", "stream");
  REFUSED(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE, "cuStreamDestroy", "stream");

  CUevent event;
  OK(cuEventCreate(&event, 0));
  REFUSED(cuStreamQuery((CUstream)event), CUDA_ERROR_INVALID_HANDLE, "cuStreamQuery", "stream");
  OK(cuEventDestroy(event));
  REFUSED(cuEventQuery(event), CUDA_ERROR_INVALID_HANDLE, "cuEventQuery", "event");

  CUmodule module = load();
  CUfunction kernel = function(module);
  OK(cuModuleUnload(module));
  REFUSED(launch(kernel, 1, nullptr), CUDA_ERROR_INVALID_HANDLE, "cuLaunchKernel", "function");
  REFUSED(cuModuleUnload(module), CUDA_ERROR_INVALID_HANDLE, "cuModuleUnload", "module");

  CUcontext context = create_context();
  OK(cuCtxDestroy(context));
  REFUSED(cuCtxPushCurrent(context), CUDA_ERROR_INVALID_CONTEXT, "cuCtxPushCurrent", "context");
  goes_on();
}

TEST(no_current_context) {
  OK(cuInit(0));
  CUdeviceptr pointer;
  REFUSED(cuMemAlloc(&pointer, 4), CUDA_ERROR_INVALID_CONTEXT, "cuMemAlloc", "context");
  start();
  goes_on();
}

TEST(bad_frees) {
  start();
  CUdeviceptr pointer = allocate(1024);
  REFUSED(cuMemFree(pointer + 256), CUDA_ERROR_INVALID_VALUE, "cuMemFree", "allocation");
  OK(cuMemFree(pointer));
  REFUSED(cuMemFree(pointer), CUDA_ERROR_INVALID_VALUE, "cuMemFree", "double free");
  void* host;
  OK(cuMemAllocHost(&host, 64));
  OK(cuMemFreeHost(host));
  REFUSED(cuMemFreeHost(host), CUDA_ERROR_INVALID_VALUE, "cuMemFreeHost", "double free");
  goes_on();
}

TEST(copies_past_an_allocation) {
  start();
  const auto invalid = CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr small = allocate(1000), large = allocate(4096);
  std::vector<char> host(4096, 1);
  REFUSED(cuMemcpyHtoD(small, host.data(), 1001), invalid, "cuMemcpyHtoD", "1001", "1000");
  REFUSED(cuMemcpyDtoH(host.data(), small + 996, 8), invalid, "cuMemcpyDtoH", "allocation");
  REFUSED(cuMemcpyDtoDAsync(large, small, 4096, nullptr), invalid, "cuMemcpyDtoDAsync",
          "allocation");
  REFUSED(cuMemsetD32(small, 7, 251), invalid, "cuMemsetD32", "allocation");
  REFUSED(cuMemsetD2D8(small, 512, 7, 500, 3), invalid, "cuMemsetD2D8", "allocation");

  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = host.data(), copy.srcPitch = 512;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.dstDevice = small, copy.dstPitch = 512;
  copy.WidthInBytes = 500, copy.Height = 2;
  REFUSED(cuMemcpy2D(&copy), invalid, "cuMemcpy2D", "allocation");

  EQUAL(download<char>(small, 1000), std::vector<char>(1000));
  EQUAL(host, std::vector<char>(4096, 1));
  OK(cuMemFree(small));
  REFUSED(cuMemcpyHtoD(small, host.data(), 4), invalid, "cuMemcpyHtoD", "allocation");
  goes_on();
}

TEST(impossible_launches) {
  start();
  CUfunction kernel = function(load());
  CUdeviceptr out = allocate(8192);
  int base = 1;
  void* arguments[] = {&out, &base};
  struct {
    unsigned grid[3], block[3], shared;
    const char* cause;
  } rows[] = {
      {{0, 1, 1}, {1, 1, 1}, 0, "grid"},           {{1, 65536, 1}, {1, 1, 1}, 0, "grid"},
      {{1u << 31, 1, 1}, {1, 1, 1}, 0, "grid"},    {{1, 1, 1}, {1, 0, 1}, 0, "block"},
      {{1, 1, 1}, {1025, 1, 1}, 0, "block"},       {{1, 1, 1}, {32, 32, 2}, 0, "block"},
      {{1, 1, 1}, {1, 1, 65}, 0, "block"},         {{1, 1, 1}, {65536, 65536, 1}, 0, "block"},
      {{1, 1, 1}, {1, 1, 1}, 49 * 1024, "shared"},
  };
  for (auto& row : rows) {
    unsigned *grid = row.grid, *block = row.block;
    auto attempt = [&] {
      return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                            row.shared, nullptr, arguments, nullptr);
    };
    REFUSED(attempt(), CUDA_ERROR_INVALID_VALUE, "cuLaunchKernel", row.cause);
  }
  REFUSED(launch(kernel, 1, nullptr), CUDA_ERROR_INVALID_VALUE, "cuLaunchKernel", "parameter");
  EQUAL(download<int>(out, 1), {0});
  check_count_up(kernel);
}

TEST(allocations_that_cannot_be_met) {
  start();
  size_t total;
  CUdeviceptr pointer;
  void* host;
  OK(cuDeviceTotalMem(&total, 0));
  REFUSED(cuMemAlloc(&pointer, total + 1), CUDA_ERROR_OUT_OF_MEMORY, "cuMemAlloc",
          check::show(total + 1).c_str());
  REFUSED(cuMemAlloc(&pointer, SIZE_MAX), CUDA_ERROR_OUT_OF_MEMORY, "cuMemAlloc", "bytes");
  REFUSED(cuMemAllocManaged(&pointer, size_t(1) << 60, CU_MEM_ATTACH_GLOBAL),
          CUDA_ERROR_OUT_OF_MEMORY, "bytes");
  REFUSED(cuMemAllocHost(&host, size_t(1) << 60), CUDA_ERROR_OUT_OF_MEMORY, "bytes");
  goes_on();
}

TEST(function_that_is_not_implemented) {
  check::only_on_anywarp("NVIDIA's driver implements it");
  start();
  CUexternalMemory memory;
  CUDA_EXTERNAL_MEMORY_HANDLE_DESC description{};
  REFUSED(cuImportExternalMemory(&memory, &description), CUDA_ERROR_NOT_SUPPORTED,
          "cuImportExternalMemory");
  EQUAL(STATUS(cuImportExternalMemory(&memory, &description), CUDA_ERROR_NOT_SUPPORTED),
        std::string());
  goes_on();
}
