// What the H100's recorded cases do not reach: handles that differ among a warp's lanes, formats
// and instructions that were not recorded, and bad handles.

#include <cmath>

#include "runtime.h"
#include "sampling.h"
#include "textures.h"

using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;

struct Fetch {
  CUtexObject texture;
  float x, y;
};

// No sampler is built into this one.
__global__ void of_any(float4* out, const Fetch* fetches) {
  int index = blockIdx.x * 32 + threadIdx.x;
  out[index] = tex2D<float4>(fetches[index].texture, fetches[index].x, fetches[index].y);
}

__global__ void of_one(float4* out, const Fetch* fetches, cudaTextureObject_t texture) {
  int index = blockIdx.x * 32 + threadIdx.x;
  out[index] = tex2D<float4>(texture, fetches[index].x, fetches[index].y);
}

__global__ void fetch_and_store(cudaTextureObject_t line, cudaSurfaceObject_t canvas, int x) {
  surf1Dwrite(tex1Dfetch<float>(line, 0), canvas, x);
}

static Floats sample(std::vector<Fetch> fetches, CUtexObject one = 0) {
  size_t count = fetches.size(), blocks = (count + 31) / 32;
  fetches.resize(32 * blocks, Fetch(fetches[0]));
  Buffer<Fetch> in(fetches);
  Buffer<float> out(4 * fetches.size());
  if (one)
    of_one<<<blocks, 32>>>((float4*)out.data, in, one);
  else
    of_any<<<blocks, 32>>>((float4*)out.data, in);
  Floats results = out.read();
  results.resize(4 * count);
  return results;
}

template <class T>
static CUarray plane(CUarray_format format, unsigned channels, size_t width, size_t height,
                     const std::vector<T>& texels) {
  bool is_compressed = format >= CU_AD_FORMAT_BC1_UNORM && format <= CU_AD_FORMAT_BC7_UNORM_SRGB;
  unsigned flags = is_compressed ? 0 : CUDA_ARRAY3D_SURFACE_LDST;
  CUarray array = new_array({width, height, 0, format, channels, flags});
  OK(fill(array, texels, is_compressed ? height / 4 : std::max<size_t>(height, 1)));
  return array;
}

static CUsurfObject new_surface(CUarray array) {
  CUsurfObject surface;
  CUDA_RESOURCE_DESC texels = over(array);
  OK(cuSurfObjectCreate(&surface, &texels));
  return surface;
}

static Bytes noise(size_t count) {
  uint32_t state = 1;
  return generate(count,
                  [&](int) { return uint8_t((state = state * 1664525 + 1013904223) >> 24); });
}

static void mixed_handles() {
  const auto WRAP = CU_TR_ADDRESS_MODE_WRAP, BORDER = CU_TR_ADDRESS_MODE_BORDER;
  const auto LINEAR = CU_TR_FILTER_MODE_LINEAR;
  auto floats = generate(35, [](int i) { return std::ldexp(std::sin(float(i)), i % 9); });
  const CUtexObject textures[] = {
      new_texture(over(plane(CU_AD_FORMAT_FLOAT, 1, 7, 5, floats)),
                  {{WRAP, CU_TR_ADDRESS_MODE_MIRROR}, LINEAR, CU_TRSF_NORMALIZED_COORDINATES}),
      new_texture(over(plane(CU_AD_FORMAT_UNSIGNED_INT8, 2, 3, 2, noise(12))),
                  {{BORDER, CU_TR_ADDRESS_MODE_CLAMP}, LINEAR}),
  };
  const Floats places{0.3f, 1.7f, -0.2f, 2.9f, 1e30f, -1e30f, INFINITY, -INFINITY, NAN, 0x1p31f};
  auto fetches = generate(
      200, [&](int i) { return Fetch{textures[i % 2], places[i / 2 % 10], places[i / 20]}; });
  Floats found = sample(fetches);
  for (int which : {0, 1}) {
    Floats expected = sample(fetches, textures[which]);
    for (int i = 0; i < 800; i++)
      if (i / 4 % 2 == which) EQUAL(found[i], expected[i]);
  }
  // Some programs keep a handle in 32 bits, as NVIDIA's are small.
  EQUAL(sample({{uint32_t(textures[0]), 0.5f, 0.5f}}), {floats[17], 0, 0, 0});
}

// The sums are of what bcdec 0.98 decodes from the same 256 blocks, which meet every mode.
static void compressed_noise() {
  const struct {
    CUarray_format format;
    unsigned channels, block_bytes, sum;
  } cases[] = {{CU_AD_FORMAT_BC1_UNORM, 4, 8, 0x47f3c864},
               {CU_AD_FORMAT_BC2_UNORM, 4, 16, 0x096a42f2},
               {CU_AD_FORMAT_BC6H_UF16, 3, 16, 0x73f108ea},
               {CU_AD_FORMAT_BC6H_SF16, 3, 16, 0xb541dc1a},
               {CU_AD_FORMAT_BC7_UNORM, 4, 16, 0x4285a9cd}};
  for (auto [format, channels, block_bytes, expected] : cases) {
    Bytes blocks = noise(256 * block_bytes);
    if (format == CU_AD_FORMAT_BC7_UNORM)
      for (int i = 0; i < 256; i++) blocks[16 * i] = (blocks[16 * i] | 1) << i % 8;
    CUtexObject texture = new_texture(over(plane(format, channels, 64, 64, blocks)));
    uint64_t sum = 0;
    auto fetch = [&](int i) { return Fetch{texture, float(i % 64), float(i / 64)}; };
    for (float value : sample(generate(4096, fetch))) {
      uint32_t bits;
      std::memcpy(&bits, &value, 4);
      sum = (sum * 31 + bits) % 0xfffffffb;
    }
    EQUAL(sum, expected);
  }
}

static void other_formats() {
  // The first texels of these choose the first end, the second, and steps 2 and 7.
  const uint64_t CHOICES = 07210ul << 16, SEVENTHS = CHOICES | 0x1c62, FIFTHS = CHOICES | 0x7f80;
  auto texel = [](CUarray_format format, unsigned channels, std::vector<uint64_t> block, float x,
                  CUDA_TEXTURE_DESC sampler = {}) {
    return sample({{new_texture(over(plane(format, channels, 4, 4, block)), sampler), x, 0.5f}});
  };
  EQUAL(texel(CU_AD_FORMAT_BC4_UNORM, 1, {SEVENTHS}, 2), {88 / 255.f, 0, 0, 0});
  EQUAL(texel(CU_AD_FORMAT_BC4_SNORM, 1, {FIFTHS}, 0), {-1, 0, 0, 0});
  EQUAL(texel(CU_AD_FORMAT_BC5_SNORM, 2, {FIFTHS, FIFTHS}, 2),
        {-19660 / 32767.f, -19660 / 32767.f, 0, 0});
  EQUAL(texel(CU_AD_FORMAT_BC5_UNORM, 2, {SEVENTHS, CHOICES}, 3), {38 / 255.f, 1, 0, 0});
  EQUAL(texel(CU_AD_FORMAT_BC3_UNORM_SRGB, 4, {SEVENTHS, 0x07e0}, 1), {0, 1, 0, 28 / 255.f});
  EQUAL(texel(CU_AD_FORMAT_BC4_UNORM, 1, {SEVENTHS}, 1, {{}, CU_TR_FILTER_MODE_LINEAR}),
        {63 / 255.f, 0, 0, 0});

  std::vector<uint32_t> packed{1023u | 341 << 20 | 1u << 30, 1023u << 10 | 341 << 20 | 1u << 30};
  CUtexObject wide = new_texture(over(plane(CU_AD_FORMAT_UNORM_INT_101010_2, 4, 2, 1, packed)),
                                 {{}, CU_TR_FILTER_MODE_LINEAR});
  EQUAL(sample({{wide, 1, 0.5f}}), {0.5f, 0.5f, 1 / 3.f, 1 / 3.f});
}

static void rare_instructions() {
  CUtexObject texture = new_texture(over(plane(CU_AD_FORMAT_FLOAT, 1, 2, 2, Floats{1, 2, 3, 4})));
  CUarray bytes = plane(CU_AD_FORMAT_UNORM_INT8X4, 4, 2, 1, Bytes(8));
  CUarray words = plane(CU_AD_FORMAT_SIGNED_INT32, 1, 2, 1, std::vector<int>{5, 6});
  CUsurfObject colours = new_surface(bytes), counts = new_surface(words);
  Buffer<float> texels(8);
  Buffer<unsigned> answers(12);
  void* arguments[] = {&texels.data, &answers.data, &texture, &colours, &counts};
  OK(launch(function(load(RARE_PTX), "rare"), 1, arguments));
  EQUAL(texels.read(), {1.25f, 0, 0, 0, 1, 1, 0, 0});
  EQUAL(answers.read(), {1, 1, 0, 1, 0, 1, 4, 3, 0x10de, 0x10b0, 0x10d2, 0x10b5});
  std::vector<int> stored(4);
  OK(cudaMemcpy2DFromArray(&stored[0], 8, cudaArray_t(bytes), 0, 0, 8, 1, cudaMemcpyDefault));
  OK(cudaMemcpy2DFromArray(&stored[2], 8, cudaArray_t(words), 0, 0, 8, 1, cudaMemcpyDefault));
  EQUAL(stored, {0, 0x40ff0033, 5, -3});
}

static void bad_accesses() {
  for (std::string fault : {"swapped", "forged", "made up", "outside"}) {
    check::context = fault;
    CUcontext context = create_context();
    CUtexObject line = new_texture(linear(upload({1}), 1));
    CUsurfObject canvas = new_surface(plane(CU_AD_FORMAT_FLOAT, 1, 2, 0, Floats(2)));
    if (fault == "swapped") std::swap(line, canvas);
    // It would have four channels.
    if (fault == "forged") line |= 3ull << 37;
    if (fault == "made up") canvas = ~0ull;
    auto launch_and_wait = [&] {
      fetch_and_store<<<1, 1>>>(line, canvas, fault == "outside" ? 8 : 4);
      return cuCtxSynchronize();
    };
    REFUSED(launch_and_wait(), CUDA_ERROR_ILLEGAL_ADDRESS,
            fault == "outside" ? "outside a surface" : "another kind");
    OK(cuCtxDestroy(context));
  }
}

TEST(beyond_the_recording) {
  OK(cudaFree(nullptr));
  mixed_handles();
  check::only_on_anywarp("what NVIDIA's GPUs give for the rest has not been recorded");
  compressed_noise();
  other_formats();
  rare_instructions();
  bad_accesses();
}
