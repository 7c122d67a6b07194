// Turns one coordinate into the two texels that it lies between.
//
// An H100 works in fixed point. It cuts a normalised coordinate to 21 bits or a few more, multiplies
// that by the size exactly, and keeps 8 bits of the fraction. So 0.3 on 7 texels is 1075/512 of a
// texel, which lies 154/256 of the way from the middle of texel 1 to that of texel 2.
#pragma once

#include "form.h"

struct Texel {
  u32 index;
  // If so, it stands for the border colour. `index` is in range all the same.
  bool is_outside;
};

// `next` is `first` again unless the filter reads it.
struct Span {
  Texel first, next;
  // In 256ths.
  u32 fraction;
};

struct Axis {
  TextureForm form;
  Mode mode;
  Address address;
  i32 length;
  // How many bits of a normalised coordinate's fraction count.
  u32 precision;

  DEVICE bool repeats() const { return (address == WRAP) | (address == MIRROR); }

  // In 512ths of a texel, and within a period if the texture repeats.
  DEVICE i32 position(f32 coordinate) const {
    if (!mode.is_normalized()) {
      return clamp(floor_to_int(flushing_product(coordinate, 512)), -1 << 30, 1 << 30);
    }
    if (repeats()) coordinate = mul_add(trunc(coordinate * 0.5f), -2.f, coordinate);
    i32 fixed = floor_to_int(flushing_product(coordinate, power_of_two(precision)));
    // No offset brings back what lies 12 lengths away.
    i32 one = 1 << precision, period = address == MIRROR ? 2 * one : one;
    fixed = repeats() ? fixed & (period - 1) : clamp(fixed, -12 * one, 12 * one);
    return i64(fixed) * length >> (precision - 9);
  }

  DEVICE Texel place(i32 index) const {
    bool is_outside = (address == BORDER) & (u32(index) >= u32(length));
    if (repeats()) {
      i32 period = address == MIRROR ? 2 * length : length;
      if (form.has_offset()) index %= period;
      index += index < 0 ? period : index >= period ? -period : 0;
      if (address == MIRROR) index = min(index, period - 1 - index);
    }
    return {u32(clamp(index, 0, length - 1)), is_outside};
  }

  // From the middle of texel 0, in 256ths.
  DEVICE i32 between(f32 coordinate) const { return ((position(coordinate) + 1) >> 1) - 128; }

  // `coordinate` has the bits of a float or of an integer.
  DEVICE Span span(u32 coordinate, i32 offset, bool is_wide) const {
    offset = form.has_offset() ? sign_extend(offset, 4) : 0;
    if (form.has_whole_coordinates()) {
      u32 index = coordinate + offset;
      Texel texel = {min(index, u32(length - 1)), index >= u32(length)};
      return {texel, texel, 0};
    }
    if (!is_wide) {
      Texel texel = place((position(as_float(coordinate)) >> 9) + offset);
      return {texel, texel, 0};
    }
    i32 fixed = between(as_float(coordinate)) + 256 * offset;
    if ((address == CLAMP) & !form.gathers()) fixed = clamp(fixed, 0, 256 * (length - 1));
    u32 fraction = fixed & 255;
    return {place(fixed >> 8), place((fixed >> 8) + (form.gathers() | (fraction != 0))), fraction};
  }
};

// Shares a weight among texels (0,0), (1,0), (0,1) and (1,1). All are in 256ths.
DEVICE u32 share_of(u32 total, u32 fraction) { return (total * fraction + 128) >> 8; }

DEVICE Words quad_weights(u32 total, u32 a, u32 b) {
  u32 right = share_of(total, a), left = total - right;
  u32 first = share_of(left, 256 - b), last = share_of(right, b);
  return {first, right - last, left - first, last};
}
