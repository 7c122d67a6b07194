// Graphs, pools and virtual memory as programs use them: through cudart, and with cuBLAS.
#include <cublas_v2.h>
#include <cuda.h>

#include "runtime.h"

__global__ void scale(float* values, float factor) { values[threadIdx.x] *= factor; }

TEST(captured_products_are_replayed_and_updated) {
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  cublasHandle_t blas;
  OK(cublasCreate(&blas));
  OK(cublasSetStream(blas, stream));
  Buffer<float> a(std::vector<float>{1, 2, 3, 4}), c(4);
  auto capture = [&](float alpha, float factor) {
    cudaGraph_t graph;
    float *temporary, zero = 0;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(cudaMallocAsync(&temporary, 16, stream));
    OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &alpha, a, 2, a, 2, &zero, temporary,
                   2));
    scale<<<1, 4, 0, stream>>>(temporary, factor);
    OK(cudaMemcpyAsync(c, temporary, 16, cudaMemcpyDeviceToDevice, stream));
    OK(cudaFreeAsync(temporary, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    return graph;
  };
  cudaGraphExec_t executable;
  auto run = [&] {
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
    return c.read();
  };
  cudaGraph_t graph = capture(1, 2);
  OK(cudaGraphInstantiate(&executable, graph));
  EQUAL(c.read(), std::vector<float>(4));
  EQUAL(run(), std::vector<float>{14, 20, 30, 44});
  cudaGraphExecUpdateResultInfo info;
  OK(cudaGraphExecUpdate(executable, capture(-1, 1), &info));
  EQUAL(run(), std::vector<float>{-7, -10, -15, -22});

  // Programs look for their own kernels among the nodes, and pass over a library's.
  cudaGraphNode_t nodes[16];
  size_t count = 16;
  int found = 0;
  OK(cudaGraphGetNodes(graph, nodes, &count));
  for (size_t i = 0; i < count; i++) {
    cudaGraphNodeType type;
    OK(cudaGraphNodeGetType(nodes[i], &type));
    if (type != cudaGraphNodeTypeKernel) continue;
    cudaKernelNodeParams params;
    cudaError_t status = cudaGraphKernelNodeGetParams(nodes[i], &params);
    if (status != cudaErrorInvalidDeviceFunction) OK(status);
    if (cudaGetLastError() || params.func != (void*)scale) continue;
    float factor = *(float*)params.kernelParams[1] + 8;
    void* arguments[] = {params.kernelParams[0], &factor};
    params.kernelParams = arguments;
    OK(cudaGraphKernelNodeSetParams(nodes[i], &params));
    found++;
  }
  EQUAL(found, 1);
  OK(cudaGraphExecUpdate(executable, graph, &info));
  EQUAL(run(), std::vector<float>{70, 100, 150, 220});

  OK(cudaGraphCreate(&graph, 0));
  float *values = c, factor = 0.5, *out = pinned<float>(4);
  void* arguments[] = {&values, &factor};
  cudaKernelNodeParams params{(void*)scale, 1, 2, 0, arguments};
  OK(cudaGraphAddKernelNode(nodes, graph, nullptr, 0, &params));
  OK(cudaGraphAddMemcpyNode1D(nodes + 1, graph, nodes, 1, out, c, 16, cudaMemcpyDefault));
  OK(cudaGraphInstantiate(&executable, graph));
  EQUAL(run(), std::vector<float>{35, 50, 150, 220});
  EQUAL(std::vector<float>(out, out + 4), c.read());
}

TEST(products_span_adjacent_mappings) {
  OK(cudaFree(nullptr));
  int has_it;
  OK(cuDeviceGetAttribute(&has_it, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0));
  if (!has_it) check::skip("the device has no virtual memory management");
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, {}, {CU_MEM_LOCATION_TYPE_DEVICE}};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t unit;
  CUdeviceptr base;
  OK(cuMemGetAllocationGranularity(&unit, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
  OK(cuMemAddressReserve(&base, 4 * unit, 0, 0, 0));
  for (CUdeviceptr at : {base, base + unit}) {
    CUmemGenericAllocationHandle handle;
    OK(cuMemCreate(&handle, unit, &properties, 0));
    OK(cuMemMap(at, unit, 0, handle, 0));
    OK(cuMemRelease(handle));
    OK(cuMemSetAccess(at, unit, &access, 1));
  }
  float *a = (float*)(base + unit) - 2, values[] = {1, 2, 3, 4}, one = 1;
  cudaPointerAttributes attributes;
  OK(cudaPointerGetAttributes(&attributes, a));
  CHECK(attributes.type == cudaMemoryTypeDevice && attributes.device == 0);
  OK(cudaMemcpy(a, values, 16, cudaMemcpyDefault));
  cublasHandle_t blas;
  OK(cublasCreate(&blas));
  Buffer<float> c(4);
  auto square = [&](float* a) {
    return cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, a, 2, a, 2, &one, c, 2);
  };
  OK(square(a));
  EQUAL(c.read(), std::vector<float>{7, 10, 15, 22});
  REFUSED(square(a + unit / 4), CUBLAS_STATUS_INVALID_VALUE, "not mapped");
}
