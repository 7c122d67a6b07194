// Decodes one texel of a block of 4x4 in BC1 to BC5, as the Khronos Data Format Specification
// defines them. `place` counts along the rows.
#pragma once

#include "bptc.h"
#include "descriptor.h"

// Four bytes, between two colours of 5, 6 and 5 bits.
DEVICE u32 decode_colour(u64 block, u32 place, bool may_be_clear) {
  u32 first = block & 0xffff, second = u32(block) >> 16, choice = block >> (32 + 2 * place) & 3;
  bool has_thirds = !may_be_clear | (first > second);
  u32 sixths = choice < 2 ? 6 * choice : has_thirds ? 2 * choice - 2 : 3;
  auto channel = [=](u32 shift, u32 largest) {
    u32 sum = (first >> shift & largest) * (6 - sixths) + (second >> shift & largest) * sixths;
    return (sum * 255 + 3 * largest) / (6 * largest);
  };
  u32 colour = channel(11, 31) | channel(5, 63) << 8 | channel(0, 31) << 16 | 0xff000000;
  return !has_thirds && choice == 3 ? 0 : colour;
}

// A normalised value of 16 bits, between two of 8.
DEVICE u32 decode_ramp(u64 block, u32 place, bool is_signed) {
  auto end = [=](u32 byte) { return is_signed ? i32(i8(byte)) : i32(u8(byte)); };
  i32 first = end(block), second = end(block >> 8), choice = block >> (16 + 3 * place) & 7;
  i32 steps = first > second ? 7 : 5, step = choice == 0 ? 0 : choice == 1 ? steps : choice - 1;
  f32 sum = max(first, -127) * (steps - step) + max(second, -127) * step;
  f32 scale = is_signed ? 32767.f / 127 : 257;
  i32 value = round_to_int(sum * scale * (steps == 7 ? 1.f / 7 : 1.f / 5));
  if (choice > steps) value = choice == 7 ? (is_signed ? 32767 : 65535) : is_signed ? -32767 : 0;
  return value & 0xffff;
}

// In the format that `Channel::of` names. Were it inlined, clang would move parts of it out of the
// loops around it, where every format would pay for them.
BUILT_IN u64 __anywarp_decode(u32 known, u32, u32 mode, u64 low, u64 high, u32 place) {
  Format format = Mode{known ? known : mode}.format();
  Block block = {low, high};
  if (format == BC7) return decode_bc7(block, place);
  if (format >= BC6H) return decode_bc6h(block, place, format == BC6H_SIGNED);
  bool is_signed = (format == BC4_SIGNED) | (format == BC5_SIGNED);
  u32 ramp = decode_ramp(block.low, place, is_signed);
  if (format >= BC4) return format < BC5 ? ramp : ramp | decode_ramp(block.high, place, is_signed) << 16;
  u32 colour = decode_colour(select(format == BC1, block.low, block.high), place, format == BC1);
  u32 alpha = format == BC2 ? 17 * (block.low >> 4 * place & 15) : (ramp + 128) / 257;
  return format == BC1 ? colour : (colour & 0xffffff) | alpha << 24;
}
