// A kernel that anywarp refuses must not pass for one that ran. With MACHINE_CODE the program is
// built without PTX, and otherwise the kernel has an instruction that is not supported.

#include <cuda.h>

#include <thread>

#include "runtime.h"

#ifdef MACHINE_CODE
constexpr cudaError_t REFUSAL = cudaErrorNoKernelImageForDevice;
#else
constexpr cudaError_t REFUSAL = cudaErrorNotSupported;
#endif

__device__ int added = 1;

__global__ void refused(int* out) {
#ifndef MACHINE_CODE
  asm volatile("wgmma.fence.sync.aligned;");
#endif
  *out = added;
}

// Comes from the driver API, so that it runs in either build.
static CUfunction fallback() {
  CUmodule module;
  CUfunction function;
  OK(cuModuleLoadData(&module,
                      ".version 7.0\n.target sm_70\n.address_size 64\n"
                      ".visible .entry two(.param .u64 out) { .reg .u64 %a;\n"
                      "ld.param.u64 %a, [out]; st.u32 [%a], 2; ret; }"));
  OK(cuModuleGetFunction(&function, module, "two"));
  return function;
}

template <class Action>
static void quietly(Action action) {
  check::capture(stderr, action);
}

struct Fixture {
  Buffer<int> out{1};
  void* arguments[1] = {&out.data};

  Fixture() { check::only_on_anywarp("an NVIDIA GPU may run the kernel"); }

  void launch(cudaStream_t stream = 0) {
    quietly([&] { refused<<<1, 1, 0, stream>>>(out); });
  }

  CUresult launch(CUfunction function, unsigned threads = 1) {
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, 0, arguments, nullptr);
  }

  void goes_on() {
    cudaGetLastError();
    OK(launch(fallback()));
    OK(cudaDeviceSynchronize());
    EQUAL(out.read(), {2});
  }

  void is_told_and_goes_on(cudaError_t status = REFUSAL) {
    STATUS(cudaDeviceSynchronize(), status);
    cudaGetErrorString(status);
    goes_on();
  }
};

TEST(every_wait_fails_until_the_program_has_seen_it) {
  Fixture it;
  cudaStream_t stream = new_stream(cudaStreamNonBlocking), other = new_stream();
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  it.launch(stream);
  OK(cudaEventRecord(event, stream));
  OK(cudaStreamWaitEvent(other, event));
  REFUSED(cudaStreamSynchronize(stream), REFUSAL, "refused", "did not run");
  STATUS(cudaStreamQuery(stream), REFUSAL);
  STATUS(cudaEventSynchronize(event), REFUSAL);
  STATUS(cudaEventQuery(event), REFUSAL);
  STATUS(cudaStreamSynchronize(other), REFUSAL);
  int value;
  STATUS(cudaMemcpy(&value, it.out, sizeof value, cudaMemcpyDeviceToHost), REFUSAL);
  STATUS(cudaMemcpyAsync(&value, it.out, sizeof value, cudaMemcpyDeviceToHost, other), REFUSAL);
  auto keep = [](cudaStream_t, cudaError_t status, void* to) { *(int*)to = status; };
  OK(cudaStreamAddCallback(stream, keep, &value, 0));
  // The description of another status says nothing of this one.
  cudaGetErrorString(cudaSuccess);
  it.is_told_and_goes_on();
  EQUAL(value, int(REFUSAL));

  // cudart remembers some failures, and would not come to the driver again.
  it.launch();
  it.is_told_and_goes_on();
}

TEST(a_program_that_checks_goes_on) {
  Fixture it;
  it.launch();
  EQUAL(cudaGetLastError(), REFUSAL);
  it.goes_on();

  it.launch();
  cudaGetErrorName(cudaPeekAtLastError());
  it.goes_on();

  it.launch();
  quietly([] { cudaDeviceSynchronize(); });
  EQUAL(cudaGetLastError(), REFUSAL);
  it.goes_on();
}

TEST(clearing_the_error_is_no_check) {
  Fixture it;
  it.launch();
  OK(cudaMemset(it.out, 0, sizeof(int)));
  cudaGetLastError();
  it.is_told_and_goes_on();

  // These two are what CUB does before it returns a status.
  it.launch();
  cudaPeekAtLastError(), cudaGetLastError();
  it.is_told_and_goes_on();

  cudaFuncAttributes attributes;
  STATUS(cudaFuncGetAttributes(&attributes, refused), REFUSAL);
  cudaGetLastError();
  it.is_told_and_goes_on();
}

TEST(a_graph_without_its_kernel_is_not_made) {
  Fixture it;
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  it.launch(stream);
  STATUS(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  it.is_told_and_goes_on();

  OK(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t node;
  cudaKernelNodeParams parameters = {(void*)refused, dim3(1), dim3(1), 0, it.arguments};
  STATUS(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters), REFUSAL);
  REFUSED(cudaGraphInstantiate(&executable, graph), REFUSAL, "did not run");
  it.is_told_and_goes_on();
}

TEST(each_thread_is_told) {
  Fixture it;
  it.launch();
  std::thread([] {
    STATUS(cudaDeviceSynchronize(), REFUSAL);
    cudaGetErrorString(REFUSAL);
    OK(cudaDeviceSynchronize());
  }).join();
  it.is_told_and_goes_on();

  std::thread([&] { it.launch(); }).join();
  it.is_told_and_goes_on();
}

// As Triton and XLA do it.
TEST(the_driver_api) {
  Fixture it;
  CUmodule module;
  CUfunction candidate;
  OK(cuModuleLoadData(&module,
                      ".version 8.0\n.target sm_90a\n.address_size 64\n"
                      ".visible .entry fast(.param .u64 out) { wgmma.fence.sync.aligned; ret; }"));
  OK(cuModuleGetFunction(&candidate, module, "fast"));
  const char* text;
  STATUS(it.launch(candidate), CUDA_ERROR_NOT_SUPPORTED);
  OK(cuGetErrorString(CUDA_ERROR_NOT_SUPPORTED, &text));
  it.goes_on();

  // Seeing one kernel's failure does not excuse another's.
  it.launch();
  STATUS(it.launch(candidate), CUDA_ERROR_NOT_SUPPORTED);
  OK(cuGetErrorName(CUDA_ERROR_NOT_SUPPORTED, &text));
  STATUS(cuCtxSynchronize(), REFUSAL);
  OK(cuGetErrorName(CUresult(REFUSAL), &text));
  it.goes_on();

  // NVIDIA's driver refuses these too, and its waits say nothing.
  STATUS(it.launch(fallback(), 2048), CUDA_ERROR_INVALID_VALUE);
  STATUS(it.launch(CUfunction()), CUDA_ERROR_INVALID_HANDLE);
  it.goes_on();

  CUlaunchAttribute updatable = {CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE};
  updatable.value.deviceUpdatableKernelNode.deviceUpdatable = 1;
  CUlaunchConfig config = {2, 1, 1, 1, 1, 1, 0, 0, &updatable, 1};
  STATUS(cuLaunchKernelEx(&config, fallback(), it.arguments, nullptr), CUDA_ERROR_NOT_SUPPORTED);
  it.is_told_and_goes_on(cudaErrorNotSupported);
}

static const uint32_t EMPTY_FATBIN[4] = {0xba55ed50, 0x00100001, 0, 0};

TEST(a_module_that_did_not_load) {
  Fixture it;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  STATUS(cuModuleLoadData(&module, EMPTY_FATBIN), CUDA_ERROR_NO_BINARY_FOR_GPU);
  it.goes_on();
  quietly([&] { cuModuleGetFunction(&function, module, "any"), it.launch(function); });
  it.is_told_and_goes_on(cudaErrorNoKernelImageForDevice);
}

// cudart 11.8 loads modules through an undocumented table, and remembers a failure there.
TEST(a_module_of_cudart_11) {
  Fixture it;
  const uint8_t id[16] = {0x6b, 0xd5, 0xfb, 0x6c, 0x5b, 0xf4, 0xe7, 0x4a,
                          0x89, 0x87, 0xd9, 0x39, 0x12, 0xfd, 0x9d, 0xf9};
  CUresult (**table)(CUmodule*, const void*, void*, void*, unsigned);
  OK(cuGetExportTable((const void**)&table, (const CUuuid*)id));
  const void* wrapper[3] = {(void*)0x1466243b1, EMPTY_FATBIN, nullptr};
  CUmodule module;
  CUfunction function;
  OK(table[6](&module, wrapper, nullptr, nullptr, 0));
  OK(cuModuleGetFunction(&function, module, "any"));
  STATUS(it.launch(function), CUDA_ERROR_NO_BINARY_FOR_GPU);
  it.is_told_and_goes_on(cudaErrorNoKernelImageForDevice);
}

TEST(a_reset_ends_it) {
  check::only_on_anywarp("an NVIDIA GPU may run the kernel");
  quietly([] { refused<<<1, 1>>>(nullptr); });
  OK(cudaDeviceReset());
  cudaGetLastError();
  Fixture().goes_on();
}
