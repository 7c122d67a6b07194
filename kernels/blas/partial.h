// What a thread keeps while it looks for a norm or for the largest element.
#pragma once

#include "numbers.h"

// BLAS's measure of size: the magnitudes of the parts, added.
template <class T>
DEVICE Real<T> size(T x) {
  if constexpr (IS_COMPLEX<T>) return abs(x.re) + abs(x.im);
  else return abs(x);
}

// A sum of squares that neither overflows nor underflows, after Blue: small, medium and large values
// are summed apart, each at its own scale. In f32, 2^100 is added to `large` as (2^12)^2, and the
// root of that sum is multiplied by 2^88.
template <class R>
struct Squares {
  static constexpr bool WIDE = sizeof(R) == 8;
  // Where medium values begin and end, and the scale of the others.
  static constexpr R LEAST = WIDE ? 0x1p-450 : 0x1p-50, MOST = WIDE ? 0x1p450 : 0x1p40;
  static constexpr R SCALE = WIDE ? 0x1p600 : 0x1p88;

  R small, medium, large;

  DEVICE void include(R x) {
    const bool is_small = abs(x) < LEAST, is_large = abs(x) > MOST;
    x *= is_small ? SCALE : is_large ? 1 / SCALE : 1;
    small = is_small ? mul_add(x, x, small) : small;
    medium = is_small || is_large ? medium : mul_add(x, x, medium);
    large = is_large ? mul_add(x, x, large) : large;
  }

  DEVICE void include(Complex<R> x) {
    include(x.re);
    include(x.im);
  }

  DEVICE void merge(const Squares& other) {
    small += other.small;
    medium += other.medium;
    large += other.large;
  }

  DEVICE R root() const {
    auto with_next = [](R sum, R next) { return sum + next * (1 / SCALE) * (1 / SCALE); };
    if (large > 0) return sqrt(with_next(large, medium)) * SCALE;
    return medium == 0 ? sqrt(small) * (1 / SCALE) : sqrt(with_next(medium, small));
  }
};

// The largest key so far, and the first index that has it. A NaN never wins. It has no padding, so
// that it can be shuffled.
template <class R>
struct Best {
  static constexpr i64 NO_INDEX = ~u64(0) / 2;

  i64 index;
  R key;

  static DEVICE Best none() { return {NO_INDEX, -__builtin_inff()}; }

  DEVICE void merge(const Best& other) {
    const bool wins = (other.key > key) | ((other.key == key) & (other.index < index));
    key = wins ? other.key : key;
    index = wins ? other.index : index;
  }

  DEVICE i64 index_or(i64 none) const { return index == NO_INDEX ? none : index; }
} __attribute__((packed, aligned(sizeof(R))));
