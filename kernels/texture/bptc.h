// Decodes one texel of BC6H or BC7, as the Khronos Data Format Specification defines them.
//
// A block's first bits give its mode. It has one to three subsets of texels, each with two colours,
// and an index for each texel that says how far between those it lies.
#pragma once

#include "bc6h_modes.h"
#include "partitions.h"

struct Block {
  u64 low, high;

  DEVICE u32 field(u32 first, u32 count) const {
    u64 bits = first < 64 ? low >> first | high << 1 << (63 - first) : high >> (first & 63);
    return bits & ((1 << count) - 1);
  }
};

struct Partition {
  u32 subset, anchors;

  DEVICE static Partition of(u32 subsets, u32 number, u32 place) {
    u64 entry = subsets == 1 ? 1ul << 32 : anywarp_partitions[(64 * subsets + number) % 128];
    return {u32(entry) >> 2 * place & 3, u32(entry >> 32)};
  }

  // In 64ths. The index of an anchor lacks its highest bit.
  DEVICE i32 weight(Block block, u32 first, u32 bits, u32 place) const {
    first += place * bits - __builtin_popcount(anchors & ((1 << place) - 1));
    u32 index = block.field(first, bits - (anchors >> place & 1));
    return (index * (bits == 2 ? 5461 : bits == 3 ? 2341 : 1092) + 128) >> 8;
  }
};

DEVICE i32 interpolate(i32 a, i32 b, i32 weight) { return (a * (64 - weight) + b * weight + 32) >> 6; }

// Four bytes.
DEVICE u32 decode_bc7(Block block, u32 place) {
  if (!(block.low & 255)) return 0;
  u32 mode = __builtin_ctz(u32(block.low));
  auto by_mode = [=](u32 digits) { return digits >> 4 * mode & 15; };
  u32 subsets = by_mode(0x21112323), choice_bits = by_mode(0x60236664), parity_bits = by_mode(0x42004026);
  u32 colour_bits = by_mode(0x57757564), alpha_bits = by_mode(0x57860000);
  u32 index_bits = by_mode(0x24222233), second_bits = by_mode(0x00230000);
  u32 colours = mode + 1 + choice_bits, parities = colours + 2 * subsets * (3 * colour_bits + alpha_bits);
  u32 indices = parities + parity_bits, choice = block.field(mode + 1, choice_bits);

  Partition partition = Partition::of(subsets, choice, place);
  i32 weight = partition.weight(block, indices, index_bits, place), alpha_weight = weight;
  if (second_bits) {
    alpha_weight = partition.weight(block, indices + 31, second_bits, place);
    if (choice & 4) alpha_weight ^= weight, weight ^= alpha_weight, alpha_weight ^= weight;
  }
  u32 texel = 0;
  for (u32 channel = 0; channel < 4; channel++) {
    u32 bits = channel < 3 ? colour_bits : alpha_bits;
    auto end = [&](u32 number) INLINE {
      u32 value = block.field(colours + 2 * subsets * channel * colour_bits + number * bits, bits);
      u32 has_parity = parity_bits != 0;
      value = value << has_parity | block.field(parities + (mode == 1 ? number / 2 : number), has_parity);
      value <<= 8 - bits - has_parity;
      return bits ? value | value >> (bits + has_parity) : 255;
    };
    u32 first = 2 * partition.subset;
    u32 value = interpolate(end(first), end(first + 1), channel < 3 ? weight : alpha_weight);
    // Alpha may have changed places with a colour.
    u32 other = second_bits ? (choice - 1) & 3 : 3;
    texel |= value << 8 * (channel == 3 ? other : channel == other ? 3 : channel);
  }
  return texel;
}

// Three halves.
DEVICE u64 decode_bc6h(Block block, u32 place, bool is_signed) {
  u32 code = block.low & 31, number = code & 2 ? (code & 1 ? 10 : 2) + code / 4 : code & 1;
  if (number >= 14) return 0;
  const Bc6hMode& mode = anywarp_bc6h_modes[number];
  // Each channel's four ends, in 16 bits each.
  u64 red = 0, green = 0, blue = 0;
  for (u32 first = number < 2 ? 2 : 5, index = 0; u32 run = mode.runs[index]; index++) {
    u64 bits = u64(block.field(first, run >> 8)) << (run & 63);
    u32 channel = run >> 6 & 3;
    red |= channel == 0 ? bits : 0, green |= channel == 1 ? bits : 0, blue |= channel == 2 ? bits : 0;
    first += run >> 8;
  }
  bool is_divided = number < 10;
  Partition partition = Partition::of(1 + is_divided, block.field(77, 5), place);
  i32 weight = partition.weight(block, is_divided ? 82 : 65, 4 - is_divided, place);
  u64 texel = 0;
  for (u32 channel = 0; channel < 3; channel++, red = green, green = blue) {
    u32 bits = mode.bits, difference_bits = mode.difference_bits[channel];
    auto end = [&](u32 which) INLINE {
      i32 value = u16(red >> 16 * which), largest = (1 << (bits - is_signed)) - 1;
      if (which && difference_bits) value = u16(red) + sign_extend(value, difference_bits);
      value = is_signed ? sign_extend(value, bits) : value & largest;
      i32 size = abs(value), widened = ((2 * size + 1) << 15) >> bits;
      widened = bits == 16 || !size ? size : size >= largest ? 0xffff >> is_signed : widened;
      return value < 0 ? -widened : widened;
    };
    i32 value = interpolate(end(2 * partition.subset), end(2 * partition.subset + 1), weight);
    u32 size = abs(value) * 31 >> (6 - is_signed);
    texel |= u64(value < 0 && size ? 0x8000 | size : size) << 16 * channel;
  }
  return texel;
}
