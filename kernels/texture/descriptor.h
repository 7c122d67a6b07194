// Finds and checks a handle's descriptor. `translate/contract/src/texture.rs` defines the layout.
#pragma once

#include "primitives.h"

enum Format : u32 {
  U8, S8, U16, S16, U32, S32, F16, F32, UNORM_1010102,
  BC1, BC2, BC3, BC4, BC4_SIGNED, BC5, BC5_SIGNED, BC6H, BC6H_SIGNED, BC7,
};
enum Geometry : u32 { BUFFER, D1, D2, D3, LAYERED_1D, LAYERED_2D, CUBE, LAYERED_CUBE };
enum Address : u32 { WRAP, CLAMP, MIRROR, BORDER };
enum Kind : u32 { TEXTURE = 1 << 23, SURFACE = 1 << 24, SAMPLER = 1 << 25 };

struct Mode {
  static constexpr u32 NORMALIZED = 1 << 9, LINEAR = 1 << 10, ADDRESS_SHIFT = 12;
  u32 bits;

  DEVICE Format format() const { return Format(bits & 31); }
  DEVICE u32 channels() const { return (bits >> 5 & 3) + 1; }
  DEVICE bool is_integer() const { return bits >> 7 & 1; }
  DEVICE bool is_srgb(u32 channel) const { return (bits >> 8 & 1) & (channel < max(channels() - 1, 1u)); }
  DEVICE bool is_normalized() const { return bits & NORMALIZED; }
  DEVICE bool is_linear() const { return bits & LINEAR; }
  DEVICE bool blends_levels() const { return bits >> 11 & 1; }
  DEVICE Address address(u32 axis) const { return Address(bits >> (ADDRESS_SHIFT + 2 * axis) & 3); }
  DEVICE bool is_seamless() const { return bits >> 18 & 1; }
  DEVICE Geometry geometry() const { return Geometry(bits >> 19 & 7); }
  DEVICE bool is_mipmapped() const { return bits >> 22 & 1; }
  DEVICE bool is_large() const { return bits >> 26 & 1; }
  DEVICE bool is_compressed() const { return format() >= BC1; }

  // The logarithm of the size of a texel, or of a compressed block.
  DEVICE u32 size_shift() const {
    constexpr u64 OF_ONE_CHANNEL = 0b11'11'11'11'11'10'10'11'11'10'00'10'01'10'10'01'01'00'00;
    return (OF_ONE_CHANNEL >> 2 * format() & 3) + (is_compressed() ? 1 : channels() / 2);
  }
};

struct Descriptor {
  static constexpr u32 BYTES = 192, SLOTS = 1 << 16;
  u64 address;
  Mode mode;
  // The mode that the code was made for, or 0.
  u32 known;

  DEVICE static u64 slot_of(u64 handle) { return descriptor_table() + u64(u32(handle) % SLOTS * BYTES); }

  // The mode of a live object, or else 0.
  DEVICE static u32 mode_of(u64 handle) {
    u64 slot = slot_of(handle);
    u32 id = read<u32>(slot), mode = read<u32>(slot + 4);
    return id == u32(handle) ? mode : 0;
  }

  DEVICE static Descriptor open(u32 known, u64 handle, Kind kind) {
    u32 found = mode_of(handle), mode = known ? known : found;
    if ((found != mode) | !(mode & kind)) __anywarp_bad_handle();
    known = opaque(known);
    return {slot_of(handle), {known ? known : found}, known};
  }

  DEVICE u32 word(u32 index) const { return read<u32>(address + 4 * index); }
  DEVICE Triple<u32> size() const { return {word(2), word(3), word(4)}; }
  DEVICE u32 pitch() const { return word(5); }
  DEVICE u32 level_count() const { return word(6); }
  DEVICE i32 level_bias() const { return word(7); }
  DEVICE i32 lowest_level() const { return word(8); }
  DEVICE i32 highest_level() const { return word(9); }
  DEVICE u32 border(u32 channel) const { return word(12 + channel); }
  DEVICE u64 texels(u32 level) const { return read<u64>(address + 64 + 8 * level); }

  DEVICE Triple<u32> size(u32 level) const {
    Triple<u32> whole = size();
    auto shrunk = [&](u32 length) { return mode.is_mipmapped() ? max(length >> level, 1u) : length; };
    return {shrunk(whole.x), shrunk(whole.y), mode.geometry() == D3 ? shrunk(whole.z) : whole.z};
  }
};
