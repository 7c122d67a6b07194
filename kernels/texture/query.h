// The answers of `txq` and `suq`. Types and orders of channels are numbered as OpenCL's are.
#pragma once

#include "channel.h"
#include "form.h"

enum Query : u32 {
  WIDTH, HEIGHT, DEPTH, CHANNEL_DATA_TYPE, CHANNEL_ORDER, ARRAY_SIZE, MEMORY_LAYOUT, NORMALIZED_COORDS,
  NUM_MIPMAP_LEVELS, NUM_SAMPLES, FORCE_UNNORMALIZED_COORDS, FILTER_MODE, ADDR_MODE_0, IS_OF_KIND = 15,
};

DEVICE u32 ask_sampler(Query query, Sampler sampler) {
  if (query == FORCE_UNNORMALIZED_COORDS) return sampler.is_unnormalized();
  return query == FILTER_MODE ? sampler.is_linear() : sampler.address(query - ADDR_MODE_0);
}

DEVICE u32 channel_data_type(Mode mode) {
  Format format = Channel::of(mode, 0).format;
  if (format == UNORM_1010102) return 0x10e0;
  return 0x10d0 + ((mode.is_integer() ? 0x009c8b7a : 0xed001302) >> 4 * format & 15);
}

// A length that the image lacks is what an H100 gives: a layered one's last is its count of layers.
DEVICE u32 ask_image(Query query, Descriptor image, u32 level) {
  Mode mode = image.mode;
  Geometry geometry = mode.geometry();
  Triple<u32> size = image.size(min(level, 31u));
  bool is_layered = (geometry == LAYERED_1D) | (geometry == LAYERED_2D) | (geometry == LAYERED_CUBE);
  u32 layers = !is_layered ? 0 : geometry == LAYERED_CUBE ? size.z / 6 : size.z;
  if (query == WIDTH) return size.x;
  if (query == HEIGHT) return geometry == LAYERED_1D ? layers : geometry == D1 && (mode.bits & SURFACE) ? 0 : size.y;
  if (query == DEPTH) return geometry == D3 ? size.z : geometry == LAYERED_1D ? 0 : layers;
  if (query == CHANNEL_DATA_TYPE) return channel_data_type(mode);
  if (query == CHANNEL_ORDER) return 0x10b0 + (0x54200 >> 4 * mode.channels() & 15);
  if (query == ARRAY_SIZE) return layers;
  // Rows lie one after another.
  if (query == MEMORY_LAYOUT) return 1;
  if (query == NORMALIZED_COORDS) return mode.is_normalized();
  if (query == NUM_MIPMAP_LEVELS) return mode.is_mipmapped() ? image.level_count() : 0;
  if (query == FILTER_MODE) return mode.is_linear();
  return query < ADDR_MODE_0 ? 0 : 0x4130 >> 4 * mode.address(query - ADDR_MODE_0) & 15;
}
