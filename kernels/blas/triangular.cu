// Kernels for a matrix A of which only the lower triangle is stored. A block is one warp, which
// works on one column of B, 32 rows at a time.

#include "matrix.h"

// Replaces B by X, where A X = B. A unit diagonal is taken to be ones.
struct Solve {
  View a, b;
  u64 is_unit;
};

template <class Number>
DEVICE void solve(const Grid& grid, const Solve& it) {
  const auto a = Matrix<Number>::of(grid, it.a), b = Matrix<Number>::of(grid, it.b);
  const i64 lane = thread_x(), column = grid.block_x();
  for (i64 first = 0; first < b.rows; first += WARP) {
    const i64 row = min(first + lane, b.rows - 1);
    Number rest = b.load(row, column);
    for (i64 l = 0; l < first; l++) rest = mul_add(-a.load(row, l), b.load(l, column), rest);
    for (i64 l = first; l < min(b.rows, first + WARP); l++) {
      Number x = shuffle(rest, l - first);
      if (!it.is_unit) x = x / a.load(l, l);
      const Number less = mul_add(-a.load(max(row, l), l), x, rest);
      rest = select(row > l, less, select(row == l, x, rest));
    }
    if (first + lane < b.rows) b.store(row, column, rest);
    barrier();
  }
}

// `c = alpha * a * b + beta * c`. Unless the triangle is mirrored, zeros stand above it.
struct Multiply {
  Factor alpha, beta;
  View a, b, c;
  u64 is_unit, is_mirrored, is_hermitian;
};

template <class Number>
DEVICE void multiply(const Grid& grid, const Multiply& it) {
  using M = Matrix<Number>;
  const M a = M::of(grid, it.a), b = M::of(grid, it.b), c = M::of(grid, it.c);
  const Number alpha = it.alpha.read<Number>(), beta = it.beta.read<Number>();
  const i64 column = grid.block_x();
  // It works upwards, so that a row of B is overwritten only when no other needs it.
  for (i64 end = c.rows; end > 0; end -= WARP) {
    const i64 own = end - WARP + thread_x(), row = max<i64>(own, 0);
    const i64 depth = equals(alpha, 0) ? 0 : it.is_mirrored ? c.rows : end;
    Number sum = 0;
    for (i64 l = 0; l < depth; l++) {
      Number entry = conjugate_if(it.is_hermitian && row < l, a.load(max(row, l), min(row, l)));
      if (it.is_hermitian && row == l) entry = real(entry);
      if (it.is_unit && row == l) entry = 1;
      const Number more = mul_add(entry, b.load(l, column), sum);
      sum = select(it.is_mirrored || row >= l, more, sum);
    }
    barrier();
    if (own >= 0) c.store(row, column, c.add_scaled(row, column, beta, scale(alpha, sum)));
  }
}

#define TRIANGULAR(T)                                                          \
  KERNEL(WARP) anywarp_solve_##T(Grid grid, Solve it) { solve<T>(grid, it); } \
  KERNEL(WARP) anywarp_triangle_##T(Grid grid, Multiply it) { multiply<T>(grid, it); }
EACH_BLAS_TYPE(TRIANGULAR)
