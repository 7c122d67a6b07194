// Chooses among a mipmap's levels, in 256ths of a level.
#pragma once

#include "form.h"

// An H100 takes no square root.
DEVICE f32 rough_length(f32 x, f32 y, f32 z) {
  auto of_two = [](f32 a, f32 b) { return mul_add(min(a, b), 11.f / 32, max(a, b)); };
  return of_two(of_two(abs(x), abs(y)), abs(z));
}

// A cubic, which is within 1/1000 of it and the same on every device.
DEVICE f32 rough_log2(f32 x) {
  f32 part = as_float((bits_of(x) & 0x7fffff) | 0x3f800000) - 1;
  f32 slope = mul_add(mul_add(0.1563861f, part, -0.5772507f), part, 1.4208646f);
  return mul_add(slope, part, f32(i32(bits_of(x) >> 23 & 255) - 127));
}

// `scale` turns coordinates into texels.
DEVICE f32 level_from_gradients(Triple<f32> a, Triple<f32> b, Triple<f32> scale) {
  auto length = [=](f32 x, f32 y, f32 z) { return rough_length(x * scale.x, y * scale.y, z * scale.z); };
  f32 side = max(length(a.x, a.y, a.z), length(b.x, b.y, b.z));
  f32 diagonal = max(length(a.x + b.x, a.y + b.y, a.z + b.z), length(a.x - b.x, a.y - b.y, a.z - b.z));
  return rough_log2(max(side, diagonal * (11.f / 16)));
}

// It is always one of the texture's levels, or between two.
DEVICE u32 choose_level(Descriptor texture, f32 wanted) {
  i32 fixed = clamp(floor_to_int(flushing_product(wanted, 256)), -1 << 20, 1 << 20);
  fixed = clamp(fixed + texture.level_bias(), texture.lowest_level(), texture.highest_level());
  return texture.mode.blends_levels() ? fixed : (fixed + 128) & ~255;
}
