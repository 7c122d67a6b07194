// A program that needs things which anywarp lacks, beside a kernel that runs.

#include <cublas_v2.h>
#include <cuda.h>

#include <cstring>

extern "C" __global__ void fills(int* out) { out[threadIdx.x] = 1; }

extern "C" __global__ void samples(float* out, cudaTextureObject_t texture) {
  asm("{ .reg .f32 g, b, a; tex.2dms.v4.f32.s32 {%0, g, b, a}, [%1, {%2, %2, %2, %2}]; }"
      : "=f"(*out)
      : "l"(texture), "r"(0));
}

extern "C" __global__ void traps() { __trap(); }

int main(int count, char** arguments) {
  const auto N = CUBLAS_OP_N;
  if (count > 1)
    return cuDestroyExternalMemory(0) +
           cublasUint8gemmBias(0, N, N, N, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  int* out;
  cudaMalloc(&out, 128);
  fills<<<1, 32>>>(out);
  samples<<<1, 1>>>(nullptr, 0);
  traps<<<1, 1>>>();
  return cudaDeviceSynchronize() != cudaErrorLaunchFailure;
}
