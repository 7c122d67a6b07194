// What kernels read through objects and references, also once those have changed or ended. The
// arithmetic of sampling is in the H100's recorded cases.

#include "references.h"
#include "runtime.h"
#include "textures.h"

using Floats = std::vector<float>;

__global__ void fetch(float* out, cudaTextureObject_t line) {
  out[threadIdx.x] = tex1Dfetch<float>(line, threadIdx.x);
}

__global__ void first_of_each(float* out, cudaTextureObject_t layers) {
  out[threadIdx.x] = tex2DLayeredLod<float>(layers, 0, 0, threadIdx.x % 2, threadIdx.x / 2);
}

__global__ void corner(float4* out, cudaTextureObject_t plane) {
  *out = tex2D<float4>(plane, 4.5, 4.5);
}

static Floats fetched(CUtexObject line, int count) {
  Buffer<float> out(count);
  fetch<<<1, count>>>(out, line);
  return out.read();
}

static void linear_memory() {
  // The rest of the texture would be the next allocation.
  CUdeviceptr memory = upload(Floats(128, 1));
  upload(Floats(128, 2));
  Floats found = fetched(new_texture(linear(memory, 1000)), 130);
  EQUAL(found[127], 1);
  ONLY_ON_ANYWARP("NVIDIA's GPUs read on") EQUAL(found[128], 0);

  float* host = pinned<float>(2);
  host[1] = 5;
  EQUAL(fetched(new_texture(linear(CUdeviceptr(host), 2)), 3), {0, 5, 0});
}

// Levels 1 and 2 of layers 1 and 2, as floats, where the array has integers.
static void views() {
  CUDA_ARRAY3D_DESCRIPTOR shape{8, 4, 4, CU_AD_FORMAT_SIGNED_INT32, 1, CUDA_ARRAY3D_LAYERED};
  CUmipmappedArray mipmap;
  OK(cuMipmappedArrayCreate(&mipmap, &shape, 3));
  for (int level = 0; level < 3; level++) {
    CUarray array;
    int area = 32 >> 2 * level;
    OK(cuMipmappedArrayGetLevel(&array, mipmap, level));
    auto texel = [&](int i) { return float(100 * level + 10 * (i / area) + i % area); };
    OK(fill(array, generate(4 * area, texel), 4 >> level, 4));
  }
  CUDA_TEXTURE_DESC sampler{{}, {}, CU_TRSF_NORMALIZED_COORDINATES};
  sampler.maxMipmapLevelClamp = 9;
  CUDA_RESOURCE_VIEW_DESC view{CU_RES_VIEW_FORMAT_FLOAT_1X32, 8, 4, 4, 1, 2, 1, 2};
  Buffer<float> out(4);
  first_of_each<<<1, 4>>>(out, new_texture(over(mipmap), sampler, &view));
  EQUAL(out.read(), {110, 120, 210, 220});
}

static Floats at_corner(cudaTextureObject_t plane) {
  Buffer<float> out(4);
  corner<<<1, 1>>>((float4*)out.data, plane);
  return out.read();
}

// The last of 2x2 blocks is magenta.
static void compressed() {
  const std::vector<uint64_t> blocks{0, 0, 0, 0xf81f};
  cudaResourceDesc texels{cudaResourceTypeArray};
  cudaTextureDesc sampler{};
  cudaTextureObject_t plane;
  auto format = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedBlockCompressed1>();
  sampler.readMode = cudaReadModeNormalizedFloat;
  OK(cudaMallocArray(&texels.res.array.array, &format, 8, 8));
  OK(cudaMemcpy2DToArray(texels.res.array.array, 0, 0, blocks.data(), 16, 16, 2,
                         cudaMemcpyHostToDevice));
  OK(cudaCreateTextureObject(&plane, &texels, &sampler, nullptr));
  EQUAL(at_corner(plane), {1, 0, 1, 1});

  CUarray words = new_array({2, 2, 0, CU_AD_FORMAT_UNSIGNED_INT32, 2});
  CUDA_RESOURCE_VIEW_DESC view{CU_RES_VIEW_FORMAT_UNSIGNED_BC1, 8, 8};
  OK(fill(words, blocks, 2));
  EQUAL(at_corner(new_texture(over(words), {}, &view)), {1, 0, 1, 1});
}

// Neither call waits for the launch, and the new object does not take the old one's place.
static void destroyed_while_in_use() {
  CUdeviceptr ones = upload({1}), twos = upload({2});
  Buffer<float> out(2);
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  CUtexObject first = new_texture(linear(ones, 1));
  Gate gate(stream);
  fetch<<<1, 1, 0, stream>>>(out, first);
  OK(cuTexObjectDestroy(first));
  fetch<<<1, 1, 0, stream>>>(out + 1, new_texture(linear(twos, 1)));
  gate.open();
  // This one waits.
  OK(cuMemFree(twos));
  EQUAL(out.read(), {1, 2});
}

static void references() {
  CUmodule module = load(REFERENCES_PTX);
  CUtexref line, plane;
  CUsurfref canvas;
  OK(cuModuleGetTexRef(&line, module, "line"));
  OK(cuModuleGetTexRef(&plane, module, "plane"));
  OK(cuModuleGetSurfRef(&canvas, module, "canvas"));
  Buffer<float> out(6);
  CUdeviceptr memory = upload({1, 2, 3, 4, 5, 6});
  cudaStream_t stream = new_stream();
  auto bind_and_launch = [&](int pair) {
    size_t offset;
    OK(cuTexRefSetAddress(&offset, line, memory + 8 * pair, 8));
    OK(cuTexRefSetFormat(line, CU_AD_FORMAT_FLOAT, 1));
    float* place = out + 2 * pair;
    unsigned first = offset / 4;
    void* arguments[] = {&place, &first};
    OK(launch(function(module, "from_line"), 2, arguments, stream));
  };
  // A launch keeps what was bound when it was made, whether it is captured or still queued.
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  bind_and_launch(0);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&executable, graph));
  OK(cudaGraphDestroy(graph));
  Gate gate(stream);
  bind_and_launch(1);
  bind_and_launch(2);
  OK(cuTexRefSetAddress(nullptr, line, 0, 0));
  gate.open();
  OK(cudaStreamSynchronize(stream));
  OK(cuTexObjectDestroy(new_texture(linear(memory, 1))));
  ONLY_ON_ANYWARP("what a graph keeps of a reference has not been recorded") {
    OK(cudaGraphLaunch(executable, stream));
    EQUAL(out.read(), {1, 2, 3, 4, 5, 6});
  }

  CUarray array = new_array({2, 2, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST});
  OK(fill(array, Floats{7, 0, 9, 0}, 2));
  OK(cuTexRefSetArray(plane, array, CU_TRSA_OVERRIDE_FORMAT));
  OK(cuTexRefSetFlags(plane, CU_TRSF_NORMALIZED_COORDINATES));
  OK(cuSurfRefSetArray(canvas, array, 0));
  void* arguments[] = {&out.data};
  OK(launch(function(module, "doubling"), 2, arguments));
  OK(cudaMemcpy2DFromArray(out + 2, 8, cudaArray_t(array), 0, 0, 8, 2, cudaMemcpyDefault));
  EQUAL(out.read(), {7, 9, 7, 14, 9, 18});
}

// `spoil` gives a handle that must fail its launch, and so its context.
template <class Spoil>
static void check_fails(const char* what, Spoil spoil) {
  check::context = what;
  CUcontext context = create_context();
  CUdeviceptr out = upload({7}), memory = upload({1});
  CUtexObject handle = spoil(new_texture(linear(memory, 1)), memory);
  auto launch_and_wait = [&] {
    fetch<<<1, 1>>>((float*)out, handle);
    return cuCtxSynchronize();
  };
  REFUSED(launch_and_wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "texture");
  OK(cuCtxDestroy(context));
}

TEST(fetches) {
  OK(cudaFree(nullptr));
  linear_memory();
  views();
  compressed();
  references();
  check::only_on_anywarp("NVIDIA's GPUs may read anything through a handle that has ended");
  destroyed_while_in_use();
  check_fails("destroyed", [](CUtexObject texture, CUdeviceptr memory) {
    OK(cuTexObjectDestroy(texture));
    new_texture(linear(memory, 1));
    return texture;
  });
  check_fails("its memory freed", [](CUtexObject texture, CUdeviceptr memory) {
    OK(cuMemFree(memory));
    return texture;
  });
  check_fails("its memory freed in stream order", [](CUtexObject, CUdeviceptr memory) {
    OK(cuMemAllocAsync(&memory, 4, nullptr));
    CUtexObject texture = new_texture(linear(memory, 1));
    OK(cuMemFreeAsync(memory, nullptr));
    OK(cuCtxSynchronize());
    return texture;
  });
  check_fails("its array destroyed", [](CUtexObject, CUdeviceptr) {
    CUarray array = new_array({1, 0, 0, CU_AD_FORMAT_FLOAT, 1});
    CUtexObject texture = new_texture(over(array));
    OK(cuArrayDestroy(array));
    return texture;
  });
}
