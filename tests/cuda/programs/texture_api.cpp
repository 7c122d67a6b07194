// What textures, surfaces and references accept, and what they report back.

#include "references.h"
#include "textures.h"

constexpr auto INVALID = CUDA_ERROR_INVALID_VALUE;
constexpr auto FLOAT = CU_AD_FORMAT_FLOAT;

template <class T>
bool same(const T& a, const T& b) {
  return !std::memcmp(&a, &b, sizeof a);
}

static void formats() {
  struct Row {
    CUarray_format format;
    unsigned channels;
    // Of an array of 8x12.
    size_t row_bytes, rows;
  };
  for (auto [format, channels, row_bytes, rows] : {
           Row{CU_AD_FORMAT_UNORM_INT8X1, 1, 8, 12},
           {CU_AD_FORMAT_SNORM_INT8X2, 2, 16, 12},
           {CU_AD_FORMAT_UNORM_INT16X2, 2, 32, 12},
           {CU_AD_FORMAT_SNORM_INT16X4, 4, 64, 12},
           {CU_AD_FORMAT_UNORM_INT_101010_2, 4, 32, 12},
           {CU_AD_FORMAT_BC1_UNORM_SRGB, 4, 16, 3},
           {CU_AD_FORMAT_BC3_UNORM, 4, 32, 3},
           {CU_AD_FORMAT_BC4_SNORM, 1, 16, 3},
           {CU_AD_FORMAT_BC5_UNORM, 2, 32, 3},
           {CU_AD_FORMAT_BC6H_SF16, 3, 32, 3},
           {CU_AD_FORMAT_BC7_UNORM, 4, 32, 3},
       }) {
    check::context = "format " + check::show(format);
    CUDA_ARRAY3D_DESCRIPTOR shape{8, 12, 0, format, channels}, back;
    CUarray array = new_array(shape);
    OK(cuArray3DGetDescriptor(&back, array));
    CHECK(back.Width == 8 && back.Format == format && back.NumChannels == channels);
    OK(fill(array, std::vector<char>(row_bytes * rows), rows));
    STATUS(fill(array, std::vector<char>(2 * row_bytes)), INVALID);
    STATUS(fill(array, std::vector<char>(row_bytes * (rows + 1)), rows + 1), INVALID);
    OK(cuTexObjectDestroy(new_texture(over(array))));
    OK(cuArrayDestroy(array));
  }
  check::context = "";
}

static void read_back() {
  CUDA_ARRAY3D_DESCRIPTOR shape{8, 4, 5, CU_AD_FORMAT_UNSIGNED_INT32, 2, CUDA_ARRAY3D_LAYERED};
  CUmipmappedArray mipmap;
  CUarray level;
  OK(cuMipmappedArrayCreate(&mipmap, &shape, 3));
  OK(cuMipmappedArrayGetLevel(&level, mipmap, 1));
  CUDA_TEXTURE_DESC sampler{
      {CU_TR_ADDRESS_MODE_BORDER, CU_TR_ADDRESS_MODE_MIRROR, CU_TR_ADDRESS_MODE_CLAMP},
      CU_TR_FILTER_MODE_LINEAR,
      CU_TRSF_NORMALIZED_COORDINATES | CU_TRSF_SRGB | CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
      4,
      CU_TR_FILTER_MODE_LINEAR,
      0.5,
      0.25,
      1,
      {1, 0.75, 0.5, 0.25}};
  CUDA_TEXTURE_DESC sampler_back;
  CUDA_RESOURCE_VIEW_DESC view{CU_RES_VIEW_FORMAT_SIGNED_BC4, 32, 16, 5, 1, 2, 3, 4}, view_back;
  CUDA_RESOURCE_DESC texels_back;
  CUtexObject texture = new_texture(over(mipmap), sampler, &view);
  OK(cuTexObjectGetTextureDesc(&sampler_back, texture));
  OK(cuTexObjectGetResourceViewDesc(&view_back, texture));
  CHECK(same(sampler, sampler_back));
  CHECK(view_back.format == view.format && !std::memcmp(&view_back.width, &view.width, 40));

  CUdeviceptr memory = allocate(4096);
  for (auto texels : {over(mipmap), over(level), linear(memory, 7), pitched(memory, 3, 5, 64)}) {
    OK(cuTexObjectGetResourceDesc(&texels_back, new_texture(texels)));
    CHECK(texels_back.resType == texels.resType && same(texels_back.res, texels.res));
  }
  CUsurfObject surface;
  auto texels = over(level);
  OK(cuSurfObjectCreate(&surface, &texels));
  OK(cuSurfObjectGetResourceDesc(&texels_back, surface));
  EQUAL(texels_back.res.array.hArray, level);
  OK(cuSurfObjectDestroy(surface));
  // An object may outlive what it reads.
  OK(cuMipmappedArrayDestroy(mipmap));
  OK(cuTexObjectDestroy(texture));
}

static void refuse(const char* words, CUDA_RESOURCE_DESC texels, CUDA_TEXTURE_DESC sampler = {},
                   const CUDA_RESOURCE_VIEW_DESC* view = nullptr, CUresult status = INVALID) {
  CUtexObject texture = 7;
  check::context = words;
  REFUSED(cuTexObjectCreate(&texture, &texels, &sampler, view), status, words);
  EQUAL(texture, CUtexObject(7));
}

static void bad_descriptions() {
  CUdeviceptr memory = allocate(4096);
  size_t widest;
  OK(cuDeviceGetTexture1DLinearMaxWidth(&widest, FLOAT, 1, 0));
  EQUAL(widest, size_t(attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH)));
  size_t tallest = attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LINEAR_HEIGHT);
  refuse("limit", linear(memory, widest + 1));
  refuse("exceed", pitched(memory, 1, tallest + 1, 32));
  refuse("multiple of 512", linear(memory + 256, 1));
  refuse("multiple of 32", pitched(memory, 1, 1, 48));
  refuse("not in any allocation", linear(512, 1));
  refuse("past the end", pitched(memory, 8, 129, 32));
  new_texture(pitched(memory, 8, 128, 32));
  refuse("type of resource", resource(CUresourcetype(4)));
  refuse("array", over(CUarray(64)), {}, nullptr, CUDA_ERROR_INVALID_HANDLE);

  auto layers = over(new_array({8, 4, 2, FLOAT, 2, CUDA_ARRAY3D_LAYERED}));
  refuse("filter", layers, {{}, CUfilter_mode(2)});
  refuse("flags", layers, {{}, {}, 1 << 20});
  refuse("cubemap", layers, {{}, {}, CU_TRSF_SEAMLESS_CUBEMAP});
  using View = CUDA_RESOURCE_VIEW_DESC;
  for (auto [words, view] : {
           std::pair{"size", View{CU_RES_VIEW_FORMAT_NONE, 9, 4, 2}},
           {"bytes", View{CU_RES_VIEW_FORMAT_FLOAT_4X32, 8, 4, 2}},
           {"32-bit integers", View{CU_RES_VIEW_FORMAT_UNSIGNED_BC1, 32, 16, 2}},
           {"format", View{CUresourceViewFormat(35), 8, 4, 2}},
           {"levels", View{CU_RES_VIEW_FORMAT_NONE, 8, 4, 2, 0, 1}},
           {"layers", View{CU_RES_VIEW_FORMAT_NONE, 8, 4, 2, 0, 0, 1, 2}},
           {"layers", View{CU_RES_VIEW_FORMAT_NONE, 8, 4, 2, 0, 0, 1, 0}},
       })
    refuse(words, layers, {}, &view);
  View view{CU_RES_VIEW_FORMAT_UNSIGNED_BC1, 12, 4, 0, 0, 1};
  refuse("only an array", linear(memory, 1), {}, &view);
  CUmipmappedArray mipmap;
  CUDA_ARRAY3D_DESCRIPTOR shape{3, 1, 0, CU_AD_FORMAT_UNSIGNED_INT32, 2};
  OK(cuMipmappedArrayCreate(&mipmap, &shape, 2));
  refuse("more blocks", over(mipmap), {}, &view, CUDA_ERROR_NOT_SUPPORTED);
  shape.Width = attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH) + 1;
  REFUSED(cuMipmappedArrayCreate(&mipmap, &shape, 2), INVALID, "limits");

  CUarray array;
  shape = {8, 8, 0, CU_AD_FORMAT_BC4_UNORM, 4};
  REFUSED(cuArray3DCreate(&array, &shape), INVALID, "channels");
  shape = {8, 8, 0, CU_AD_FORMAT_NV12, 3};
  REFUSED(cuArray3DCreate(&array, &shape), CUDA_ERROR_NOT_SUPPORTED, "video");
  CUsurfObject surface;
  auto blocks = over(new_array({8, 8, 0, CU_AD_FORMAT_BC4_UNORM, 1}));
  REFUSED(cuSurfObjectCreate(&surface, &blocks), INVALID, "compressed");
}

static void bad_handles() {
  auto texels = over(new_array({4, 0, 0, FLOAT, 1}));
  CUtexObject stale = new_texture(texels);
  OK(cuTexObjectDestroy(stale));
  CUtexObject live = new_texture(texels);
  CUDA_RESOURCE_VIEW_DESC view;
  for (CUtexObject handle : {stale, live + 1, live ^ 1ull << 40})
    REFUSED(cuTexObjectDestroy(handle), INVALID, "texture");
  REFUSED(cuSurfObjectDestroy(live), INVALID, "surface");
  REFUSED(cuTexObjectGetResourceViewDesc(&view, live), INVALID, "view");
  CUcontext other = create_context();
  new_texture(linear(allocate(4), 1));
  REFUSED(cuTexObjectDestroy(live), INVALID, "texture");
  OK(cuCtxDestroy(other));
  OK(cuTexObjectDestroy(live));
}

static void references() {
  CUtexref it;
  CUarray_format format;
  CUaddress_mode mode;
  CUfilter_mode filter, level_filter;
  int channels, anisotropy;
  unsigned flags;
  float bias, least, most;
  std::vector<float> colour{1, 2, 3, 4}, colour_back(4);
  OK(cuTexRefCreate(&it));
  OK(cuTexRefSetFormat(it, CU_AD_FORMAT_HALF, 2));
  OK(cuTexRefSetAddressMode(it, 1, CU_TR_ADDRESS_MODE_BORDER));
  OK(cuTexRefSetFilterMode(it, CU_TR_FILTER_MODE_POINT));
  OK(cuTexRefSetMipmapFilterMode(it, CU_TR_FILTER_MODE_LINEAR));
  OK(cuTexRefSetFlags(it, CU_TRSF_NORMALIZED_COORDINATES));
  OK(cuTexRefSetMaxAnisotropy(it, 8));
  OK(cuTexRefSetMipmapLevelBias(it, 0.5));
  OK(cuTexRefSetMipmapLevelClamp(it, 1, 2));
  OK(cuTexRefSetBorderColor(it, colour.data()));
  STATUS(cuTexRefSetFormat(it, FLOAT, 3), INVALID);
  STATUS(cuTexRefSetAddressMode(it, 1, CUaddress_mode(4)), INVALID);
  STATUS(cuTexRefSetAddressMode(it, 3, CU_TR_ADDRESS_MODE_WRAP), INVALID);
  OK(cuTexRefGetFormat(&format, &channels, it));
  OK(cuTexRefGetAddressMode(&mode, it, 1));
  OK(cuTexRefGetFilterMode(&filter, it));
  OK(cuTexRefGetMipmapFilterMode(&level_filter, it));
  OK(cuTexRefGetFlags(&flags, it));
  OK(cuTexRefGetMaxAnisotropy(&anisotropy, it));
  OK(cuTexRefGetMipmapLevelBias(&bias, it));
  OK(cuTexRefGetMipmapLevelClamp(&least, &most, it));
  OK(cuTexRefGetBorderColor(colour_back.data(), it));
  CHECK(format == CU_AD_FORMAT_HALF && channels == 2 && mode == CU_TR_ADDRESS_MODE_BORDER);
  CHECK(filter == CU_TR_FILTER_MODE_POINT && level_filter == CU_TR_FILTER_MODE_LINEAR);
  CHECK(flags == CU_TRSF_NORMALIZED_COORDINATES && anisotropy == 8);
  CHECK(bias == 0.5 && least == 1 && most == 2 && colour_back == colour);

  CUDA_ARRAY3D_DESCRIPTOR shape{4, 4, 0, FLOAT, 1};
  CUmipmappedArray mipmap, mipmap_back;
  CUarray array = new_array(shape), array_back;
  CUdeviceptr memory = allocate(512), address;
  OK(cuMipmappedArrayCreate(&mipmap, &shape, 2));
  OK(cuTexRefSetMipmappedArray(it, mipmap, CU_TRSA_OVERRIDE_FORMAT));
  OK(cuTexRefGetMipmappedArray(&mipmap_back, it));
  OK(cuTexRefSetArray(it, array, CU_TRSA_OVERRIDE_FORMAT));
  OK(cuTexRefGetArray(&array_back, it));
  OK(cuTexRefGetFormat(&format, nullptr, it));
  CHECK(mipmap_back == mipmap && array_back == array && format == FLOAT);
  STATUS(cuTexRefGetAddress(&address, it), INVALID);
  CUDA_ARRAY_DESCRIPTOR rows{4, 4, FLOAT, 1};
  STATUS(cuTexRefSetAddress2D(it, &rows, memory + 4, 32), INVALID);
  OK(cuTexRefSetAddress2D(it, &rows, memory, 32));
  OK(cuTexRefGetAddress(&address, it));
  EQUAL(address, memory);
  STATUS(cuTexRefGetArray(&array_back, it), INVALID);
  OK(cuTexRefDestroy(it));

  CUmodule module = load(REFERENCES_PTX);
  CUsurfref canvas;
  STATUS(cuModuleGetTexRef(&it, module, "canvas"), CUDA_ERROR_NOT_FOUND);
  OK(cuModuleGetTexRef(&it, module, "line"));
  OK(cuModuleGetSurfRef(&canvas, module, "canvas"));
  OK(cuParamSetTexRef(function(module, "from_line"), CU_PARAM_TR_DEFAULT, it));
  REFUSED(cuSurfRefSetArray(canvas, array, 0), INVALID, "flag");
  shape.Flags = CUDA_ARRAY3D_SURFACE_LDST;
  OK(cuSurfRefSetArray(canvas, array = new_array(shape), 0));
  OK(cuSurfRefGetArray(&array_back, canvas));
  EQUAL(array_back, array);
  ONLY_ON_ANYWARP("NVIDIA's driver does not check a reference's handle") {
    REFUSED(cuTexRefDestroy(it), INVALID, "module");
    REFUSED(cuTexRefGetFlags(&flags, CUtexref(canvas)), CUDA_ERROR_INVALID_HANDLE, "texture");
    OK(cuModuleUnload(module));
    REFUSED(cuTexRefGetFlags(&flags, it), CUDA_ERROR_INVALID_HANDLE, "reference");
  }
}

TEST(descriptions) {
  start();
  formats();
  read_back();
  references();
  check::only_on_anywarp("NVIDIA's answers to these have not been recorded");
  bad_descriptions();
  bad_handles();
}

TEST(slots_are_used_again) {
  check::only_on_the_cpu("the table is the same on every device");
  constexpr int MOST = 65535;
  start();
  CUdeviceptr memory = allocate(4);
  auto textures = generate(MOST, [&](int) { return new_texture(linear(memory, 1)); });
  refuse("65535", linear(memory, 1), {}, nullptr, CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuTexObjectDestroy(textures.back()));
  textures.back() = new_texture(linear(memory, 1));
  // A program that frees its memory and forgets its objects does not fill the table.
  OK(cuMemFree(memory));
  memory = allocate(4);
  std::set<CUtexObject> all(textures.begin(), textures.end());
  for (int i = 0; i < 100; i++) CHECK(all.insert(new_texture(linear(memory, 1))).second);
  for (CUtexObject texture : all) OK(cuTexObjectDestroy(texture));
}
