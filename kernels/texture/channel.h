// One channel of a texel: where it lies in the texel's words, and what it stands for.
#pragma once

#include "descriptor.h"
#include "srgb.h"

DEVICE f32 from_half(u32 bits) { return convert<f32>(f16(bits)); }

struct Channel {
  u32 number;
  // A compressed format counts as the one that it is decoded to.
  Format format;
  bool is_integer, is_srgb;

  DEVICE static Channel of(Mode mode, u32 number) {
    constexpr u64 DECODED = 0x0663232000;
    Format format = mode.is_compressed() ? Format(DECODED >> 4 * (mode.format() - BC1) & 15) : mode.format();
    return {number, format, mode.is_integer(), mode.is_srgb(number)};
  }

  DEVICE bool is_signed() const { return (format == S8) | (format == S16); }
  DEVICE bool is_float() const { return (format == F16) | (format == F32); }

  DEVICE u32 width() const {
    constexpr u64 HALVED = 0x10'08'10'10'08'08'04'04;
    return format == UNORM_1010102 ? 10 : 2 * (HALVED >> 8 * (format & 7) & 255);
  }

  DEVICE u32 within(Words texel) const {
    u32 word = opaque(texel.at[0]);
    if (number >= 2) word = select(width() == 16, opaque(texel.at[1]), word);
    if (number >= 1) {
      u32 own = select(number == 1, opaque(texel.at[1]), select(number == 2, opaque(texel.at[2]), opaque(texel.at[3])));
      word = select(width() == 32, own, word);
    }
    return word >> number * width() % 32 & ~0u >> (32 - width());
  }

  DEVICE i32 whole(u32 bits) const { return is_signed() ? sign_extend(bits, width()) : bits; }

  // `whole` over the largest number of this many bits, and at least -1. For these few divisors
  // one step of Newton's rounds correctly.
  DEVICE static f32 fraction(i32 whole, u32 bits) {
    i32 largest = (1 << bits) - 1;
    f32 dividend = max(whole, -largest), reciprocal = 1 / f32(largest), first = dividend * reciprocal;
    return mul_add(mul_add(-first, f32(largest), dividend), reciprocal, first);
  }

  DEVICE u32 magnitude_bits() const {
    return format == UNORM_1010102 && number == 3 ? 2 : width() - is_signed();
  }

  // The result of a fetch that does not filter.
  DEVICE u32 value(u32 bits) const {
    if (is_integer | (format == F32)) return whole(bits);
    if (is_srgb) return bits_of(from_srgb(bits));
    if (format != F16) return bits_of(fraction(whole(bits), magnitude_bits()));
    // A NaN keeps its payload.
    u32 as_nan = bits >> 15 << 31 | 0x7f800000 | (bits << 13 & 0x7fffff);
    return (bits & 0x7fff) > 0x7c00 ? as_nan : bits_of(from_half(bits));
  }

  // The result of filtering normalised integers, from the sum of weight times texel.
  DEVICE f32 filtered(i32 sum) const {
    if (format == UNORM_1010102) return fraction(sum, magnitude_bits()) * 0x1p-8f;
    if (format == S8) return fraction(sum + (((sum >> 4) + (sum >> 12) + 4) >> 3), 15);
    return fraction((sum * (format == U8 ? 257 : 1) + 128) >> 8, format == S16 ? 15 : 16);
  }
};
