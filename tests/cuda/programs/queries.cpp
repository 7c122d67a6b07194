// The less common driver calls about devices, contexts, functions and errors.

#include <dlfcn.h>
#include <semaphore.h>

#include <set>

#define CUDA_ENABLE_DEPRECATED
#include "driver.h"

using std::string;

// out[block * threads + thread] = scale * dynamic shared bytes + base + block
static const char* MODULE = PTX_HEADER COUNT_UP_PTX R"(
.visible .global .attribute(.managed) .align 4 .u32 everywhere = 77;

.visible .entry describe(.param .u64 out, .param .f32 scale, .param .u32 base)
{
  .reg .u32 %block, %index, %a, %b;
  .reg .f32 %scale;
  .reg .u64 %address;
  mov.u32 %block, %ctaid.x;
  mov.u32 %a, %ctaid.y;
  mov.u32 %b, %nctaid.x;
  mad.lo.u32 %block, %a, %b, %block;
  mov.u32 %a, %ntid.x;
  mov.u32 %b, %tid.x;
  mad.lo.u32 %index, %block, %a, %b;
  ld.param.u64 %address, [out];
  mad.wide.u32 %address, %index, 4, %address;
  ld.param.f32 %scale, [scale];
  cvt.rzi.u32.f32 %a, %scale;
  mov.u32 %b, %dynamic_smem_size;
  mad.lo.u32 %block, %a, %b, %block;
  ld.param.u32 %a, [base];
  add.u32 %block, %block, %a;
  st.u32 [%address], %block;
  ret;
}
)";

// The value that `call` writes through the pointer named `out`.
#define RESULT(type, call) \
  [&] {                    \
    type value{};          \
    type* out = &value;    \
    OK(call);              \
    return value;          \
  }()

TEST(devices) {
  OK(cuInit(0));
  CUdevprop properties = RESULT(CUdevprop, cuDeviceGetProperties(out, 0));
  EQUAL(properties.SIMDWidth, 32);
  EQUAL(properties.maxThreadsDim[2], 64);
  EQUAL(properties.maxGridSize[1], 65535);
  EQUAL(properties.sharedMemPerBlock, 48 * 1024);
  EQUAL(properties.clockRate, attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
  EQUAL(properties.textureAlign, attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT));
  int minor, number;
  EQUAL(RESULT(int, cuDeviceComputeCapability(out, &minor, 0)),
        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
  EQUAL(minor, attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));

  char address[32];
  unsigned bus;
  OK(cuDeviceGetPCIBusId(address, sizeof address, 0));
  EQUAL(std::sscanf(address, "%*x:%x", &bus), 1);
  EQUAL(int(bus), attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
  EQUAL(RESULT(CUdevice, (*out = -1, cuDeviceGetByPCIBusId(out, address))), 0);
  STATUS(cuDeviceGetByPCIBusId(&number, "00ff:ff:1f.0"), CUDA_ERROR_INVALID_DEVICE);

  EQUAL(RESULT(int, (*out = 1, cuDeviceCanAccessPeer(out, 0, 0))), 0);
  STATUS(cuDeviceGetP2PAttribute(&number, CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, 0, 0),
         CUDA_ERROR_INVALID_DEVICE);
  CUatomicOperation operations[] = {CU_ATOMIC_OPERATION_CAS, CU_ATOMIC_OPERATION_MAX};
  unsigned forms[2] = {9, 9};
  STATUS(cuDeviceGetHostAtomicCapabilities(forms, operations, 2, 0), CUDA_ERROR_INVALID_VALUE);
  OK(cuDeviceGetHostAtomicCapabilities(forms, operations, 1, 0));
  ONLY_ON_ANYWARP("NVIDIA's driver overwrites the second entry") {
    EQUAL(forms[1], 9u);
  }

  check::only_on_anywarp("the rest depends on the GPU");
  EQUAL(int(bool(forms[0] & CU_ATOMIC_CAPABILITY_SCALAR_64)),
        attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED));
  const auto count = CU_EXEC_AFFINITY_TYPE_SM_COUNT;
  EQUAL(RESULT(int, (*out = 1, cuDeviceGetExecAffinitySupport(out, count, 0))), 0);
}

TEST(contexts) {
  OK(cuInit(0));
  auto profiler = [](const char* name) { return ((CUresult (*)())dlsym(RTLD_DEFAULT, name))(); };
  STATUS(profiler("cuProfilerStart"), CUDA_ERROR_INVALID_CONTEXT);
  STATUS(cuCtxResetPersistingL2Cache(), CUDA_ERROR_INVALID_CONTEXT);
  OK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SCHED_YIELD));
  CUcontext primary = start();
  EQUAL(RESULT(unsigned, cuCtxGetFlags(out)) & CU_CTX_SCHED_MASK, CU_CTX_SCHED_YIELD);
  OK(profiler("cuProfilerStart"));
  OK(profiler("cuProfilerStop"));
  OK(cuCtxResetPersistingL2Cache());

  CUcontext context = create_context();
  using Id = unsigned long long;
  EQUAL(RESULT(Id, cuCtxGetId(nullptr, out)), RESULT(Id, cuCtxGetId(context, out)));
  CHECK(RESULT(Id, cuCtxGetId(primary, out)) != RESULT(Id, cuCtxGetId(context, out)));
  EQUAL(RESULT(unsigned, cuCtxGetApiVersion(context, out)), 3020u);
  OK(cuCtxSetFlags(CU_CTX_SCHED_BLOCKING_SYNC));
  EQUAL(RESULT(unsigned, cuCtxGetFlags(out)) & CU_CTX_SCHED_MASK, CU_CTX_SCHED_BLOCKING_SYNC);
  OK(cuCtxSetCacheConfig(CU_FUNC_CACHE_PREFER_L1));
  STATUS(cuCtxSetCacheConfig(CUfunc_cache(9)), CUDA_ERROR_INVALID_VALUE);
  EQUAL(RESULT(CUfunc_cache, cuCtxGetCacheConfig(out)), CU_FUNC_CACHE_PREFER_L1);
  const auto banks = CU_SHARED_MEM_CONFIG_FOUR_BYTE_BANK_SIZE;
  OK(cuCtxSetSharedMemConfig(banks));
  EQUAL(RESULT(CUsharedconfig, cuCtxGetSharedMemConfig(out)), banks);

  // The creator is one user, so the second detach is the last.
  EQUAL(RESULT(CUcontext, cuCtxAttach(out, 0)), context);
  OK(cuCtxDetach(context));
  OK(cuCtxSynchronize());
  OK(cuCtxDetach(context));
  EQUAL(RESULT(CUcontext, cuCtxGetCurrent(out)), primary);
  ONLY_ON_ANYWARP("NVIDIA's driver pushes a context that was destroyed") {
    STATUS(cuCtxPushCurrent(context), CUDA_ERROR_INVALID_CONTEXT);
  }
}

TEST(events_of_whole_contexts) {
  auto stream = [] { return RESULT(CUstream, cuStreamCreate(out, CU_STREAM_NON_BLOCKING)); };
  CUcontext first = start();
  CUstream held = stream(), free = stream();
  CUevent event = RESULT(CUevent, cuEventCreate(out, 0));
  CUcontext second = create_context();
  CUstream older = stream();
  EQUAL(RESULT(CUcontext, cuStreamGetCtx(held, out)), first);
  EQUAL(RESULT(CUcontext, cuStreamGetCtx(nullptr, out)), second);
  EQUAL(RESULT(CUdevice, (*out = -1, cuStreamGetDevice(held, out))), 0);
  STATUS(cuCtxRecordEvent(second, event), CUDA_ERROR_INVALID_HANDLE);

  static sem_t gate;
  static volatile int passed, seen[2];
  sem_init(&gate, 0, 0);
  auto wait = [](void*) {
    while (sem_wait(&gate)) {
    }
    passed = 1;
  };
  auto look = [](void* index) { seen[size_t(index)] = passed; };
  OK(cuLaunchHostFunc(held, wait, nullptr));
  OK(cuCtxRecordEvent(first, event));
  OK(cuCtxWaitEvent(second, event));
  CUstream newer = stream();
  OK(cuLaunchHostFunc(older, look, (void*)0));
  OK(cuLaunchHostFunc(newer, look, (void*)1));
  OK(cuStreamSynchronize(free));
  for (CUresult status : {cuEventQuery(event), cuStreamQuery(older), cuStreamQuery(newer)})
    EQUAL(status, CUDA_ERROR_NOT_READY);
  sem_post(&gate);
  OK(cuCtxSynchronize());
  CHECK(seen[0] && seen[1]);
  OK(cuEventSynchronize(event));
}

TEST(kernels_and_functions) {
  start();
  string text = MODULE;
  int file = memfd_create("library", 0);
  EQUAL(write(file, text.data(), text.size()), ssize_t(text.size()));
  string path = "/proc/self/fd/" + check::show(file);
  CUlibrary library = RESULT(CUlibrary, cuLibraryLoadFromFile(out, path.c_str(), nullptr, nullptr,
                                                              0, nullptr, nullptr, 0));
  CUmodule module = RESULT(CUmodule, cuLibraryGetModule(out, library));
  EQUAL(*(int*)RESULT(CUdeviceptr, cuLibraryGetManaged(out, nullptr, library, "everywhere")), 77);

  CUkernel kernels[2];
  CUfunction functions[2];
  EQUAL(RESULT(unsigned, cuLibraryGetKernelCount(out, library)), 2u);
  EQUAL(RESULT(unsigned, cuModuleGetFunctionCount(out, module)), 2u);
  OK(cuLibraryEnumerateKernels(kernels, 2, library));
  OK(cuModuleEnumerateFunctions(functions, 2, module));
  std::set<string> kernel_names, function_names;
  for (int i = 0; i < 2; i++) {
    kernel_names.insert(RESULT(const char*, cuKernelGetName(out, kernels[i])));
    function_names.insert(RESULT(const char*, cuFuncGetName(out, functions[i])));
    EQUAL(RESULT(CUlibrary, cuKernelGetLibrary(out, kernels[i])), library);
    EQUAL(RESULT(CUmodule, cuFuncGetModule(out, functions[i])), module);
    OK(cuFuncLoad(functions[i]));
    EQUAL(RESULT(CUfunctionLoadingState, cuFuncIsLoaded(out, functions[i])),
          CU_FUNCTION_LOADING_STATE_LOADED);
  }
  CHECK(kernel_names == function_names && kernel_names == std::set<string>{"count_up", "describe"});

  CUkernel kernel = RESULT(CUkernel, cuLibraryGetKernel(out, library, "describe"));
  CUfunction describe = function(module, "describe");
  size_t size;
  EQUAL(RESULT(size_t, cuKernelGetParamInfo(kernel, 0, out, &size)) + size, 8u);
  EQUAL(RESULT(size_t, cuFuncGetParamInfo(describe, 2, out, &size)), 12u);
  EQUAL(size, 4u);
  STATUS(cuFuncGetParamInfo(describe, 3, &size, &size), CUDA_ERROR_INVALID_VALUE);

  // A function inherits its kernel's attributes.
  const auto dynamic = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  OK(cuKernelSetAttribute(dynamic, 5000, kernel, 0));
  EQUAL(RESULT(int, cuKernelGetAttribute(out, dynamic, kernel, 0)), 5000);
  EQUAL(RESULT(int, cuFuncGetAttribute(out, dynamic, describe)), 5000);
  OK(cuKernelSetCacheConfig(kernel, CU_FUNC_CACHE_PREFER_SHARED, 0));
  OK(cuFuncSetCacheConfig(describe, CU_FUNC_CACHE_PREFER_SHARED));
  OK(cuFuncSetSharedMemConfig(describe, CU_SHARED_MEM_CONFIG_DEFAULT_BANK_SIZE));
  STATUS(cuFuncSetCacheConfig(describe, CUfunc_cache(9)), CUDA_ERROR_INVALID_VALUE);

  int blocks = RESULT(int, cuOccupancyMaxActiveBlocksPerMultiprocessor(out, describe, 64, 0));
  EQUAL(RESULT(int, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(out, describe, 64, 0, 0)),
        blocks);
  EQUAL(RESULT(size_t, cuOccupancyAvailableDynamicSMemPerBlock(out, describe, 1, 64)), 5000u);
  int grid;
  auto per_thread = [](int threads) { return size_t(threads) * 50; };
  // The search goes beyond the limit that was lowered above, but not beyond the default.
  int threads =
      RESULT(int, cuOccupancyMaxPotentialBlockSizeWithFlags(&grid, out, describe, per_thread, 0, 0, 0));
  CHECK(per_thread(threads) > 5000 && per_thread(threads) <= 48 * 1024);
  check_count_up(function(RESULT(CUmodule, cuModuleLoadFatBinary(out, MODULE))));

  check::only_on_anywarp("a GPU's clusters stay within a group of its multiprocessors");
  CUlaunchAttribute cluster{CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
  cluster.value.clusterDim = {1, 1, 1};
  CUlaunchConfig config{2, 1, 1, 64, 1, 1, 0, nullptr, &cluster, 1};
  EQUAL(RESULT(int, cuOccupancyMaxPotentialClusterSize(out, describe, &config)), 8);
  EQUAL(RESULT(int, cuOccupancyMaxActiveClusters(out, describe, &config)),
        blocks * attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  cluster.value.clusterDim.x = 9;
  REFUSED(cuOccupancyMaxActiveClusters(&grid, describe, &config), CUDA_ERROR_INVALID_CLUSTER_SIZE,
          "cluster");
}

TEST(launches_set_up_in_steps) {
  start();
  CUfunction describe = function(load(MODULE), "describe");
  CUdeviceptr memory = allocate(13 * 4);
  OK(cuParamSetv(describe, 0, &memory, sizeof memory));
  OK(cuParamSetf(describe, 8, 3.0f));
  OK(cuParamSeti(describe, 12, 1000));
  OK(cuParamSetSize(describe, 16));
  OK(cuFuncSetSharedSize(describe, 100));
  OK(cuFuncSetBlockShape(describe, 2, 1, 1));
  STATUS(cuFuncSetBlockShape(describe, 64, 64, 1), CUDA_ERROR_INVALID_VALUE);
  ONLY_ON_ANYWARP("NVIDIA's driver crashes on a negative offset") {
    STATUS(cuParamSeti(describe, -4, 0), CUDA_ERROR_INVALID_VALUE);
  }
  STATUS(cuLaunchGrid(describe, -1, 1), CUDA_ERROR_INVALID_VALUE);
  OK(cuLaunchGrid(describe, 3, 2));

  // Each launch keeps the values that it was given.
  OK(cuParamSeti(describe, 12, 2000));
  OK(cuLaunchGridAsync(describe, 1, 2, RESULT(CUstream, cuStreamCreate(out, 0))));
  OK(cuParamSetf(describe, 8, 5.0f));
  OK(cuLaunch(describe));
  EQUAL(download<int>(memory, 13),
        {2500, 2500, 2301, 2301, 1302, 1302, 1303, 1303, 1304, 1304, 1305, 1305, 0});
}

TEST(logs) {
  start();
  check::only_on_anywarp("the messages are anywarp's");
  static string heard;
  auto listen = [](void* data, CUlogLevel level, char* message, size_t length) {
    CHECK(data == &heard && level == CU_LOG_LEVEL_ERROR && length == std::strlen(message));
    heard += message;
  };
  auto bad_free = [](CUdeviceptr address) { STATUS(cuMemFree(address), CUDA_ERROR_INVALID_VALUE); };
  auto dump = [](CUlogIterator* from, size_t room = 25600) {
    string text(room, '#');
    OK(cuLogsDumpToMemory(from, text.data(), &room, 0));
    EQUAL(std::strlen(text.c_str()), room);
    return text.substr(0, room);
  };
  auto has = [](const string& text, const char* part) { return text.find(part) != string::npos; };

  bad_free(0x100);
  CUlogIterator position = RESULT(CUlogIterator, cuLogsCurrent(out, 0));
  EQUAL(dump(&position), string());
  auto handle = RESULT(CUlogsCallbackHandle, cuLogsRegisterCallback(listen, &heard, out));
  bad_free(0x200);
  OK(cuLogsUnregisterCallback(handle));
  CHECK(has(heard, "cuMemFree") && has(heard, "0x200"));
  EQUAL(dump(&position), heard + "\n");
  bad_free(0x300);
  CHECK(!has(heard, "0x300"));

  int file = memfd_create("log", 0);
  char saved[512] = "";
  OK(cuLogsDumpToFile(&position, ("/proc/self/fd/" + check::show(file)).c_str(), 0));
  CHECK(read(file, saved, sizeof saved - 1) > 0 && has(saved, "0x300") && !has(saved, "0x200"));
  EQUAL(check::count_lines(dump(nullptr)), 3u);

  // When not all fit, the latest do.
  string cut = dump(nullptr, 150);
  CHECK(has(cut, "lost") && has(cut, "0x300") && !has(cut, "0x200"));
  for (int i = 0; i < 150; i++) bad_free(0x400);
  CHECK(has(dump(&position), "lost"));
  size_t room = 8;
  STATUS(cuLogsDumpToMemory(nullptr, saved, &room, 0), CUDA_ERROR_INVALID_VALUE);
  EQUAL(room, 0u);
}
