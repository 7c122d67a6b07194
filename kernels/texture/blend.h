// Filters one channel, bit for bit as an H100 does.
//
// It takes the texels 2x2 at a time. Floats are aligned to the largest of the four that has a weight,
// and cut towards zero to 28 bits (15 for halves, 8 for sRGB). Their weighted sum is exact, and is
// rounded once, with ties away from zero. So beside a texel of 1, one of 2^-28 counts as 0.
//
// That sum has up to 39 bits. It is held in two floats, `65536 * high + low`, in which every step
// is exact: some GPUs have no doubles, and a CPU's vectors are slow with 64-bit integers.
#pragma once

#include "channel.h"

struct Sum {
  // In units of 2^(top - kept bits - 8). Of normalised integers there is only `low`.
  f32 high = 0, low = 0;
  i32 top = 0;
  // A plain sum, which only tells whether an infinity or a NaN has been read.
  f32 rough = 0;
  // It has a sign if all texels do.
  u32 signs = ~0u;

  DEVICE static i32 kept_bits(Channel channel) { return channel.is_srgb ? 7 : channel.format == F16 ? 14 : 27; }

  DEVICE void add(Channel channel, Words texels, Words weights, bool is_first) {
    if (!channel.is_float() & !channel.is_srgb) {
      i32 sum = 0;
      each([&](u32 tap) INLINE { sum += weights.at[tap] * channel.whole(texels.at[tap]); });
      low += f32(sum);
      return;
    }
    Words sizes = texels;
    if (channel.is_srgb) {
      each([&](u32 tap) INLINE {
        sizes.at[tap] = bits_of(from_srgb(texels.at[tap] | 7));
        texels.at[tap] = bits_of(from_srgb(texels.at[tap]));
      });
    } else if (channel.format == F16) {
      each([&](u32 tap) INLINE { texels.at[tap] = bits_of(from_half(texels.at[tap])); });
      sizes = texels;
    }
    u32 largest = bits_of(channel.format == F32 ? 0x1p-126f : 0x1p-14f);
    each([&](u32 tap) INLINE {
      rough = mul_add(as_float(texels.at[tap]), 1.f / 32, rough);
      signs &= texels.at[tap];
      largest = max(largest, weights.at[tap] ? sizes.at[tap] & 0x7f800000 : 0);
    });
    Sum quad = {.top = i32(largest >> 23) - 127};
    // One factor would be out of range.
    f32 down = power_of_two(1 - quad.top), up = power_of_two(kept_bits(channel) - 17);
    each([&](u32 tap) INLINE {
      bool counts = (weights.at[tap] != 0) & ((texels.at[tap] & 0x7f800000) != 0);
      f32 scaled = as_float(counts ? texels.at[tap] : 0) * down * up, whole = trunc(scaled);
      f32 weight = i32(weights.at[tap]);
      quad.high = mul_add(weight, whole, quad.high);
      quad.low = mul_add(weight, trunc((scaled - whole) * 65536), quad.low);
    });
    if (is_first) high = quad.high, low = quad.low, top = quad.top;
    else merge(quad);
  }

  // Slices and levels are aligned in steps of four bits, and cut downwards.
  DEVICE void merge(Sum other) {
    i32 common = ((max(top, other.top) + 3) & ~3) - 3;
    auto aligned = [=](Sum sum) INLINE {
      i64 whole = (i64(floor_to_int(sum.high)) << 16) + floor_to_int(sum.low);
      return whole << 3 >> min(common + 3 - sum.top, 63);
    };
    i64 total = aligned(*this) + aligned(other);
    high = i32(total >> 16), low = i32(total & 65535), top = common;
  }

  DEVICE u32 result(Channel channel) const {
    if (!channel.is_float() & !channel.is_srgb) return bits_of(channel.filtered(floor_to_int(low)));
    f32 nearest = mul_add(high, 65536.f, low), error = mul_add(high, 65536.f, -nearest) + low;
    auto scaled = [&](f32 whole) { return whole * power_of_two(-kept_bits(channel) - 8) * power_of_two(top); };
    u32 bits;
    if (channel.format == F32) {
      // A nudge outwards settles a tie.
      bits = bits_of(scaled(nearest + mul_add(copysign(error, nearest), 0x1p-16f, error)));
      if (!(bits & 0x7f800000)) bits &= 1u << 31;
    } else {
      f32 cut = scaled(as_float(bits_of(nearest) - (error * nearest < 0)));
      f32 subnormal = trunc(mul_add(cut, 0x1p24f, copysign(0.5f, cut))) * 0x1p-24f;
      bits = abs(cut) < 0x1p-14f ? bits_of(subnormal) : (bits_of(cut) + 0x1000) & ~0x1fff;
    }
    if (nearest == 0) bits = signs & 1u << 31;
    u32 nan = channel.format == F32 ? 0x7fffffff : 0x7fffe000;
    return abs(rough) < __builtin_inff() ? bits : rough == rough ? bits_of(rough) : nan;
  }
};
