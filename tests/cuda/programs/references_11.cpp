// References through CUDA 11.8's runtime. The program registers its kernels as nvcc's code would.

#include "references.h"
#include "runtime.h"

static_assert(CUDART_VERSION == 11080);

extern "C" {
void** __cudaRegisterFatBinary(void*);
void __cudaRegisterFatBinaryEnd(void**);
void __cudaRegisterFunction(void**, const void*, const char*, const char*, int, void*, void*, void*,
                            void*, void*);
void __cudaRegisterTexture(void**, const void*, const char*, const char*, int, int, int);
void __cudaRegisterSurface(void**, const void*, const char*, const char*, int, int);
}

static textureReference line, plane;
static surfaceReference canvas;
static char from_line, doubling;

static void register_all() {
  static struct {
    uint32_t magic = 0x466243b1, version = 1;
    const void *image = REFERENCES_PTX, *unused = nullptr;
  } wrapper;
  void** module = __cudaRegisterFatBinary(&wrapper);
  for (auto [stub, name] : {std::pair{&from_line, "from_line"}, {&doubling, "doubling"}})
    __cudaRegisterFunction(module, stub, name, name, -1, 0, 0, 0, 0, 0);
  __cudaRegisterTexture(module, &line, "line", "line", cudaTextureType1D, 0, 0);
  __cudaRegisterTexture(module, &plane, "plane", "plane", cudaTextureType2D, 0, 0);
  __cudaRegisterSurface(module, &canvas, "canvas", "canvas", cudaSurfaceType2D, 0);
  __cudaRegisterFatBinaryEnd(module);
}

TEST(binding) {
  register_all();
  const cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindFloat};
  line.channelDesc = plane.channelDesc = canvas.channelDesc = format;
  Buffer<float> values(generate(16, [](int i) { return i + 1.0f; })), out(2);
  size_t offset;
  OK(cudaBindTexture(&offset, &line, values + 3, &format));
  unsigned first = offset / 4;
  void* arguments[] = {&out.data, &first};
  OK(cudaLaunchKernel(&from_line, 1, 2, arguments, 0, nullptr));
  OK(cudaUnbindTexture(&line));
  EQUAL(out.read(), {4, 5});

  cudaArray_t array;
  std::vector<float> texels(4);
  OK(cudaMallocArray(&array, &format, 2, 2, cudaArraySurfaceLoadStore));
  OK(cudaMemcpy2DToArray(array, 0, 0, values, 8, 8, 2, cudaMemcpyDefault));
  OK(cudaBindSurfaceToArray(&canvas, array, &format));
  OK(cudaBindTexture2D(nullptr, &plane, values, &format, 2, 2, 32));
  // cudart hands such a change to the driver at the next launch.
  plane.normalized = 1;
  OK(cudaLaunchKernel(&doubling, 1, 2, arguments, 0, nullptr));
  EQUAL(out.read(), {1, 9});
  OK(cudaBindTextureToArray(&plane, array, &format));
  OK(cudaMemcpy2DFromArray(texels.data(), 8, array, 0, 0, 8, 2, cudaMemcpyDefault));
  EQUAL(texels, {1, 2, 3, 18});
  OK(cudaLaunchKernel(&doubling, 1, 2, arguments, 0, nullptr));
  EQUAL(out.read(), {1, 3});
}
