// What an instruction's modifiers say, as `ptx/src/parser/{image,texture,surface}.rs` pack them.
#pragma once

#include "descriptor.h"

struct Form {
  u32 bits;

  // A cube's faces have two.
  DEVICE u32 dimensions() const { return bits & 3; }
  DEVICE bool is_layered() const { return bits >> 2 & 1; }
  DEVICE bool is_cube() const { return bits >> 3 & 1; }
};

struct TextureForm : Form {
  DEVICE bool has_whole_coordinates() const { return bits >> 4 & 1; }
  DEVICE bool has_level() const { return bits >> 5 & 1; }
  DEVICE bool has_gradients() const { return bits >> 6 & 1; }
  DEVICE bool has_offset() const { return bits >> 7 & 1; }
  DEVICE bool compares() const { return bits >> 8 & 1; }
  DEVICE bool has_sampler() const { return bits >> 9 & 1; }
  DEVICE bool gathers() const { return bits >> 10 & 1; }
  DEVICE u32 gathered_channel() const { return bits >> 11 & 3; }
};

struct SurfaceForm : Form {
  DEVICE bool counts_texels() const { return bits >> 4 & 1; }
  DEVICE bool clamps() const { return bits >> 5 & 1; }
  DEVICE bool skips() const { return bits >> 6 & 1; }
  DEVICE u32 size_shift() const { return bits >> 7 & 7; }
};

// The value of a `.samplerref`.
struct Sampler {
  u64 bits;

  DEVICE bool is_valid() const { return bits >> 32 == SAMPLER; }
  DEVICE bool is_linear() const { return bits & 1; }
  DEVICE bool is_unnormalized() const { return bits >> 1 & 1; }
  // As PTX numbers them: wrap, mirror, two that clamp, and border.
  DEVICE u32 address(u32 axis) const { return bits >> (4 + 4 * axis) & 7; }

  // A texture's mode, with this in the place of its own sampler.
  DEVICE Mode over(Mode texture) const {
    if (!is_valid()) __anywarp_bad_handle();
    u32 mode = texture.bits & ~(Mode::LINEAR | 63 << Mode::ADDRESS_SHIFT);
    if (is_unnormalized()) mode &= ~Mode::NORMALIZED;
    if (is_linear() & !texture.is_integer()) mode |= Mode::LINEAR;
    each<3>([&](u32 axis) INLINE {
      u32 given = address(axis);
      bool repeats = (given < 2) & Mode{mode}.is_normalized();
      Address chosen = repeats ? (given ? MIRROR : WRAP) : given == 4 ? BORDER : CLAMP;
      mode |= chosen << (Mode::ADDRESS_SHIFT + 2 * axis);
    });
    return {mode};
  }
};
