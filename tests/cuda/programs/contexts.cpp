// Start-up, devices, contexts, entry points and shutdown, through the driver API.

#include <sys/wait.h>

#include <thread>

#include "driver.h"

static CUcontext current() {
  CUcontext context;
  OK(cuCtxGetCurrent(&context));
  return context;
}

TEST(calls_before_init) {
  int version = 0, count;
  OK(cuDriverGetVersion(&version));
  CHECK(version >= 12000);
  STATUS(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  STATUS(cuInit(1), CUDA_ERROR_INVALID_VALUE);
  OK(cuInit(0));
  OK(cuInit(0));
  OK(cuDeviceGetCount(&count));
  CHECK(count >= 1);
}

TEST(fork_before_init) {
  int version, status;
  OK(cuDriverGetVersion(&version));
  pid_t child = fork();
  start();
  check_count_up(function(load()));
  if (child == 0) _exit(0);
  EQUAL(waitpid(child, &status, 0), child);
  EQUAL(status, 0);
}

TEST(device_queries) {
  OK(cuInit(0));
  int count;
  CUdevice device;
  OK(cuDeviceGetCount(&count));
  OK(cuDeviceGet(&device, 0));
  STATUS(cuDeviceGet(&device, count), CUDA_ERROR_INVALID_DEVICE);
  STATUS(cuDeviceGet(&device, -1), CUDA_ERROR_INVALID_DEVICE);

  char name[256] = "", cut[8] = "#######";
  OK(cuDeviceGetName(name, sizeof name, 0));
  CHECK(std::strlen(name) > 3);
  OK(cuDeviceGetName(cut, 4, 0));
  CHECK(!std::strncmp(cut, name, 3) && cut[4] == '#');

  size_t bytes;
  OK(cuDeviceTotalMem(&bytes, 0));
  CHECK(bytes >= 1 << 28);
  CUuuid uuid{}, zero{};
  OK(cuDeviceGetUuid(&uuid, 0));
  CHECK(std::memcmp(&uuid, &zero, sizeof uuid));

  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE), 32);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK), 1024);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z), 64);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), 0x7fffffff);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y), 65535);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK), 48 * 1024);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY), 64 * 1024);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING), 1);
  CHECK(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) >= 1);
  STATUS(cuDeviceGetAttribute(&count, CUdevice_attribute(100000), 0), CUDA_ERROR_INVALID_VALUE);
}

TEST(no_visible_devices) {
  setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
  STATUS(cuInit(0), CUDA_ERROR_NO_DEVICE);
  STATUS(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

TEST(chosen_compute_capability) {
  check::only_on_anywarp("ANYWARP_CC is anywarp's own setting");
  setenv("ANYWARP_CC", "7.5", 1);
  OK(cuInit(0));
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), 7);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), 5);
}

TEST(error_names_and_strings) {
  const char* text;
  OK(cuGetErrorName(CUDA_SUCCESS, &text));
  EQUAL(std::string(text), std::string("CUDA_SUCCESS"));
  OK(cuGetErrorName(CUDA_ERROR_INVALID_PTX, &text));
  EQUAL(std::string(text), std::string("CUDA_ERROR_INVALID_PTX"));
  OK(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
  EQUAL(std::string(text), std::string("out of memory"));
  OK(cuGetErrorString(CUDA_ERROR_ILLEGAL_ADDRESS, &text));
  EQUAL(std::string(text), std::string("an illegal memory access was encountered"));
  OK(cuGetErrorString(CUDA_ERROR_ASSERT, &text));
  EQUAL(std::string(text), std::string("device-side assert triggered"));
  STATUS(cuGetErrorName(CUresult(998), &text), CUDA_ERROR_INVALID_VALUE);
  CHECK(text == nullptr);
  text = "";
  STATUS(cuGetErrorString(CUresult(998), &text), CUDA_ERROR_INVALID_VALUE);
  CHECK(text == nullptr);
}

TEST(context_stack) {
  OK(cuInit(0));
  CUcontext popped;
  CUdevice device;
  CHECK(current() == nullptr);
  STATUS(cuCtxPopCurrent(&popped), CUDA_ERROR_INVALID_CONTEXT);
  STATUS(cuCtxGetDevice(&device), CUDA_ERROR_INVALID_CONTEXT);

  CUcontext a = create_context(), b = create_context();
  CHECK(a != b);
  EQUAL(current(), b);
  OK(cuCtxPushCurrent(a));
  OK(cuCtxPopCurrent(&popped));
  EQUAL(popped, a);
  OK(cuCtxPopCurrent(nullptr));
  EQUAL(current(), a);

  // Setting replaces the top, and setting null pops it.
  OK(cuCtxPushCurrent(a));
  OK(cuCtxSetCurrent(b));
  OK(cuCtxSetCurrent(nullptr));
  EQUAL(current(), a);

  OK(cuCtxPushCurrent(b));
  OK(cuCtxDestroy(b));
  EQUAL(current(), a);
  OK(cuCtxDestroy(a));
  CHECK(current() == nullptr);
  OK(cuCtxSetCurrent(nullptr));
}

TEST(each_thread_has_its_own_stack) {
  CUcontext context = start();
  CUfunction kernel = function(load());
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++) {
    threads.emplace_back([&] {
      CHECK(current() == nullptr);
      OK(cuCtxPushCurrent(context));
      for (int round = 0; round < 50; round++) check_count_up(kernel);
      OK(cuCtxPopCurrent(nullptr));
    });
  }
  for (auto& thread : threads) thread.join();
  EQUAL(current(), context);
}

TEST(primary_context_is_counted) {
  auto active = [] {
    unsigned flags;
    int active;
    OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
    return active;
  };
  OK(cuInit(0));
  EQUAL(active(), 0);
  CUcontext first, second;
  OK(cuDevicePrimaryCtxRetain(&first, 0));
  OK(cuDevicePrimaryCtxRetain(&second, 0));
  EQUAL(first, second);
  CHECK(current() == nullptr);
  OK(cuDevicePrimaryCtxRelease(0));
  EQUAL(active(), 1);
  OK(cuDevicePrimaryCtxRelease(0));
  EQUAL(active(), 0);
  STATUS(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT);
  start();
  check_count_up(function(load()));
}

TEST(destroying_a_context_frees_its_memory) {
  start();
  CUcontext context = create_context();
  CUdeviceptr memory = allocate(256);
  CUmemorytype type;
  OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory));
  OK(cuCtxDestroy(context));
  STATUS(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory),
         CUDA_ERROR_INVALID_VALUE);
}

TEST(a_context_takes_its_own_objects_with_it) {
  check::only_on_anywarp("it uses stale handles");
  start();
  struct Owner {
    CUcontext context = create_context();
    CUmodule module = load();
    CUfunction kernel = function(module);
    CUdeviceptr memory = allocate(256);
    CUstream stream;
    CUevent event;
    CUarray array;
    CUmipmappedArray mipmap;
    Owner() {
      CUDA_ARRAY3D_DESCRIPTOR shape{4, 4, 0, CU_AD_FORMAT_FLOAT, 1, 0};
      OK(cuArray3DCreate(&array, &shape)), OK(cuMipmappedArrayCreate(&mipmap, &shape, 2));
      OK(cuStreamCreate(&stream, 0)), OK(cuEventCreate(&event, 0));
    }
    void expect(CUresult status) {
      CUDA_ARRAY3D_DESCRIPTOR shape;
      CUarray level;
      CUfunction same;
      int threads;
      STATUS(cuStreamQuery(stream), status);
      STATUS(cuEventQuery(event), status);
      STATUS(cuModuleGetFunction(&same, module, "count_up"), status);
      STATUS(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel), status);
      STATUS(cuArray3DGetDescriptor(&shape, array), status);
      STATUS(cuMipmappedArrayGetLevel(&level, mipmap, 1), status);
    }
  };
  Owner kept, gone;
  OK(cuStreamBeginCapture(gone.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuCtxDestroy(gone.context));
  STATUS(cuMemFree(gone.memory), CUDA_ERROR_INVALID_VALUE);
  // Its allocations also show that the capture has ended.
  Owner next;
  gone.expect(CUDA_ERROR_INVALID_HANDLE);
  kept.expect(CUDA_SUCCESS), next.expect(CUDA_SUCCESS);
  OK(cuMemFree(kept.memory));
}

TEST(only_contexts_that_exist_count_towards_their_limit) {
  check::only_on_the_cpu("it is the same on every device");
  OK(cuInit(0));
  auto contexts = generate(4096, [](int) { return create_context(); });
  CUcontext primary;
  REFUSED(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_ERROR_OUT_OF_MEMORY, "4096 contexts");
  OK(cuCtxDestroy(contexts.back()));
  for (int round = 0; round < 3; round++) {
    CUcontext context = create_context();
    CUstream stream;
    CUevent event;
    OK(cuStreamCreate(&stream, 0)), OK(cuEventCreate(&event, 0));
    check_count_up(function(load()));
    OK(cuLaunchHostFunc(stream, [](void*) {}, nullptr)), OK(cuEventRecord(event, stream));
    OK(cuCtxDestroy(context));
  }
}

TEST(a_fault_fails_later_calls_until_a_reset_and_a_retain) {
  start();
  CUstream stream;
  CUevent event;
  CUdeviceptr memory;
  size_t bytes;
  OK(cuStreamCreate(&stream, 0)), OK(cuEventCreate(&event, 0));
  CUmodule module = load(PTX_HEADER ".visible .entry stop() { trap; }");
  OK(launch(function(module, "stop"), 1, nullptr));
  REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "stop");
  for (CUresult status : {cuMemGetInfo(&bytes, nullptr), cuStreamDestroy(stream),
                          cuEventDestroy(event), cuModuleUnload(module)})
    EQUAL(status, CUDA_ERROR_LAUNCH_FAILED);

  check::only_on_anywarp("NVIDIA's driver needs a new process after a fault");
  OK(cuDevicePrimaryCtxReset(0));
  REFUSED(cuMemAlloc(&memory, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED, "retain");
  start();
  check_count_up(function(load()));
}

TEST(limits) {
  start();
  size_t value;
  OK(cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, 16 << 20));
  OK(cuCtxGetLimit(&value, CU_LIMIT_PRINTF_FIFO_SIZE));
  CHECK(value >= 16 << 20);
  STATUS(cuCtxGetLimit(&value, CUlimit(100)), CUDA_ERROR_INVALID_VALUE);
}

static void* entry(const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_DEFAULT) {
  void* address = nullptr;
  CUdriverProcAddressQueryResult found;
  OK(cuGetProcAddress(name, &address, version, flags, &found));
  EQUAL(found, CU_GET_PROC_ADDRESS_SUCCESS);
  return address;
}

// Each version of cuCtxCreate has the flags in another place, so a wrong one does not set them.
TEST(entry_points_by_version) {
  OK(((decltype(&cuInit))entry("cuInit", 2000))(0));
  using Second = CUresult (*)(CUcontext*, unsigned, CUdevice);
  using Third = CUresult (*)(CUcontext*, void*, int, unsigned, CUdevice);
  using Fourth = CUresult (*)(CUcontext*, void*, unsigned, CUdevice);
  const unsigned wanted = CU_CTX_SCHED_YIELD;
  CUcontext context;
  auto check_created = [&](CUresult status) {
    unsigned flags;
    OK(status);
    OK(cuCtxGetFlags(&flags));
    EQUAL(flags & CU_CTX_SCHED_MASK, wanted);
    OK(cuCtxDestroy(context));
  };
  for (int version : {3020, 11030})
    check_created(Second(entry("cuCtxCreate", version))(&context, wanted, 0));
  for (int version : {11040, 12040})
    check_created(Third(entry("cuCtxCreate", version))(&context, nullptr, 0, wanted, 0));
  for (int version : {12050, CUDA_VERSION})
    check_created(Fourth(entry("cuCtxCreate", version))(&context, nullptr, wanted, 0));
}

TEST(entry_points_by_flag) {
  start();
  auto id = [](cuuint64_t flags, CUstream stream) {
    unsigned long long id;
    OK(((decltype(&cuStreamGetId))entry("cuStreamGetId", 12000, flags))(stream, &id));
    return id;
  };
  auto legacy = id(0, CU_STREAM_LEGACY), per_thread = id(0, CU_STREAM_PER_THREAD);
  CHECK(legacy != per_thread);
  EQUAL(id(CU_GET_PROC_ADDRESS_DEFAULT, nullptr), legacy);
  EQUAL(id(CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr), legacy);
  EQUAL(id(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr), per_thread);
  // A function that takes no stream is there under either flag.
  EQUAL(entry("cuMemAlloc", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM),
        entry("cuMemAlloc", 12000));
}

TEST(entry_points_that_are_missing) {
  auto ask = [](const char* name, int version) {
    void* address = &address;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
    // The documentation allows either status.
    CUresult status = cuGetProcAddress(name, &address, version, 0, &found);
    CHECK(status == CUDA_SUCCESS || status == CUDA_ERROR_NOT_FOUND);
    CHECK(address == nullptr);
    return found;
  };
  EQUAL(ask("cuNoSuchFunction", 12000), CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  EQUAL(ask("cuLibraryLoadData", 11000), CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
}

TEST(calls_from_exit_handlers) {
  static CUdeviceptr memory;
  static CUmodule module;
  static CUstream stream;
  static CUevent event;
  // Registered first, so it runs after any handler of the driver's.
  std::atexit([] {
    for (CUresult status :
         {cuMemsetD8(memory, 1, 64), cuEventRecord(event, stream), cuEventSynchronize(event),
          cuEventDestroy(event), cuStreamDestroy(stream), cuCtxSynchronize(), cuMemFree(memory),
          cuModuleUnload(module), cuDevicePrimaryCtxRelease(0)})
      CHECK(status == CUDA_SUCCESS || status == CUDA_ERROR_DEINITIALIZED);
  });
  start();
  memory = allocate(64);
  module = load();
  OK(cuStreamCreate(&stream, 0));
  OK(cuEventCreate(&event, 0));
  check_count_up(function(module));
}
