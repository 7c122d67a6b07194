// Separate compilation: this file's kernel uses a function and a variable of linked_other.cu.

#include "runtime.h"

extern __device__ int offset;
__device__ int scaled(int value);
static __device__ __noinline__ int helper(int value) { return value + offset; }

__global__ void combine(int* out) { out[threadIdx.x] = helper(scaled(threadIdx.x)); }

TEST(across_objects) {
  Buffer<int> out(40);
  combine<<<1, 40>>>(out);
  EQUAL(out.read(), generate(40, [](int i) { return 3 * i + 100; }));
}

// This links NVIDIA's device runtime in, whose PTX is for the newest architecture.
__global__ void launcher(int* out) { combine<<<1, 1>>>(out); }

TEST(the_device_runtime_changes_nothing) {
  cudaFuncAttributes kernel;
  OK(cudaFuncGetAttributes(&kernel, combine));
  EQUAL(kernel.ptxVersion, 80);
  ONLY_ON_ANYWARP("the capability is anywarp's") { EQUAL(kernel.binaryVersion, 86); }
  Buffer<int> out(1);
  launcher<<<1, 1>>>(out);
  EQUAL(out.read()[0], 100);
}
