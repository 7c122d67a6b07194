// Cube maps: which face a direction meets, and which texels lie beyond a face's edge.
#pragma once

#include "primitives.h"

// In the order +x, -x, +y, -y, +z, -z.
template <class T>
DEVICE u32 face_of(Triple<T> direction) {
  T x = abs(direction.x), y = abs(direction.y), z = abs(direction.z);
  if (z >= max(x, y)) return 4 + (direction.z < 0);
  return y >= x ? 2 + (direction.y < 0) : direction.x < 0;
}

// A vector in a face's own axes: along its rows, down its columns, and outwards.
template <class T>
DEVICE Triple<T> seen_from(u32 face, Triple<T> vector) {
  auto [x, y, z] = vector;
  auto flipped = [=](T value) { return face & 1 ? -value : value; };
  T outwards = flipped(select(face < 2, x, select(face < 4, y, z)));
  return {face < 2 ? flipped(-z) : face < 4 ? +x : flipped(x), face / 2 == 1 ? flipped(z) : -y, outwards};
}

// The reverse of `seen_from`.
DEVICE Triple<i32> leaving(u32 face, Triple<i32> vector) {
  auto [s, t, outwards] = vector;
  auto flipped = [=](i32 value) { return face & 1 ? -value : value; };
  i32 major = flipped(outwards);
  if (face < 2) return {major, -t, flipped(-s)};
  if (face < 4) return {s, major, flipped(t)};
  return {flipped(s), -t, major};
}

// From 0 to 1 across the face. The sum is exact, so that the coordinate is cut only once.
DEVICE f32 across_face(f32 along, f32 outwards) {
  return mul_add(floor(along / outwards * 0x1p22f), 0x1p-23f, 0.5f);
}

// How fast that changes, if the direction changes by `step`.
DEVICE Triple<f32> gradient_on_face(Triple<f32> point, Triple<f32> step) {
  f32 inverse = 1 / point.z, slope = step.z * inverse;
  auto rate = [=](f32 along, f32 change) { return mul_add(-along, slope, change) * inverse * 0.5f; };
  return {rate(point.x, step.x), rate(point.y, step.y), 0};
}

// The texel, with its face as z, for one that may lie just beyond an edge of its own face. In half
// texels from the cube's centre, it is folded over that edge: it drops by one, and comes in by one.
DEVICE Triple<u32> over_edge(i32 x, i32 y, u32 face, i32 length) {
  i32 s = 2 * x + 1 - length, t = 2 * y + 1 - length;
  bool is_beyond = max(abs(s), abs(t)) > length;
  Triple<i32> folded = {clamp(s, -length, length), clamp(t, -length, length), length - is_beyond};
  Triple<i32> direction = leaving(face, folded);
  face = face_of(direction);
  Triple<i32> seen = seen_from(face, direction);
  auto index = [=](i32 along) { return u32(clamp((along + length - 1) >> 1, 0, length - 1)); };
  return {index(seen.x), index(seen.y), face};
}

// Three faces meet at a corner, so the fourth texel's weight goes to the other three.
DEVICE Words without_corner(Words weights, u32 corner) {
  u32 spare = 0;
  each([&](u32 tap) INLINE { spare += tap == corner ? weights.at[tap] : 0; });
  u32 third = (spare + 1) / 3;
  each([&](u32 tap) INLINE {
    u32 gain = (tap ^ corner) == 3 ? spare - 2 * third : third;
    weights.at[tap] = tap == corner ? 0 : weights.at[tap] + gain;
  });
  return weights;
}
