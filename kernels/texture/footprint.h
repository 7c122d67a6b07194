// Which texels of a level a fetch reads, and with what weights.
#pragma once

#include "axis.h"
#include "cube.h"
#include "quad.h"

struct Footprint {
  Span x, y, z;
  // For a filter that crosses a cube's edges: its first texel, which may be -1, and the face.
  bool is_seamless;
  i32 left, top;
  u32 face;
  Triple<u32> size;

  // `point` has the coordinates' bits, and `slice` counts layers and faces.
  DEVICE Footprint(TextureForm form, Descriptor texture, u32 level, Triple<u32> point, u32 slice,
                   Triple<i32> offset, bool is_wide) {
    Mode mode = texture.mode;
    Triple<u32> whole = texture.size();
    size = texture.size(level);
    u32 longest = max(max(whole.x, whole.y), form.dimensions() == 3 ? whole.z : 0);
    u32 precision = 21 + (longest > 1 << 13) + (longest > 1 << 16);
    is_seamless = form.is_cube() & mode.is_seamless();
    auto axis = [&](u32 number, u32 length) {
      return Axis{form, mode, is_seamless ? CLAMP : mode.address(number), i32(length), precision};
    };
    auto only = [](u32 index) { return Span{{index, false}, {index, false}, 0}; };
    x = axis(0, size.x).span(point.x, offset.x, is_wide);
    // An array of one dimension is read at y = 0 of one row, which a border lies half a texel from.
    bool has_one_row = (mode.geometry() == LAYERED_1D) | ((mode.geometry() == D1) & (mode.address(1) != BORDER));
    y = form.dimensions() == 1 && has_one_row ? only(0) : axis(1, size.y).span(point.y, offset.y, is_wide);
    z = form.dimensions() == 3 ? axis(2, size.z).span(point.z, offset.z, is_wide) : only(min(slice, size.z - 1));
    is_seamless &= is_wide;
    left = top = 0, face = slice % 6;
    if (is_seamless) {
      i32 s = axis(0, size.x).between(as_float(point.x)), t = axis(1, size.y).between(as_float(point.y));
      left = s >> 8, x.fraction = s & 255, top = t >> 8, y.fraction = t & 255;
    }
  }

  // Sets the taps in the near or the far slice, and returns their shares of `total`.
  DEVICE Words choose(Quad& quad, bool is_far, u32 total) const {
    u32 far = share_of(total, z.fraction);
    Words weights = quad_weights(is_far ? far : total - far, x.fraction, y.fraction);
    u32 slice = select(is_far, z.next.index, z.first.index);
    bool is_outside = select(is_far, z.next.is_outside, z.first.is_outside);
    auto tap = [=](Texel column, Texel row) {
      return Tap{column.index, row.index, slice, bool(column.is_outside | row.is_outside | is_outside)};
    };
    quad.taps[0] = tap(x.first, y.first), quad.taps[1] = tap(x.next, y.first);
    quad.taps[2] = tap(x.first, y.next), quad.taps[3] = tap(x.next, y.next);
    if (!is_seamless) return weights;
    u32 corner = 4;
    each([&](u32 n) INLINE {
      i32 column = left + n % 2, row = top + n / 2;
      if ((u32(column) >= size.x) & (u32(row) >= size.x)) corner = n;
      Triple<u32> texel = over_edge(column, row, face, size.x);
      quad.taps[n] = {texel.x, min(texel.y, size.y - 1), min(slice - face + texel.z, size.z - 1), false};
    });
    return without_corner(weights, corner);
  }
};
