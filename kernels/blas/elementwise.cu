// Kernels in which each element of the result depends on one element of each operand.

#include "matrix.h"

// `to = alpha * x + beta * y`, where y's elements take alpha's place if x is `weighted`.
struct Combination {
  Span span;
  View to, x, y;
  Factor alpha, beta;
  u64 always_reads_x, weighted;
};

template <class Element>
DEVICE void combine(const Grid& grid, const Combination& it) {
  using Number = Accumulator<Element>;
  using M = Matrix<Element>;
  const Number alpha = it.alpha.read<Number>(), beta = it.beta.read<Number>();
  const bool reads_x = it.always_reads_x || !equals(alpha, 0);
  // Adding to a negative zero changes nothing, not even the sign of a zero.
  const Number nothing = reads_x || !equals(beta, 0) ? -Number(0) : Number(0);
  auto body = [&](i64 row, i64 column, auto to, auto x, auto y) {
    Number factor = it.weighted ? y.load(row, column) : alpha;
    Number sum = reads_x ? scale(factor, x.load(row, column)) : nothing;
    to.store(row, column, y.add_scaled(row, column, beta, sum));
  };
  each_element(grid, it.span, body, M::of(grid, it.to), M::of(grid, it.x), M::of(grid, it.y));
}

// A 2 x 2 matrix for pairs of elements: that of BLAS's `rotm`, or else a Givens rotation.
struct Rotation {
  Span span;
  View x, y;
  Factor flag, h11, h21, h12, h22;
  u64 is_givens;
};

template <class Element>
DEVICE void rotate(const Grid& grid, const Rotation& it) {
  using Number = Accumulator<Element>;
  using M = Matrix<Element>;
  const Real<Number> flag = it.is_givens ? -1 : it.flag.read<Real<Number>>();
  if (flag == -2) return;
  // The flag says which entries are implied.
  auto entry = [](const Factor& given, bool is_implied, Number implied) {
    return is_implied ? implied : given.read<Number>();
  };
  const Number h11 = entry(it.h11, flag == 0, 1), h22 = entry(it.h22, flag == 0, 1);
  const Number h12 = entry(it.h12, flag > 0, 1), below = entry(it.h21, flag > 0, -1);
  const Number h21 = it.is_givens ? -conjugate(below) : below;
  auto body = [&](i64 row, i64 column, auto x, auto y) {
    Number old_x = x.load(row, column), old_y = y.load(row, column);
    y.store(row, column, scale(h21, old_x) + scale(h22, old_y));
    x.store(row, column, scale(h11, old_x) + scale(h12, old_y));
  };
  each_element(grid, it.span, body, M::of(grid, it.x), M::of(grid, it.y));
}

// Copies the bits of x to y, and if it `swaps`, those of y to x.
struct Exchange {
  Span span;
  View x, y;
  u64 swaps;
};

template <class Element>
DEVICE void exchange(const Grid& grid, const Exchange& it) {
  using M = Matrix<Element>;
  using Part = Real<Element>;
  auto body = [&](i64 row, i64 column, auto x, auto y) {
#pragma unroll
    for (u64 offset = 0; offset < sizeof(Element); offset += sizeof(Part)) {
      u64 in_x = x.address(row, column) + offset, in_y = y.address(row, column) + offset;
      Part value = load_global<Part>(in_x);
      if (it.swaps) store_global(in_x, load_global<Part>(in_y));
      store_global(in_y, value);
    }
  };
  each_element(grid, it.span, body, M::of(grid, it.x), M::of(grid, it.y));
}

#define ARITHMETIC(T)                                                                         \
  ELEMENTWISE_KERNEL anywarp_combine_##T(Grid grid, Combination it) { combine<T>(grid, it); } \
  ELEMENTWISE_KERNEL anywarp_rotate_##T(Grid grid, Rotation it) { rotate<T>(grid, it); }
EACH_FLOAT_TYPE(ARITHMETIC)

#define EXCHANGE(T) \
  ELEMENTWISE_KERNEL anywarp_exchange_##T(Grid grid, Exchange it) { exchange<T>(grid, it); }
EACH_FLOAT_TYPE(EXCHANGE) EXCHANGE(i8) EXCHANGE(i32) EXCHANGE(complexi8)
