// The arguments of BLAS kernels, as `libs/blas/src/kernel/arguments.rs` packs them.
//
// Warps meet only at barriers, and no result depends on the order in which blocks run.
#pragma once

#include "numbers.h"

#define EACH_BLAS_TYPE(X) X(f32) X(f64) X(complexf32) X(complexf64)
#define EACH_FLOAT_TYPE(X) EACH_BLAS_TYPE(X) X(f16) X(bf16)

// The type in which sums are kept for a result of this type.
template <class Element>
using Accumulator = decltype([] {
  if constexpr (IS_SAME<Element, f16> || IS_SAME<Element, bf16>) return f32();
  else return Element();
}());

// Alpha or beta. Each part is in `bits`, unless it has an address, where it is of `type`.
struct Factor {
  u64 bits[2], addresses[2];
  Type type;

  template <class Number>
  DEVICE Number read() const {
    using R = Real<Number>;
    auto part = [type = type](u64 bits, u64 address) {
      auto load = [=]<class Element>(Element) { return load_element<R, Element>(address); };
      if (address != 0) return with_type<R>(type, load);
      if constexpr (sizeof(R) == 8) return __builtin_bit_cast(R, bits);
      else return __builtin_bit_cast(R, u32(bits));
    };
    if constexpr (IS_COMPLEX<Number>) return {part(bits[0], addresses[0]), part(bits[1], addresses[1])};
    else return part(bits[0], addresses[0]);
  }
};

// A product in which the factor's imaginary part, if it is zero, turns no infinity into NaN.
template <class Number>
DEVICE Number scale(Number factor, Number value) {
  return imaginary(factor) == 0 ? real(factor) * value : factor * value;
}

// A batch of matrices. Distances are in bytes.
struct View {
  // If it is listed, these are of the list.
  u64 first;
  i64 stride;
  u64 is_listed;
  i64 offset, rows, columns, down, across;
  u64 is_conjugated;
  Type type;
};

// This block's matrix of a view. A `DENSE` one has no gaps in its columns, so that the CPU can use
// vector accesses.
template <class Element, class Number = Accumulator<Element>, bool DENSE = false>
struct Matrix {
  u64 start;
  i64 rows, columns, down, across;
  bool is_conjugated;
  Type type;

  static DEVICE Matrix of(const Grid& grid, const View& view) {
    u64 first = view.first + grid.block_z() * view.stride;
    if (view.is_listed) first = load_global<u64>(first);
    return {first + view.offset, view.rows, view.columns, view.down, view.across,
            view.is_conjugated != 0, view.type};
  }

  DEVICE bool exists() const { return rows > 0; }

  DEVICE bool is_dense() const {
    return down == with_type<Number, Element>(type, [](auto it) { return i64(sizeof it); });
  }

  DEVICE Matrix<Element, Number, true> as_dense() const {
    return {start, rows, columns, down, across, is_conjugated, type};
  }

  template <class Stored = Element>
  DEVICE u64 address(i64 row, i64 column) const {
    return start + across * column + row * (DENSE ? i64(sizeof(Stored)) : down);
  }

  DEVICE Number load(i64 row, i64 column) const {
    auto load = [&]<class Stored>(Stored) {
      return load_element<Number, Stored>(address<Stored>(row, column));
    };
    return conjugate_if(is_conjugated, with_type<Number, Element>(type, load));
  }

  DEVICE void store(i64 row, i64 column, Number value) const {
    with_type<Number, Element>(type, [&]<class Stored>(Stored) {
      store_element<Stored>(address<Stored>(row, column), conjugate_if(is_conjugated, value));
    });
  }

  // Adds `factor` times an element to `sum`. If the factor is zero, the element is not read.
  DEVICE Number add_scaled(i64 row, i64 column, Number factor, Number sum) const {
    return equals(factor, 0) ? sum : sum + scale(factor, load(row, column));
  }
};

// Compiles `body` twice, and runs the copy for dense matrices if all of them are.
template <class Body, class... Matrices>
DEVICE void specialise(Body body, const Matrices&... matrices) {
  if ((matrices.is_dense() && ...)) body(matrices.as_dense()...);
  else body(matrices...);
}

// Each warp of the grid gets the next `length` indices, for its first `lanes` lanes.
//
// The CPU runs a warp at a time, so it then reads memory in order. And as all lanes make the same
// number of iterations, it sees that neighbours stay neighbours.
struct Span {
  i64 length, lanes;

  // A block has `warps` warps, one above the other.
  template <class Body>
  DEVICE void each(const Grid& grid, int warps, i64 end, Body body) const {
    i64 first = (grid.block_x() * warps + thread_y()) * length + thread_x();
    for (i64 offset = 0; offset < length; offset += lanes) {
      if ((first + offset < end) & (thread_x() < lanes)) body(first + offset);
    }
  }
};

constexpr int ELEMENTWISE_WARPS = 4;
#define ELEMENTWISE_KERNEL KERNEL(ELEMENTWISE_WARPS * WARP)

// Calls `body` with this thread's rows, its column, and the matrices. The first gives the shape.
template <class Body, class First, class... Others>
DEVICE void each_element(const Grid& grid, const Span& span, Body body, const First& first,
                         const Others&... others) {
  auto each_row = [&](const auto&... matrices) INLINE {
    span.each(grid, ELEMENTWISE_WARPS, first.rows,
              [&](i64 row) { body(row, grid.block_y(), matrices...); });
  };
  specialise(each_row, first, others...);
}
