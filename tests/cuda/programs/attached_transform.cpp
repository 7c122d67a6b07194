// A plan that is older than the first attachment of managed memory, on a bridge that computes nothing.

#include <cufft.h>

#include "runtime.h"

TEST(a_plan_leaves_its_provider_once_memory_is_attached) {
  cufftHandle plan;
  cufftComplex* values;
  OK(cudaMallocManaged(&values, 2 * sizeof *values));
  OK(cufftPlan1d(&plan, 2, CUFFT_C2C, 1));
  auto sum = [&] {
    values[0] = {3, 0}, values[1] = {4, 0};
    OK(cufftExecC2C(plan, values, values, CUFFT_FORWARD));
    OK(cudaDeviceSynchronize());
    return values[0].x;
  };
  EQUAL(sum(), 3);
  OK(cudaStreamAttachMemAsync(cudaStreamPerThread, values, 0, cudaMemAttachHost));
  OK(cudaStreamAttachMemAsync(cudaStreamPerThread, values, 0, cudaMemAttachGlobal));
  OK(cudaDeviceSynchronize());
  EQUAL(sum(), 7);
}
