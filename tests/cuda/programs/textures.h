// Helpers for the programs that make textures.
#pragma once

#include "driver.h"

inline CUarray new_array(CUDA_ARRAY3D_DESCRIPTOR shape) {
  CUarray array;
  OK(cuArray3DCreate(&array, &shape));
  return array;
}

template <class T>
CUresult fill(CUarray array, const std::vector<T>& values, size_t rows = 1, size_t slices = 1) {
  CUDA_MEMCPY3D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = values.data();
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.dstArray = array;
  copy.WidthInBytes = copy.srcPitch = values.size() * sizeof(T) / rows / slices;
  copy.Height = copy.srcHeight = rows, copy.Depth = slices;
  return cuMemcpy3D(&copy);
}

inline CUdeviceptr upload(const std::vector<float>& values) {
  CUdeviceptr memory = allocate(values.size() * 4);
  OK(cuMemcpyHtoD(memory, values.data(), values.size() * 4));
  return memory;
}

inline CUDA_RESOURCE_DESC resource(CUresourcetype type) {
  CUDA_RESOURCE_DESC it;
  std::memset(&it, 0, sizeof it);
  it.resType = type;
  return it;
}

inline CUDA_RESOURCE_DESC over(CUarray array) {
  auto it = resource(CU_RESOURCE_TYPE_ARRAY);
  it.res.array.hArray = array;
  return it;
}

inline CUDA_RESOURCE_DESC over(CUmipmappedArray mipmap) {
  auto it = resource(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY);
  it.res.mipmap.hMipmappedArray = mipmap;
  return it;
}

inline CUDA_RESOURCE_DESC linear(CUdeviceptr floats, size_t count) {
  auto it = resource(CU_RESOURCE_TYPE_LINEAR);
  it.res.linear = {floats, CU_AD_FORMAT_FLOAT, 1, count * 4};
  return it;
}

inline CUDA_RESOURCE_DESC pitched(CUdeviceptr floats, size_t width, size_t height, size_t pitch) {
  auto it = resource(CU_RESOURCE_TYPE_PITCH2D);
  it.res.pitch2D = {floats, CU_AD_FORMAT_FLOAT, 1, width, height, pitch};
  return it;
}

inline CUtexObject new_texture(CUDA_RESOURCE_DESC texels, CUDA_TEXTURE_DESC sampler = {},
                               const CUDA_RESOURCE_VIEW_DESC* view = nullptr) {
  CUtexObject texture;
  OK(cuTexObjectCreate(&texture, &texels, &sampler, view));
  return texture;
}
