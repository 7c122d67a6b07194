// Helpers for programs that use the driver API alone.
#pragma once

#include <cuda.h>

#include "check.h"

inline CUcontext start() {
  CUcontext context;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  return context;
}

inline CUcontext create_context() {
  CUcontext context;
#if CUDA_VERSION >= 13000
  OK(cuCtxCreate(&context, nullptr, 0, 0));
#else
  OK(cuCtxCreate(&context, 0, 0));
#endif
  return context;
}

inline int attribute(CUdevice_attribute which) {
  int value = -1;
  OK(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

inline CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr pointer;
  OK(cuMemAlloc(&pointer, bytes));
  OK(cuMemsetD8(pointer, 0, bytes));
  return pointer;
}

template <class T>
std::vector<T> download(CUdeviceptr from, size_t count) {
  std::vector<T> values(count);
  OK(cuMemcpyDtoH(values.data(), from, count * sizeof(T)));
  return values;
}

// Takes up lines 1 to 3 of a module.
#define PTX_HEADER ".version 7.0\n.target sm_70\n.address_size 64\n"

// out[thread] = base + thread. Takes up 12 lines.
#define COUNT_UP_PTX                                              \
  ".visible .entry count_up(.param .u64 out, .param .u32 base)\n" \
  "{\n"                                                           \
  "  .reg .u32 %thread, %value;\n"                                \
  "  .reg .u64 %address;\n"                                       \
  "  ld.param.u64 %address, [out];\n"                             \
  "  ld.param.u32 %value, [base];\n"                              \
  "  mov.u32 %thread, %tid.x;\n"                                  \
  "  add.u32 %value, %value, %thread;\n"                          \
  "  mad.wide.u32 %address, %thread, 4, %address;\n"              \
  "  st.u32 [%address], %value;\n"                                \
  "  ret;\n"                                                      \
  "}\n"

inline CUmodule load(const char* ptx = PTX_HEADER COUNT_UP_PTX) {
  CUmodule module;
  OK(cuModuleLoadData(&module, ptx));
  return module;
}

inline CUfunction function(CUmodule module, const char* name = "count_up") {
  CUfunction kernel;
  OK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

// Asks for the status's name, as a program does that has seen a refusal and goes on.
inline CUresult launch(CUfunction kernel, unsigned threads, void** arguments,
                       CUstream stream = nullptr) {
  CUresult status = cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments, nullptr);
  const char* name;
  if (status) cuGetErrorName(status, &name);
  return status;
}

inline void check_count_up(CUfunction kernel) {
  CUdeviceptr out = allocate(40 * 4);
  int base = 1000;
  void* arguments[] = {&out, &base};
  OK(launch(kernel, 40, arguments));
  EQUAL(download<int>(out, 40), generate(40, [](int i) { return 1000 + i; }));
  OK(cuMemFree(out));
}
