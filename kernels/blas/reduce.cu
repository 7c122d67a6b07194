// Reductions of a vector to one number.
//
// Each block reduces one stretch. If there are several, they leave their partial results in scratch
// memory, and one block of a second launch reduces those. The order depends on the length alone.

#include "matrix.h"
#include "partial.h"

constexpr int WARPS = 8, THREADS = WARPS * WARP;

enum class Kind : u64 { Dot, Norm, SumOfSizes, Largest, Smallest };

struct Reduction {
  // Only a dot product reads y.
  View x, y;
  // A warp's share of the vectors, and how many partial results an earlier launch has left.
  i64 span, partials;
  u64 scratch;
  Kind kind;
  u64 result, index_bytes, is_last;
};

// A reduction uses either the sums or the best. A plain sum takes one of those for each part.
template <class R>
struct Partial {
  // In scratch memory each field has room for a double.
  static constexpr int BYTES = 5 * 8;

  Squares<R> sums;
  Best<R> best;

  static DEVICE Partial load(u64 at) {
    auto field = [=](int index) { return load_global<R>(at + 8 * index); };
    return {{field(0), field(1), field(2)}, {load_global<i64>(at + 32), field(3)}};
  }

  DEVICE void store(u64 at) const {
    const R fields[] = {sums.small, sums.medium, sums.large, best.key};
#pragma unroll
    for (int index = 0; index < 4; index++) store_global(at + 8 * index, fields[index]);
    store_global(at + 32, best.index);
  }

  DEVICE void merge(const Partial& other) {
    sums.merge(other.sums);
    best.merge(other.best);
  }

  template <class Number>
  DEVICE Number total() const {
    if constexpr (IS_COMPLEX<Number>) return {sums.small, sums.medium};
    else return sums.small;
  }

  template <class Number>
  DEVICE void set_total(Number total) {
    sums.small = real(total);
    if constexpr (IS_COMPLEX<Number>) sums.medium = total.im;
  }
};

template <class Element>
DEVICE void reduce(const Grid& grid, const Reduction& it) {
  using Number = Accumulator<Element>;
  using R = Real<Number>;
  using M = Matrix<Element>;
  const i64 id = thread_y() * WARP + thread_x();
  Partial<R> own = {{}, Best<R>::none()};
  auto scan = [&](auto x, auto y) {
    Span{it.span, WARP}.each(grid, WARPS, x.rows, [&](i64 index) {
      const Number value = x.load(index, 0);
      if (it.kind == Kind::Dot) own.set_total(mul_add(value, y.load(index, 0), own.template total<Number>()));
      else if (it.kind == Kind::Norm) own.sums.include(value);
      else if (it.kind == Kind::SumOfSizes) own.sums.small += size(value);
      else own.best.merge({index, it.kind == Kind::Largest ? size(value) : -size(value)});
    });
  };
  specialise(scan, M::of(grid, it.x), M::of(grid, it.y));
  for (i64 index = id; index < it.partials; index += THREADS)
    own.merge(Partial<R>::load(it.scratch + index * own.BYTES));

  SHARED Partial<R> shared[THREADS];
  for (i64 half = THREADS / 2; half > 0; half /= 2) {
    if (id < 2 * half) shared[id] = own;
    barrier();
    if (id < half) own.merge(shared[id + half]);
  }

  if (id != 0) return;
  const i64 index = own.best.index_or(0) + 1;
  if (!it.is_last) own.store(it.scratch + grid.block_x() * own.BYTES);
  else if (it.kind == Kind::Dot) store_element<Element>(it.result, own.template total<Number>());
  else if (it.kind == Kind::Norm) store_element<Real<Element>>(it.result, own.sums.root());
  else if (it.kind == Kind::SumOfSizes) store_element<Real<Element>>(it.result, own.sums.small);
  else if (it.index_bytes == 8) store_global(it.result, index);
  else store_global(it.result, i32(index));
}

#define REDUCE(T) KERNEL(THREADS) anywarp_reduce_##T(Grid grid, Reduction it) { reduce<T>(grid, it); }
EACH_FLOAT_TYPE(REDUCE)
