// Green contexts, and the hints and settings that are only reported back.

#include <cublas_v2.h>

#include "ordering.h"

constexpr auto SM = CU_DEV_RESOURCE_TYPE_SM;
constexpr auto BAD_SHARE = CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;

__global__ void add(float* sum, float value) { *sum += value; }

static CUgreenCtx green_of(CUdevResource* parts, unsigned count) {
  CUdevResourceDesc descriptor;
  CUgreenCtx green;
  OK(cuDevResourceGenerateDesc(&descriptor, parts, count));
  OK(cuGreenCtxCreate(&green, descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return green;
}

static CUstream stream_in(CUgreenCtx green) {
  CUstream stream;
  OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  return stream;
}

TEST(green_contexts) {
  check::only_on_anywarp("a share may be one multiprocessor");
  setenv("ANYWARP_CPU_THREADS", "3", 1);
  CUcontext primary = start(), context, got;
  unsigned all = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), groups;
  CUdevResource whole, parts[2], own;
  CUdevResourceDesc descriptor;
  OK(cuDeviceGetDevResource(0, &whole, SM));
  OK(cuDevSmResourceSplitByCount(nullptr, &groups, &whole, nullptr, 0, 1));
  EQUAL(groups, all);
  OK(cuDevSmResourceSplitByCount(parts, &(groups = 1), &whole, parts + 1, 0, 1));
  CHECK(groups == 1 && parts[0].sm.smCount == 1 && parts[1].sm.smCount == all - 1);
  REFUSED(cuDevSmResourceSplitByCount(&own, &groups, parts, nullptr, 0, 1), BAD_SHARE, "again");
  CUdevResource twice[] = {parts[0], parts[0]}, blank{SM};
  REFUSED(cuDevResourceGenerateDesc(&descriptor, twice, 2), BAD_SHARE, "one split");
  REFUSED(cuDevResourceGenerateDesc(&descriptor, &blank, 1), CUDA_ERROR_INVALID_RESOURCE_TYPE,
          "not");
  CUgreenCtx small = green_of(parts, 1), large = green_of(parts, all > 1 ? 2 : 1), found;
  OK(cuGreenCtxGetDevResource(large, &own, SM));
  EQUAL(own.sm.smCount, all);

  // Each waits and records for its own streams alone, even those that it gets later.
  CUstream held = stream_in(large);
  CUevent late = new_event(), early = new_event();
  Digits digits;
  Gate gate(held);
  digits.append(1, held);
  OK(cuGreenCtxRecordEvent(large, late));
  STATUS(cuEventQuery(late), CUDA_ERROR_NOT_READY);
  OK(cuCtxFromGreenCtx(&context, small));
  OK(cuCtxPushCurrent(context));
  OK(cuCtxSynchronize());
  OK(cuGreenCtxWaitEvent(small, late));
  CUstream stream = new_stream();
  digits.append(2, stream);
  OK(cuGreenCtxRecordEvent(small, early));
  STATUS(cuEventQuery(early), CUDA_ERROR_NOT_READY);
  gate.open();
  EQUAL(digits.take(), 12);

  OK(cuStreamGetCtx(stream, &got));
  EQUAL(got, context);
  OK(cuStreamGetCtx_v2(nullptr, &got, &found));
  CHECK(got == primary && found == small);
  OK(cuStreamGetGreenCtx(held, &found));
  EQUAL(found, large);
  unsigned long long ids[2];
  OK(cuGreenCtxGetId(nullptr, ids));
  OK(cuGreenCtxGetId(large, ids + 1));
  CHECK(ids[0] != ids[1]);
  CUexecAffinityParam affinity;
  OK(cuCtxGetDevResource(context, &own, SM));
  OK(cuCtxGetExecAffinity(&affinity, CU_EXEC_AFFINITY_TYPE_SM_COUNT));
  CHECK(own.sm.smCount == 1 && affinity.param.smCount.val == 1);

  // cudart and the libraries work in it, and what they make outlives it.
  float *sum, two = 2;
  cublasHandle_t blas;
  OK(cudaMalloc(&sum, 4));
  OK(cudaMemsetAsync(sum, 0, 4, stream));
  add<<<1, 1, 0, stream>>>(sum, 3);
  OK(cublasCreate(&blas));
  OK(cublasSetStream(blas, stream));
  OK(cublasSscal(blas, 1, &two, sum, 1));
  OK(cudaDeviceSynchronize());
  OK(cuCtxGetCurrent(&got));
  EQUAL(got, context);
  REFUSED(cuCtxDestroy(context), CUDA_ERROR_INVALID_CONTEXT, "cuGreenCtxDestroy");
  OK(cuStreamDestroy(stream));
  OK(cuCtxPopCurrent(nullptr));
  OK(cuGreenCtxDestroy(small));
  REFUSED(cuGreenCtxDestroy(small), CUDA_ERROR_INVALID_CONTEXT, "green context");
  REFUSED(cuCtxSetCurrent(context), CUDA_ERROR_INVALID_CONTEXT, "context");
  add<<<1, 1>>>(sum, 1);
  EQUAL(download<float>(CUdeviceptr(sum), 1)[0], 7.0f);
}

static void persisting_lines() {
  size_t most = attribute(CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE), bytes;
  CHECK(most > 0 && most < size_t(attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)));
  for (size_t asked : {most / 2, 2 * most}) {
    OK(cuCtxSetLimit(CU_LIMIT_PERSISTING_L2_CACHE_SIZE, asked));
    OK(cuCtxGetLimit(&bytes, CU_LIMIT_PERSISTING_L2_CACHE_SIZE));
    EQUAL(bytes, std::min(asked, most));
  }
  const auto WINDOW = CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW;
  CUstream stream = new_stream();
  CUstreamAttrValue value;
  auto& window = value.accessPolicyWindow;
  bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE);
  window = {nullptr, bytes, 0.5f, CU_ACCESS_PROPERTY_PERSISTING, CU_ACCESS_PROPERTY_STREAMING};
  OK(cuStreamSetAttribute(stream, WINDOW, &value));
  window.hitRatio = 2;
  REFUSED(cuStreamSetAttribute(stream, WINDOW, &value), INVALID, "hit ratio");
  window.num_bytes++;
  REFUSED(cuStreamSetAttribute(stream, WINDOW, &value), INVALID, "at most");
  OK(cuStreamGetAttribute(stream, WINDOW, &value));
  CHECK(window.num_bytes == bytes && window.hitRatio == 0.5f);
}

static void compressible_memory() {
  int has_it = attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  EQUAL(attribute(CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED), has_it);
  CUmemAllocationProp asked{CU_MEM_ALLOCATION_TYPE_PINNED}, got;
  asked.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle;
  for (int kind = 0; kind < 2 * has_it; kind++) {
    asked.allocFlags.compressionType = kind;
    OK(cuMemCreate(&handle, 2 * MiB, &asked, 0));
    OK(cuMemGetAllocationPropertiesFromHandle(&got, handle));
    EQUAL(got.allocFlags.compressionType, kind);
    OK(cuMemRelease(handle));
  }
  asked.allocFlags.compressionType = 2;
  REFUSED(cuMemCreate(&handle, 2 * MiB, &asked, 0), INVALID, "compression");
}

static void core_dumps() {
  char text[1024] = "everywhere", local[] = "here";
  size_t size = sizeof text;
  OK(cuCoredumpSetAttributeGlobal(CU_COREDUMP_FILE, text, &size));
  CUcontext context = create_context();
  OK(cuCoredumpSetAttribute(CU_COREDUMP_FILE, local, &(size = sizeof local)));
  OK(cuCoredumpGetAttribute(CU_COREDUMP_FILE, nullptr, &(size = 0)));
  OK(cuCoredumpGetAttribute(CU_COREDUMP_FILE, text, &size));
  CHECK(size == 5 && !std::strcmp(text, "here"));
  OK(cuCtxDestroy(context));
  REFUSED(cuCoredumpGetAttribute(CU_COREDUMP_FILE, text, &size), INVALID, "11 bytes");
  bool is_on = true;
  REFUSED(cuCoredumpSetAttribute(CU_COREDUMP_ENABLE_ON_EXCEPTION, &is_on, &size), UNSUPPORTED,
          "dump");
  OK(cuCoredumpGetAttributeGlobal(CU_COREDUMP_ENABLE_ON_EXCEPTION, &is_on, &size));
  CHECK(!is_on);
}

TEST(hints_are_checked_and_reported_back) {
  check::only_on_anywarp("NVIDIA's driver acts on them");
  start();
  persisting_lines(), compressible_memory(), core_dumps();
  CUasyncCallbackHandle callback;
  auto never = [](CUasyncNotificationInfo*, void*, CUasyncCallbackHandle) { std::abort(); };
  OK(cuDeviceRegisterAsyncNotification(0, never, nullptr, &callback));
  OK(cuDeviceUnregisterAsyncNotification(0, callback));
  REFUSED(cuDeviceUnregisterAsyncNotification(0, callback), INVALID, "callback");
  const auto HERE_ONLY = CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX;
  OK(cuFlushGPUDirectRDMAWrites(HERE_ONLY, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER));
  REFUSED(cuFlushGPUDirectRDMAWrites(HERE_ONLY, {}), INVALID, "scope");
}
