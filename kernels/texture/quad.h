// Reads up to 2x2 texels of one level.
#pragma once

#include "channel.h"
#include "compressed.h"

struct Tap {
  // Within the level, whatever the coordinates were.
  u32 x, y, z;
  bool is_outside;
};

struct Quad {
  Tap taps[4];
  Words texels[4];

  template <class T>
  DEVICE static Words words_at(u64 base, u32 index) {
    T value = read<T>(base + u64(index) * sizeof(T));
    if constexpr (sizeof(T) == 16) return {value.x, value.y, value.z, value.w};
    else if constexpr (sizeof(T) == 8) return {value.x, value.y, 0, 0};
    else return {value, 0, 0, 0};
  }

  // Unless it `is_wide`, the taps are all the first.
  DEVICE void load(Descriptor texture, u32 level, bool is_wide) {
    Mode mode = texture.mode;
    Triple<u32> size = texture.size(level);
    u32 shift = mode.size_shift(), block_shift = mode.is_compressed() ? 2 : 0;
    auto blocks = [=](u32 texels) { return (texels + (1 << block_shift) - 1) >> block_shift; };
    u32 pitch = level ? blocks(size.x) : texture.pitch() >> shift;
    u64 bases[4];
    u32 indices[4];
    each([&](u32 n) INLINE {
      // One base and an index of 31 bits suit a CPU's gathers, and a GPU's loads too.
      u32 row = taps[n].z * blocks(size.y) + (taps[n].y >> block_shift);
      bases[n] = texture.texels(level) + (mode.is_large() ? u64(row) * pitch << shift : 0);
      indices[n] = (mode.is_large() ? 0 : row * pitch) + (taps[n].x >> block_shift);
    });
    Words found[4];
    auto load_as = [&]<class T>(T) INLINE {
      Words first = words_at<T>(bases[0], indices[0]);
      each([&](u32 n) INLINE { found[n] = first; });
      if (is_wide) each<3>([&](u32 n) INLINE { found[n + 1] = words_at<T>(bases[n + 1], indices[n + 1]); });
    };
    if (shift == 2) load_as(u32());
    else if (shift == 4) load_as(u32x4());
    else if (shift == 3) load_as(u32x2());
    else if (shift == 1) load_as(u16());
    else load_as(u8());
    each([&](u32 n) INLINE { texels[n] = found[n]; });
    if (mode.is_compressed()) decompress(texture, is_wide);
  }

  // The texels take turns at the front, so that there is one copy of the decoders.
  DEVICE void decompress(Descriptor texture, bool is_wide) {
    u32 places = 0;
    each([&](u32 n) INLINE { places |= (taps[n].y % 4 * 4 + taps[n].x % 4) << 4 * n; });
    u64 texel = 0;
    for (u32 turn = 0; turn < 4; turn++, places >>= 4) {
      if (is_wide | !turn) {
        auto& [a, b, c, d] = texels[0].at;
        texel = __anywarp_decode(texture.known, 0, texture.mode.bits, u64(b) << 32 | a, u64(d) << 32 | c, places & 15);
      }
      each<3>([&](u32 n) INLINE { texels[n] = texels[n + 1]; });
      texels[3] = {u32(texel), u32(texel >> 32), 0, 0};
    }
  }

  // That channel of each texel, or `border` in its place.
  DEVICE Words operator()(Channel channel, u32 border) const {
    Words values;
    each([&](u32 n) INLINE {
      u32 bits = channel.within(texels[n]);
      values.at[n] = taps[n].is_outside ? border : bits;
    });
    return values;
  }
};
